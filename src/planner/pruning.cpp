// Lets PostgreSQL skip the partitions that lie outside a range.
//
// Why it is correct: a clause is only ever added to a list of ANDed clauses, beside one that
// implies it, and only clauses that were added so are removed.  Those that some scan inherits all
// the same compare the ID with constants.  The children keep the user's clause, and so are run
// again when one of its parameters changes.
#include "planner/planner.h"

namespace snowflake {
namespace {

// Marks the comparisons that were added.  PostgreSQL copies a location to each child, ignores it
// when it compares expressions, and takes any negative one to be unknown.
constexpr int added = -2;

bool was_added(const Expr *clause) {
    while (is_andclause(clause) || is_orclause(clause))
        clause = static_cast<Expr *>(linitial(reinterpret_cast<const BoolExpr *>(clause)->args));
    return is_opclause(clause) && reinterpret_cast<const OpExpr *>(clause)->location == added;
}

// Takes a list of clauses or of restrictions, and returns the same list if it adds nothing.
template <typename Clause>
List *with_ranges(List *clauses, RangeFinder finder) {
    List *ranges = NIL;
    for (Clause *clause : each<Clause>(clauses))
        ranges = list_concat(ranges, finder.implied_by(clause));
    for (const Range *range : each<Range>(finder.found))
        for (OpExpr *bound : each<OpExpr>(range->bounds)) {
            // Pruning cannot tell that "id > x" rules out a partition that ends at x + 1.
            if (bound->opfuncid == F_INT8GT) {
                Node *x =
                    function_call(F_INT8SMALLER, INT8OID,
                                  list_of(lsecond(bound->args), int8_constant(PG_INT64_MAX - 1)));
                lsecond(bound->args) = eval_const_expressions(
                    finder.root, function_call(F_INT8INC, INT8OID, list_of(x)));
                bound->opno = get_negator(Int8LessOperator);
                bound->opfuncid = F_INT8GE;
            }
            bound->location = added;
        }
    return ranges != NIL ? list_concat_copy(clauses, ranges) : clauses;
}

// PostgreSQL up to at least 16.14 and 17.10 loses a default partition's rows when it combines a
// range with a test for IS NOT NULL.  A range that admits NULL always keeps that partition.
bool has_default(const RelOptInfo *rel) {
    return rel != nullptr && rel->boundinfo != nullptr &&
           partition_bound_has_default(rel->boundinfo);
}

// The steps that prune at run time serve every level of partitions.
RangeFinder finder_for_running(PlannerInfo *root, RelOptInfo *rel, Use use) {
    RelOptInfo **rels = root->simple_rel_array;
    return {root, rel, use, std::any_of(rels, rels + root->simple_rel_array_size, has_default)};
}

// Adds to each WHERE and ON that filters the relation.  Returns whether the node holds it.
bool add_to_join_tree(Node *node, const RangeFinder &finder) {
    check_stack_depth();
    if (IsA(node, RangeTblRef))
        return static_cast<Index>(castNode(RangeTblRef, node)->rtindex) == finder.rel->relid;
    const auto add_to = [&](Node *&clauses) {
        clauses = reinterpret_cast<Node *>(with_ranges<Node>(castNode(List, clauses), finder));
    };
    if (IsA(node, FromExpr)) {
        const each<Node> children(castNode(FromExpr, node)->fromlist);
        const bool holds = std::any_of(children.begin(), children.end(), [&](Node *child) {
            return add_to_join_tree(child, finder);
        });
        if (holds)
            add_to(castNode(FromExpr, node)->quals);
        return holds;
    }
    JoinExpr *join = castNode(JoinExpr, node);
    const bool left = add_to_join_tree(join->larg, finder);
    const bool right = !left && add_to_join_tree(join->rarg, finder);
    if (left ? !IS_OUTER_JOIN(join->jointype) : right && join->jointype != JOIN_FULL)
        add_to(join->quals);
    return left || right;
}

}  // namespace

// A table is pruned before any hook sees its filters, so the ranges go where those come from: the
// query, or the parent.  This runs for a child just before its parent's filters are copied to it.
void prune_when_planning(PlannerInfo *root, RelOptInfo *rel, bool prunes) {
    RelOptInfo *parent = parent_of(root, rel);
    if (parent != nullptr) {
        List *own = NIL;
        for (RestrictInfo *filter : each<RestrictInfo>(parent->baserestrictinfo))
            if (!was_added(filter->clause))
                own = lappend(own, filter);
        parent->baserestrictinfo = own;
    }
    if (!prunes)
        return;

    const RangeFinder finder{root, parent != nullptr ? parent : rel, Use::constants,
                             has_default(rel)};
    if (parent != nullptr) {
        parent->baserestrictinfo = with_ranges<RestrictInfo>(parent->baserestrictinfo, finder);
    } else {
        add_to_join_tree(reinterpret_cast<Node *>(root->parse->jointree), finder);
        for (List *&policy : each<List>(planner_rt_fetch(rel->relid, root)->securityQuals))
            policy = with_ranges<Node>(policy, finder);
    }
}

// The children have their filters by now.  The parent's are read again for the steps that its
// Append prunes with, and for estimates, which must not count these.
void prune_when_running(PlannerInfo *root, RelOptInfo *rel) {
    if (IS_OTHER_REL(rel))
        return;
    const int own = list_length(rel->baserestrictinfo);
    rel->baserestrictinfo = with_ranges<RestrictInfo>(rel->baserestrictinfo,
                                                      finder_for_running(root, rel, Use::filter));
    for (RestrictInfo *range : each<RestrictInfo>(list_copy_tail(rel->baserestrictinfo, own)))
        range->norm_selec = 1;
}

// While joins are planned, PostgreSQL draws conclusions from ppi_clauses, even from its length.  So
// this waits until every path is made.  Only the Append's pruning steps are still to come of it.
void prune_in_joins(PlannerInfo *root) {
    for (int relid = 1; relid < root->simple_rel_array_size; relid++) {
        RelOptInfo *rel = root->simple_rel_array[relid];
        if (rel == nullptr || !has_children(root, rel))
            continue;
        for (ParamPathInfo *info : each<ParamPathInfo>(rel->ppilist))
            info->ppi_clauses = with_ranges<RestrictInfo>(info->ppi_clauses,
                                                          finder_for_running(root, rel, Use::join));
    }
}

}  // namespace snowflake
