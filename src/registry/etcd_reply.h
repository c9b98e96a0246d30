// Reading the replies of etcd's JSON gateway.  There, keys and values are base64, 64-bit numbers
// are strings, and a field with its default value is left out.
//
// Each function throws a std::exception on anything that it does not expect.
#pragma once

#include <vector>

#include "registry/json.h"

namespace snowflake {

constexpr size_t longest_reply_megabytes = 16;

// A request that etcd understood and turned down.
struct EtcdRefusal : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// Returns the body of a successful reply, or throws an error that names the cause.
Json read_reply(long status, std::string_view body, bool over_tls);

struct KeyValue {
    std::string key;    // in base64
    std::string value;  // in base64
    int64_t revision;
};

std::vector<KeyValue> read_range(const Json &reply);

}  // namespace snowflake
