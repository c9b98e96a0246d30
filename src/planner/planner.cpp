// The three hooks.  Each first calls the one that it replaced.
#include "planner/planner.h"

#include "server/folded_bounds.h"
#include "server/layouts.h"
#include "server/settings.h"

namespace snowflake {
namespace {

get_relation_info_hook_type next_relation_hook;
set_rel_pathlist_hook_type next_paths_hook;
create_upper_paths_hook_type next_stage_hook;

// Runs before a relation is given its filters.
void on_relation(PlannerInfo *root, Oid relation, bool expands, RelOptInfo *rel) {
    if (next_relation_hook != nullptr)
        next_relation_hook(root, relation, expands, rel);

    guard_query(root, rel);

    // CREATE INDEX and CLUSTER plan without a query.
    if (!settings.enable_time_rewrite || root->parse->jointree == nullptr)
        return;
    // An extension that expands a table itself, as TimescaleDB does, hides that it has children.
    prune_when_planning(
        root, rel, expands || (!IS_OTHER_REL(rel) && rel->pages == 0 && has_subclass(relation)));
    if (rel->fdwroutine != nullptr)
        send_ranges_to_server(rel);
}

// Runs when a relation has its own paths, so that none of those is lost.
void on_paths(PlannerInfo *root, RelOptInfo *rel, Index relid, RangeTblEntry *entry) {
    if (next_paths_hook != nullptr)
        next_paths_hook(root, rel, relid, entry);

    guard_scan(root, rel);
    if (!settings.enable_time_rewrite || IS_DUMMY_REL(rel))
        return;
    if (entry->inh) {
        prune_when_running(root, rel);
        if (may_use_layouts(root))
            correct_join_selectivities(root, rel);
    } else if (rel->indexlist != NIL && entry->tablesample == nullptr) {
        add_index_paths(root, rel);
    }
}

void on_stage(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input, RelOptInfo *output,
              void *extra) {
    if (next_stage_hook != nullptr)
        next_stage_hook(root, stage, input, output, extra);

    if (stage != UPPERREL_FINAL)
        return;
    refuse_wrong_layouts(root);
    if (settings.enable_time_rewrite && root->append_rel_list != NIL)
        prune_in_joins(root);
    if (root->parent_root == nullptr)
        clear_folded_bounds(root);
}

}  // namespace

void install_planner_hooks() {
    next_relation_hook = std::exchange(get_relation_info_hook, on_relation);
    next_paths_hook = std::exchange(set_rel_pathlist_hook, on_paths);
    next_stage_hook = std::exchange(create_upper_paths_hook, on_stage);
}

}  // namespace snowflake
