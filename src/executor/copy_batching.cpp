// Lets COPY insert in batches when a column defaults to a new ID.
//
// COPY gives up its batches if a default is volatile, since that might read the table, and excepts
// only nextval().  So where a default is prepared outside any query, a call becomes
//
//     snowflake_private.copy_id(generator, epoch, nextval(snowflake_private.no_sequence()) IS NULL)
//
// copy_id() generates, but is declared stable, so COPY's test passes.  Every other test finds the
// nextval(), so no part that generates passes for stable.  ADD COLUMN, for one, needs that to give
// each row its own ID.  nextval() is strict, and so does nothing with the NULL that it is given.
//
// Other extensions prepare expressions the same way, and may evaluate any part of this one, or
// print it for another server.  So every part is valid SQL, and none names an object by its OID.
#include "executor/last_id.h"
#include "server/arguments.h"
#include "server/catalog.h"
#include "server/generator.h"
#include "server/layouts.h"

namespace snowflake {

SQL_FUNCTION(snowflake_no_sequence) { PG_RETURN_NULL(); }

SQL_FUNCTION(snowflake_next_id_support) {
    auto *request = reinterpret_cast<SupportRequestSimplify *>(PG_GETARG_POINTER(0));
    if (!IsA(request, SupportRequestSimplify) || request->root != nullptr)
        PG_RETURN_POINTER(nullptr);
    // Citus prepares a default anew for each row of an INSERT, which gains nothing from this.
    if (ActivePortal != nullptr && ActivePortal->commandTag == CMDTAG_INSERT)
        PG_RETURN_POINTER(nullptr);
    Node *no_sequence = private_call("no_sequence", REGCLASSOID, {}, NIL);
    if (no_sequence == nullptr)
        PG_RETURN_POINTER(nullptr);

    auto *next_value =
        reinterpret_cast<Expr *>(function_call(F_NEXTVAL, INT8OID, list_of(no_sequence)));
    const FuncExpr *call = request->fcall;
    Const *generator = makeConst(REGPROCEDUREOID, -1, InvalidOid, sizeof(Oid),
                                 ObjectIdGetDatum(call->funcid), false, true);
    Node *epoch = layout_of(call, 0).epoch;
    PG_RETURN_POINTER(private_call("copy_id", INT8OID, {REGPROCEDUREOID, INT8OID, BOOLOID},
                                   list_of(generator, epoch, null_test(next_value, IS_NULL))));
}

namespace {

// Makes the check that the executor would have made for the generator itself.
pg_noinline void check_generator(Oid generator, FmgrInfo *call) {
    if (!is_generator(generator))
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("%s is not a generator of IDs", format_procedure(generator)));
    if (const AclResult result = may_execute(generator); result != ACLCHECK_OK)
        aclcheck_error(result, OBJECT_FUNCTION, get_func_name(generator));
    InvokeFunctionExecuteHook(generator);
    call->fn_extra = MemoryContextAlloc(call->fn_mcxt, sizeof(int));
    *static_cast<int *>(call->fn_extra) = bits_of(generator);
}

}  // namespace

SQL_FUNCTION(snowflake_copy_id) {
    if (unlikely(fcinfo->flinfo->fn_extra == nullptr))
        check_generator(PG_GETARG_OID(0), fcinfo->flinfo);
    const bool is_53_bit = *static_cast<int *>(fcinfo->flinfo->fn_extra) == 53;
    const Layout layout = is_53_bit ? layout53 : epoch_argument<can_generate>(fcinfo, 1);
    PG_RETURN_INT64(returning(next_id(layout), true));
}

}  // namespace snowflake
