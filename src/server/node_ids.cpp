#include "server/node_ids.h"

#include "server/registry_link.h"

namespace snowflake {
namespace {

void update_grants(Shared &shared) {
    if (shared.static_nodes.empty()) {
        shared.grants = shared.leases;
    } else {
        shared.grants.withdraw({0, max_node});
        shared.grants.put({shared.static_nodes});
    }
}

Problem unset_problem() {
    if (settings.discarded_node_id != nullptr)
        return {ERRCODE_CONFIG_FILE_ERROR,
                psprintf("cannot generate IDs: the value \"%s\" of \"snowflake.node_id\" was not "
                         "accepted",
                         settings.discarded_node_id),
                "It is invalid, or was given for a session instead of the server."};
    if (settings.lists_hosts)
        return {ERRCODE_CONFIG_FILE_ERROR,
                psprintf("cannot generate IDs: \"snowflake.node_id\" does not list this server, "
                         "\"%s:%d\"",
                         settings.host_name, PostPortNumber),
                "No entry has its name, or the number in its name is beyond its pattern's range.",
                "Add an entry for it, or extend the range, and reload."};
    // Each statement has a -c of its own, as ALTER SYSTEM cannot share a string with another.
    return {ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
            "cannot generate IDs while \"snowflake.node_id\" is not set", nullptr,
            "Choose a number from 0 to 1023 that no other primary uses, and run as a superuser: "
            "psql -c \"LOAD 'snowflake'\" -c \"ALTER SYSTEM SET snowflake.node_id = 1\" "
            "-c \"SELECT pg_reload_conf()\""};
}

}  // namespace

void publish_node_setting() {
    if (settings.discarded_node_id != nullptr)
        return;

    // A backend that loads the library late reads an old value at a new time.  It can tell by the
    // reload that it has yet to process, and a parallel worker always has its leader's value.
    // Either counts as older than any other, and so is used only if there is no other.
    const bool maybe_old = ConfigReloadPending != 0 || IsParallelWorker();
    const Micros read_at = maybe_old ? 0us : settings.read_at;
    locked([&](Shared &shared) {
        if (read_at < shared.setting_read_at)
            return;
        shared.setting_read_at = read_at;
        if (shared.static_nodes == settings.nodes && shared.listed == settings.lists_hosts)
            return;
        shared.static_nodes = settings.nodes;
        shared.listed = settings.lists_hosts;
        shared.generation++;
        update_grants(shared);
    });
}

Problem node_setting_problem() {
    publish_node_setting();
    const NodeRange nodes = locked([](Shared &shared) { return shared.static_nodes; });
    if (!settings.uses_registry())
        return nodes.empty() ? unset_problem() : Problem{};
    if (nodes.overlaps(settings.registry_pool))
        return {ERRCODE_CONFIG_FILE_ERROR,
                "cannot generate IDs while \"snowflake.node_id\" overlaps "
                "\"snowflake.registry_pool\"",
                psprintf("Other servers may lease node IDs %s.",
                         nodes_text(set_of(nodes) & set_of(settings.registry_pool))),
                "Choose node IDs outside the pool, or unset \"snowflake.node_id\"."};
    if (nodes.empty() && registry == nullptr)
        return {ERRCODE_CONFIG_FILE_ERROR,
                "\"snowflake.registry\" is set, but its library is not loaded", nullptr,
                "Set shared_preload_libraries = 'snowflake, snowflake_registry' and restart the "
                "server."};
    return {};
}

Problem large_node_problem(Layout layout) {
    bool leased = false;
    Grants grants;
    if (locked([&](Shared &shared) {
            if (has_nodes_of(layout, shared))
                return true;
            leased = shared.static_nodes.empty();
            grants = shared.grants;
            return false;
        }))
        return {};
    const char *setting = leased ? "snowflake.registry_pool" : "snowflake.node_id";
    const NodeSet nodes = grants.nodes() | set_of(leased ? settings.registry_pool : NodeRange{});
    return {ERRCODE_CONFIG_FILE_ERROR,
            psprintf("cannot generate %d-bit IDs while \"%s\" has node IDs above %d", layout.bits,
                     setting, layout.greatest_node()),
            psprintf("It gives this server %s.", nodes_text(nodes)),
            psprintf("Choose node IDs from 0 to %d that no other primary uses, and reload.",
                     layout.greatest_node())};
}

void check_node_ids(Layout layout) {
    PreventCommandDuringRecovery("snowflake ID generation");
    refuse_if(node_setting_problem());
    refuse_if(large_node_problem(layout));
}

void grant_lease(Grant grant) {
    locked([&](Shared &shared) {
        // The mark must name a node before it stamps anything.
        if (std::none_of(shared.leases.begin(), shared.leases.end(),
                         [&](const Grant &old) { return old.nodes == grant.nodes; }))
            shared.generation++;
        shared.leases.put(grant);
        update_grants(shared);
    });
}

void withdraw_lease(int node) {
    locked([&](Shared &shared) {
        shared.leases.withdraw({node, node});
        update_grants(shared);
    });
}

Problem lease_problem(Patience patience) {
    const bool has_worker = registry != nullptr && registry->wake_worker();
    const RegistryError error = registry != nullptr ? registry->error() : RegistryError{};
    if (error[0] == '\0' && patience != Patience::none &&
        (has_worker || patience == Patience::for_anything))
        return {};
    return {
        errcode_no_lease, "could not generate an ID: this server holds no lease on a node ID",
        error[0] != '\0' ? psprintf("The registry worker reports: %s.", error.data())
        : has_worker
            ? "The registry has not answered yet."
            : "The registry worker has not started. It needs a place in \"max_worker_processes\".",
        "IDs resume by themselves when a lease is granted. To go on without one, set "
        "\"snowflake.node_id\" to an unused node ID outside the pool, and reload."};
}

}  // namespace snowflake
