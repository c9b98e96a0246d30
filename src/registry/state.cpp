#include "registry/state.h"

#include <sys/mman.h>

namespace snowflake {

const GeneratorApi *generator;

namespace {

struct RegistryShared {
    slock_t lock;
    Latch *worker;
    bool error_in_recovery;
    RegistryError error;
    std::array<ClusterRow, max_node + 1> rows;
};

// A process that crashes may have written anywhere, or stopped half-way, hence the checksum.
struct RememberedLeases {
    uint64_t checksum;
    Grants leases;
};

RegistryShared *shared;
RememberedLeases *remembered;
uint64_t own_holder;

shmem_request_hook_type next_request_hook;
shmem_startup_hook_type next_startup_hook;

void request_memory() {
    if (next_request_hook != nullptr)
        next_request_hook();
    RequestAddinShmemSpace(sizeof(RegistryShared));
}

void start_memory() {
    if (next_startup_hook != nullptr)
        next_startup_hook();
    bool found = false;
    LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
    shared = static_cast<RegistryShared *>(
        ShmemInitStruct("snowflake registry", sizeof(RegistryShared), &found));
    if (!found) {
        new (shared) RegistryShared{};
        SpinLockInit(&shared->lock);
    }
    LWLockRelease(AddinShmemInitLock);
}

uint64_t checksum() {
    return hash_bytes_extended(reinterpret_cast<const unsigned char *>(&remembered->leases),
                               sizeof(Grants), own_holder);
}

RegistryError read_error() {
    const bool promoted = !RecoveryInProgress();
    return with_spinlock(shared->lock, [&] {
        return promoted && shared->error_in_recovery ? RegistryError{} : shared->error;
    });
}

ClusterRow read_row(int node) {
    return with_spinlock(shared->lock, [&] { return shared->rows[node]; });
}

// If the worker has exited, this wakes some other process, which does no harm.
bool wake_worker() {
    Latch *worker = with_spinlock(shared->lock, [] { return shared->worker; });
    if (worker != nullptr)
        SetLatch(worker);
    return worker != nullptr;
}

}  // namespace

const RegistryApi registry_api{read_error, read_row, wake_worker};

void create_registry_state() {
    own_holder = random_number() | 1;
    void *memory = mmap(nullptr, sizeof(RememberedLeases), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY),
                errmsg("could not map memory for the snowflake registry: %m"));
    remembered = new (memory) RememberedLeases{};
    next_request_hook = std::exchange(shmem_request_hook, request_memory);
    next_startup_hook = std::exchange(shmem_startup_hook, start_memory);
}

uint64_t holder() { return own_holder; }

Grants remembered_leases() {
    return remembered->checksum == checksum() ? remembered->leases : Grants{};
}

void remember_leases(const Grants &leases) {
    remembered->leases = leases;
    remembered->checksum = checksum();
}

void advertise_worker() {
    with_spinlock(shared->lock, [] { shared->worker = MyLatch; });
}

void publish_error(const RegistryError &error, bool in_recovery) {
    with_spinlock(shared->lock, [&] {
        shared->error = error;
        shared->error_in_recovery = in_recovery;
    });
}

void publish_row(int node, const ClusterRow &row) {
    with_spinlock(shared->lock, [&] { shared->rows[node] = row; });
}

}  // namespace snowflake
