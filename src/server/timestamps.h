// Conversions between PostgreSQL's timestamps and the core's times.
#pragma once

#include "core/id.h"
#include "server/pg.h"

namespace snowflake {

constexpr Millis postgres_epoch = 24h * (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE);

constexpr TimestampTz to_timestamp(Millis time) { return Micros{time - postgres_epoch}.count(); }

// The millisecond that holds the timestamp.  The infinities fall far outside every epoch.
constexpr Millis from_timestamp(TimestampTz timestamp) {
    return postgres_epoch + Millis{timestamp / 1000 - (timestamp % 1000 < 0 ? 1 : 0)};
}

// Of a timestamp of either kind, or of a date, which counts as an infinity if it is too large.
inline Timestamp as_timestamp(Datum value, Oid type) {
    int overflow = 0;
    return type == DATEOID ? date2timestamp_opt_overflow(DatumGetDateADT(value), &overflow)
                           : DatumGetTimestamp(value);
}

constexpr bool is_range_of_times(Oid type) {
    return type == TSTZRANGEOID || type == TSRANGEOID || type == DATERANGEOID;
}

// For messages.  Copied, because timestamptz_to_str() reuses its buffer.
inline const char *time_text(Millis time) {
    return pstrdup(timestamptz_to_str(to_timestamp(time)));
}

constexpr double in_seconds(Micros duration) {
    return std::chrono::duration<double>(duration).count();
}

}  // namespace snowflake
