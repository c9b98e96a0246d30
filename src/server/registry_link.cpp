#include "server/registry_link.h"

#include "server/clock.h"
#include "server/mark_page.h"
#include "server/node_ids.h"

namespace snowflake {

const RegistryApi *registry;

namespace {

// Until the first call adopts the mark, the generator is behind the IDs of the previous run.  So
// the time of the next ID is the mark's to decide.
GeneratorState state(Millis now) {
    Situation situation{};
    GeneratorState state = locked([&](Shared &shared) {
        situation = shared.situation(now);
        const Load totals{shared.allocator.slots_used(), shared.waits};
        return GeneratorState{shared.allocator.next_time(now), totals, shared.leases, {}};
    });
    ServerMark mark = read_mark_page().mark;
    mark.tenancy = {};  // it may be from before the move to leases, which no copy shares
    // Calls are refused beyond the allowed lead, so a lease there would only be stranded.
    if (const Ruling ruling = judge(mark, situation, state.time); ruling.obstacle != Obstacle::lead)
        state.time = ruling.time;
    state.retired = mark.retired_at(state.time);
    return state;
}

Millis withdraw(int node) {
    withdraw_lease(node);
    const auto [adopted, last] = locked([](Shared &shared) {
        return std::pair{shared.adopted, shared.allocator.last()};
    });

    // Read second: a reset writes the page before it takes the generator back.
    const MarkPage page = read_mark_page();
    if (page.problem)
        return Millis::max();
    const NodeUse use = page.mark.uses[node];
    return use.retired || !adopted ? use.until : std::min(use.until, last.time);
}

constexpr GeneratorApi generator_api{&settings, state, clock_has_leapt, grant_lease, withdraw};

}  // namespace
}  // namespace snowflake

const snowflake::GeneratorApi *snowflake_link_registry(const char *version,
                                                       const snowflake::RegistryApi *api) {
    if (strcmp(version, SNOWFLAKE_VERSION) != 0)
        return nullptr;
    if (snowflake::settings.uses_registry())
        snowflake::registry = api;
    return &snowflake::generator_api;
}
