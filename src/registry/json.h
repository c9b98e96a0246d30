// Parsing JSON that a store sent.
#pragma once

#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string_view>

namespace snowflake {

using Json = nlohmann::json;

constexpr int deepest_json = 16;

// Returns a discarded value if the text is not JSON.  Throws if it is nested too deeply, since the
// library copies and compares values by recursion.
inline Json parse_json(std::string_view text) {
    const auto check_depth = [](int depth, Json::parse_event_t /*event*/, Json & /*value*/) {
        if (depth > deepest_json)
            throw std::runtime_error("the reply is nested more than " +
                                     std::to_string(deepest_json) + " levels deep");
        return true;
    };
    return Json::parse(text, check_depth, false);
}

}  // namespace snowflake
