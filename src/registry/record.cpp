#include "registry/record.h"

#include "registry/json.h"

namespace snowflake {
namespace {

// Readers ignore fields that they do not know, so only a change of meaning needs a new format.
constexpr int format = 1;

// With every byte escaped, two such names still leave a record short enough to be read.
constexpr size_t longest_name = 255;

// The library would turn 1.5, true or 2^64 into some integer without complaint.
int64_t number(const Json &object, const char *name) {
    constexpr uint64_t greatest = 253402300799999;  // the end of the year 9999
    const Json &value = object.at(name);
    if (!value.is_number_unsigned() || value.get<uint64_t>() > greatest)
        throw std::range_error(name);
    return value.get<int64_t>();
}

}  // namespace

std::optional<int> node_named(const std::string &name) {
    const std::optional<int> node = parse_number(name);
    return node && *node <= max_node && name == std::to_string(*node) ? node : std::nullopt;
}

std::string write_record(const Record &record) {
    // The holder is text, since many JSON tools round 64-bit numbers.
    const Json object = {{"format", format},
                         {"holder", std::to_string(record.lease.holder)},
                         {"since", record.lease.since.count()},
                         {"horizon", record.lease.horizon.count()},
                         {"written_at", record.written_at.count()},
                         {"load", record.load},
                         {"cluster_name", record.cluster_name.substr(0, longest_name)},
                         {"host", record.host},
                         {"port", record.port}};
    return object.dump(-1, ' ', true, Json::error_handler_t::replace);
}

std::optional<Record> read_record(const std::string &text) try {
    if (text.size() > longest_record)
        return std::nullopt;
    const Json object = parse_json(text);
    const Lease lease{std::stoull(object.at("holder").get<std::string>()),
                      Millis{number(object, "since")}, Millis{number(object, "horizon")}};
    if (number(object, "format") != format || lease.since > lease.horizon)
        return std::nullopt;
    return Record{lease,
                  Millis{number(object, "written_at")},
                  number(object, "load"),
                  object.at("cluster_name"),
                  object.at("host"),
                  static_cast<int>(number(object, "port"))};
} catch (const std::exception &) {
    return std::nullopt;
}

}  // namespace snowflake
