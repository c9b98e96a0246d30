// What PostgreSQL's time zones can do to a time.
#pragma once

#include "server/pg.h"

namespace snowflake {

inline char *lower_case(const char *name) {
    return downcase_truncate_identifier(name, static_cast<int>(strlen(name)), false);
}

struct Zone {
    const pg_tz *rules;
    // Set, in upper case, for an abbreviation whose offset depends on the date, as that of MSK
    // does.
    const char *abbreviation = nullptr;
};

// The zone that AT TIME ZONE would use.  Its rules are null if there is none.
Zone find_zone(const char *name);

// In microseconds east of UTC.
struct Offsets {
    int64_t least;
    int64_t greatest;

    int64_t extreme(bool upper) const { return upper ? greatest : least; }
};

// Covers the offset of every conversion, either way, that can give a result across this time.
Offsets offsets_near(Timestamp time, Zone zone);

}  // namespace snowflake
