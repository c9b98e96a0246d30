// The value of snowflake.node_id: node IDs, or a list that gives them by host.
#pragma once

#include "core/nodes.h"

namespace snowflake {

struct NodeSetting {
    NodeRange nodes;         // this server's; empty if the text is blank or does not list it
    bool lists_hosts;        // the text is a list
    const char *error;       // a sentence, or null
    std::string_view entry;  // the entry of the list that the error is about
    NodeSet listed_nodes{};  // those of all the list's entries
};

// Reads what parse_nodes() does, or "db1=1, db3:5433=4-7, shop-*.eu=8-23/4".  Host names match in
// any letter case.  The * of a pattern stands for a number, which counts through the entry's node
// IDs from 0, one at a time or as many as follow the slash.
//
// An entry that names the host is preferred to a pattern.  Among either kind, one with the
// server's port is preferred to one without a port.
NodeSetting parse_node_setting(std::string_view text, std::string_view host, int port);

}  // namespace snowflake
