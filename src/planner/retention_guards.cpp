// Makes DELETE, UPDATE and MERGE fail when a time condition selects a row whose ID holds no time.
//
// Why it is correct: a guard is true unless it raises its error, so it changes no result.  This
// file only decides where it is evaluated, which is as late as possible, after the row's other
// conditions.
//
//   - A condition that every changed row has passed gets a junk column in the statement's target
//     list, which is computed after all joins.
//   - A condition of a MERGE action, or in HAVING, is followed by its guard.
//   - Any other gets a guard beside it, which is the last filter of its scan or join.
//
// A statement that a foreign data wrapper sends whole computes no target list here, and so has no
// guard.  Making the wrapper change one row at a time is no option: postgres_fdw would find the
// rows by ctid, which is not unique if the remote table is partitioned.
//
// No planner_hook can do this: without preloading, planning is what loads the library.
#include "planner/guard_expression.h"
#include "planner/planner.h"

namespace snowflake {
namespace {

bool changes_rows(CmdType command) { return command == CMD_DELETE || command == CMD_UPDATE; }

bool changes_rows(const Query *query) {
    const each<MergeAction> actions(query->mergeActionList);
    return changes_rows(query->commandType) ||
           std::any_of(actions.begin(), actions.end(),
                       [](const MergeAction *action) { return changes_rows(action->commandType); });
}

// Whether the query can decide which rows the statement changes.  WITH queries are planned in
// order, and each can be read by the later ones.
bool needs_guards(const PlannerInfo *root) {
    if (root->parse->jointree == nullptr || root->glob == nullptr || !may_use_layouts(root))
        return false;
    for (; root != nullptr; root = root->parent_root) {
        if (changes_rows(root->parse))
            return true;
        for (const CommonTableExpr *with : each<CommonTableExpr>(
                 list_copy_tail(root->parse->cteList, list_length(root->cte_plan_ids))))
            if (changes_rows(castNode(Query, with->ctequery)))
                return true;
    }
    return false;
}

bool is_table(const PlannerInfo *root, Index relid) {
    return planner_rt_fetch(relid, root)->rtekind == RTE_RELATION;
}

bool has_junk_guard(const PlannerInfo *root) {
    const each<TargetEntry> entries(root->processed_tlist);
    return std::any_of(entries.begin(), entries.end(), [](const TargetEntry *entry) {
        return is_retention_guard(reinterpret_cast<Node *>(entry->expr));
    });
}

bool is_guard_restriction(const RestrictInfo *restriction) {
    return is_retention_guard(reinterpret_cast<Node *>(restriction->clause));
}

// Keeps the guard's columns available above all joins.  Once relations have their targets, that is
// possible only for a column that a subquery's scan already returns.
bool request_columns(PlannerInfo *root, Expr *guard) {
    const each<Var> columns(
        pull_var_clause(reinterpret_cast<Node *>(guard), PVC_INCLUDE_PLACEHOLDERS));
    if (!std::all_of(columns.begin(), columns.end(), [&](Var *column) {
            return IsA(column, Var) && !is_table(root, column->varno) &&
                   list_member(find_base_rel(root, column->varno)->reltarget->exprs, column);
        }))
        return false;
    for (const Var *column : columns) {
        RelOptInfo *rel = find_base_rel(root, column->varno);
        Relids &needed_by = rel->attr_needed[column->varattno - rel->min_attr];
        needed_by = bms_add_member(needed_by, 0);
    }
    return true;
}

struct JoinTreePass {
    PlannerInfo *root;
    bool is_distributed;  // the conditions have been, so only the target list can take a guard

