// The expressions are found through pg_depend and read from the catalogs, so the cost grows only
// with the number of objects that call the extension's functions.
#include "functions/schema_check.h"

#include "planner/planner.h"
#include "server/arguments.h"
#include "server/catalog.h"
#include "server/generator.h"
#include "server/layouts.h"

namespace snowflake {
namespace {

// An expression that an insert evaluates.
struct StoredExpression {
    Node *tree;  // null if the object has none, or was dropped
    Oid table;   // InvalidOid for a domain's default
};

each<HeapTupleData> get_dependencies_on(Oid catalog, Oid object) {
    return read_catalog(DependRelationId, DependReferenceIndexId,
                        {{Anum_pg_depend_refclassid, catalog}, {Anum_pg_depend_refobjid, object}});
}

Node *parse_tree(Datum value) {
    return value == 0 ? nullptr : static_cast<Node *>(stringToNode(TextDatumGetCString(value)));
}

StoredExpression read_expression(const ObjectAddress &object) {
    const Oid oid = object.objectId;
    if (object.classId == TypeRelationId)
        return {parse_tree(cached_field(TYPEOID, oid, Anum_pg_type_typdefaultbin)), InvalidOid};
    if (object.classId == RelationRelationId)
        return {parse_tree(cached_field(PARTRELID, oid, Anum_pg_partitioned_table_partexprs)), oid};
    if (object.classId == AttrDefaultRelationId)
        for (HeapTuple row : read_catalog(AttrDefaultRelationId, AttrDefaultOidIndexId,
                                          {{Anum_pg_attrdef_oid, oid}}))
            return {read_default_expression(row), form<FormData_pg_attrdef>(row).adrelid};
    return {};
}

// Another session's temporary objects affect only that session, and any role can create them.
bool belongs_to_other_session(const ObjectAddress &object, Oid table) {
    return isOtherTempNamespace(
        OidIsValid(table)
            ? get_rel_namespace(table)
            : DatumGetObjectId(cached_field(TYPEOID, object.objectId, Anum_pg_type_typnamespace)));
}

bool check_generator_calls(Node *node, void *forecast) {
    if (node == nullptr)
        return false;
    if (const auto *call = reinterpret_cast<FuncExpr *>(node);
        IsA(node, FuncExpr) && is_generator(call->funcid)) {
        const StatedLayout layout = layout_of(call, 0);
        if (const std::optional<Millis> epoch = get_constant_epoch(layout))
            check_layout(checked<can_generate>({*epoch, layout.bits}),
                         *static_cast<Forecast *>(forecast));
    }
    return walk_tree(node, check_generator_calls, forecast);
}

// A table that is locked against readers takes no inserts, and its definition may be changing.
void check_decoder_calls(const ObjectAddress &object, Oid table) {
    if (!OidIsValid(table) || !ConditionalLockRelationOid(table, AccessShareLock))
        return;
    check_stored_layouts(table, read_expression(object).tree);  // read again, under the lock
    UnlockRelationOid(table, AccessShareLock);
}

// Checks the expressions that call the function.  Sets "object" to each before it is checked.
void check_callers(Oid function, Forecast forecast, ObjectAddress &object) {
    const bool generates = is_generator(function);
    if (!generates && !has_a_layout(function))
        return;
    for (HeapTuple row : get_dependencies_on(ProcedureRelationId, function)) {
        CHECK_FOR_INTERRUPTS();
        const auto &dependency = form<FormData_pg_depend>(row);
        object = {dependency.classid, dependency.objid, 0};
        const StoredExpression expression = read_expression(object);
        if (expression.tree == nullptr || belongs_to_other_session(object, expression.table))
            continue;
        if (!generates) {
            check_decoder_calls(object, expression.table);
            continue;
        }
        check_generator_calls(expression.tree, &forecast);
        if (get_func_nargs(function) == 0)
            return;  // without an epoch argument, all its callers have the same layout
    }
}

}  // namespace

Problem find_schema_error(const Forecast &forecast) {
    ObjectAddress object{};
    Problem error = catch_error([&] {
        const Oid extension = get_extension_oid("snowflake", true);
        for (HeapTuple row : get_dependencies_on(ExtensionRelationId, extension))
            if (const auto &member = form<FormData_pg_depend>(row);
                member.classid == ProcedureRelationId)
                check_callers(member.objid, forecast, object);
    });
    if (!error || !OidIsValid(object.classId))
        return error;
    if (const char *description = getObjectDescription(&object, true))
        error.detail = error.detail == nullptr
                           ? psprintf("This affects %s.", description)
                           : psprintf("%s This affects %s.", error.detail, description);
    return error;
}

}  // namespace snowflake
