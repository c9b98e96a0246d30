// One reading of all the records, and its copy in shared memory for snowflake_cluster.
#pragma once

#include "registry/record.h"
#include "registry/store.h"

namespace snowflake {

struct CachedRecord {
    Stored stored;
    std::optional<Record> record;
    Millis clock_offset;  // how far its writer's clock is from ours, at least; 0 if near
};

class RecordCache {
public:
    void read(Store &store);

    // Replaces a record if it is still as it was read.
    bool write(Store &store, int node, const Record &record);

    const std::map<int, CachedRecord> &records() const { return records_; }
    Leases leases() const;
    void publish() const;

private:
    std::map<int, CachedRecord> records_;
    std::optional<Micros> began_;  // the last reading, on the monotonic clock
};

}  // namespace snowflake