    // Adds the guards for a list of ANDed conditions, and returns the list.
    List *guard_conditions(List *conditions, bool filters_result) const;
    // With filters_result, every row that reaches the target list has passed the node's conditions.
    void guard_node(Node *node, bool filters_result) const;
};

List *JoinTreePass::guard_conditions(List *conditions, bool filters_result) const {
    List *guards = NIL;
    for (Node *condition : each<Node>(filters_result || !is_distributed ? conditions : NIL)) {
        List *references = find_time_references(condition, root);
        int relid = 0;
        if (references == NIL || (bms_get_singleton_member(pull_varnos(root, condition), &relid) &&
                                  !is_table(root, relid)))
            continue;  // see guard_subquery_scan()
        guards = list_concat(guards, make_guards(root, condition, references,
                                                 filters_result ? GuardPosition::after_condition
                                                                : GuardPosition::beside_condition));
    }
    if (!filters_result)
        return list_concat(conditions, guards);
    for (Expr *guard : each<Expr>(guards)) {
        const auto number = static_cast<AttrNumber>(list_length(root->processed_tlist) + 1);
        if (!is_distributed || request_columns(root, guard))
            root->processed_tlist =
                lappend(root->processed_tlist, makeTargetEntry(guard, number, nullptr, true));
    }
    return conditions;
}

void JoinTreePass::guard_node(Node *node, bool filters_result) const {
    check_stack_depth();
    if (IsA(node, RangeTblRef)) {
        const RangeTblEntry *table = planner_rt_fetch(castNode(RangeTblRef, node)->rtindex, root);
        for (List *&policy : each<List>(table->securityQuals))
            policy = guard_conditions(policy, filters_result);
        return;
    }
    Node **conditions = nullptr;
    if (IsA(node, FromExpr)) {
        for (Node *child : each<Node>(castNode(FromExpr, node)->fromlist))
            guard_node(child, filters_result);
        conditions = &castNode(FromExpr, node)->quals;
    } else {
        JoinExpr *join = castNode(JoinExpr, node);
        guard_node(join->larg, filters_result && join->jointype != JOIN_FULL);
        filters_result = filters_result && join->jointype == JOIN_INNER;
        guard_node(join->rarg, filters_result);
        conditions = &join->quals;
    }
    *conditions =
        reinterpret_cast<Node *>(guard_conditions(castNode(List, *conditions), filters_result));
}

void guard_join_tree(PlannerInfo *root, bool is_distributed) {
    JoinTreePass{root, is_distributed}.guard_node(reinterpret_cast<Node *>(root->parse->jointree),
                                                  changes_rows(root->parse));
}

// For conditions that are not distributed to scans and joins.  Those of HAVING are sorted by cost,
// which is greater for a guard that repeats its condition.
void append_guards(PlannerInfo *root, Node *&conditions) {
    List *guards = NIL;
    for (Node *condition : each<Node>(castNode(List, conditions)))
        guards =
            list_concat(guards, make_guards(root, condition, find_time_references(condition, root),
                                            GuardPosition::beside_condition));
    // In place, since a path for min() and max() may already refer to the list.
    conditions = reinterpret_cast<Node *>(list_concat(castNode(List, conditions), guards));
}

// Whether a hook that runs for each relation, or for each table, runs for this one first.
bool is_first_relation(const PlannerInfo *root, const RelOptInfo *rel, bool of_tables) {
    if (rel->reloptkind != RELOPT_BASEREL)
        return false;
    // Tables are built in the order of the join tree, and paths are made in that of the array.
    const int end = of_tables ? root->simple_rel_array_size : static_cast<int>(rel->relid);
    for (int relid = 1; relid < end; relid++)
        if (const RelOptInfo *other = root->simple_rel_array[relid];
            other != nullptr && other != rel &&
            (of_tables ? other->rtekind == RTE_RELATION : other->reloptkind == RELOPT_BASEREL))
            return false;
    return true;
}

// The filters on any relation that is not a table are guarded here.  So are its join conditions, if
// no pass over the join tree could guard them.
void guard_subquery_scan(PlannerInfo *root, RelOptInfo *rel) {
    const each<RestrictInfo> joins(rel->joininfo);
    const bool has_join_guards =
        has_junk_guard(root) || std::any_of(joins.begin(), joins.end(), is_guard_restriction);
    List *guards = NIL;
    for (const RestrictInfo *filter : each<RestrictInfo>(rel->baserestrictinfo)) {
        auto *condition = reinterpret_cast<Node *>(filter->clause);
        guards =
            list_concat(guards, make_guards(root, condition, find_time_references(condition, root),
                                            GuardPosition::after_condition));
    }
    for (const RestrictInfo *join : each<RestrictInfo>(has_join_guards ? NIL : rel->joininfo)) {
        auto *condition = reinterpret_cast<Node *>(join->clause);
        List *references = NIL;
        for (TimeReference *reference : each<TimeReference>(find_time_references(condition, root)))
            if (bms_equal(pull_varnos(root, reinterpret_cast<Node *>(
                                                list_of(reference->value, reference->layout))),
                          rel->relids))
                references = lappend(references, reference);
        guards = list_concat(guards,
                             make_guards(root, condition, references, GuardPosition::before_join));
    }

    for (Expr *guard : each<Expr>(guards)) {
        RestrictInfo *filter = make_simple_restrictinfo(root, guard);
        for (IndexOptInfo *index : each<IndexOptInfo>(rel->indexlist))
            index->indrestrictinfo = lappend(list_copy(index->indrestrictinfo), filter);
        rel->baserestrictinfo = lappend(rel->baserestrictinfo, filter);
    }
}

}  // namespace

void guard_query(PlannerInfo *root, RelOptInfo *rel) {
    if (needs_guards(root) && is_first_relation(root, rel, true))
        guard_join_tree(root, false);
}

// A subquery in FROM is planned, and may load the library, after its parent's conditions have been
// distributed, and guard_query() is not called for a query without tables.  So the rest is done
// here.
void guard_scan(PlannerInfo *root, RelOptInfo *rel) {
    if (!needs_guards(root))
        return;
    if (is_first_relation(root, rel, false)) {
        if (changes_rows(root->parse) && !has_junk_guard(root))
            guard_join_tree(root, true);
        append_guards(root, root->parse->havingQual);
        for (MergeAction *action : each<MergeAction>(root->parse->mergeActionList))
            if (changes_rows(action->commandType))
                append_guards(root, action->qual);
    }
    if (IS_DUMMY_REL(rel))
        return;
    const RelOptInfo *top = rel;
    while (const RelOptInfo *parent = parent_of(root, top))
        top = parent;
    if (!has_children(root, rel) && !is_table(root, top->relid))
        guard_subquery_scan(root, rel);

    // Filters are sorted by security level before cost, so this puts the guards after all others.
    for (List *restrictions : {rel->baserestrictinfo, rel->joininfo})
        for (RestrictInfo *restriction : each<RestrictInfo>(restrictions))
            if (is_guard_restriction(restriction)) {
                restriction->security_level = std::numeric_limits<Index>::max();
                restriction->leakproof = false;
            }
}

}  // namespace snowflake
