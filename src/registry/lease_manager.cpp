#include "registry/lease_manager.h"

#include <set>
#include <stdexcept>

#include "registry/state.h"
#include "server/clock.h"

namespace snowflake {

LeaseManager::LeaseManager() : held_(remembered_leases()) {
    for (const Grant &lease : held_)
        generator->grant(lease);
}

void LeaseManager::grant(Grant lease) {
    held_.put(lease);
    remember_leases(held_);
    generator->grant(lease);
}

// Forgets the lease before the store hears of it, so that no crash can bring it back.
Millis LeaseManager::withdraw(int node) {
    held_.withdraw({node, node});
    remember_leases(held_);
    return generator->withdraw(node);
}

int LeaseManager::keep(Store &store, int nodes, int64_t ids_per_second) {
    // Each lost race is another server's progress, so this many mean that something is wrong.
    for (int races = 0; races <= max_node; races++)
        if (const std::optional<int> held = try_keep(store, nodes, ids_per_second))
            return *held;
    throw std::runtime_error("the records keep changing");
}

bool LeaseManager::could_lease(Store &store) {
    cache_.read(store);
    cache_.publish();
    return !plan_leases(cache_.leases(), request_for(1, wall_clock())).claims.empty();
}

LeaseRequest LeaseManager::request_for(int nodes, Millis now) {
    const Settings &settings = registry_settings();
    const GeneratorState state = generator->state(now);
    LeaseRequest request{holder(), settings.registry_pool, nodes, state.time,
                         Millis{settings.registry_lease_ms}};
    request.retired = state.retired;

    // A standby often has its primary's cluster_name, so the name alone says only whose a node ID
    // was before it was given back.  The host and the port say that a record is this server's.
    const std::string host = registry_settings().host_name;
    std::set<uint64_t> stranded_holders;
    for (const auto &[node, cached] : cache_.records()) {
        if (!cached.record)
            continue;
        const Lease &lease = cached.record->lease;
        const bool same_place =
            cached.record->host == host && cached.record->port == PostPortNumber;
        request.preferred[node] = cached.record->cluster_name == cluster_name &&
                                  (same_place || (*cluster_name != '\0' && lease.holder == 0));
        if (same_place && lease.holder != 0 && lease.holder != holder() &&
            lease.horizon >= state.time)
            stranded_holders.insert(lease.holder);
    }
    const Micros uptime = started_ ? monotonic_clock() - *started_ : 0us;
    request.duration = duration_after_crashes(request.duration, std::chrono::floor<Millis>(uptime),
                                              static_cast<int>(stranded_holders.size()));
    return request;
}

// Empty if another server changed a record first.
std::optional<int> LeaseManager::try_keep(Store &store, int nodes, int64_t ids_per_second) {
    cache_.read(store);
    started_ = started_.value_or(monotonic_clock());

    const Millis now = std::max(wall_clock(), 0ms);
    if (nodes > 0 && generator->clock_has_leapt(now))
        throw std::runtime_error("the system clock leapt by over a year");
    const LeaseRequest request = request_for(nodes, now);
    duration_ = request.duration;

    const Plan plan = plan_leases(cache_.leases(), request);
    const int held = static_cast<int>(plan.claims.size());
    const auto write = [&](int node, Lease lease, int64_t load) {
        return cache_.write(
            store, node,
            {lease, now, load, cluster_name, registry_settings().host_name, PostPortNumber});
    };
    NodeSet claimed;
    for (const Claim &claim : plan.claims) {
        if (!write(claim.node, claim.lease, ids_per_second / held))
            return std::nullopt;
        grant(claim.grant());
        claimed[claim.node] = true;
    }
    for (const Claim &claim : plan.surplus)
        if (!write(claim.node, given_back(claim.lease, withdraw(claim.node)), 0))
            return std::nullopt;

    // A node that another server took stays ours up to the old horizon, if we have no other.
    for (const Grant &old : Grants(held_))
        if (held > 0 && !claimed[old.nodes.first])
            withdraw(old.nodes.first);

    cache_.publish();
    return held;
}

}  // namespace snowflake
