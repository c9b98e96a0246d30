// Reaches the store that the settings name, through whichever of its servers answers.
#pragma once

#include <functional>

#include "registry/resolver.h"
#include "registry/store.h"

namespace snowflake {

class Connection {
public:
    // Runs the work, from its start on each address of each endpoint in turn, until it ends
    // without an exception.  Throws if it fails on all.
    void run(const std::function<void(Store &)> &work);

    void close() { store_.reset(); }

private:
    std::unique_ptr<Store> store_;
    std::map<std::string, Resolver> resolvers_;
    size_t endpoint_ = 0;  // the one in use, or to try next
};

}  // namespace snowflake
