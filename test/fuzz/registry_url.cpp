#include "registry/address.h"

#include <stdexcept>

#include "target.h"

FUZZ_TARGET(input) {
    try {
        const snowflake::Address address = snowflake::parse_address("etcd://" + std::string(input));
        require(address.endpoints.at(0).port > 0 && address.prefix.front() == '/' &&
                address.prefix.back() != '/');
    } catch (const std::runtime_error &error) {
        require(std::string_view(error.what()).rfind("\"snowflake.registry\" must", 0) == 0);
    }
}
