#include "server/mark_sequence.h"

#include "server/catalog.h"

namespace snowflake {
namespace {

Form_pg_sequence_data row_of(Buffer buffer) {
    Page page = BufferGetPage(buffer);
    auto *tuple = reinterpret_cast<char *>(PageGetItem(page, PageGetItemId(page, 1)));
    return reinterpret_cast<Form_pg_sequence_data>(
        tuple + reinterpret_cast<HeapTupleHeader>(tuple)->t_hoff);
}

}  // namespace

Relation open_mark_sequence(LOCKMODE lock) { return open_private_sequence("mark", lock); }

Problem missing_sequence_problem() {
    return {ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
            psprintf("sequence \"%s.mark\" does not exist", private_schema),
            "The snowflake extension was dropped, or its objects were renamed."};
}

CarriedMark read_mark_sequence(Relation sequence) {
    const Buffer buffer = ReadBuffer(sequence, 0);
    LockBuffer(buffer, BUFFER_LOCK_SHARE);
    const CarriedMark mark{row_of(buffer)->last_value};
    UnlockReleaseBuffer(buffer);
    return mark;
}

bool replace_mark_sequence(Relation sequence, CarriedMark old_mark, CarriedMark new_mark) {
    const Buffer buffer = ReadBuffer(sequence, 0);
    LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
    const bool unchanged = row_of(buffer)->last_value == old_mark.value;
    if (unchanged && new_mark.value != old_mark.value) {
        // A full image, because nextval() leaves a standby's page different from ours.
        START_CRIT_SECTION();
        *row_of(buffer) = {new_mark.value, 0, true};
        MarkBufferDirty(buffer);
        if (RelationNeedsWAL(sequence))
            log_newpage_buffer(buffer, true);
        END_CRIT_SECTION();
    }
    UnlockReleaseBuffer(buffer);
    return unchanged;
}

}  // namespace snowflake
