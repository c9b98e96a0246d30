#include "core/copies.h"

#include <set>
#include <utility>

#include "core/allocator.h"
#include "support.h"

namespace snowflake {
namespace {

constexpr Fingerprint first{1, 1};
constexpr Fingerprint second{1, 2};
constexpr Fingerprint third{1, 3};
constexpr Fingerprint other_system{2, 2};

// The slots that a server uses, in halves of a node ID.
std::array<int, 3> halves(const Tenancy &tenancy) {
    const Share share = tenancy.share();
    return {share.first / 2048, share.middle / 2048, share.end / 2048};
}

// A server in a place of its own, with variations.
struct Server : Tenant {
    Server(Fingerprint fingerprint, std::optional<NodeRange> its_nodes) {
        server = fingerprint;
        home = {fingerprint.location, 1};
        nodes = its_nodes;
    }

    Server promoted(int times = 1) { return new_timelines = times, *this; }
    Server from_backup() { return restored = true, *this; }
    Server with_standby() { return may_have_standby = true, *this; }
    Server replslot_changed_at(int64_t time) { return replslot_time = time, *this; }
    Server in_list(NodeRange all_nodes = {0, 63}) {
        return listed = true, listed_nodes = set_of(all_nodes), *this;
    }
    Server at(Home its_home) { return home = its_home, *this; }
};

constexpr NodeRange same{2, 3};
constexpr NodeRange leased{};

TEST(Copies, WhoGetsWhichSlots) {
    const Tenancy source = sole_tenancy(first, same);
    const Tenancy copy = source.passed_to(Server(second, same));
    const Tenancy primary = source.passed_to(Server(first, same).with_standby());
    const Tenancy promoted = primary.passed_to(Server(second, same).promoted());
    const Tenancy dated = source.passed_to(Server(first, same).replslot_changed_at(5));
    const struct {
        const char *name;
        Tenancy before;
        Tenant tenant;
        bool is_copy;
        std::array<int, 3> halves;
    } cases[] = {
        {"a restart", source, Server(first, same), false, {4, 6, 8}},
        {"new node IDs on the same server", source, Server(first, {{3, 3}}), false, {6, 7, 8}},
        {"a copy", source, Server(second, same), true, {6, 8, 8}},
        {"a copy with its own", source, Server(second, {{4, 4}}), false, {8, 9, 10}},
        {"a copy with more", source, Server(second, {{2, 5}}), true, {6, 12, 12}},
        {"a copy with more below", source, Server(second, {{0, 2}}), true, {0, 4, 4}},
        {"a copy within the source's half", source, Server(second, {{2, 2}}), true, {5, 6, 6}},
        {"a copy that leases", source, Server(second, leased), false, {0, 2048, 2048}},
        {"a copy that has none for now", source, Server(second, {}), true, {6, 8, 8}},
        {"a copy of one that leased",
         sole_tenancy(first, leased),
         Server(second, {{2, 2}}),
         false,
         {4, 5, 6}},
        {"a copy before any node ID",
         first_tenancy(Server(first, {})),
         Server(second, {{2, 2}}),
         true,
         {5, 6, 6}},
        {"a copy's restart", copy, Server(second, same), true, {6, 8, 8}},
        {"a copy that keeps one", copy, Server(second, {{3, 4}}), true, {6, 10, 10}},
        {"a renumbered copy", copy, Server(second, {{4, 4}}), false, {8, 9, 10}},
        {"a copy of a copy", copy, Server(third, same), true, {4, 6, 6}},
        {"a copy that gains a standby", copy, Server(second, same).with_standby(), true, {6, 8, 8}},
        {"a subscriber with its own", source, Server(other_system, {{4, 4}}), false, {8, 9, 10}},

        {"a primary whose standby is out of sight", primary, Server(first, same), false, {4, 6, 6}},
        {"one that has had no slot",
         dated,
         Server(first, same).replslot_changed_at(5),
         false,
         {4, 6, 8}},
        {"one that has had one",
         dated,
         Server(first, same).replslot_changed_at(6),
         false,
         {4, 6, 6}},
        {"another's slots",
         dated,
         Server(second, {{4, 4}}).replslot_changed_at(6),
         false,
         {8, 9, 10}},
        {"a promotion", primary, Server(second, same).promoted(), true, {6, 8, 8}},
        {"two, with no mark between", primary, Server(third, same).promoted(2), true, {4, 6, 6}},
        {"three", primary, Server(third, same).promoted(3), true, {6, 8, 8}},
        {"a promotion with its own",
         source,
         Server(second, {{4, 4}}).promoted(),
         false,
         {9, 10, 10}},
        {"a renumbered new primary", promoted, Server(second, {{4, 4}}), false, {9, 10, 10}},
        {"a widened one", promoted, Server(second, {{0, 7}}), true, {8, 16, 16}},
        {"a listed primary",
         primary,
         Server(first, same).in_list().with_standby(),
         false,
         {4, 6, 8}},
        {"a listed new one",
         primary,
         Server(second, {{4, 4}}).in_list().promoted(),
         false,
         {8, 9, 10}},
        {"a listed one that is back",
         source,
         Server(second, same).in_list().promoted().at(source.home),
         false,
         {4, 6, 8}},
        {"its namesake",
         source,
         Server(second, same).in_list().promoted().at({source.home.place, 2}),
         true,
         {6, 8, 8}},
        {"its restore",
         source,
         Server(second, same).in_list().from_backup().at(source.home),
         true,
         {6, 8, 8}},
    };
    for (const auto &row : cases) {
        const Tenancy after = row.before.passed_to(row.tenant);
        EXPECT_EQ(after.is_copy(), row.is_copy) << row.name;
        EXPECT_EQ(halves(after), row.halves) << row.name;
        EXPECT_FALSE(after.refuses()) << row.name;
    }
    EXPECT_EQ(halves(promoted.claimed(Server(second, same))), (std::array{4, 6, 8}));
    EXPECT_EQ(halves(promoted.claimed(Server(second, same).with_standby())), (std::array{6, 8, 8}));
}

TEST(Copies, WhoIsRefused) {
    const Tenancy source = sole_tenancy(first, same);
    const Tenancy refused = source.passed_to(Server(second, same).from_backup());
    const Tenancy renumbered = refused.passed_to(Server(second, {{4, 4}}));
    const Tenancy after_failover = renumbered.passed_to(Server(third, {{4, 4}}).promoted());
    const Server standby = Server({1, 4}, same).promoted();
    const Server restore_on_4 = Server(second, {{4, 4}}).from_backup();
    Tenancy homeless = source;
    homeless.home = {};
    const struct {
        const char *name;
        Tenancy before;
        Tenant tenant;
        Refusal refusal;
    } cases[] = {
        {"a restore elsewhere", source, Server(second, {{3, 4}}).from_backup(), Refusal::restore},
        {"a listed one", source, Server(second, same).from_backup().in_list(), Refusal::restore},
        {"one in place", source, Server(second, same).from_backup().at({source.home.place, 2}),
         Refusal::none},
        {"one with its own", source, Server(second, {{4, 4}}).from_backup(), Refusal::none},
        {"one that leases", source, Server(second, leased).from_backup(), Refusal::none},
        {"one from format 1", homeless, Server(second, same).from_backup(), Refusal::none},
        {"a subscriber", source, Server(other_system, {{3, 4}}), Refusal::subscriber},
        {"a restart", refused, Server(second, same), Refusal::restore},
        {"a spell without node IDs", refused.passed_to(Server(second, {})), Server(second, same),
         Refusal::restore},
        {"its standby", refused, Server(third, same).promoted(), Refusal::restore},
        {"other node IDs", refused, Server(second, {{4, 4}}), Refusal::none},
        {"those and back", renumbered, Server(second, same), Refusal::restore},
        {"a failover on those", renumbered, Server(third, {{4, 4}}).promoted(), Refusal::none},
        {"a standby that was not renumbered", renumbered, standby, Refusal::restore},
        {"that standby, two promotions later", renumbered, Server(standby).promoted(2),
         Refusal::restore},
        {"that standby, after another's promotion", after_failover, standby, Refusal::restore},
        {"that standby, after a claim of other node IDs",
         renumbered.claimed(Server(second, {{4, 4}}).with_standby()), standby, Refusal::restore},
        {"the origin's node IDs, after a claim without a standby",
         renumbered.claimed(Server(second, {{4, 4}})), Server(second, same), Refusal::none},
        {"that standby, after a claim of a host list without its node IDs",
         renumbered.claimed(Server(second, {{4, 4}}).with_standby().in_list({4, 7})), standby,
         Refusal::restore},
        {"the standby of a restore that started with such a list",
         source.passed_to(Server(restore_on_4).in_list({4, 7})), standby, Refusal::restore},
        {"that standby, after a claim of a host list",
         renumbered.claimed(Server(second, {{4, 4}}).with_standby().in_list()), standby,
         Refusal::none},
        {"the standby of a restore that started with other node IDs",
         source.passed_to(restore_on_4), standby, Refusal::restore},
        {"the same with a host list that has the origin's node IDs",
         source.passed_to(Server(restore_on_4).in_list()), Server(standby).in_list(),
         Refusal::none},
        {"a restore of the renumbered restore", after_failover,
         Server({1, 4}, {{4, 4}}).from_backup(), Refusal::restore},
        {"a claim", refused.claimed(Server(second, same).with_standby()), Server(second, same),
         Refusal::none},
    };
    for (const auto &row : cases) {
        const Tenancy after = row.before.passed_to(row.tenant);
        EXPECT_EQ(after.refuses() ? after.refusal : Refusal::none, row.refusal) << row.name;
    }
}

TEST(Copies, ARenumberedRestoreStillKeepsApartFromItsPromotedStandby) {
    const Server restore = Server(second, {{4, 5}}).from_backup().with_standby();
    const Tenancy primary = sole_tenancy(first, same).passed_to(restore);
    const Tenancy promoted = primary.passed_to(Server(third, {{4, 5}}).promoted());
    EXPECT_TRUE(promoted.is_copy() && !promoted.refuses());
    EXPECT_EQ(halves(primary), (std::array{8, 10, 10}));
    EXPECT_EQ(halves(promoted), (std::array{10, 12, 12}));
    EXPECT_EQ(halves(promoted.passed_to(Server(third, {{4, 5}}).in_list())), halves(promoted));
}

// That version detects a clone only by source_nodes, which here are those of the first origin.
TEST(Copies, ACloneOfARenumberedRestoreStoresItsHalfForVersion120) {
    const Server restore = Server(second, {{4, 4}}).from_backup();
    const Tenancy renumbered = sole_tenancy(first, same).passed_to(restore);
    Tenancy clone = renumbered.passed_to(Server(third, {{4, 4}}));
    clone.source_slots = {};
    EXPECT_EQ(halves(renumbered), (std::array{8, 9, 10}));
    EXPECT_EQ(halves(clone), (std::array{9, 10, 10}));
}

// Serves random calls of either layout, for at most so many slots in a tick of a clock that
// sometimes steps back. Returns the slots used, as a range for each run.
std::vector<SlotRange> serve(const Tenancy &tenancy, int most_per_tick) {
    Allocator allocator(any(0, 1000));
    allocator.confine(tenancy.share());
    const Grants grants = owning(tenancy.nodes);
    std::vector<SlotRange> runs;
    std::set<Millis> ticks;
    Millis now = 10s;
    for (int tick = 0; tick < 30; tick++) {
        now += Millis{any(0, 19) == 0 ? -any(1, 50) : any(1, 3)};
        if (!ticks.insert(now).second)
            continue;
        const int size = any(0, 1) == 0 ? 1 : any(1, most_per_tick);
        const int one_width = any(0, 2) == 0 ? 0 : any_layout().width();
        for (int left = any(1, most_per_tick), calls = 0, width = 32; calls < 50; calls++) {
            const int previous =
                std::exchange(width, one_width > 0 ? one_width : any_layout().width());
            left -= width > previous ? width - 1 : 0;  // what it may lose to reach a multiple
            if (left < width)
                break;
            const int count = std::min(left / width, std::max(size / width, 1));
            const Answer answer =
                allocator.take({now, now, now + 1s, count, size > 1, width}, grants);
            RC_ASSERT(answer.verdict == Verdict::issued);
            runs.push_back({answer.first.slot, answer.first.slot + answer.count * width});
            left -= answer.count * width;
        }
    }
    return runs;
}

RC_GTEST_PROP(Copies, AConfinedServerStaysInItsShareAndAnyOtherInItsLowerHalfIfThatIsEnough, ()) {
    const int lowest = any(0, 1000);
    const NodeRange nodes{lowest, lowest + any(0, 4)};
    const int half = nodes.size() * 2048;
    const int middle = slot_of(lowest, 0) + half;
    const Tenancy source = sole_tenancy(first, nodes);
    for (const SlotRange run : serve(source, half))
        RC_ASSERT(run.first >= middle - half && run.end <= middle);
    for (const SlotRange run :
         serve(source.passed_to(Server(first, nodes).with_standby()), 3 * half))
        RC_ASSERT(run.first >= middle - half && run.end <= middle);
    for (const SlotRange run : serve(source.passed_to(Server(second, nodes)), 3 * half))
        RC_ASSERT(run.first >= middle && run.end <= middle + half);
}

// Each primary may claim, and may widen, shift or replace its range.  Its standby has the same
// setting, but may have missed any of its marks.
RC_GTEST_PROP(Copies, AnOldAndANewPrimaryHaveDisjointShares, ()) {
    struct Mark {
        Tenancy tenancy;
        int timeline;
    };
    Server server = Server(first, {{100, 100 + any(0, 4)}}).with_standby();
    std::vector<Mark> marks{{sole_tenancy(first, *server.nodes), 1}};
    for (int timeline = 1; timeline < 6; timeline++) {
        const auto write = [&](const Tenancy &tenancy) { marks.push_back({tenancy, timeline}); };
        write(marks.back().tenancy.passed_to(server));
        if (any(0, 1) == 0)
            write(marks.back().tenancy.claimed(Server(server).with_standby()));
        if (any(0, 1) == 0) {
            const NodeRange old = *server.nodes;
            server.nodes = any(0, 1) == 0   ? NodeRange{old.first - any(0, 3), old.last + any(0, 3)}
                           : any(0, 1) == 0 ? NodeRange{old.first - 2, old.last - 2}
                                            : NodeRange{old.last + 20, old.last + 20 + any(0, 4)};
            write(marks.back().tenancy.passed_to(server));
        }

        const Share old = marks.back().tenancy.share();
        const Mark seen = marks[any(0, static_cast<int>(marks.size()) - 1)];
        server = Server({1, 10U + timeline}, server.nodes).promoted(timeline + 1 - seen.timeline);
        const Share next = seen.tenancy.passed_to(server).share();
        RC_ASSERT(next.first < next.end && (next.end <= old.first || next.first >= old.end));
        marks = {seen};
    }
}

}  // namespace
}  // namespace snowflake
