// Many IDs in one call: as an array, as rows, or as ranges.
#include "executor/last_id.h"
#include "server/arguments.h"
#include "server/clock.h"
#include "server/generator.h"
#include "server/row.h"
#include "server/trees.h"

namespace snowflake {
namespace {

constexpr int64_t max_batch = 10'000'000;
constexpr int64_t max_series = 1'000'000'000;

// A bulk call in progress.
struct BulkCall {
    Layout layout;
    Millis began;
    int64_t left;  // to take from the generator
    IdRun run;     // taken, and not yet returned

    void refill(int64_t most) {
        run = next_run(layout, std::min(left, most), began);
        left -= run.size();
    }
};

BulkCall start_bulk_call(Layout layout, int64_t count, int64_t most) {
    return {layout, wall_clock(), check_range("count", count, most), IdRun{0, -1}};
}

Datum batch(FunctionCallInfo fcinfo, Layout layout) {
    BulkCall bulk = start_bulk_call(layout, PG_GETARG_INT32(0), max_batch);
    if (bulk.left == 0)
        PG_RETURN_ARRAYTYPE_P(construct_empty_array(INT8OID));

    // Filled in place: construct_array() would write every element twice more.
    const size_t size = ARR_OVERHEAD_NONULLS(1) + bulk.left * sizeof(int64_t);
    auto *array = static_cast<ArrayType *>(palloc(size));
    *array = {0, 1, 0, INT8OID};
    SET_VARSIZE(array, size);
    ARR_DIMS(array)[0] = static_cast<int>(bulk.left);
    ARR_LBOUND(array)[0] = 1;

    auto *out = reinterpret_cast<int64_t *>(ARR_DATA_PTR(array));
    while (bulk.left > 0) {
        bulk.refill(max_batch);
        const IdRun run = bulk.run;
        for (int64_t i = 0; i < run.size(); i++)
            *out++ = run.first + i;
    }
    returning(fcinfo, bulk.run.last);
    PG_RETURN_ARRAYTYPE_P(array);
}

pg_noinline void start_rows(FunctionCallInfo fcinfo) {
    const BulkCall bulk =
        start_bulk_call(epoch_argument<can_generate>(fcinfo, 1), PG_GETARG_INT64(0), max_series);
    FuncCallContext *call = SRF_FIRSTCALL_INIT();
    MemoryContext previous = MemoryContextSwitchTo(call->multi_call_memory_ctx);
    call->user_fctx = allocated(bulk);
    if (get_call_result_type(fcinfo, nullptr, &call->tuple_desc) == TYPEFUNC_COMPOSITE)
        BlessTupleDesc(call->tuple_desc);
    MemoryContextSwitchTo(previous);
}

FuncCallContext *next_call(FunctionCallInfo fcinfo) {
    if (unlikely(SRF_IS_FIRSTCALL()))
        start_rows(fcinfo);
    return SRF_PERCALL_SETUP();
}

// Tells the planner that a call returns a row for so many IDs.
Datum estimate_rows(FunctionCallInfo fcinfo, double ids_per_row) {
    auto *request = reinterpret_cast<SupportRequestRows *>(PG_GETARG_POINTER(0));
    if (!IsA(request, SupportRequestRows) || !is_funcclause(request->node))
        PG_RETURN_POINTER(nullptr);

    auto *argument = static_cast<Node *>(linitial(castNode(FuncExpr, request->node)->args));
    auto *count = reinterpret_cast<Const *>(estimate_expression_value(request->root, argument));
    if (!IsA(count, Const))
        PG_RETURN_POINTER(nullptr);
    request->rows = count->constisnull
                        ? 0
                        : static_cast<double>(DatumGetInt64(count->constvalue)) / ids_per_row;
    PG_RETURN_POINTER(request);
}

}  // namespace

SQL_FUNCTION(snowflake_batch) { return batch(fcinfo, epoch_argument<can_generate>(fcinfo, 1)); }
SQL_FUNCTION(snowflake53_batch) { return batch(fcinfo, layout53); }

SQL_FUNCTION(snowflake_series) {
    FuncCallContext *call = next_call(fcinfo);
    BulkCall &bulk = *static_cast<BulkCall *>(call->user_fctx);
    if (unlikely(bulk.run.size() == 0)) {
        if (bulk.left == 0)
            SRF_RETURN_DONE(call);
        bulk.refill(max_sequence + 1);  // few, so that little is lost to a LIMIT
    }
    const int64_t id = returning(fcinfo, bulk.run.first);
    if (bulk.run.first == bulk.run.last)
        bulk.run = {0, -1};  // the greatest ID has no successor
    else
        bulk.run.first++;
    SRF_RETURN_NEXT(call, Int64GetDatum(id));
}

SQL_FUNCTION(snowflake_ranges) {
    FuncCallContext *call = next_call(fcinfo);
    BulkCall &bulk = *static_cast<BulkCall *>(call->user_fctx);
    if (bulk.left == 0)
        SRF_RETURN_DONE(call);

    bulk.refill(max_series);
    returning(fcinfo, bulk.run.last);
    HeapTuple row = form_row(call->tuple_desc, {bulk.run.first, bulk.run.last});
    SRF_RETURN_NEXT(call, HeapTupleGetDatum(row));
}

SQL_FUNCTION(snowflake_series_support) { return estimate_rows(fcinfo, 1); }
SQL_FUNCTION(snowflake_ranges_support) { return estimate_rows(fcinfo, max_sequence + 1); }

}  // namespace snowflake
