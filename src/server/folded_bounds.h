// Tells which constants in a query came from snowflake_min_id() or snowflake_max_id().
//
// The planner evaluates an immutable call with constant arguments before it runs any hook or
// support function, and that may be what loads the library.  So the functions record those results.
#pragma once

#include "core/id.h"
#include "server/pg.h"

namespace snowflake {

struct FoldedBound {
    int64_t id;
    Oid function;
    Layout layout;
};

// Returns the ID, and records it if the planner is folding the call.
int64_t record_bound(FunctionCallInfo fcinfo, Layout layout, int64_t id);

// These three see only what was folded while the statement of "root" was being planned.  An ID also
// matches a bound that differs by one, since "bound - 1" is folded too.
bool has_folded_bounds(const PlannerInfo *root);
const FoldedBound *find_folded_bound(const PlannerInfo *root, int64_t id);
void clear_folded_bounds(const PlannerInfo *root);

}  // namespace snowflake
