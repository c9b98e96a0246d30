#include "core/lease.h"

#include <gtest/gtest.h>

namespace snowflake {
namespace {

constexpr uint64_t me = 1;
constexpr uint64_t other = 2;

std::vector<int> nodes_of(const std::vector<Claim> &claims) {
    std::vector<int> nodes(claims.size());
    std::transform(claims.begin(), claims.end(), nodes.begin(), [](Claim c) { return c.node; });
    return nodes;
}

TEST(Lease, TakesOnlyWhatIsReadableAndPast) {
    const Leases leases = {{0, std::nullopt},
                           {1, Lease{other, 0ms, 100ms}},
                           {2, Lease{other, 0ms, 10ms}},
                           {3, Lease{0, 0ms, 99ms}},
                           {4, Lease{0, 0ms, 500ms}}};
    const Plan plan = plan_leases(leases, {me, {0, 5}, 6, 100ms, 50ms});
    EXPECT_EQ(nodes_of(plan.claims), (std::vector{5, 3, 2}));
    EXPECT_EQ(plan.claims[1].lease.since, 99ms);
    EXPECT_EQ(plan.claims[1].lease.horizon, 150ms);
}

TEST(Lease, RenewalKeepsTheStartAndNeverLowersTheHorizon) {
    const Plan plan = plan_leases({{7, Lease{me, 5ms, 900ms}}}, {me, {0, 9}, 1, 100ms, 50ms});
    ASSERT_EQ(nodes_of(plan.claims), std::vector{7});
    EXPECT_EQ(plan.claims[0].lease.since, 5ms);
    EXPECT_EQ(plan.claims[0].lease.horizon, 900ms);
}

TEST(Lease, GivesBackWhatItCannotUseOrDoesNotNeed) {
    const Lease usable{me, 0ms, 900ms};
    const Leases leases = {{0, usable}, {1, Lease{me, 200ms, 900ms}}, {2, usable}, {3, usable}};
    EXPECT_EQ(nodes_of(plan_leases(leases, {me, {1, 3}, 1, 100ms, 50ms}).surplus),
              (std::vector{0, 1, 3}));
}

TEST(Lease, PrefersTheNodeLastHeldAndAvoidsRetiredOnes) {
    const Leases leases = {
        {1, Lease{0, 0ms, 10ms}}, {2, Lease{0, 0ms, 50ms}}, {3, Lease{me, 0ms, 900ms}}};
    const Plan plan =
        plan_leases(leases, {me, {0, 4}, 4, 100ms, 50ms, set_of({1, 2}), set_of({3, 4})});
    EXPECT_EQ(nodes_of(plan.claims), (std::vector{2, 1, 0}));
    EXPECT_EQ(nodes_of(plan.surplus), std::vector{3});
}

TEST(Lease, IsShortOnlyUntilTheServerHasStayedUp) {
    EXPECT_EQ(duration_after_crashes(10min, 0s, 0), 10min);
    EXPECT_EQ(duration_after_crashes(10min, 1s, 1), 5s);
    EXPECT_EQ(duration_after_crashes(10min, 5s, 1), 10min);
    EXPECT_EQ(duration_after_crashes(10min, 19s, 3), 38s);
    EXPECT_EQ(duration_after_crashes(10min, 20s, 3), 10min);
}

TEST(Demand, GrowsWhileCallersWaitAndShrinksWhenTheyLeave) {
    Demand demand;
    demand.observe(500ms, 2'048'000, 500, 1);
    demand.observe(500ms, 4'096'000, 500, 2);
    EXPECT_EQ(demand.nodes(64), 4);
    EXPECT_EQ(demand.nodes(3), 3);
    for (int i = 0; i < 100; i++)
        demand.observe(500ms, 5'000'000, 0, 4);
    EXPECT_EQ(demand.nodes(64), 4);
    for (int i = 0; i < 20; i++)
        demand.observe(500ms, 100, 0, 4);
    EXPECT_EQ(demand.nodes(64), 1);
}

}  // namespace
}  // namespace snowflake
