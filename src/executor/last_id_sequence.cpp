#include "executor/last_id_sequence.h"

#include "server/catalog.h"

namespace snowflake {
namespace {

bool has_init_fork(Relation sequence) {
    return sequence->rd_rel->relpersistence == RELPERSISTENCE_UNLOGGED;
}

// Does what the end of recovery should have done, but reads the init fork through shared buffers.
void repair_zeroed_page(Relation sequence) {
    const Buffer buffer = ReadBuffer(sequence, 0);
    LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
    if (PageIsNew(BufferGetPage(buffer))) {
        const Buffer init_buffer =
            ReadBufferExtended(sequence, INIT_FORKNUM, 0, RBM_NORMAL, nullptr);
        LockBuffer(init_buffer, BUFFER_LOCK_SHARE);
        memcpy(BufferGetPage(buffer), BufferGetPage(init_buffer), BLCKSZ);
        MarkBufferDirty(buffer);
        UnlockReleaseBuffer(init_buffer);
    }
    UnlockReleaseBuffer(buffer);
}

}  // namespace

Oid prepare_last_id_sequence() {
    Relation sequence = open_private_sequence("last_id", AccessShareLock);
    if (sequence == nullptr)
        return InvalidOid;
    if (has_init_fork(sequence))
        repair_zeroed_page(sequence);
    const Oid oid = RelationGetRelid(sequence);
    relation_close(sequence, AccessShareLock);
    return oid;
}

void log_last_id_init_fork() {
    Relation sequence = open_private_sequence("last_id", AccessShareLock);
    if (sequence == nullptr)
        return;
    if (has_init_fork(sequence))
        log_newpage_range(sequence, INIT_FORKNUM, 0, 1, true);
    relation_close(sequence, AccessShareLock);
}

}  // namespace snowflake
