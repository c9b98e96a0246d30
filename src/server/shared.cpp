// The state lives in a pinned DSM segment, created by the first backend that needs it.  Only the
// segment's handle takes room in the main shared memory, which has that much to spare without
// preloading.  The postmaster never attaches, so a crash restart starts clean.
#include "server/shared.h"

namespace snowflake {

Shared *attached;
BackendEntry *my_entry;

namespace {

// The anchor's name and shape never change: were they versioned, a package upgrade would start a
// second generator beside the first.  Releases before 1.2.0 have lower layout versions.
constexpr uint32_t layout_version = 4;

struct Anchor {
    uint32_t layout_version;
    dsm_handle handle;
};

static_assert(std::is_trivially_copyable_v<Shared>);

// Layout 4 is frozen.  After a package upgrade, backends with the 1.2.0 library share this segment
// with those that load the new one, so any new shared state must be allocated separately.
static_assert(sizeof(Anchor) == 8 && offsetof(Anchor, handle) == 4);
static_assert(sizeof(Shared) == 3328 && sizeof(Allocator) == 88 && sizeof(Grant) == 24);
static_assert(sizeof(BackendEntry) == 64 && offsetof(BackendEntry, database) == 4 &&
              offsetof(BackendEntry, last_id) == 8 && offsetof(BackendEntry, counters) == 16);

// The spinlock has one byte on x86-64, and four on other processors.
constexpr size_t header_size = sizeof(slock_t) == 1 ? 8 : 16;
static_assert(offsetof(Shared, ahead) == sizeof(slock_t));
static_assert(offsetof(Shared, generation) == header_size / 2);
static_assert(offsetof(Shared, allocator) == header_size);
static_assert(offsetof(Shared, grants) == header_size + 88);
static_assert(offsetof(Shared, static_nodes) == header_size + 1632);
static_assert(offsetof(Shared, listed) == header_size + 1640);
static_assert(offsetof(Shared, setting_read_at) == header_size + 1648);
static_assert(offsetof(Shared, leases) == header_size + 1656);
static_assert(offsetof(Shared, adopted) == header_size + 3200);
static_assert(offsetof(Shared, durable_limit) == header_size + 3208);
static_assert(offsetof(Shared, flush_time) == header_size + 3224);
static_assert(offsetof(Shared, identity) == header_size + 3232);
static_assert(offsetof(Shared, claimed_at) == header_size + 3272);
static_assert(offsetof(Shared, clock_offset) == header_size + 3280);
static_assert(offsetof(Shared, waits) == header_size + 3296);
static_assert(offsetof(Shared, waited) == header_size + 3304);

dsm_segment *create_segment() {
    const uint64_t seed = random_number();
    const size_t size = sizeof(Shared) + MaxBackends * sizeof(BackendEntry);
    dsm_segment *segment = dsm_create(size, 0);
    memset(dsm_segment_address(segment), 0, size);
    auto *shared = new (dsm_segment_address(segment)) Shared();
    SpinLockInit(&shared->lock);
    shared->allocator = Allocator{seed};
    dsm_pin_segment(segment);
    return segment;
}

void free_entry(dsm_segment * /*segment*/, Datum /*argument*/) {
    locked([](Shared &) { *my_entry = {}; });
    attached = nullptr;
}

}  // namespace

Shared &attach_shared() {
    LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
    bool found = false;
    auto *anchor = static_cast<Anchor *>(ShmemInitStruct("snowflake", sizeof(Anchor), &found));
    if (!found)
        *anchor = {layout_version, DSM_HANDLE_INVALID};
    if (anchor->layout_version != layout_version)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("another version of the snowflake library is in use"),
                errhint("Restart the server to finish the upgrade."));

    dsm_segment *segment =
        anchor->handle == DSM_HANDLE_INVALID ? create_segment() : dsm_attach(anchor->handle);
    if (segment == nullptr)
        elog(ERROR, "could not attach to snowflake's shared memory");
    anchor->handle = dsm_segment_handle(segment);
    LWLockRelease(AddinShmemInitLock);

    on_dsm_detach(segment, free_entry, 0);
    dsm_pin_mapping(segment);
    attached = static_cast<Shared *>(dsm_segment_address(segment));
    Assert(backend_number() < MaxBackends);
    my_entry = &attached->backends()[backend_number()];
    locked([](Shared &) { *my_entry = {MyProcPid, MyDatabaseId, 0, {}}; });
    return *attached;
}

}  // namespace snowflake
