// If the library is preloaded, every backend inherits the postmaster's value.  Otherwise the first
// backend to load it stores its value in a file.  Shared memory would be reset by a backend's
// crash, and has no space to spare once the lock table has overflowed.
#include "server/host_name.h"

#include <fcntl.h>
#include <unistd.h>

#include "server/pg.h"

namespace snowflake {
namespace {

// Backups and pg_rewind skip this directory.
constexpr const char *file_path = PG_STAT_TMP_DIR "/snowflake_host_name";

// The first two fields identify the server run.
struct HostNameRecord {
    TimestampTz start_time;
    int64_t postmaster_pid;
    char name[256];
};

bool read_record(HostNameRecord &record) {
    const int file = OpenTransientFile(file_path, O_RDONLY | PG_BINARY);
    if (file < 0)
        return false;
    const bool is_complete = read(file, &record, sizeof(record)) == sizeof(record);
    CloseTransientFile(file);
    return is_complete && record.start_time == PgStartTime &&
           record.postmaster_pid == PostmasterPid;
}

// A failure is only logged, since it matters only if the host is renamed.
void write_record(const HostNameRecord &record) {
    const char *temporary_path = psprintf("%s.%d", file_path, MyProcPid);
    const int file = OpenTransientFile(temporary_path, O_WRONLY | O_CREAT | PG_BINARY);
    if (file < 0 || write(file, &record, sizeof(record)) != sizeof(record) ||
        rename(temporary_path, file_path) != 0) {
        ereport(LOG, errcode_for_file_access(),
                errmsg("could not write file \"%s\": %m", file_path));
        unlink(temporary_path);
    }
    if (file >= 0)
        CloseTransientFile(file);
}

}  // namespace

const char *read_host_name() {
    static HostNameRecord record;
    const bool uses_file = !process_shared_preload_libraries_in_progress;
    if (uses_file && read_record(record))
        return record.name;

    record = {PgStartTime, PostmasterPid, {}};
    if (gethostname(record.name, sizeof(record.name) - 1) != 0)
        ereport(ERROR, errmsg("could not get the host name: %m"));
    if (uses_file)
        write_record(record);
    return record.name;
}

}  // namespace snowflake
