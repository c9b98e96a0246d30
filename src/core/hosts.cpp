#include "core/hosts.h"

#include "core/text.h"

namespace snowflake {
namespace {

constexpr int any_port = 0;
constexpr auto absent = std::string_view::npos;

bool same_name(std::string_view one, std::string_view other) {
    const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
    return std::equal(one.begin(), one.end(), other.begin(), other.end(),
                      [&](char a, char b) { return lower(a) == lower(b); });
}

struct Server {
    std::string_view host;
    int port;

    bool is_pattern() const { return host.find('*') != absent; }
    bool operator==(const Server &other) const {
        return port == other.port && same_name(host, other.host);
    }
};

// Reads "host" or "host:port".
std::optional<Server> parse_server(std::string_view text) {
    const bool has_port = text.find(':') != absent;
    const std::string_view host = cut(text, ":");
    const std::optional<int> port = has_port ? parse_number(text) : any_port;
    const bool blank_inside = host.find_first_of(" \t\r\n") != absent;
    if (host.empty() || blank_inside || !port || (has_port && (*port < 1 || *port > 65535)))
        return std::nullopt;
    return Server{host, *port};
}

struct Entry {
    const char *error;
    Server server{};
    NodeRange nodes{};
    int per_host = 0;  // how many of them
};

Entry parse_entry(std::string_view text) {
    const std::optional<Server> server = parse_server(cut(text, "="));
    if (text.find('=') != absent)
        return {"Expected a comma between the entries."};
    const bool has_slash = text.find('/') != absent;
    const auto [nodes, error] = parse_nodes(cut(text, "/"));
    if (error != nullptr)
        return {error};
    if (!server || nodes.empty())
        return {"Expected host=nodes or host:port=nodes."};
    if (!server->is_pattern() && has_slash)
        return {
            "Only a pattern, which has a * in the host's name, can share out its range with /."};
    if (!server->is_pattern())
        return {nullptr, *server, nodes, nodes.size()};

    const int per_host = has_slash ? parse_number(text).value_or(0) : 1;
    if (server->host.find('*') != server->host.rfind('*'))
        return {"A pattern has only one *, which stands for the number in the host's name."};
    if (per_host < 1)
        return {"Expected the number of node IDs for each host after the /, such as 8-23/4."};
    if (per_host >= nodes.size())
        return {"A pattern needs a range that is enough for several hosts, such as db*=0-63."};
    if (nodes.size() % per_host != 0)
        return {"The size of the range must be a multiple of the number after the /."};
    return {nullptr, *server, nodes, per_host};
}

// The number that the host has in the entry, if the entry matches it.  A named host has 0.
std::optional<int> number_in(Server listed, std::string_view host, int port) {
    if (listed.port != any_port && listed.port != port)
        return std::nullopt;
    if (!listed.is_pattern())
        return same_name(listed.host, host) ? std::optional{0} : std::nullopt;

    const std::string_view head = listed.host.substr(0, listed.host.find('*'));
    const std::string_view tail = listed.host.substr(head.size() + 1);
    if (host.size() < head.size() + tail.size() || !same_name(head, host.substr(0, head.size())) ||
        !same_name(tail, host.substr(host.size() - tail.size())))
        return std::nullopt;
    return parse_number(host.substr(head.size(), host.size() - head.size() - tail.size()));
}

NodeRange nodes_for(const Entry &entry, int number) {
    if (number >= entry.nodes.size() / entry.per_host)
        return {};
    const int first = entry.nodes.first + number * entry.per_host;
    return {first, first + entry.per_host - 1};
}

int precedence_of(Server listed) {
    return (listed.is_pattern() ? 1 : 3) + (listed.port == any_port ? 0 : 1);
}

}  // namespace

NodeSetting parse_node_setting(std::string_view text, std::string_view host, int port) {
    if (text.find_first_of("=*/") == absent) {
        const ParsedNodes parsed = parse_nodes(text);
        return {parsed.nodes, false, parsed.error, {}};
    }

    // Each entry has node IDs of its own, so there are no more entries than node IDs.
    std::array<Server, max_node + 1> servers{};
    Server *listed = servers.data();
    NodeSet taken;
    NodeSetting best{{}, true, nullptr, {}};
    int best_precedence = 0;
    while (!text.empty()) {
        const std::string_view written = cut(text, ",");
        const auto refuse = [&](const char *error) {
            return NodeSetting{{}, true, error, written};
        };
        if (written.empty())
            continue;

        const Entry entry = parse_entry(written);
        if (entry.error != nullptr)
            return refuse(entry.error);
        if (std::find(servers.data(), listed, entry.server) != listed)
            return refuse("The host is listed twice.");
        if ((taken & set_of(entry.nodes)).any())
            return refuse("Its node IDs overlap those of an earlier entry.");
        *listed++ = entry.server;
        taken |= set_of(entry.nodes);

        // Two patterns that match are an error unless a later entry is preferred to both.
        const std::optional<int> number = number_in(entry.server, host, port);
        const int precedence = precedence_of(entry.server);
        if (!number || precedence < best_precedence)
            continue;
        best = precedence == best_precedence
                   ? refuse("An earlier pattern also matches this server's host name.")
                   : NodeSetting{nodes_for(entry, *number), true, nullptr, {}};
        best_precedence = precedence;
    }
    best.listed_nodes = taken;
    return best;
}

}  // namespace snowflake
