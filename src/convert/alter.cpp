// The changes to tables that the converter needs and SQL has no command for.  They appear in its
// statements and undos, so any owner can call them, and each keeps the table consistent by itself.
#include "convert/arguments.h"
#include "convert/roles.h"

namespace snowflake {
namespace {

void check_owner(Oid table) {
    if (!owns_relation(table))
        aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(get_rel_relkind(table)),
                       get_rel_name(table));
}

// Checks the owner both before and after the wait, as ALTER TABLE does.  The lock stays until
// commit.
void lock_to_alter(Oid table) {
    check_owner(table);
    PreventCommandIfReadOnly("snowflake_convert()");
    Relation relation = relation_open(table, AccessExclusiveLock);
    check_owner(table);
    CheckTableNotInUse(relation, "snowflake_convert()");
    relation_close(relation, NoLock);
}

// Replaces a generated column's expression, and leaves its stored values.  Returns its number.
AttrNumber set_expression(Oid table, const char *name, const char *text) {
    lock_to_alter(table);
    const AttrNumber column = get_attnum(table, name);
    if (column <= 0 || get_attgenerated(table, column) == '\0')
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("\"%s\" is not a generated column of \"%s\"", name, get_rel_name(table)));

    List *parsed = raw_parser(text, RAW_PARSE_PLPGSQL_EXPR);
    List *expressions = castNode(SelectStmt, linitial_node(RawStmt, parsed)->stmt)->targetList;
    Node *raw =
        list_length(expressions) == 1 ? linitial_node(ResTarget, expressions)->val : nullptr;
    if (raw == nullptr ||
        (IsA(raw, ColumnRef) && IsA(llast(castNode(ColumnRef, raw)->fields), A_Star)))
        ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("expected one expression"));
    RawColumnDefault expression{};
    expression.attnum = column;
    expression.raw_default = raw;
    expression.generated = get_attgenerated(table, column);

    // The old expression is an internal part of the column, and cannot go while that is recorded.
    deleteDependencyRecordsFor(AttrDefaultRelationId, GetAttrDefaultOid(table, column), false);
    CommandCounterIncrement();
    RemoveAttrDefault(table, column, DROP_RESTRICT, false, false);
    CommandCounterIncrement();
    Relation relation = relation_open(table, NoLock);
    AddRelationNewConstraints(relation, list_of(&expression), NIL, false, true, false, nullptr);
    relation_close(relation, NoLock);
    CommandCounterIncrement();
    return column;
}

void check_alters_only_types(const char *statement) {
    for (const RawStmt *raw : each<RawStmt>(raw_parser(statement, RAW_PARSE_DEFAULT))) {
        bool fits = IsA(raw->stmt, AlterTableStmt);
        for (const AlterTableCmd *command :
             each<AlterTableCmd>(fits ? castNode(AlterTableStmt, raw->stmt)->cmds : NIL))
            fits = fits && command->subtype == AT_AlterColumnType;
        if (!fits)
            ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                    errmsg("the statement must only alter the types of columns"));
    }
}

}  // namespace

// Alters the types of columns that generated ones read, which PostgreSQL refuses.  Dropping those
// would move them to the end of the table, and SET EXPRESSION, from 17 on, would rewrite it again.
// So their expressions are away meanwhile, and every stored value is compared with them afterwards.
SQL_FUNCTION(snowflake_alter_types) {
    const char *statement = text_to_cstring(PG_GETARG_TEXT_PP(0));
    const Elements tables = array_argument(fcinfo, 1), names = array_argument(fcinfo, 2, &tables),
                   expressions = array_argument(fcinfo, 3, &tables);
    check_alters_only_types(statement);
    if (IsolationUsesXactSnapshot())  // the comparison could miss rows
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("generated columns can be checked only in a READ COMMITTED transaction"));

    for (int i = 0; i < tables.count; i++)
        set_expression(tables.oid(i), names.string(i), "NULL");
    run_sql(statement);
    for (int i = 0; i < tables.count; i++) {
        const AttrNumber column =
            set_expression(tables.oid(i), names.string(i), expressions.string(i));
        if (const char *problem =
                run_sql(psprintf("SELECT snowflake_private.generated_problem('%u', '%d', '{}', %s)",
                                 tables.oid(i), column, quote_literal_cstr(namespace_search_path))))
            ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                    errmsg("cannot keep generated column \"%s\" of \"%s\": %s", names.string(i),
                           get_rel_name(tables.oid(i)), problem));
    }
    PG_RETURN_VOID();
}

// The scripts of 1.1.0 name this.  It let stored values differ from their expression.
SQL_FUNCTION(snowflake_set_expression) {
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("the installed version of snowflake cannot convert under a generated column"),
            errhint("Run ALTER EXTENSION snowflake UPDATE."));
}

// ALTER TYPE gives an inherited constraint its parent's name, and no command renames one.  Only a
// CHECK constraint is matched with its parent by name.
SQL_FUNCTION(snowflake_rename_inherited) {
    const Oid constraint = PG_GETARG_OID(0);
    const auto inheriting_table = [constraint] {
        const auto *row = cached_row<FormData_pg_constraint>(CONSTROID, constraint);
        if (row == nullptr || row->conislocal ||
            (row->contype != CONSTRAINT_FOREIGN && row->contype != 'n'))
            ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
                    errmsg("that is no inherited foreign key or NOT NULL constraint"));
        return row->conrelid;
    };
    if (*NameStr(*PG_GETARG_NAME(1)) == '\0')
        ereport(ERROR, errcode(ERRCODE_INVALID_NAME), errmsg("the name must not be empty"));
    lock_to_alter(inheriting_table());
    inheriting_table();  // it may have changed during the wait
    RenameConstraintById(constraint, NameStr(*PG_GETARG_NAME(1)));
    PG_RETURN_VOID();
}

// pgEdge's converter ends a column's identity but leaves its sequence an internal part of it, which
// no command can then drop or detach.  This makes it an ordinary owned sequence.
SQL_FUNCTION(snowflake_release_sequence) {
    const Oid sequence = PG_GETARG_OID(0);
    ObjectAddress column{RelationRelationId, InvalidOid, 0};
    const auto owning_table = [&] {
        HeapTuple row = nullptr;
        if (get_rel_relkind(sequence) == RELKIND_SEQUENCE &&
            sequenceIsOwned(sequence, DEPENDENCY_INTERNAL, &column.objectId, &column.objectSubId)) {
            check_owner(column.objectId);
            row = SearchSysCacheCopyAttNum(column.objectId, static_cast<int16>(column.objectSubId));
        }
        if (row == nullptr || form<FormData_pg_attribute>(row).attidentity != '\0')
            ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                    errmsg("the sequence is not left over from an identity column"));
        return column.objectId;
    };
    lock_to_alter(owning_table());
    owning_table();  // it may have changed during the wait

    const ObjectAddress address{RelationRelationId, sequence, 0};
    deleteDependencyRecordsForClass(RelationRelationId, sequence, RelationRelationId,
                                    DEPENDENCY_INTERNAL);
    recordDependencyOn(&address, &column, DEPENDENCY_AUTO);
    PG_RETURN_VOID();
}

}  // namespace snowflake
