// From an ID to its fields and back.  All of these are pure, but for the time zone that the
// planner's bounds need to read a timestamp or a date.
#include "server/arguments.h"
#include "server/folded_bounds.h"
#include "server/row.h"

namespace snowflake {
namespace {

struct NamedEpoch {
    std::string_view name;
    Millis epoch;
};

constexpr NamedEpoch named_epochs[] = {{"default", default_epoch},
                                       {"twitter", 1288834974657ms},
                                       {"discord", 1420070400000ms},
                                       {"unix", 0ms}};

// No generator makes a negative ID, so it has no fields.
Datum field(FunctionCallInfo fcinfo, Column value) {
    fcinfo->isnull = PG_GETARG_INT64(0) < 0;
    return value.value;
}

pg_noinline void bad_id53(int64_t id) {
    ereport(
        ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
        errmsg("%lld is not a 53-bit ID", static_cast<long long>(id)),
        errdetail("Those are between 0 and %lld.", static_cast<long long>(layout53.greatest_id())),
        id > 0 ? errhint("For a 64-bit ID, use the functions without \"53\" in their names.") : 0);
}

Position position_of_id53(int64_t id) {
    if (unlikely(id < 0 || id > layout53.greatest_id()))
        bad_id53(id);
    return layout53.position_of(id);
}

Datum get_min_id(FunctionCallInfo fcinfo, Layout layout) {
    const Millis time = from_timestamp(PG_GETARG_TIMESTAMPTZ(0));
    PG_RETURN_INT64(record_bound(fcinfo, layout, layout.first_id_from(time)));
}

Datum get_max_id(FunctionCallInfo fcinfo, Layout layout) {
    const Millis time = from_timestamp(PG_GETARG_TIMESTAMPTZ(0));
    PG_RETURN_INT64(record_bound(fcinfo, layout, layout.last_id_through(time)));
}

int datacenter_bits_argument(FunctionCallInfo fcinfo) {
    return static_cast<int>(check_range("datacenter_bits", PG_GETARG_INT32(1), node_bits));
}

// The greatest ID stamped before the time, or also at it if the second argument is true.
Datum bound(FunctionCallInfo fcinfo, TimestampTz time) {
    if (!PG_GETARG_BOOL(1) && !TIMESTAMP_IS_NOBEGIN(time))
        time--;
    PG_RETURN_INT64(layout_argument<can_decode>(fcinfo, 2).last_id_through(from_timestamp(time)));
}

}  // namespace

SQL_FUNCTION(snowflake_timestamp) {
    const Layout layout = epoch_argument<can_decode>(fcinfo, 1);
    return field(fcinfo, layout.position_of(PG_GETARG_INT64(0) & max_id).time);
}

SQL_FUNCTION(snowflake53_timestamp) {
    return field(fcinfo, position_of_id53(std::max<int64_t>(PG_GETARG_INT64(0), 0)).time);
}

SQL_FUNCTION(snowflake53_expand) {
    PG_RETURN_INT64(default_layout.id_at(position_of_id53(PG_GETARG_INT64(0))));
}

SQL_FUNCTION(snowflake_node) { return field(fcinfo, node_of(PG_GETARG_INT64(0))); }
SQL_FUNCTION(snowflake_sequence) { return field(fcinfo, sequence_of(PG_GETARG_INT64(0))); }

SQL_FUNCTION(snowflake_datacenter) {
    return field(fcinfo, datacenter_of(PG_GETARG_INT64(0), datacenter_bits_argument(fcinfo)));
}

SQL_FUNCTION(snowflake_machine) {
    return field(fcinfo, machine_of(PG_GETARG_INT64(0), datacenter_bits_argument(fcinfo)));
}

SQL_FUNCTION(snowflake_parts) {
    const Layout layout = epoch_argument<can_decode>(fcinfo, 1);
    const int64_t id = PG_GETARG_INT64(0);
    if (id < 0)
        PG_RETURN_NULL();
    return HeapTupleGetDatum(form_row(
        result_type(fcinfo),
        {layout.position_of(id).time, node_of(id), datacenter_of(id, default_datacenter_bits),
         machine_of(id, default_datacenter_bits), sequence_of(id)}));
}

SQL_FUNCTION(snowflake_epoch) {
    const std::string_view name = bytes_argument(fcinfo, 0);
    for (const NamedEpoch &named : named_epochs)
        if (spells(name, named.name))
            PG_RETURN_INT64(named.epoch.count());
    ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
            errmsg("unknown epoch \"%s\"", excerpt(name)),
            errhint("The names are \"default\", \"twitter\", \"discord\" and \"unix\"."));
}

SQL_FUNCTION(snowflake_compose) {
    const Layout layout = epoch_argument<can_decode>(fcinfo, 3);
    const Millis time = check_in_epoch(PG_GETARG_TIMESTAMPTZ(0), layout);
    check_range("node", PG_GETARG_INT32(1), max_node);
    check_range("sequence", PG_GETARG_INT32(2), max_sequence);
    PG_RETURN_INT64(layout.id_at({time, slot_of(PG_GETARG_INT32(1), PG_GETARG_INT32(2))}));
}

SQL_FUNCTION(snowflake_min_id) { return get_min_id(fcinfo, epoch_argument<can_decode>(fcinfo, 1)); }
SQL_FUNCTION(snowflake_max_id) { return get_max_id(fcinfo, epoch_argument<can_decode>(fcinfo, 1)); }
SQL_FUNCTION(snowflake53_min_id) { return get_min_id(fcinfo, layout53); }
SQL_FUNCTION(snowflake53_max_id) { return get_max_id(fcinfo, layout53); }

SQL_FUNCTION(snowflake_get_min_timestamped_id) {
    // NULL stands for an epoch that is not known, and gets the limit of a custom one.
    PG_RETURN_INT64(numbered_layout(PG_ARGISNULL(0) ? 0 : PG_GETARG_INT64(0)).min_timestamped_id());
}

SQL_FUNCTION(snowflake_bound_timestamptz) { return bound(fcinfo, PG_GETARG_TIMESTAMPTZ(0)); }

// As in the comparison operators, a value too large to convert counts as an infinity.
SQL_FUNCTION(snowflake_bound_timestamp) {
    int overflow = 0;
    return bound(fcinfo, timestamp2timestamptz_opt_overflow(PG_GETARG_TIMESTAMP(0), &overflow));
}

SQL_FUNCTION(snowflake_bound_date) {
    int overflow = 0;
    return bound(fcinfo, date2timestamptz_opt_overflow(PG_GETARG_DATEADT(0), &overflow));
}

}  // namespace snowflake
