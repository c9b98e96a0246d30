#include "registry/etcd_reply.h"
#include "registry/record.h"
#include "target.h"

FUZZ_TARGET(input) {
    using namespace snowflake;
    const std::string text(input);

    // A later field replaces an earlier one, so the input can change any part of a valid record.
    const std::string valid = write_record({{7, 1ms, 2ms}, 3ms, 4, "name", "host", 5432});
    for (const std::string &candidate :
         {text, valid.substr(0, valid.size() - 1) + "," + text + "}"})
        if (const std::optional<Record> record = read_record(candidate)) {
            require(record->lease.since >= 0ms && record->lease.since <= record->lease.horizon);
            require(record->port < 0 || read_record(write_record(*record)).value().lease.holder ==
                                            record->lease.holder);
        }

    for (const std::string &body : {text, R"({"header":{},"kvs":[{"key":"",)" + text + "}]}"})
        try {
            require(read_range(read_reply(200, body, true)).size() <= body.size());
        } catch (const std::exception &error) {
            require(*error.what() != '\0');
        }
}
