// From conditions on an ID's time to the conditions on the ID that they imply.
#pragma once

#include "planner/time_expression.h"

namespace snowflake {

inline bool has_children(const PlannerInfo *root, const RelOptInfo *rel) {
    return root->simple_rte_array[rel->relid]->inh;
}

inline RelOptInfo *parent_of(PlannerInfo *root, const RelOptInfo *rel) {
    if (rel->reloptkind != RELOPT_OTHER_MEMBER_REL)
        return nullptr;
    return find_base_rel(root, static_cast<int>(root->append_rel_array[rel->relid]->parent_relid));
}

// What a range is for.  Nothing else is given one.
enum class Use {
    index,      // a filter on an indexed column; an OR keeps its other arms, for their own indexes
    filter,     // one for pruning partitions, or for a foreign server
    constants,  // the same, where the bounds must be known while planning
    join,       // for an index or for pruning, with values from other relations
};

// The IDs for which one comparison can hold.
struct Range {
    Expr *comparison;
    RestrictInfo *restriction;  // if the comparison is all of one, and not a part
    List *bounds;               // "id > x", "id <= y", or both
    Expr *edge;                 // for a missing bound: "id >= 0", or the end of 53-bit IDs
    bool exact;                 // the bounds and the edge imply the comparison in turn
    List *certainly;            // the arguments for snowflake_private.certainly(), if it can help
    Decoder decoder;
    bool is_timestamp_equality =
        false;  // it is for "time = value" in a join, and so spans a millisecond

    List *conditions() const { return edge != nullptr ? lcons(edge, list_copy(bounds)) : bounds; }
};

// How many comparisons on the relation are worth a range.
int most_ranges(PlannerInfo *root, RelOptInfo *rel, Use use);

// Finds ranges for one relation, until it has as many as are worth having.
struct RangeFinder {
    // Clauses that all hold wherever the given one does, or NIL.
    List *implied_by(Node *clause);
    // The same, as restrictions at the given one's level of security.
    List *implied_by(RestrictInfo *restriction);

    PlannerInfo *root;
    RelOptInfo *rel;
    Use use;
    bool or_null = false;  // each range also admits a NULL ID
    List *found = NIL;     // of Range
    // For the current join clause: the conditions of its outer join on the outer row alone.
    List *outer_conditions = NIL;

private:
    bool has_room_for(int n) const { return list_length(found) + n <= most_ranges(root, rel, use); }
    bool is_for_index() const {
        return (use == Use::index || use == Use::join) && !has_children(root, rel);
    }
    bool can_use(const Decoder &decoder, List *inputs) const;
    List *bounds_of(Expr *comparison, Oid op, List *operands, bool first_of_row);
    Node *spelled_out(ScalarArrayOpExpr *in) const;
};

}  // namespace snowflake
