// The generator's state, which all backends share.
//
// One spinlock guards all of it, and locked() is the only way in.  Nothing under the lock sleeps,
// allocates, raises an error or makes a system call.  It is taken last: a buffer lock or a
// heavyweight lock may be held around it, never inside it.
#pragma once

#include "core/allocator.h"
#include "core/mark.h"
#include "server/identity.h"
#include "server/pg.h"
#include "server/settings.h"

namespace snowflake {

struct Counters {
    int64_t issued;
    int64_t waits;  // for a full millisecond to pass
    Micros waited;
};

// One cache line for each backend, so that backends do not slow each other down.
struct alignas(64) BackendEntry {
    int pid;  // 0 if free
    Oid database;
    int64_t last_id;
    Counters counters;
};

// A time that the server's mark is durable through.  It counts only while the generation is that
// of Shared.
struct DurableLimit {
    Millis through;
    uint32_t generation;
};

// The backends' entries follow it in memory.  The layout is frozen; see shared.cpp.
struct alignas(BackendEntry) Shared {
    // A 64-bit ID writes only to the first cache line.
    slock_t lock;
    bool ahead;           // the last ID was stamped ahead of the clock
    uint32_t generation;  // changes to make every backend look at the marks again
    Allocator allocator;
    Grants grants;  // in force: the static node IDs, or else the leases

    NodeRange static_nodes;
    bool listed;             // they come from a host list
    Micros setting_read_at;  // when they were read from snowflake.node_id
    Grants leases;

    bool adopted;  // the generator is past the mark that this run found
    DurableLimit durable_limit;
    Millis flush_time;  // of the last mark
    std::optional<Identity> identity;
    XLogRecPtr claimed_at;  // the end of the WAL at the last snowflake_claim()

    std::optional<Micros> clock_offset;  // the wall clock less the monotonic clock
    int64_t waits;
    Micros waited;

    Counters totals() const { return {allocator.issued(), waits, waited}; }

    // For the mark's rules.  It lacks the nodes in force and the database's sequence.
    Situation situation(Millis now) const {
        return {now, allocator.last(),          adopted,   false, {}, static_nodes,
                {},  settings.max_clock_lead(), flush_time};
    }

    BackendEntry *backends() { return reinterpret_cast<BackendEntry *>(this + 1); }
};

Shared &attach_shared();

// Set by attach_shared().
extern Shared *attached;
extern BackendEntry *my_entry;

// Calls the function with the spinlock held.  The function must not raise an error.
template <typename Function>
auto with_spinlock(slock_t &lock, Function function) {
    struct Release {
        slock_t *lock;
        ~Release() { SpinLockRelease(lock); }
    };
    SpinLockAcquire(&lock);
    const Release release{&lock};
    return function();
}

template <typename Function>
auto locked(Function function) {
    Shared &shared = likely(attached != nullptr) ? *attached : attach_shared();
    return with_spinlock(shared.lock, [&] { return function(shared); });
}

inline uint64_t random_number() {
    uint64_t number = 0;
    if (!pg_strong_random(&number, sizeof(number)))
        elog(ERROR, "could not generate a random number");
    return number;
}

}  // namespace snowflake
