#include "server/identity.h"

#include "core/text.h"
#include "server/files.h"
#include "server/settings.h"
#include "server/shared.h"

namespace snowflake {
namespace {

uint64_t hash_of(const char *text) {
    return hash_bytes_extended(reinterpret_cast<const unsigned char *>(text),
                               static_cast<int>(strlen(text)), 0);
}

Identity take_identity(TimeLineID timeline) {
    using Inode = unsigned long long;
    const char *place = psprintf("%s\n%d\n%s", settings.host_name, PostPortNumber, DataDir);
    const char *location = psprintf("%u\n%s\n%s\n%llu", timeline, cluster_name, place,
                                    Inode{file_status(DataDir).st_ino});

    // Nothing rewrites this file, not even pg_rewind.
    const struct stat version = file_status("PG_VERSION");
    const char *files =
        psprintf("%llu\n" INT64_FORMAT, Inode{version.st_ino}, nanoseconds_of(version.st_mtim));
    return {{GetSystemIdentifier(), hash_of(location)}, {hash_of(place), hash_of(files)}};
}

// Returns null if there is no such file.
FILE *open_if_exists(const char *path) {
    FILE *file = AllocateFile(path, "r");
    if (file == nullptr && errno != ENOENT)
        ereport(ERROR, errcode_for_file_access(), errmsg("could not open file \"%s\": %m", path));
    return file;
}

// The reason is what a history file gives for the start of a timeline.  It is never translated.
bool names_target(std::string_view reason) {
    return !reason.empty() && reason != "no recovery target specified";
}

// The timelines that have ended since some point.
struct Switches {
    int count = 0;
    TimeLineID first = 0;    // to end
    bool at_target = false;  // the last one ended at a recovery target
};

// readTimeLineHistory() would leave out the reasons.
Switches read_switches(TimeLineID timeline, XLogRecPtr since) {
    Switches switches;
    char path[MAXPGPATH];
    TLHistoryFilePath(path, timeline);
    FILE *file = open_if_exists(path);
    if (file == nullptr)
        return switches;

    char line[MAXPGPATH];
    while (fgets(line, sizeof(line), file) != nullptr) {
        TimeLineID ended = 0;
        uint32 high = 0;
        uint32 low = 0;
        int reason = 0;
        if (sscanf(line, "%u %X/%X %n", &ended, &high, &low, &reason) != 3 ||
            (XLogRecPtr{high} << 32 | low) < since)
            continue;
        if (switches.count++ == 0)
            switches.first = ended;
        switches.at_target = names_target(trim(line + reason));
    }
    FreeFile(file);
    return switches;
}

// Whether this run began from a base backup that was taken on the timeline.  Recovery renames the
// backup's label just after the postmaster has written its options.
bool started_from_backup_of(TimeLineID timeline) {
    FILE *label = open_if_exists(BACKUP_LABEL_OLD);
    if (label == nullptr)
        return false;
    TimeLineID taken_on = 0;
    const bool read = fscanf(label, "START WAL LOCATION: %*X/%*X (file %8X", &taken_on) == 1;
    FreeFile(label);
    if (!read || taken_on != timeline)
        return false;

    // A backup leaves the options out, and single-user mode writes none.
    struct stat options {};
    return stat("postmaster.opts", &options) != 0 ||
           nanoseconds_of(file_status(BACKUP_LABEL_OLD).st_ctim) >= nanoseconds_of(options.st_mtim);
}

}  // namespace

// Computed once for each run, so that all backends agree about it.
Identity own_identity() {
    if (const auto known = locked([](Shared &shared) { return shared.identity; }))
        return *known;
    // No timeline is 0, so a standby sees itself as the other server that promotion will make it.
    if (RecoveryInProgress())
        return take_identity(0);
    const Identity taken = take_identity(GetWALInsertionTimeLine());
    return locked([&](Shared &shared) {
        shared.identity = shared.identity.value_or(taken);
        return *shared.identity;
    });
}

History history_since(XLogRecPtr lsn) {
    const bool in_recovery = RecoveryInProgress();
    TimeLineID replayed = 0;  // and stays 0 if this run needed no recovery
    GetXLogReplayRecPtr(&replayed);
    if (in_recovery)
        return {read_switches(replayed, lsn).count + 1, recoveryTarget != RECOVERY_TARGET_UNSET};

    // A recovery target stays in the history.  A restore without one shows only during the run that
    // recovered it: either that came to the end of the archive without being promoted, or it used
    // no archive, and so stayed on the backup's timeline.
    const TimeLineID timeline = GetWALInsertionTimeLine();
    const Switches switches = read_switches(timeline, lsn);
    const bool restored =
        switches.at_target ||
        (replayed != 0 &&
         (replayed < timeline ? !PromoteIsTriggered() : started_from_backup_of(timeline)));

    // A restore's timeline is numbered after all those in the archive.  They count too, since the
    // newest may belong to a primary that has taken over since the backup.
    if (restored && switches.count > 0)
        return {static_cast<int>(timeline - switches.first), true};
    return {switches.count, restored};
}

}  // namespace snowflake
