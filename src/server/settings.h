// The snowflake.* settings.  The registry's are defined here too, since the prefix is reserved.
#pragma once

#include "core/nodes.h"

namespace snowflake {

struct Settings {
    const char *host_name = nullptr;  // the same in every process of a server run

    NodeRange nodes;  // what snowflake.node_id gives this server; empty if nothing
    bool lists_hosts = false;
    NodeSet listed_nodes;  // what a host list gives to all hosts together
    Micros read_at{};      // when this process read it, on the monotonic clock

    // A value that PostgreSQL dropped when the library was loaded.  This process then does not
    // know the server's own, and goes by what the others have put in force.
    const char *discarded_node_id = nullptr;

    double max_clock_lead_ms = 0;
    bool enable_time_rewrite = true;

    char *registry = nullptr;
    NodeRange registry_pool;
    int registry_lease_ms = 0;
    int registry_max_nodes = 0;
    char *registry_user = nullptr;
    char *registry_password_file = nullptr;
    char *registry_ca_file = nullptr;
    char *registry_cert_file = nullptr;
    char *registry_key_file = nullptr;

    Millis max_clock_lead() const { return Millis{static_cast<int64_t>(max_clock_lead_ms)}; }
    bool uses_registry() const { return *registry != '\0'; }
};

extern Settings settings;

void define_settings();

}  // namespace snowflake
