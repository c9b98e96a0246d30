// One new ID, and the functions that move the generator.
#include "executor/last_id.h"
#include "server/arguments.h"
#include "server/clock.h"
#include "server/generator.h"
#include "server/node_ids.h"

namespace snowflake {
namespace {

// A grant of EXECUTE is not enough: these move every database's IDs.
void check_can_move(const char *function) {
    if (!superuser())
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
                errmsg("must be superuser to call %s", function));
    check_node_ids();
}

}  // namespace

// Not named snowflake_nextval: pgEdge's library of the same name passes that symbol an OID.
SQL_FUNCTION(snowflake_next_id) {
    PG_RETURN_INT64(returning(fcinfo, next_id(epoch_argument<can_generate>(fcinfo, 0))));
}

SQL_FUNCTION(snowflake53_id) { PG_RETURN_INT64(returning(fcinfo, next_id(layout53))); }

SQL_FUNCTION(snowflake_high_water) {
    const Layout layout = layout_argument<can_generate>(fcinfo, 0);
    check_node_ids(layout);
    const Forecast forecast = forecast_next_id();
    refuse_if(forecast.problem);
    check_layout(layout, forecast);
    const int last_slot = slot_of(layout.greatest_node(), max_sequence);
    PG_RETURN_INT64(layout.id_at(std::min(forecast.passed, {forecast.passed.time, last_slot})));
}

SQL_FUNCTION(snowflake_advance) {
    const Layout layout = epoch_argument<can_generate>(fcinfo, 1);
    const int64_t id = PG_GETARG_INT64(0);
    check_can_move("snowflake_advance()");
    if (id >= 0)  // every ID is above a negative one already
        advance_to(layout.position_of(id));
    PG_RETURN_VOID();
}

SQL_FUNCTION(snowflake_reset) {
    check_can_move("snowflake_reset()");
    std::optional<NodeSet> named;
    if (PG_NARGS() > 0) {
        const std::string_view text = bytes_argument(fcinfo, 0);
        if (const char *error = parse_node_list(text, named.emplace()))
            ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                    errmsg("invalid list of node IDs: \"%s\"", excerpt(text)),
                    errdetail("%s", error));
    }
    reset_to_clock(named);
    PG_RETURN_VOID();
}

SQL_FUNCTION(snowflake_claim) {
    check_can_move("snowflake_claim()");
    claim_nodes();
    PG_RETURN_VOID();
}

}  // namespace snowflake
