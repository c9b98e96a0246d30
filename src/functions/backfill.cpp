// Backfilling: IDs for old rows, from the times at which they were made.
#include "server/arguments.h"
#include "server/settings.h"
#include "server/shared.h"
#include "server/timestamps.h"
#include "server/trees.h"

namespace snowflake {
namespace {

struct Backfill {
    bool started;
    bool fixed_arguments;  // the node and the epoch cannot differ between rows
    int node;
    Millis epoch;
    TimestampTz previous;
    Position next;
};

void check_node_unused(int node) {
    const Grants in_force = locked([](Shared &shared) { return shared.grants; });
    if (settings.nodes.contains(node) || settings.registry_pool.contains(node) ||
        in_force.nodes()[node])
        ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
                errmsg("node %d is in use by this server", node),
                errdetail("Backfilled IDs could equal generated ones."),
                errhint("Choose a node ID that no server has ever used."));
}

// Reads the node, and the epoch of 64-bit IDs.  False if either is NULL.
bool read_arguments(FunctionCallInfo fcinfo, Layout layout, Backfill &state) {
    const bool has_epoch = layout.bits == 64;
    bool no_node = false;
    bool no_epoch = false;
    const int node = DatumGetInt32(WinGetFuncArgCurrent(PG_WINDOW_OBJECT(), 1, &no_node));
    if (has_epoch)
        layout.epoch =
            Millis{DatumGetInt64(WinGetFuncArgCurrent(PG_WINDOW_OBJECT(), 2, &no_epoch))};
    if (no_node || no_epoch)
        return false;

    if (!state.started) {
        checked<can_decode>(layout);
        check_range("node", node, layout.greatest_node());
        check_node_unused(node);
        const bool fixed = get_fn_expr_arg_stable(fcinfo->flinfo, 1) &&
                           (!has_epoch || get_fn_expr_arg_stable(fcinfo->flinfo, 2));
        state = {true, fixed, node, layout.epoch, DT_NOBEGIN, {Millis::min(), 0}};
    } else if (node != state.node || layout.epoch != state.epoch) {
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("the node and the epoch must be the same in every row"));
    }
    return true;
}

Datum backfill(FunctionCallInfo fcinfo, Layout layout) {
    WindowObject window = PG_WINDOW_OBJECT();
    auto &state = *static_cast<Backfill *>(WinGetPartitionLocalMemory(window, sizeof(Backfill)));
    WinSetMarkPosition(window, WinGetCurrentPosition(window));  // earlier rows can be freed

    bool no_time = false;
    const TimestampTz timestamp = DatumGetTimestampTz(WinGetFuncArgCurrent(window, 0, &no_time));
    if (no_time || !(state.fixed_arguments || read_arguments(fcinfo, layout, state)))
        PG_RETURN_NULL();
    layout.epoch = state.epoch;

    if (timestamp < state.previous)
        ereport(
            ERROR, errcode(ERRCODE_DATA_EXCEPTION),
            errmsg("rows are not in ascending order of time at %s", timestamptz_to_str(timestamp)),
            errhint("Call %s(t, node) OVER (ORDER BY t).", get_func_name(fcinfo->flinfo->fn_oid)));
    state.previous = timestamp;

    Position position = std::max(state.next, {check_in_epoch(timestamp, layout), 0});
    if (position.slot > max_sequence) {
        position = {position.time + 1ms, 0};
        check_in_epoch(to_timestamp(position.time), layout);
    }
    state.next = {position.time, position.slot + layout.width()};
    PG_RETURN_INT64(layout.id_at({position.time, slot_of(state.node, position.slot)}));
}

}  // namespace

SQL_FUNCTION(snowflake_backfill) { return backfill(fcinfo, default_layout); }
SQL_FUNCTION(snowflake53_backfill) { return backfill(fcinfo, layout53); }

// Every window partition would count from the same start, and repeat the others' IDs.  The
// function cannot see its window clause, but the planner can, and always asks for the cost.
SQL_FUNCTION(snowflake_backfill_support) {
    if (choose_cheapest_frame(reinterpret_cast<Node *>(PG_GETARG_POINTER(0))))
        return PG_GETARG_DATUM(0);

    auto *request = reinterpret_cast<SupportRequestCost *>(PG_GETARG_POINTER(0));
    if (!IsA(request, SupportRequestCost) || request->root == nullptr || request->node == nullptr ||
        !IsA(request->node, WindowFunc))
        PG_RETURN_POINTER(nullptr);

    for (const WindowClause *clause : each<WindowClause>(request->root->parse->windowClause))
        if (clause->winref == castNode(WindowFunc, request->node)->winref &&
            clause->partitionClause != NIL)
            ereport(ERROR, errcode(ERRCODE_WINDOWING_ERROR),
                    errmsg("cannot use PARTITION BY with %s()", get_func_name(request->funcid)),
                    errdetail("The partitions would repeat each other's IDs."));
    PG_RETURN_POINTER(nullptr);
}

}  // namespace snowflake
