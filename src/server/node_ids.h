// Which node IDs are in force: those of snowflake.node_id if it gives any, or else the leased ones.
#pragma once

#include "server/problem.h"
#include "server/settings.h"
#include "server/shared.h"

namespace snowflake {

// Puts this backend's snowflake.node_id in force, unless a newer one is.
void publish_node_setting();

// Publishes, and then says what in the settings prevents generating.
Problem node_setting_problem();

// Whether the layout has every node ID in force.  The whole pool counts, so that a server does not
// begin to fail on the day that it leases a greater one.
inline bool has_nodes_of(Layout layout, const Shared &shared) {
    if (layout.greatest_node() == max_node)
        return true;
    const int pool = shared.static_nodes.empty() ? settings.registry_pool.last : -1;
    return std::max(shared.grants.greatest_node(), pool) <= layout.greatest_node();
}

// The error for a layout that lacks some of the active node IDs.
Problem large_node_problem(Layout layout);

// Raises an error unless this server is a primary that is set up to generate in the layout.
void check_node_ids(Layout layout = default_layout);

void grant_lease(Grant grant);
void withdraw_lease(int node);

// What a caller without a lease would still wait for.
enum class Patience { none, for_a_worker, for_anything };

// Asks the registry's worker for a lease.  Returns why there is none, unless one may yet come.
Problem lease_problem(Patience patience);

}  // namespace snowflake
