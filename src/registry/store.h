// What the registry needs of etcd and ZooKeeper: a flat folder with compare-and-set.
//
// A Store is a connection to one endpoint.  Every failure is a std::runtime_error, after which the
// Store is thrown away.  A write that throws may have taken effect.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "registry/address.h"

namespace snowflake {

struct Stored {
    std::string value;  // empty if we may not read it, or it is too long to be a record
    int64_t version;
};

class Store {
public:
    virtual ~Store() = default;

    virtual std::map<std::string, Stored> list() = 0;

    // Writes the value if the old one is still there, or, given null, if there is none.
    virtual bool compare_and_set(const std::string &name, const Stored *old,
                                 const std::string &value) = 0;
};

struct Login {
    std::string user;  // empty for none
    std::string password;
};

struct Destination {
    const Address &address;
    const Endpoint &endpoint;
    const std::string &number;  // one of the endpoint's numeric addresses
    const Login &login;
};

std::unique_ptr<Store> open_etcd(const Destination &destination);
std::unique_ptr<Store> open_zookeeper(const Destination &destination);

}  // namespace snowflake
