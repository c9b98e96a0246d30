#include "server/zones.h"

namespace snowflake {
namespace {

constexpr int64_t greatest_offset = 8 * USECS_PER_DAY;  // a zone in POSIX form may be a week off

// The offsets that matter near a time, given that none of the zone's is larger than "offset".  A
// result across the time comes from an input within one offset of it.  If that input is a local
// time, PostgreSQL takes its offset from an instant within another offset, or a day, of the input.
Offsets offsets_if_at_most(int64_t offset, Timestamp near, Zone zone) {
    const int64_t reach = 2 * offset + USECS_PER_DAY + USECS_PER_SEC;
    Offsets offsets{PG_INT64_MAX, PG_INT64_MIN};
    const auto add = [&](long seconds) {
        offsets = {std::min(offsets.least, seconds * USECS_PER_SEC),
                   std::max(offsets.greatest, seconds * USECS_PER_SEC)};
    };
    pg_time_t change = 0;
    for (pg_time_t time = timestamptz_to_time_t(near - reach);; time = change + 1) {
        long before = 0;
        long after = 0;
        int is_dst = 0;
        const int found =
            pg_next_dst_boundary(&time, &before, &is_dst, &change, &after, &is_dst, zone.rules);
        if (found < 0 || (found > 0 && change < time))
            return {-greatest_offset, greatest_offset};
        add(before);
        // An abbreviation's meaning changes only when the zone's offset does.
        if (zone.abbreviation != nullptr &&
            pg_interpret_timezone_abbrev(zone.abbreviation, &time, &before, &is_dst, zone.rules))
            add(before);
        if (found == 0 || change > timestamptz_to_time_t(near + reach))
            return offsets;
        add(after);
    }
}

}  // namespace

Zone find_zone(const char *name) {
    int offset = 0;
    pg_tz *rules = nullptr;
    const int kind = abbreviation_kind(lower_case(name), offset, rules);
    if (kind == TZ || kind == DTZ)
        return {pg_tzset_offset(-offset)};
    if (kind == DYNTZ)
        return {rules, asc_toupper(name, strlen(name))};
    return {pg_tzset(name)};
}

// The first look finds how large the zone's offsets are, and so how far the second must reach.
Offsets offsets_near(Timestamp time, Zone zone) {
    const Offsets any = offsets_if_at_most(greatest_offset, time, zone);
    return offsets_if_at_most(std::max(-any.least, any.greatest), time, zone);
}

}  // namespace snowflake
