// Carries out the lease rules: reads the store, writes claims, and grants what was acknowledged.
#pragma once

#include "registry/record_cache.h"

namespace snowflake {

class LeaseManager {
public:
    // Grants again the leases that this postmaster held before a crash.
    LeaseManager();

    // Holds up to that many node IDs, and gives back the rest.  Returns how many it holds.
    int keep(Store &store, int nodes, int64_t ids_per_second);

    // For a standby: only reads.  Returns whether a node ID could be leased.
    bool could_lease(Store &store);

    // The length of the leases that it last asked for.
    Millis duration() const { return duration_; }

private:
    LeaseRequest request_for(int nodes, Millis now);
    std::optional<int> try_keep(Store &store, int nodes, int64_t ids_per_second);
    void grant(Grant lease);
    Millis withdraw(int node);

    RecordCache cache_;
    Grants held_;
    Millis duration_{};
    std::optional<Micros> started_;  // the first attempt to lease, on the monotonic clock
};

}  // namespace snowflake
