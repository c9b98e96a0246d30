// Offers index scans on an ID for the filters and joins on its time.
//
// Why it is correct: of the table, only the estimates of rows change.  The ranges go into a scratch
// copy, for which PostgreSQL makes paths, and reach the plan only as their index conditions.  The
// scan still checks every filter and join clause, which imply them.  The one exception is an exact
// range on a B-tree, which stands for its comparison as an index on the time itself would.
#include "planner/planner.h"

namespace snowflake {
namespace {

// The range that has this bound, if it is for a whole filter or join clause.
const Range *range_with(const RestrictInfo *bound, const RangeFinder &finder) {
    for (const Range *range : each<Range>(finder.found))
        if (range->restriction != nullptr && list_member_ptr(range->bounds, bound->clause))
            return range;
    return nullptr;
}

// Has one scan check "certainly(...) OR comparison", which is the same as the comparison.  Nearly
// every row in the range is then spared the arithmetic on dates, which costs more than reading it.
void shorten_filter(IndexPath *scan, const Range &range, PlannerInfo *root) {
    List *filters = scan->indexinfo->indrestrictinfo;
    if (range.certainly == NIL || !list_member_ptr(filters, range.restriction))
        return;
    Node *shortcut = private_call("certainly", BOOLOID,
                                  {TEXTOID, INT4OID, INT8OID, INT8OID, ANYOID}, range.certainly);
    if (shortcut == nullptr)
        return;
    RestrictInfo *shortened = restriction_like(
        root, make_orclause(list_of(shortcut, range.comparison)), range.restriction);
    shortened->eval_cost = range.restriction->eval_cost;  // keeps its place among the filters

    scan->indexinfo = allocated(*scan->indexinfo);
    scan->indexinfo->indrestrictinfo = list_copy(filters);
    const each<RestrictInfo> copies(scan->indexinfo->indrestrictinfo);
    std::replace(copies.begin(), copies.end(), range.restriction, shortened);
}

void adopt_scan(IndexPath *scan, const RangeFinder &finder) {
    const each<IndexOptInfo> indexes(finder.rel->indexlist);
    IndexOptInfo *index = *std::find_if(indexes.begin(), indexes.end(), [&](IndexOptInfo *own) {
        return own->indexoid == scan->indexinfo->indexoid;
    });
    scan->indexinfo = index;

    for (IndexClause *clause : each<IndexClause>(std::exchange(scan->indexclauses, NIL))) {
        const Range *range = range_with(clause->rinfo, finder);
        if (range != nullptr && range->exact && index->relam == BTREE_AM_OID &&
            index->opfamily[clause->indexcol] == INTEGER_BTREE_FAM_OID) {
            // A B-tree takes both bounds or neither.  The first one's clause gets all the range.
            if (clause->rinfo->clause != linitial(range->bounds))
                continue;
            List *conditions = NIL;
            for (Expr *condition : each<Expr>(range->conditions()))
                conditions =
                    lappend(conditions, restriction_like(finder.root, condition, clause->rinfo));
            clause = allocated(*clause);
            clause->rinfo = range->restriction;
            clause->indexquals = conditions;
        } else if (range != nullptr) {
            shorten_filter(scan, *range, finder.root);
        }
        scan->indexclauses = lappend(scan->indexclauses, clause);
    }
}

// The bounds for the join clauses that PostgreSQL would offer to an index on the time.
List *join_bounds(RangeFinder &finder) {
    RelOptInfo *rel = finder.rel;
    List *bounds = NIL;
    finder.use = Use::join;
    for (List *clauses : {find_time_equalities(finder.root, rel), rel->joininfo})
        for (RestrictInfo *clause : each<RestrictInfo>(clauses)) {
            if (!bms_overlap(clause->clause_relids, rel->relids) ||
                bms_equal(clause->clause_relids, rel->relids) ||
                !join_clause_is_movable_to(clause, rel))
                continue;
            for (RestrictInfo *bound : each<RestrictInfo>(finder.implied_by(clause))) {
                bound->leakproof = bound->leakproof || clause->leakproof;  // no bound raises errors
                if (!bms_is_subset(bound->clause_relids, rel->relids))
                    bounds = lappend(bounds, bound);
            }
        }
    return bounds;
}

}  // namespace

RelOptInfo *scratch_copy(const RelOptInfo *rel, List *indexes, List *conditions) {
    RelOptInfo *copy = allocated(*rel);
    copy->pathlist = copy->partial_pathlist = copy->ppilist = copy->indexlist = NIL;
    copy->baserestrictinfo = list_concat_copy(conditions, rel->baserestrictinfo);
    for (const IndexOptInfo *own : each<IndexOptInfo>(indexes)) {
        IndexOptInfo *index = allocated(*own);
        index->rel = copy;
        index->indrestrictinfo = list_concat_copy(conditions, own->indrestrictinfo);
        copy->indexlist = lappend(copy->indexlist, index);
    }
    return copy;
}

void adopt(Path *path, const RangeFinder &finder) {
    if (std::exchange(path->parent, finder.rel) == finder.rel)  // a bitmap may share an index path
        return;
    path->param_info = get_baserel_parampathinfo(finder.root, finder.rel, PATH_REQ_OUTER(path));
    if (IsA(path, IndexPath))
        return adopt_scan(castNode(IndexPath, path), finder);
    List *inputs = IsA(path, BitmapHeapPath)  ? list_of(castNode(BitmapHeapPath, path)->bitmapqual)
                   : IsA(path, BitmapAndPath) ? castNode(BitmapAndPath, path)->bitmapquals
                                              : castNode(BitmapOrPath, path)->bitmapquals;
    for (Path *input : each<Path>(inputs))
        adopt(input, finder);
}

void add_index_paths(PlannerInfo *root, RelOptInfo *rel) {
    RangeFinder finder{root, rel, Use::index};
    List *conditions = NIL;
    List *ranged = NIL;
    for (RestrictInfo *filter : each<RestrictInfo>(rel->baserestrictinfo)) {
        if (IsA(filter->clause, CurrentOfExpr))  // only a TID scan can evaluate it
            return;
        if (List *implied = finder.implied_by(filter)) {
            conditions = list_concat(conditions, implied);
            ranged = lappend(ranged, filter);
        }
    }
    List *bounds = join_bounds(finder);
    if (finder.found == NIL)
        return add_ordered_paths(finder, NIL);

    // For estimates, the ranges take the place of their filters.
    RelOptInfo *estimated = scratch_copy(rel, NIL, conditions);
    estimated->baserestrictinfo = list_difference_ptr(estimated->baserestrictinfo, ranged);
    if (conditions != NIL)
        correct_rows(finder, estimated);
    add_ordered_paths(finder, conditions);

    RelOptInfo *copy = scratch_copy(rel, rel->indexlist, conditions);
    copy->joininfo = list_concat(bounds, rel->joininfo);
    cost_qual_eval(&copy->baserestrictcost, copy->baserestrictinfo, root);  // a bitmap's recheck
    if (bounds != NIL)
        estimate_equality_bounds(copy, finder.found);
    create_index_paths(root, copy);
    for (Path *path : each<Path>(list_concat_copy(copy->pathlist, copy->partial_pathlist)))
        adopt(path, finder);

    for (ParamPathInfo *info : each<ParamPathInfo>(rel->ppilist))
        info->ppi_rows = estimate_parameterized_rows(root, estimated, info->ppi_clauses);
    if (bounds != NIL)
        correct_join_selectivities(root, rel);
    for (Path *path : each<Path>(list_concat_copy(rel->pathlist, copy->pathlist)))
        if (path->param_info != nullptr)
            path->rows = path->param_info->ppi_rows;
    for (Path *path : each<Path>(copy->pathlist))
        add_path(rel, path);
    for (Path *path : each<Path>(copy->partial_pathlist))
        add_partial_path(rel, path);
}

}  // namespace snowflake
