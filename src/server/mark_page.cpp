#include "server/mark_page.h"

#include "core/mark_format.h"

namespace snowflake {
namespace {

constexpr Oid file_number = 16383;
constexpr RelFileLocator locator = {GLOBALTABLESPACE_OID, InvalidOid, file_number};
constexpr size_t contents_offset = MAXALIGN(SizeOfPageHeaderData);

static_assert(file_number < FirstNormalObjectId);
static_assert(contents_offset + sizeof(MarkBytes::data) <= BLCKSZ, "needs pages of 8 kB or more");

// The lock for extending a relation is the one kind that the members of a parallel query do not
// share, and it is also the right one to create the file under.
LOCKTAG lock_tag() {
    LOCKTAG tag;
    SET_LOCKTAG_RELATION_EXTEND(tag, InvalidOid, file_number);
    return tag;
}

SMgrRelation open_file() { return smgropen(locator, INVALID_PROC_NUMBER); }

bool block_exists() {
    return smgrexists(open_file(), MAIN_FORKNUM) && smgrnblocks(open_file(), MAIN_FORKNUM) > 0;
}

void create_block() {
    alignas(BLCKSZ) static char zeros[BLCKSZ];  // aligned for direct I/O

    if (!smgrexists(open_file(), MAIN_FORKNUM))
        smgrcreate(open_file(), MAIN_FORKNUM, false);
    log_smgrcreate(&locator, MAIN_FORKNUM);
    smgrextend(open_file(), MAIN_FORKNUM, 0, zeros, false);
}

Buffer lock_block(int mode) {
    const Buffer buffer =
        ReadBufferWithoutRelcache(locator, MAIN_FORKNUM, 0, RBM_NORMAL, nullptr, true);
    LockBuffer(buffer, mode);
    return buffer;
}

std::string_view contents_of(Page page) {
    const size_t end = reinterpret_cast<PageHeader>(page)->pd_lower;
    return {PageGetContents(page), std::max(end, contents_offset) - contents_offset};
}

}  // namespace

// The holder keeps the lock only for one WAL flush, so waiting for it is waiting for the disk, to
// which lock_timeout does not apply.  The wait can still be cancelled.
void lock_mark_page() {
    const LOCKTAG tag = lock_tag();
    const int lock_timeout = std::exchange(LockTimeout, 0);
    PG_TRY();
    { LockAcquire(&tag, ExclusiveLock, false, false); }
    PG_FINALLY();
    { LockTimeout = lock_timeout; }
    PG_END_TRY();
}

void unlock_mark_page() {
    const LOCKTAG tag = lock_tag();
    LockRelease(&tag, ExclusiveLock, false);
}

MarkPage read_mark_page() {
    if (!block_exists())
        return {};
    const Buffer buffer = lock_block(BUFFER_LOCK_SHARE);
    const bool is_new = PageIsNew(BufferGetPage(buffer));
    const std::optional<ServerMark> mark = read_mark(contents_of(BufferGetPage(buffer)));
    const XLogRecPtr lsn = PageGetLSN(BufferGetPage(buffer));
    UnlockReleaseBuffer(buffer);

    if (mark)
        return {{}, true, *mark, lsn};
    if (is_new)
        return {};
    return {{ERRCODE_DATA_CORRUPTED, "file \"global/16383\" does not hold a snowflake mark",
             "It is damaged, or was written by other software or by a later version of snowflake.",
             "If it is damaged, make sure that the clock is right, stop the server cleanly, and "
             "remove the file."},
            true,
            {},
            lsn};
}

bool write_mark_page(const ServerMark &mark) {
    const MarkBytes bytes = write_mark(mark);
    if (!block_exists())
        create_block();
    const Buffer buffer = lock_block(BUFFER_LOCK_EXCLUSIVE);
    Page page = BufferGetPage(buffer);
    if (contents_of(page) == bytes.view()) {
        UnlockReleaseBuffer(buffer);
        return false;
    }

    START_CRIT_SECTION();
    PageInit(page, BLCKSZ, 0);
    memcpy(PageGetContents(page), bytes.data.data(), bytes.size);
    reinterpret_cast<PageHeader>(page)->pd_lower = contents_offset + bytes.size;
    MarkBufferDirty(buffer);
    const XLogRecPtr lsn = log_newpage_buffer(buffer, true);
    END_CRIT_SECTION();

    UnlockReleaseBuffer(buffer);
    XLogFlush(lsn);
    return true;
}

}  // namespace snowflake
