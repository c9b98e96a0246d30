// Lets an index on an ID serve what an index on its time would: filters, joins and orders.
#pragma once

#include "planner/id_range.h"

namespace snowflake {

void install_planner_hooks();

// index_paths.cpp, for a table without children.
void add_index_paths(PlannerInfo *root, RelOptInfo *rel);
// A copy of the table that has no paths, only those indexes, and these conditions beside its own.
RelOptInfo *scratch_copy(const RelOptInfo *rel, List *indexes, List *conditions);
// Makes a path of the scratch copy one of the table itself.
void adopt(Path *path, const RangeFinder &finder);

// estimates.cpp.  In "estimated", a copy of the table, the ranges replace their filters.
void correct_rows(const RangeFinder &finder, RelOptInfo *estimated);
double estimate_parameterized_rows(PlannerInfo *root, RelOptInfo *estimated, List *join_clauses);
void correct_join_selectivities(PlannerInfo *root, RelOptInfo *rel);
// Makes the B-trees of a scratch copy cost the range of an equality as one millisecond.
void estimate_equality_bounds(RelOptInfo *copy, List *ranges);

// ordering.cpp.  The ranges are those that the finder made of the table's filters.
void add_ordered_paths(const RangeFinder &finder, List *ranges);

// pruning.cpp
void prune_when_planning(PlannerInfo *root, RelOptInfo *rel, bool prunes);
void prune_when_running(PlannerInfo *root, RelOptInfo *rel);
void prune_in_joins(PlannerInfo *root);

// wrong_layout.cpp
void refuse_wrong_layouts(PlannerInfo *root);
// The same check for a table's generated column or partition key, as the catalogs store it.
void check_stored_layouts(Oid table, Node *expression);

// retention_guards.cpp.  Call the first before a table has its filters, and the second once any
// relation has its paths.
void guard_query(PlannerInfo *root, RelOptInfo *rel);
void guard_scan(PlannerInfo *root, RelOptInfo *rel);

// guard_expression.cpp
bool is_retention_guard(const Node *node);

// foreign.cpp
void send_ranges_to_server(RelOptInfo *rel);

}  // namespace snowflake
