#include "server/settings.h"

#include "core/hosts.h"
#include "server/clock.h"
#include "server/host_name.h"
#include "server/mark.h"
#include "server/pg.h"

namespace snowflake {

Settings settings;

namespace {

// Defining a setting sets it to its placeholder's value, which PostgreSQL would refuse to do if the
// library is first loaded during a parallel query.
constexpr int flags = GUC_ALLOW_IN_PARALLEL;

char *node_id_text;
char *registry_pool_text;

bool check_pool(char **value, void ** /*extra*/, GucSource /*source*/) {
    const char *error = parse_nodes(*value).error;
    if (error != nullptr)
        GUC_check_errdetail("%s", error);
    return error == nullptr;
}

NodeSetting parse_for_this_server(const char *value) {
    return parse_node_setting(value, settings.host_name, PostPortNumber);
}

bool check_node_id(char **value, void ** /*extra*/, GucSource /*source*/) {
    const NodeSetting parsed = parse_for_this_server(*value);
    if (!parsed.entry.empty())
        GUC_check_errdetail("In the entry \"%.*s\": %s", static_cast<int>(parsed.entry.size()),
                            parsed.entry.data(), parsed.error);
    else if (parsed.error != nullptr)
        GUC_check_errdetail("%s", parsed.error);
    return parsed.error == nullptr;
}

// An assign hook must not fail, so it only sends the next call the slow way, which checks the
// settings and tells shared memory of them.
void assign_node_id(const char *value, void * /*extra*/) {
    const NodeSetting parsed = parse_for_this_server(value);
    settings.nodes = parsed.nodes;
    settings.lists_hosts = parsed.lists_hosts;
    settings.listed_nodes = parsed.listed_nodes;
    settings.read_at = monotonic_clock();
    settings.discarded_node_id = nullptr;
    durable_limit = {};
}

void assign_registry_pool(const char *value, void * /*extra*/) {
    settings.registry_pool = parse_nodes(value).nodes;
    durable_limit = {};
}

// Until the library is loaded, the setting is a placeholder that takes any value from anyone.
// Defining it drops an invalid value, and one that a session gave in place of the server's.
void define_node_id() {
    constexpr const char *name = "snowflake.node_id";
    const config_generic *placeholder = find_setting(name);
    const bool from_session = placeholder != nullptr && placeholder->source > PGC_S_ARGV;
    const char *value = GetConfigOption(name, true, false);
    const char *given = MemoryContextStrdup(TopMemoryContext, value != nullptr ? value : "");

    DefineCustomStringVariable(name, "The node IDs that this server owns.",
                               "A number (7), a range (16-31), datacenter:machine (3:7 or 3:0-3), "
                               "or a list of those by host (db1=1, db2:5433=2, web*=16-31).",
                               &node_id_text, "", PGC_SIGHUP, flags, check_node_id, assign_node_id,
                               nullptr);
    if (*node_id_text == '\0' && (from_session || *given != '\0'))
        settings.discarded_node_id = given;
}

void define_private_text(const char *name, const char *description, char **value,
                         GucContext context = PGC_SIGHUP) {
    DefineCustomStringVariable(name, description, nullptr, value, "", context,
                               flags | GUC_SUPERUSER_ONLY, nullptr, nullptr, nullptr);
}

void define_registry_settings() {
    // PostgreSQL allows PGC_POSTMASTER only while preloading, which the registry needs anyway.
    // There is no check hook: a refused URL would be logged, with any password typed into it.
    define_private_text("snowflake.registry", "The etcd or ZooKeeper URL to lease node IDs from.",
                        &settings.registry,
                        process_shared_preload_libraries_in_progress ? PGC_POSTMASTER : PGC_SIGHUP);
    DefineCustomStringVariable("snowflake.registry_pool", "The node IDs to lease from.", nullptr,
                               &registry_pool_text, "", PGC_SIGHUP, flags, check_pool,
                               assign_registry_pool, nullptr);
    DefineCustomIntVariable("snowflake.registry_lease", "How far ahead a lease reaches.", nullptr,
                            &settings.registry_lease_ms, Millis{10min}.count(), Millis{2s}.count(),
                            INT_MAX, PGC_SIGHUP, flags | GUC_UNIT_MS, nullptr, nullptr, nullptr);
    DefineCustomIntVariable("snowflake.registry_max_nodes",
                            "How many node IDs a busy server may lease.", nullptr,
                            &settings.registry_max_nodes, 4, 1, Grants::capacity, PGC_SIGHUP, flags,
                            nullptr, nullptr, nullptr);
    define_private_text("snowflake.registry_user", "The user to log in to the registry as.",
                        &settings.registry_user);
    define_private_text("snowflake.registry_password_file",
                        "The file that holds the registry user's password.",
                        &settings.registry_password_file);
    define_private_text("snowflake.registry_ca_file",
                        "The certificate authorities to verify etcd against.",
                        &settings.registry_ca_file);
    define_private_text("snowflake.registry_cert_file", "The client certificate for etcd.",
                        &settings.registry_cert_file);
    define_private_text("snowflake.registry_key_file", "The client certificate's private key.",
                        &settings.registry_key_file);
}

}  // namespace

void define_settings() {
    settings.host_name = read_host_name();
    define_node_id();
    // A real, because an integer of milliseconds ends at 24 days.
    DefineCustomRealVariable(
        "snowflake.max_clock_lead", "How far IDs may be ahead of a clock that went back.", nullptr,
        &settings.max_clock_lead_ms, Millis{24h}.count(), 0, Millis{24h * 36500}.count(),
        PGC_SIGHUP, flags | GUC_UNIT_MS, nullptr, nullptr, nullptr);
    DefineCustomBoolVariable("snowflake.enable_time_rewrite",
                             "Lets the planner serve snowflake_timestamp(id) from an index on id.",
                             nullptr, &settings.enable_time_rewrite, true, PGC_USERSET,
                             flags | GUC_EXPLAIN, nullptr, nullptr, nullptr);
    define_registry_settings();
    MarkGUCPrefixReserved("snowflake");
}

}  // namespace snowflake
