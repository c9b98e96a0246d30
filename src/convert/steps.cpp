// snowflake_private.run_steps(): runs a conversion's statements, and checks what they did.
#include "convert/catalog_state.h"
#include "convert/roles.h"

namespace snowflake {
namespace {

ExecutorCheckPerms_hook_type next_hook;
bool is_hooked;
bool is_converting;

// A new foreign key is checked by one query on both tables if its creator may read them, which is
// asked without raising an error.  Planning that query would run another owner's code, and a forced
// policy would hide rows from it.  After a "no", PostgreSQL checks row by row instead, as the owner
// of the table that it reads and without policies.
bool allows(List *tables, bool raises) {
    for (const RangeTblEntry *entry :
         each<RangeTblEntry>(is_converting && !raises ? tables : NIL)) {
        const auto *table = cached_row<FormData_pg_class>(RELOID, entry->relid);
        if (table != nullptr && (table->relowner != GetUserId() || table->relforcerowsecurity))
            return false;
    }
    return true;
}

pg_noinline void run(const Elements &statements, const Elements &roles, const Elements &paths) {
    for (int i = 0; i < statements.count; i++) {
        if (OidIsValid(roles.oid(i)))
            run_sql_as(roles.oid(i), statements.string(i), paths.string(i));
        else
            run_sql(statements.string(i));
    }
}

pg_noinline void run_with_hook(const Elements &statements, const Elements &roles,
                               const Elements &paths) {
    if (!std::exchange(is_hooked, true))
        next_hook = std::exchange(ExecutorCheckPerms_hook, permission_hook<allows, next_hook>);
    const bool was_converting = std::exchange(is_converting, true);
    PG_TRY();
    run(statements, roles, paths);
    PG_FINALLY();
    is_converting = was_converting;
    PG_END_TRY();
}

// A relation or a function, by the name under which it will be created again.
struct Root {
    ObjectAddress address;
    const char *name;
    Oid schema;

    static Root *of(Oid catalog, Oid oid) {
        const bool is_function = catalog == ProcedureRelationId;
        const char *name = is_function ? format_procedure_qualified(oid) : get_rel_name(oid);
        if (name == nullptr || (!is_function && catalog != RelationRelationId))
            ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
                    errmsg("only relations and functions can be checked"));
        return allocated(Root{{catalog, oid, 0}, name, get_rel_namespace(oid)});
    }

    void find_again() {
        address.objectId =
            address.classId == ProcedureRelationId
                ? DatumGetObjectId(DirectFunctionCall1(regprocedurein, CStringGetDatum(name)))
                : get_relname_relid(name, schema);
    }
};

}  // namespace

// Returns how the objects and their parts now differ from what was planned, or NULL.
SQL_FUNCTION(snowflake_run_steps) {
    const Elements statements = array_argument(fcinfo, 0),
                   roles = array_argument(fcinfo, 1, &statements),
                   paths = array_argument(fcinfo, 2, &statements),
                   catalogs = array_argument(fcinfo, 3),
                   objects = array_argument(fcinfo, 4, &catalogs);
    const Planned planned{ColumnTypes(PG_GETARG_JSONB_P(5)), ColumnTypes(PG_GETARG_JSONB_P(6))};

    List *roots = NIL;
    for (int i = 0; i < objects.count; i++)
        roots = lappend(roots, Root::of(catalogs.oid(i), objects.oid(i)));
    const CatalogState before = catalog_state(roots, planned);

    run_with_hook(statements, roles, paths);

    for (Root *root : each<Root>(roots))
        root->find_again();
    const char *found = differences(before, catalog_state(roots, planned));
    if (found == nullptr)
        PG_RETURN_NULL();
    PG_RETURN_TEXT_P(cstring_to_text(found));
}

}  // namespace snowflake
