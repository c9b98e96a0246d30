#include "server/last_arguments.h"

namespace snowflake {

LastArguments::LastArguments(FunctionCallInfo fcinfo, int ignored) {
    Node *call = fcinfo->flinfo->fn_expr;
    for (int n = 0; n < PG_NARGS(); n++) {
        if (n == ignored ||
            (is_funcclause(call) && IsA(list_nth(castNode(FuncExpr, call)->args, n), Const)))
            continue;
        Argument *argument = allocated(Argument{n, 0, false, 0});
        get_typlenbyval(get_call_expr_argtype(call, n), &argument->length, &argument->by_value);
        varying_ = lappend(varying_, argument);
    }
}

void LastArguments::remember(FunctionCallInfo fcinfo) {
    MemoryContext previous = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
    for (Argument *last : each<Argument>(varying_)) {
        const Datum old = std::exchange(
            last->value, datumCopy(PG_GETARG_DATUM(last->number), last->by_value, last->length));
        if (!last->by_value && old != 0)
            pfree(DatumGetPointer(old));
    }
    MemoryContextSwitchTo(previous);
}

}  // namespace snowflake
