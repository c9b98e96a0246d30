#include "server/copy_messages.h"

namespace snowflake {
namespace {

// An example for the hint.  It depends on the place, so that two restores seldom get the same one.
int another_node(const Tenancy &tenancy) {
    const auto node = static_cast<int>(tenancy.home.place % 32 + 32);
    const NodeRange taken = tenancy.source_nodes;
    if (!taken.contains(node))
        return node;
    return taken.first > 0 ? taken.first - 1 : std::min(taken.last + 1, max_node);
}

}  // namespace

Problem copy_problem(const Tenancy &tenancy) {
    const char *cause =
        tenancy.refusal == Refusal::restore
            ? "was restored from a backup whose mark was written under another host name, port or "
              "data directory"
            : "has a new system identifier, as pg_createsubscriber gives it";
    return {
        ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        "cannot generate IDs on a copy that has its source's node IDs",
        psprintf(
            "This server, or a server that it was cloned from, %s, so another server may still be "
            "using node IDs %s.",
            cause, nodes_text(set_of(tenancy.nodes) & set_of(tenancy.source_nodes))),
        psprintf("Choose a node ID that no other server has, such as %1$d, and run these one at a "
                 "time as a superuser, on the primary and on each of its standbys:\n"
                 "ALTER SYSTEM SET snowflake.node_id = %1$d;\n"
                 "SELECT pg_reload_conf();\n"
                 "Or, if every other primary with these node IDs has stopped for good, and this "
                 "server's clock is past that time, run:\n"
                 "SELECT snowflake_claim();",
                 another_node(tenancy))};
}

void report_unclaimed_node_ids(const Tenancy &tenancy) {
    if (tenancy.refusal == Refusal::none)
        return;
    ereport(NOTICE,
            errmsg("node IDs %s of the origin server stay refused on this server and its standbys",
                   nodes_text(set_of(tenancy.source_nodes))),
            errhint("If the origin has stopped for good, set \"snowflake.node_id\" to a value that "
                    "includes them, reload, and call snowflake_claim() again."));
}

void log_confinement(const Tenancy &before, const Tenancy &after) {
    if (after.refuses())
        return;
    if (after.is_copy() && !(after.server == before.server))
        ereport(LOG,
                errmsg("this server is a copy of one with the same snowflake node IDs, and keeps "
                       "to the part of each millisecond that the other leaves empty"),
                errhidestmt(true));
    else if (!after.is_copy() && after.half != Half::none && before.half == Half::none)
        ereport(LOG,
                errmsg("this server may have a standby with the same snowflake node IDs, and "
                       "keeps to half of each millisecond"),
                errhidestmt(true));
}

}  // namespace snowflake
