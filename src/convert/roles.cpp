#include "convert/roles.h"

namespace snowflake {
namespace {

constexpr int restricted = SECURITY_LOCAL_USERID_CHANGE | SECURITY_RESTRICTED_OPERATION;

// The current user could give the role a SECURITY DEFINER function, and the session's user could
// use SET ROLE wherever that is allowed.
bool may_become(Oid role) {
    return may_set_role(GetUserId(), role) ||
           (!InLocalUserIdChange() && !InSecurityRestrictedOperation() &&
            may_set_role(GetSessionUserId(), role));
}

// Ends the use of SPI, and returns the first value of its result in the outer context, or null.
const char *finish(int result, MemoryContext outer) {
    if (result < 0)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("could not run the statement: %s", SPI_result_code_string(result)));
    const char *value = nullptr;
    if (SPI_tuptable != nullptr && SPI_tuptable->numvals > 0)
        value = SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1);
    if (value != nullptr)
        value = MemoryContextStrdup(outer, value);
    SPI_finish();
    return value;
}

}  // namespace

void check_may_become(Oid role) {
    if (!may_become(role))
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
                errmsg("must be able to SET ROLE \"%s\"", GetUserNameFromId(role, false)));
}

Caller become(Oid role, const char *search_path) {
    Caller caller{};
    GetUserIdAndSecContext(&caller.user, &caller.context);
    SetUserIdAndSecContext(role, caller.context | restricted);
    caller.settings = NewGUCNestLevel();
    if (*search_path != '\0')
        set_config_option("search_path", search_path, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
                          true, 0, false);
    return caller;
}

void return_to(const Caller &caller) {
    AtEOXact_GUC(false, caller.settings);
    SetUserIdAndSecContext(caller.user, caller.context);
}

const char *run_sql(const char *statements) {
    MemoryContext outer = CurrentMemoryContext;
    SPI_connect();
    return finish(SPI_execute(statements, false, 0), outer);
}

const char *run_sql_as(Oid role, const char *statements, const char *search_path) {
    check_may_become(role);
    const Caller caller = become(role, search_path);
    const char *value = run_sql(statements);
    return_to(caller);
    return value;
}

SQL_FUNCTION(snowflake_may_become) { PG_RETURN_BOOL(may_become(PG_GETARG_OID(0))); }

SQL_FUNCTION(snowflake_run_as) {
    const char *value = run_sql_as(PG_GETARG_OID(0), text_to_cstring(PG_GETARG_TEXT_PP(1)),
                                   text_to_cstring(PG_GETARG_TEXT_PP(2)));
    if (value == nullptr)
        PG_RETURN_NULL();
    PG_RETURN_TEXT_P(cstring_to_text(value));
}

// The least and the greatest value of a column, as an array.  It is read as the table's owner, but
// a caller from whom no policy hides a row still sees them all.
SQL_FUNCTION(snowflake_value_range) {
    const Oid owner = PG_GETARG_OID(0);
    const char *column = quote_identifier(NameStr(*PG_GETARG_NAME(2)));
    const char *query =
        psprintf("SELECT ARRAY[pg_catalog.min(%s), pg_catalog.max(%s)] FROM ONLY %s", column,
                 column, DatumGetCString(DirectFunctionCall1(regclassout, PG_GETARG_DATUM(1))));
    const int sees_all = has_bypassrls_privilege(GetUserId()) ? SECURITY_NOFORCE_RLS : 0;
    check_may_become(owner);
    const Caller caller = become(owner, text_to_cstring(PG_GETARG_TEXT_PP(3)));
    MemoryContext outer = CurrentMemoryContext;
    SPI_connect();

    // Policies are applied while a query is prepared, and the owner's code runs only after that.
    SetUserIdAndSecContext(owner, caller.context | restricted | sees_all);
    SPIPlanPtr plan = SPI_prepare(query, 0, nullptr);
    SetUserIdAndSecContext(owner, caller.context | restricted);

    const char *range = finish(SPI_execute_plan(plan, nullptr, nullptr, false, 0), outer);
    return_to(caller);
    PG_RETURN_TEXT_P(cstring_to_text(range));
}

}  // namespace snowflake
