// Builds the expression that rejects a row which a condition selects by a time that its ID lacks.
#pragma once

#include "planner/time_references.h"

namespace snowflake {

// What is known about the condition wherever the guard is evaluated.
enum class GuardPosition {
    after_condition,   // it is true
    beside_condition,  // it may not have been evaluated yet
    before_join,       // it needs other relations, so every row is assumed to pass it
};

// Returns the guards for the given references of a condition.  Each is true or raises an error.
List *make_guards(PlannerInfo *root, Node *condition, List *references, GuardPosition position);

}  // namespace snowflake
