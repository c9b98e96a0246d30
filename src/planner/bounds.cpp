// Finds the ID at which a comparison on a time expression turns, when the query runs.
//
// Why it is correct: it takes the compared value back through the expression's steps.  Each step is
// given a limit on its result, and returns a limit that its input must then keep.  That limit may
// be too wide, and is so around a change of daylight saving time or the end of a month, where the
// steps do not quite keep order.  Whatever it does not understand, it answers with no limit, and
// raises no error: the expression itself does that, if there is a row to evaluate it for.
#include "planner/time_expression.h"
#include "server/last_arguments.h"
#include "server/timestamps.h"
#include "server/zones.h"

namespace snowflake {

// Every epoch lies well within these, and PostgreSQL's arithmetic cannot overflow near them.
constexpr int64_t year = USECS_PER_DAY * 365;
constexpr Timestamp far_past = -800 * year;
constexpr Timestamp far_future = 100'000 * year;

// An inclusive limit on a local time or an instant, on its way back through the steps.
struct Limit {
    FunctionCallInfo fcinfo;
    bool upper;
    std::optional<Timestamp> time;  // empty for no limit
    int first_argument;             // of the present step, among the call's

    void move_to(Timestamp value) {
        if (upper ? value > far_future : value < far_past)
            time.reset();
        else
            time = std::clamp(value, far_past, far_future);
    }

    // The step's arguments.  Anyone can make the call, so their types are checked.
    Oid type(int n) const {
        const Oid found = get_fn_expr_argtype(fcinfo->flinfo, first_argument + n);
        return OidIsValid(found) ? getBaseType(found) : InvalidOid;
    }
    Datum argument(int n, Oid expected) const {
        if (type(n) != expected)
            ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
                    errmsg("the arguments do not fit the steps of the time expression"));
        return PG_GETARG_DATUM(first_argument + n);
    }
    char *name(int n) const { return TextDatumGetCString(argument(n, TEXTOID)); }
    Interval span(int n) const { return *DatumGetIntervalP(argument(n, INTERVALOID)); }
    Timestamp moment(int n) const {
        const Oid found = type(n) == DATEOID || type(n) == TIMESTAMPOID ? type(n) : TIMESTAMPTZOID;
        return as_timestamp(argument(n, found), found);
    }
    // Lifts the limit if the zone is not known.
    Zone zone(int n) {
        const Zone found = find_zone(name(n));
        if (found.rules == nullptr)
            time.reset();
        return found;
    }
};

