// The registry's URL: scheme://host:port[,...]/prefix
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace snowflake {

enum class Scheme { etcd, etcds, zookeeper };

struct Endpoint {
    std::string host;  // a name or a numeric address, without brackets
    int port;

    // As in a URL.
    std::string text() const {
        const bool ipv6 = host.find(':') != std::string::npos;
        return (ipv6 ? '[' + host + ']' : host) + ':' + std::to_string(port);
    }
};

struct Address {
    Scheme scheme;
    std::vector<Endpoint> endpoints;  // at least one
    std::string prefix;               // starts with a slash, and does not end with one
};

// Throws std::runtime_error, whose text never repeats the URL: it may hold a password.
Address parse_address(std::string_view url);

}  // namespace snowflake
