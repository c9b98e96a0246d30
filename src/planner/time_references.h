// Finds the parts of a condition that depend on the time of an ID in a table.
#pragma once

#include "planner/value_sources.h"

namespace snowflake {

// A call of a decoder, a comparison with a time's first or last ID, or a time that a subquery or an
// aggregate has decoded.
struct TimeReference {
    Node *node;
    Node *value;   // the ID, or else the decoded time
    Node *layout;  // its number; a constant if the value is a time
    TableColumn column;
    bool has_one_source;  // the ID can come only from that column

    bool has_id() const { return value != node; }
};

// Returns a list of TimeReference.
List *find_time_references(Node *condition, const PlannerInfo *root);

}  // namespace snowflake