namespace {

void undo_to_local(Limit &limit, Zone zone = {session_timezone}) {
    if (limit.time)
        limit.move_to(*limit.time - offsets_near(*limit.time, zone).extreme(!limit.upper));
}

void undo_to_instant(Limit &limit, Zone zone = {session_timezone}) {
    if (limit.time)
        limit.move_to(*limit.time + offsets_near(*limit.time, zone).extreme(limit.upper));
}

Timestamp plus(Timestamp time, Interval span) {
    return DatumGetTimestamp(
        DirectFunctionCall2(timestamp_pl_interval, time, PointerGetDatum(&span)));
}

std::optional<Interval> length_of(const char *unit) {
    constexpr std::pair<int, Interval> lengths[] = {{DTK_MICROSEC, {1, 0, 0}},
                                                    {DTK_MILLISEC, {1000, 0, 0}},
                                                    {DTK_SECOND, {USECS_PER_SEC, 0, 0}},
                                                    {DTK_MINUTE, {USECS_PER_MINUTE, 0, 0}},
                                                    {DTK_HOUR, {USECS_PER_HOUR, 0, 0}},
                                                    {DTK_DAY, {0, 1, 0}},
                                                    {DTK_WEEK, {0, 7, 0}},
                                                    {DTK_MONTH, {0, 0, 1}},
                                                    {DTK_QUARTER, {0, 0, 3}},
                                                    {DTK_YEAR, {0, 0, 12}},
                                                    {DTK_DECADE, {0, 0, 120}},
                                                    {DTK_CENTURY, {0, 0, 1200}},
                                                    {DTK_MILLENNIUM, {0, 0, 12000}}};
    int code = 0;
    if (DecodeUnits(0, lower_case(unit), &code) == UNITS)
        for (const auto &[known, length] : lengths)
            if (known == code)
                return length;
    return std::nullopt;
}

// For a step that rounds down, given the period from "start" to "next" that holds the limit.
void undo_rounding(Limit &limit, Timestamp start, Timestamp next) {
    limit.move_to(limit.upper ? next - 1 : start == *limit.time ? start : next);
}

// A zone is given if the input is an instant.  Its offset then decides where the units begin.
void undo_trunc(Limit &limit, const char *unit, Zone zone = {nullptr}) {
    const std::optional<Interval> length = length_of(unit);
    if (!length || !limit.time)
        return limit.time.reset();
    if (zone.rules != nullptr && length->time == 0) {
        undo_to_instant(limit, zone);
        undo_trunc(limit, unit);
        return undo_to_local(limit, zone);
    }

    // Under a day, date_trunc() keeps the input's offset.  Where that varies, all that is known is
    // that it takes off less than a unit.
    const Offsets offsets = zone.rules != nullptr ? offsets_near(*limit.time, zone) : Offsets{};
    if (offsets.least != offsets.greatest)
        return limit.move_to(*limit.time + (limit.upper ? length->time : 0));
    const Timestamp start = DatumGetTimestamp(DirectFunctionCall2(
        timestamp_trunc, CStringGetTextDatum(unit), *limit.time + offsets.least));
    undo_rounding(limit, start - offsets.least, plus(start, *length) - offsets.least);
}

void undo_to_local_date(Limit &limit) {
    undo_trunc(limit, "day");
    undo_to_local(limit);
}

bool is_moderate(const Interval &span, Timestamp origin = 0) {
    return span.month >= -6000 && span.month <= 6000 && span.day >= -200'000 &&
           span.day <= 200'000 && span.time >= -500 * year && span.time <= 500 * year &&
           origin >= far_past && origin <= far_future;
}

// This is how intervals compare.
int64_t length_of(const Interval &span) {
    return (span.month * DAYS_PER_MONTH + span.day) * USECS_PER_DAY + span.time;
}

void undo_bin(Limit &limit) {
    const Timestamp origin = limit.moment(1);
    const int64_t length = is_moderate(limit.span(0), origin) ? length_of(limit.span(0)) : 0;
    if (!limit.time || length <= 0 || limit.span(0).month != 0)
        return limit.time.reset();
    const Timestamp start = *limit.time - ((*limit.time - origin) % length + length) % length;
    // In early releases of 15 and 16, a bin before the origin also took the next one's start.
    undo_rounding(limit, start, start + length + (limit.upper && start < origin ? 1 : 0));
}

// Months that are added to any of a long month's last days give the same day of a short one.
void undo_months(Limit &limit, int months) {
    pg_tm date{};
    fsec_t fraction = 0;
    timestamp2tm(*limit.time, nullptr, &date, &fraction, nullptr, nullptr);
    limit.move_to(plus(*limit.time, {0, limit.upper && date.tm_mday >= 28 ? 4 : 0, -months}));
}

// PostgreSQL adds the months and then the days, each in local time, and then the rest.
void undo_addition(Limit &limit, int sign, bool instant) {
    const Interval span = limit.span(0);
    if (!limit.time || !is_moderate(span))
        return limit.time.reset();
    const auto in_local_time = [&](int amount, auto undo) {
        if (amount != 0 && instant)
            undo_to_instant(limit);
        if (amount != 0 && limit.time)
            undo(amount * sign);
        if (amount != 0 && instant)
            undo_to_local(limit);
    };
    limit.move_to(*limit.time - span.time * sign);
    in_local_time(span.day, [&](int days) { limit.move_to(*limit.time - days * USECS_PER_DAY); });
    in_local_time(span.month, [&](int months) { undo_months(limit, months); });
}

// "Local" values are timestamps or dates, and "instants" have a time zone.
constexpr Step steps[] = {
    {F_TIMESTAMP_TIMESTAMPTZ, 0, 'l', [](Limit &l) { undo_to_local(l); }},
    {F_TIMEZONE_TEXT_TIMESTAMPTZ, 1, 'L', [](Limit &l) { undo_to_local(l, l.zone(0)); }},
    {F_TIMESTAMPTZ_TIMESTAMP, 0, Step::to_instant, [](Limit &l) { undo_to_instant(l); }},
    {F_TIMESTAMPTZ_DATE, 0, Step::to_instant, [](Limit &l) { undo_to_instant(l); }},
    {F_TIMEZONE_TEXT_TIMESTAMP, 1, 'I', [](Limit &l) { undo_to_instant(l, l.zone(0)); }},
    {F_TIMESTAMP_DATE, 0, 'm', [](Limit & /*limit*/) {}},
    {F_DATE_TIMESTAMP, 0, 'd', [](Limit &l) { undo_trunc(l, "day"); }},
    {F_DATE_TIMESTAMPTZ, 0, 'D', undo_to_local_date},
    {F_DATE_TRUNC_TEXT_TIMESTAMP, 1, 't', [](Limit &l) { undo_trunc(l, l.name(0)); }},
    {F_DATE_TRUNC_TEXT_TIMESTAMPTZ, 1, 'T',
     [](Limit &l) { undo_trunc(l, l.name(0), {session_timezone}); }},
    {F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT, 1, 'Z',
     [](Limit &l) { undo_trunc(l, l.name(0), l.zone(1)); }},
    {F_DATE_BIN_INTERVAL_TIMESTAMP_TIMESTAMP, 1, 'b', undo_bin},
    {F_DATE_BIN_INTERVAL_TIMESTAMPTZ_TIMESTAMPTZ, 1, 'b', undo_bin},
    {F_TIMESTAMP_PL_INTERVAL, 0, 'a', [](Limit &l) { undo_addition(l, 1, false); }},
    {F_TIMESTAMPTZ_PL_INTERVAL, 0, 'A', [](Limit &l) { undo_addition(l, 1, true); }},
    {F_TIMESTAMP_MI_INTERVAL, 0, 's', [](Limit &l) { undo_addition(l, -1, false); }},
    {F_TIMESTAMPTZ_MI_INTERVAL, 0, 'S', [](Limit &l) { undo_addition(l, -1, true); }},
    {F_TIMESTAMPTZ_MI, 0, Step::since, [](Limit & /*limit*/) {}},  // see compared_value()
    {F_TIMESTAMPTZ_MI, 1, Step::until, [](Limit & /*limit*/) {}},
};

// The time that the expression is compared with.  Of a range, it is the upper or the lower end.
std::optional<Timestamp> compared_value(const Limit &limit, char step, bool upper,
                                        bool &inclusive) {
    if (step == Step::since || step == Step::until) {
        if (!is_moderate(limit.span(0), limit.moment(1)))
            return std::nullopt;
        return limit.moment(1) + length_of(limit.span(0)) * (step == Step::since ? 1 : -1);
    }
    if (const Oid type = limit.type(0); is_range_of_times(type)) {
        TypeCacheEntry *range_type = lookup_type_cache(type, TYPECACHE_RANGE_INFO);
        RangeBound ends[2];
        bool empty = false;
        range_deserialize(range_type, DatumGetRangeTypeP(limit.argument(0, type)), &ends[0],
                          &ends[1], &empty);
        const RangeBound &end = ends[upper ? 1 : 0];
        if (empty || end.infinite)
            return upper == empty ? DT_NOBEGIN : DT_NOEND;
        inclusive = end.inclusive;
        return as_timestamp(end.val, range_type->rngelemtype->type_id);
    }
    int overflow = 0;
    return step == Step::local_value
               ? timestamp2timestamptz_opt_overflow(limit.moment(0), &overflow)
               : limit.moment(0);
}

// Both SQL functions take the steps, the comparison's B-tree strategy, an argument of their own
// (which bound is wanted, or the ID), the layout, the compared value, and then the steps'
// arguments.
constexpr int own_argument = 2;

// Returns the ID before the first for which the comparison can hold, or with "upper", the last.
// With "certain", it bounds the IDs for which the comparison is sure to hold instead.  Those are
// the IDs for which its negation cannot hold, so the limit is worked out in the other direction.
int64_t turning_point(FunctionCallInfo fcinfo, bool upper, bool certain) {
    const char *names = text_to_cstring(PG_GETARG_TEXT_PP(0));
    const int strategy = PG_GETARG_INT32(1);
    const Layout layout = numbered_layout(PG_GETARG_INT64(3));
    if (upper ? strategy > BTEqualStrategyNumber : strategy < BTEqualStrategyNumber)
        return upper ? layout.greatest_id() : -1;

    Limit limit{fcinfo, upper != certain, {}, 4};
    bool inclusive = strategy != BTLessStrategyNumber && strategy != BTGreaterStrategyNumber;
    if (const std::optional<Timestamp> value = compared_value(limit, names[0], upper, inclusive))
        limit.move_to(*value);
    if (limit.time && inclusive == certain)
        limit.move_to(*limit.time + (limit.upper ? -1 : 1));
    limit.first_argument++;

    for (const char name : std::string_view(names)) {
        CHECK_FOR_INTERRUPTS();
        const Step *step = std::find_if(std::begin(steps), std::end(steps),
                                        [&](const Step &known) { return known.name == name; });
        if (step != std::end(steps)) {
            step->undo(limit);
            limit.first_argument += get_func_nargs(step->function) - 1;
        }
    }
    if (!limit.time || !can_decode(layout))
        return limit.upper ? layout.greatest_id() : -1;
    return layout.last_id_through(from_timestamp(*limit.time - (limit.upper ? 0 : 1)));
}

// Both turning points, which are kept while the arguments and the session's zone stay the same.
struct TurningPoints {
    LastArguments arguments;
    const pg_tz *zone;  // null until they are known
    int64_t after;
    int64_t through;
};

pg_noinline const TurningPoints &find_turning_points(FunctionCallInfo fcinfo, bool certain) {
    FmgrInfo *call = fcinfo->flinfo;
    if (call->fn_extra == nullptr) {
        MemoryContext previous = MemoryContextSwitchTo(call->fn_mcxt);
        call->fn_extra = allocated(TurningPoints{{fcinfo, own_argument}, nullptr, 0, 0});
        MemoryContextSwitchTo(previous);
    }
    TurningPoints &points = *static_cast<TurningPoints *>(call->fn_extra);
    points.zone = nullptr;
    points.arguments.remember(fcinfo);
    points.after = turning_point(fcinfo, false, certain);
    points.through = turning_point(fcinfo, true, certain);
    points.zone = session_timezone;
    return points;
}

inline const TurningPoints &turning_points(FunctionCallInfo fcinfo, bool certain) {
    const auto *last = static_cast<TurningPoints *>(fcinfo->flinfo->fn_extra);
    return likely(last != nullptr && last->zone == session_timezone &&
                  last->arguments.are_those_of(fcinfo))
               ? *last
               : find_turning_points(fcinfo, certain);
}

}  // namespace

const Step *find_step(Oid function, int time_argument) {
    for (const Step &step : steps)
        if (step.function == function && step.time_argument == time_argument)
            return &step;
    return nullptr;
}

SQL_FUNCTION(snowflake_expression_bound) {
    const TurningPoints &ids = turning_points(fcinfo, false);
    PG_RETURN_INT64(PG_GETARG_BOOL(own_argument) ? ids.through : ids.after);
}

// True only if the comparison holds for the ID.
SQL_FUNCTION(snowflake_certainly) {
    const TurningPoints &ids = turning_points(fcinfo, true);
    PG_RETURN_BOOL(PG_GETARG_INT64(own_argument) > ids.after &&
                   PG_GETARG_INT64(own_argument) <= ids.through);
}

}  // namespace snowflake
