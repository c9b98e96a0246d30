// Gives a foreign server ranges on the ID, which its index can serve without this extension.
//
// Why it is correct: a filter is joined by clauses that it implies, or replaced by ones that say
// the same, before the wrapper or any path has seen it.  The bounds are constants or parameters, so
// the server needs none of our functions.  A partition keeps its filter: the Append above it prunes
// by that filter's parameters, and knows that it depends on them only through its children.
#include "planner/planner.h"

namespace snowflake {
namespace {

// Has the query compute the expression in an initplan, and returns the parameter for it.
Node *computed_once(PlannerInfo *root, Node *expression) {
    Query *query = makeNode(Query);
    query->commandType = CMD_SELECT;
    query->jointree = makeFromExpr(NIL, nullptr);
    query->targetList =
        list_of(makeTargetEntry(reinterpret_cast<Expr *>(expression), 1, nullptr, false));
    SubLink *link = makeNode(SubLink);
    link->subLinkType = EXPR_SUBLINK;
    link->subselect = reinterpret_cast<Node *>(query);
    link->location = -1;
    return SS_process_sublinks(root, reinterpret_cast<Node *>(link), false);
}

// An initplan must hang from the top of its query's plan.  The subquery that PostgreSQL makes for
// min() or max() gets a Limit on top afterwards, so it cannot have any.
bool may_have_initplans(const PlannerInfo *root) {
    return root->parent_root == nullptr || !root->parent_root->parse->hasAggs ||
           root->limit_tuples != 1;
}

void add_ranges_and_estimate(PlannerInfo *root, RelOptInfo *rel, Oid relation) {
    RangeFinder finder{root, rel, may_have_initplans(root) ? Use::filter : Use::constants};
    List *filters = NIL;
    for (RestrictInfo *filter : each<RestrictInfo>(rel->baserestrictinfo)) {
        const int earlier = list_length(finder.found);
        List *implied = finder.implied_by(reinterpret_cast<Node *>(filter->clause));
        bool exact = false;
        for (const Range *range : each<Range>(list_copy_tail(finder.found, earlier))) {
            for (OpExpr *bound : each<OpExpr>(range->bounds))
                if (!IsA(lsecond(bound->args), Const))
                    lsecond(bound->args) = computed_once(root, get_rightop(bound));
            exact = range->exact && range->comparison == filter->clause && !IS_OTHER_REL(rel);
            implied = exact ? range->conditions() : implied;
        }
        for (Expr *clause : each<Expr>(implied))
            filters = lappend(filters, restriction_like(root, clause, filter));

        // A filter that stays here keeps aggregates and LIMIT from being sent.
        if (!exact)
            filters = lappend(filters, filter);
        if (implied != NIL)
            filter->norm_selec = 1;  // the range is estimated in its place
    }
    rel->baserestrictinfo = filters;
    GetFdwRoutineByServerId(rel->serverid)->GetForeignRelSize(root, rel, relation);
}

}  // namespace

// No hook runs between a table's getting its filters and the wrapper's sorting them.
void send_ranges_to_server(RelOptInfo *rel) {
    rel->fdwroutine = allocated(*rel->fdwroutine);
    rel->fdwroutine->GetForeignRelSize = add_ranges_and_estimate;
}

}  // namespace snowflake
