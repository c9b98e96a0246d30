#include "registry/address.h"

#include <algorithm>
#include <cctype>
#include <stdexcept>

#include "core/nodes.h"
#include "core/text.h"

namespace snowflake {
namespace {

void require(bool condition, const char *rule) {
    if (!condition)
        throw std::runtime_error(std::string("\"snowflake.registry\" must ") + rule);
}

Endpoint parse_endpoint(std::string_view text) {
    const size_t colon = text.rfind(':');
    require(colon != std::string_view::npos, "list each server as host:port");
    std::string_view host = trim(text.substr(0, colon));
    if (host.size() >= 2 && host.front() == '[' && host.back() == ']')
        host = host.substr(1, host.size() - 2);
    const int port = parse_number(text.substr(colon + 1)).value_or(0);
    require(!host.empty() && port >= 1 && port <= 65535, "list each server as host:port");
    return {std::string(host), port};
}

}  // namespace

Address parse_address(std::string_view url) {
    require(url.find_first_of("@?#") == std::string_view::npos,
            "not hold a login or options; use \"snowflake.registry_user\" and "
            "\"snowflake.registry_password_file\"");

    std::string scheme{cut(url, "://")};
    for (char &letter : scheme)
        letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    require(scheme == "etcd" || scheme == "etcds" || scheme == "zookeeper",
            "start with etcd://, etcds:// or zookeeper://");

    Address address{};
    address.scheme = scheme == "etcd"    ? Scheme::etcd
                     : scheme == "etcds" ? Scheme::etcds
                                         : Scheme::zookeeper;
    std::string_view hosts = cut(url, "/");
    do {
        address.endpoints.push_back(parse_endpoint(cut(hosts, ",")));
    } while (!hosts.empty());

    while (!url.empty())
        if (const std::string_view part = cut(url, "/"); !part.empty())
            address.prefix.append("/").append(part);
    require(!address.prefix.empty(), "end with a prefix, such as /snowflake");
    return address;
}

}  // namespace snowflake
