// Building a result row from C++ values.  Column{} is NULL.
#pragma once

#include "server/timestamps.h"

namespace snowflake {

struct Column : NullableDatum {
    Column() : NullableDatum{0, true} {}
    Column(bool value) : NullableDatum{BoolGetDatum(value), false} {}
    Column(int value) : NullableDatum{Int32GetDatum(value), false} {}
    Column(Oid value) : NullableDatum{ObjectIdGetDatum(value), false} {}
    Column(int64_t value) : NullableDatum{Int64GetDatum(value), false} {}
    Column(double value) : NullableDatum{Float8GetDatum(value), false} {}
    Column(Millis time) : NullableDatum{TimestampTzGetDatum(to_timestamp(time)), false} {}
    Column(const char *value) : NullableDatum{CStringGetTextDatum(value), false} {}
};

inline Column only_if(bool known, Column column) { return known ? column : Column{}; }

// Columns are only ever added at the end, so the SQL of an earlier version gets the first few.
template <size_t count>
HeapTuple form_row(TupleDesc type, const Column (&columns)[count]) {
    if (type->natts > static_cast<int>(count))
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("the snowflake library is older than the installed extension"),
                errhint("Restart the server to load the new library."));
    Datum values[count];
    bool nulls[count];
    for (size_t i = 0; i < count; i++) {
        values[i] = columns[i].value;
        nulls[i] = columns[i].isnull;
    }
    return heap_form_tuple(type, values, nulls);
}

// Adds a row to the result of a function that has called InitMaterializedSRF.
template <size_t count>
void put_row(FunctionCallInfo fcinfo, const Column (&columns)[count]) {
    auto *result = reinterpret_cast<ReturnSetInfo *>(fcinfo->resultinfo);
    tuplestore_puttuple(result->setResult, form_row(result->setDesc, columns));
}

// The function's row type, looked up once for each place that calls it.
inline TupleDesc result_type(FunctionCallInfo fcinfo) {
    if (fcinfo->flinfo->fn_extra == nullptr) {
        MemoryContext previous = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
        TupleDesc type = nullptr;
        if (get_call_result_type(fcinfo, nullptr, &type) != TYPEFUNC_COMPOSITE)
            elog(ERROR, "return type must be a row type");
        fcinfo->flinfo->fn_extra = BlessTupleDesc(type);
        MemoryContextSwitchTo(previous);
    }
    return static_cast<TupleDesc>(fcinfo->flinfo->fn_extra);
}

}  // namespace snowflake
