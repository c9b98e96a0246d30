// Looks up one host name, without ever blocking on the name server.
//
// getaddrinfo() cannot be interrupted or given a time limit, so it runs in a thread that touches
// nothing of PostgreSQL's.  The stores' clients are given numeric addresses, and look nothing up.
#pragma once

#include <future>
#include <string>
#include <vector>

namespace snowflake {

class Resolver {
public:
    explicit Resolver(std::string host) : host_(std::move(host)) {}

    // Starts a lookup, and returns the numeric addresses last found.  Only if there are none yet
    // does it wait, up to the request timeout; it then throws if there are still none.
    std::vector<std::string> addresses();

private:
    std::string host_;
    std::vector<std::string> known_;
    std::future<std::vector<std::string>> lookup_;
};

}  // namespace snowflake
