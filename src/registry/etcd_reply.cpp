#include "registry/etcd_reply.h"

#include "core/text.h"

namespace snowflake {

Json read_reply(long status, std::string_view body, bool over_tls) {
    constexpr int unavailable = 14;  // gRPC's status code

    Json reply = parse_json(body);
    if (status == 200 && reply.contains("header"))
        return reply;
    if (reply.contains("message")) {
        std::string message = reply["message"].get<std::string>();
        // The gateway connects to etcd itself, and shows the server's certificate as a client's.
        if (over_tls && reply.value("code", 0) == unavailable &&
            message.rfind("etcdserver", 0) != 0)
            message = "etcd's own certificate may lack the clientAuth usage: " + message;
        throw EtcdRefusal(message);
    }
    if (status == 404)
        throw std::runtime_error(
            "there is no JSON gateway (HTTP status 404); set enable-grpc-gateway: true in etcd");
    throw std::runtime_error("unexpected reply with HTTP status " + std::to_string(status) + ": " +
                             std::string(trim(body.substr(0, 160))));
}

std::vector<KeyValue> read_range(const Json &reply) {
    std::vector<KeyValue> pairs;
    if (reply.contains("kvs"))
        for (const Json &pair : reply["kvs"])
            pairs.push_back({pair.at("key"), pair.value("value", ""),
                             std::stoll(pair.at("mod_revision").get<std::string>())});
    return pairs;
}

}  // namespace snowflake
