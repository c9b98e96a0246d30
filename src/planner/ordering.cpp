// Offers scans of an index on an ID for an order by its time, and so for min() and max().
//
// Why it is correct: among IDs that are not negative, a greater ID never has an earlier time, so
// rows in order of ID are in order of time, and of (time, ID).  The other rows, with a negative ID
// or none, all have a NULL time.  So the order is that of up to three index scans in turn: for
// "id >= 0", for "id < 0" and for "id IS NULL".  This only adds paths.
#include "planner/planner.h"

namespace snowflake {
namespace {

struct Order {
    Expr *time;
    Decoder decoder;
    List *pathkeys;  // the time's, and the ID's if that follows in the same direction
    bool descending;
    bool null_times_first;
    bool null_ids_first;
};

bool sorts_by_id(const PathKey *key, const RelOptInfo *rel, const Decoder &decoder) {
    return key->pk_opfamily == INTEGER_BTREE_FAM_OID &&
           find_ec_member_matching_expr(key->pk_eclass, decoder.id, rel->relids) != nullptr;
}

std::optional<Order> wanted_order(PlannerInfo *root, RelOptInfo *rel) {
    if (root->query_pathkeys == NIL)
        return std::nullopt;
    auto *first = linitial_node(PathKey, root->query_pathkeys);
    for (const EquivalenceMember *member :
         each<EquivalenceMember>(members_for(first->pk_eclass, rel))) {
        const std::optional<Decoder> decoder =
            as_decoder(reinterpret_cast<Node *>(member->em_expr), rel->relid);
        if (!decoder || !decoder->has_constant_epoch() ||
            !bms_equal(member->em_relids, rel->relids) ||  // as when an outer join may null it
            first->pk_opfamily != btree_family_of(TIMESTAMPTZOID))
            continue;

        Order order{member->em_expr,       *decoder, list_of(first), is_descending(first),
                    first->pk_nulls_first, false};
        if (list_length(root->query_pathkeys) > 1) {
            auto *second = lsecond_node(PathKey, root->query_pathkeys);
            if (is_descending(second) == order.descending && sorts_by_id(second, rel, *decoder)) {
                order.pathkeys = lappend(order.pathkeys, second);
                order.null_ids_first = second->pk_nulls_first;
            }
        }
        return order;
    }
    return std::nullopt;
}

// Whether a filter rules out a NULL time, as one with a range does, or that of min() and max().
bool has_only_times(const RelOptInfo *rel, List *ranges, const Order &order) {
    for (const RestrictInfo *range : each<RestrictInfo>(ranges))
        if (is_opclause(range->clause) && equal(get_leftop(range->clause), order.decoder.id))
            return true;
    for (const RestrictInfo *filter : each<RestrictInfo>(rel->baserestrictinfo))
        if (equal(filter->clause, null_test(order.time, IS_NOT_NULL)))
            return true;
    return false;
}

// Nearly every row has a time.  Saying so spares the estimate a look at the ends of the index.
RestrictInfo *part_condition(PlannerInfo *root, Expr *clause, bool has_time) {
    RestrictInfo *condition = make_simple_restrictinfo(root, clause);
    condition->norm_selec = has_time ? 1 : 0;
    return condition;
}

// The conditions on the ID that select each part, in the order of the parts.
List *parts_of(const Order &order, PlannerInfo *root, RelOptInfo *rel, RestrictInfo *with_time) {
    Expr *negative = compare_id(order.decoder, BTLessStrategyNumber, int8_constant(0));
    List *parts = list_of(part_condition(root, negative, false));
    if (!is_not_null(root, rel, order.decoder.column))
        parts = list_insert_nth(parts, order.null_ids_first ? 0 : 1,
                                part_condition(root, null_test(order.decoder.id, IS_NULL), false));
    return order.null_times_first ? lappend(parts, with_time) : lcons(with_time, parts);
}

// Has PostgreSQL match the table's filters, and these conditions, to the index.
IndexPath *match_to(IndexOptInfo *index, List *conditions, const RangeFinder &finder) {
    RelOptInfo *copy = scratch_copy(finder.rel, list_of(index), conditions);
    linitial_node(IndexOptInfo, copy->indexlist)->amhasgetbitmap = false;
    copy->joininfo = NIL;
    copy->has_eclass_joins = copy->consider_parallel = false;
    create_index_paths(finder.root, copy);
    if (copy->pathlist == NIL)
        return nullptr;
    adopt(static_cast<Path *>(linitial(copy->pathlist)), finder);
    return linitial_node(IndexPath, copy->pathlist);
}

bool fixes_column(const IndexClause *clause, const IndexOptInfo *index) {
    auto *condition = linitial_node(RestrictInfo, clause->indexquals)->clause;
    if (IsA(condition, NullTest))
        return castNode(NullTest, condition)->nulltesttype == IS_NULL;
    return is_opclause(condition) &&
           get_op_opfamily_strategy(castNode(OpExpr, condition)->opno,
                                    index->opfamily[clause->indexcol]) == BTEqualStrategyNumber;
}

// The path's index conditions under which the scan is in order of that column, or NIL.
List *ordered_conditions(const IndexPath *path, const IndexOptInfo *index, int column) {
    List *conditions = NIL;
    Bitmapset *fixed = nullptr;
    for (IndexClause *clause : each<IndexClause>(path->indexclauses)) {
        if (clause->indexcol < column && fixes_column(clause, index))
            fixed = bms_add_member(fixed, clause->indexcol);
        // A list of values restarts the scan, and so is left to be a filter.
        if (!IsA(linitial_node(RestrictInfo, clause->indexquals)->clause, ScalarArrayOpExpr))
            conditions = lappend(conditions, clause);
    }
    return bms_num_members(fixed) == column ? conditions : NIL;
}

List *with_part(List *conditions, const RestrictInfo *old_part, RestrictInfo *part) {
    List *result = NIL;
    for (IndexClause *clause : each<IndexClause>(conditions)) {
        if (clause->rinfo == old_part) {
            clause = allocated(*clause);
            clause->rinfo = part;
            clause->indexquals = list_of(part);
        }
        result = lappend(result, clause);
    }
    return result;
}

// PostgreSQL takes an Append for the partitions of its relation: it would prune the scans by the
// relation's filters, and merge them into a parent's Append as if each were a partition.  A
// relation without filters prevents the first, and a projection around it the second.
Path *in_turn(PlannerInfo *root, RelOptInfo *rel, List *scans, List *pathkeys) {
    RelOptInfo *unfiltered = allocated(*rel);
    unfiltered->baserestrictinfo = NIL;
    AppendPath *append =
        create_append_path(root, unfiltered, scans, NIL, pathkeys, nullptr, 0, false, rel->rows);
    return &create_projection_path(root, rel, &append->path, rel->reltarget)->path;
}

// Several scans of one table will not do where PostgreSQL expects a single one.  When a locked row
// has changed, only the first scan gets to check it again.  And WHERE CURRENT OF cannot follow such
// a cursor, though it can follow one on an index that has the order already.
bool needs_one_scan(PlannerInfo *root, RelOptInfo *rel) {
    return root->rowMarks != NIL || root->parse->commandType != CMD_SELECT ||
           get_cheapest_path_for_pathkeys(rel->pathlist, root->query_pathkeys, nullptr, TOTAL_COST,
                                          false) != nullptr;
}

}  // namespace

void add_ordered_paths(const RangeFinder &finder, List *ranges) {
    PlannerInfo *root = finder.root;
    RelOptInfo *rel = finder.rel;
    const std::optional<Order> order = wanted_order(root, rel);
    if (!order || rel->lateral_relids != nullptr || most_ranges(root, rel, Use::index) == 0)
        return;
    RestrictInfo *with_time = part_condition(
        root, compare_id(order->decoder, BTGreaterEqualStrategyNumber, int8_constant(0)), true);
    List *parts = has_only_times(rel, ranges, *order) ? list_of(with_time)
                                                      : parts_of(*order, root, rel, with_time);
    if (list_length(parts) > 1 && needs_one_scan(root, rel))
        return;

    for (IndexOptInfo *index : each<IndexOptInfo>(rel->indexlist)) {
        const int column = key_column(index, order->decoder);
        if (index->relam != BTREE_AM_OID || index->sortopfamily == nullptr || column < 0 ||
            index->sortopfamily[column] != INTEGER_BTREE_FAM_OID)
            continue;
        const IndexPath *matched = match_to(index, lcons(with_time, list_copy(ranges)), finder);
        List *conditions = matched != nullptr ? ordered_conditions(matched, index, column) : NIL;
        if (conditions == NIL)
            continue;

        const bool forward = order->descending == index->reverse_sort[column];
        List *scans = NIL;
        for (RestrictInfo *part : each<RestrictInfo>(parts))
            scans = lappend(
                scans,
                create_index_path(root, matched->indexinfo, with_part(conditions, with_time, part),
                                  NIL, NIL, order->pathkeys,
                                  forward ? ForwardScanDirection : BackwardScanDirection,
                                  matched->path.pathtype == T_IndexOnlyScan, nullptr, 1, false));
        add_path(rel, list_length(scans) == 1 ? static_cast<Path *>(linitial(scans))
                                              : in_turn(root, rel, scans, order->pathkeys));
    }
}

}  // namespace snowflake
