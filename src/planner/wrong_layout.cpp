// Refuses a query that reads a column's IDs in another layout than the one that generates them.
//
// A 53-bit ID is also a valid 64-bit one, from the first 25 days of 2023, and any ID is valid in
// any epoch, so the decoder itself cannot tell.  Nor can its support function: PostgreSQL also
// calls that with columns that belong to another query than the one it passes.  So each query is
// checked once it has been planned.
#include "planner/planner.h"
#include "planner/value_sources.h"
#include "server/column_layouts.h"

namespace snowflake {
namespace {

const char *format_column(Oid table, AttrNumber column) {
    return quote_qualified_identifier(get_rel_name(table), get_attname(table, column, false));
}

// An epoch that is not a constant, or that the function does not use, matches any other.
bool matches_layout(Oid function, StatedLayout used, StatedLayout stored) {
    if (used.bits != stored.bits || used.bits == 53 || get_func_rettype(function) == INT4OID)
        return used.bits == stored.bits;
    const std::optional<Millis> used_epoch = get_constant_epoch(used);
    const std::optional<Millis> stored_epoch = get_constant_epoch(stored);
    return !used_epoch || !stored_epoch || used_epoch == stored_epoch;
}

[[noreturn]] void raise_layout_error(Oid function, StatedLayout used, const TableColumn &column,
                                     const SourceColumn &source, StatedLayout stored) {
    const char *function_name = get_func_name(function);
    const char *column_name = format_column(column.table->relid, column.column);
    const char *generator = source.table == column.table->relid && source.column == column.column
                                ? "The column's default"
                                : psprintf("The column gets its values from %s, whose default",
                                           format_column(source.table, source.column));
    if (used.bits == stored.bits) {
        const long long stored_epoch = get_constant_epoch(stored).value_or(0ms).count();
        ereport(
            ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
            errmsg("%s() uses epoch %lld, which is not that of the IDs in column %s", function_name,
                   static_cast<long long>(get_constant_epoch(used).value_or(0ms).count()),
                   column_name),
            errdetail("%s generates IDs with epoch %lld.", generator, stored_epoch),
            errhint("Pass %lld as epoch_ms.", stored_epoch));
    }

    const Oid result_type = get_func_rettype(function);
    ereport(
        ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
        errmsg("%s() is not for the %d-bit IDs in column %s", function_name, stored.bits,
               column_name),
        errdetail("%s generates IDs of that size.", generator),
        result_type == TIMESTAMPTZOID || result_type == INT8OID
            ? errhint("Use snowflake%s%s().", stored.bits == 53 ? "53" : "",
                      function_name + strcspn(function_name, "_"))
            : errhint("Pass it snowflake53_expand(%s).",
                      quote_identifier(get_attname(column.table->relid, column.column, false))));
}

// A column passes if any of the defaults that supply its values may generate the layout.
void check_column(Oid function, StatedLayout used, const TableColumn &column) {
    const SourceColumn *mismatch = nullptr;
    StatedLayout stored{};
    for (const SourceColumn *source :
         each<SourceColumn>(find_source_columns(column.table->relid, column.column, false))) {
        const std::optional<StatedLayout> layout = source->default_layout.layout;
        if (!layout || matches_layout(function, used, *layout))
            return;
        mismatch = source;
        stored = *layout;
    }
    if (mismatch != nullptr)
        raise_layout_error(function, used, column, *mismatch, stored);
}

void check_id(Node *id, Oid function, StatedLayout used, const PlannerInfo *root) {
    for (const TableColumn *column : each<TableColumn>(find_value_sources(id, root).columns))
        check_column(function, used, *column);
}

bool check_calls(Node *node, void *context) {
    if (node == nullptr || IsA(node, Query))  // a subquery is planned by itself
        return false;
    const auto *root = static_cast<PlannerInfo *>(context);
    if (const FuncExpr *call = as_layout_call(node))
        check_id(get_argument(call, 0), call->funcid, layout_of(call, 1), root);
    else if (const std::optional<BoundComparison> comparison = as_bound_comparison(node, root))
        check_id(comparison->id, comparison->bound_function, comparison->layout, root);
    return !is_retention_guard(node) && walk_tree(node, check_calls, context);
}

// The library need not be loaded when a table gets a generated column, a partition key or another
// default.  So these are checked with the inserts that would store their results.
void check_stored_expressions(PlannerInfo *root) {
    const int target = root->parse->resultRelation;
    Relation table = relation_open(rt_fetch(target, root->parse->rtable)->relid, NoLock);
    PartitionKey key = RelationGetPartitionKey(table);
    List *expressions = key != nullptr ? copy_of(key->partexprs) : NIL;
    for (int column = 1; column <= RelationGetNumberOfAttributes(table); column++)
        if (TupleDescAttr(table->rd_att, column - 1)->attgenerated != '\0')
            expressions = lappend(
                expressions, eval_const_expressions(nullptr, build_column_default(table, column)));
    relation_close(table, NoLock);
    ChangeVarNodes(reinterpret_cast<Node *>(expressions), 1, target, 0);
    check_calls(reinterpret_cast<Node *>(expressions), root);
}

}  // namespace

void check_stored_layouts(Oid table, Node *expression) {
    RangeTblEntry *entry = makeNode(RangeTblEntry);
    entry->rtekind = RTE_RELATION;
    entry->relid = table;
    PlannerInfo *root = makeNode(PlannerInfo);
    root->parse = makeNode(Query);
    root->parse->rtable = list_of(entry);
    check_calls(expression, root);
}

void refuse_wrong_layouts(PlannerInfo *root) {
    if (root->parse->commandType == CMD_INSERT || root->parse->commandType == CMD_MERGE)
        check_stored_expressions(root);
    if (!may_use_layouts(root))
        return;
    walk_tree(reinterpret_cast<Node *>(root->parse), check_calls, root);
    for (AppendRelInfo *branch : each<AppendRelInfo>(root->append_rel_list))
        if (!OidIsValid(branch->parent_reloid))  // of a UNION ALL
            walk_tree(reinterpret_cast<Node *>(branch), check_calls, root);
}

}  // namespace snowflake
