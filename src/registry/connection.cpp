#include "registry/connection.h"

#include <fstream>
#include <stdexcept>

#include "registry/state.h"

namespace snowflake {
namespace {

Login read_login() {
    Login login{registry_settings().registry_user, ""};
    if (login.user.empty())
        return login;
    std::ifstream file(registry_settings().registry_password_file);
    if (!std::getline(file, login.password))
        throw std::runtime_error("could not read a line from \"snowflake.registry_password_file\"");
    if (!login.password.empty() && login.password.back() == '\r')
        login.password.pop_back();
    return login;
}

// The Makefile leaves out a store whose client library is missing.
decltype(&open_etcd) opener_of(Scheme scheme) {
#ifdef SNOWFLAKE_WITH_etcd
    if (scheme != Scheme::zookeeper)
        return open_etcd;
#endif
#ifdef SNOWFLAKE_WITH_zookeeper
    if (scheme == Scheme::zookeeper)
        return open_zookeeper;
#endif
    throw std::runtime_error(std::string("snowflake_registry was built without ") +
                             (scheme == Scheme::zookeeper ? "ZooKeeper" : "etcd") +
                             "; install its client library, build again, and restart");
}

}  // namespace

void Connection::run(const std::function<void(Store &)> &work) {
    const Settings &settings = registry_settings();
    const Address address = parse_address(settings.registry);
    if (address.scheme != Scheme::etcds &&
        (*settings.registry_ca_file != '\0' || *settings.registry_cert_file != '\0'))
        throw std::runtime_error("certificates are set, but the URL does not start with etcds://");
    const Login login = read_login();

    std::string failure;
    const auto succeeds = [&](const auto &step) {
        try {
            step();
            return true;
        } catch (const std::exception &error) {
            failure = "could not use the registry at " + address.endpoints[endpoint_].text() +
                      ": " + error.what();
            close();
            return false;
        }
    };
    const auto next_endpoint = [&] { endpoint_ = (endpoint_ + 1) % address.endpoints.size(); };

    // An open connection may fail only because its session ran out, so its endpoint is tried
    // again, after the others.
    if (store_) {
        if (succeeds([&] { work(*store_); }))
            return;
        next_endpoint();
    }
    const auto open = opener_of(address.scheme);
    for (size_t tries = address.endpoints.size(); tries > 0; tries--, next_endpoint()) {
        const Endpoint &endpoint = address.endpoints[endpoint_];
        Resolver &resolver = resolvers_.try_emplace(endpoint.host, endpoint.host).first->second;
        std::vector<std::string> numbers;
        succeeds([&] { numbers = resolver.addresses(); });
        for (const std::string &number : numbers)
            if (succeeds([&] { work(*(store_ = open({address, endpoint, number, login}))); }))
                return;
    }
    throw std::runtime_error(failure);
}

}  // namespace snowflake
