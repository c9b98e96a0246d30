#include "core/mark.h"

#include "core/mark_format.h"
#include "support.h"

namespace snowflake {
namespace {

constexpr Millis today = 1'800'000'000'000ms;
constexpr Fingerprint us{1, 1};
constexpr Fingerprint them{2, 2};

// Node 1 has stamped up to the mark, which is that far from now.
ServerMark mark_at(Millis offset) {
    ServerMark mark;
    mark.through = mark.uses[1].until = today + offset;
    mark.tenancy = sole_tenancy(us, {1, 1});
    return mark;
}

ServerMark mark_after_slow_flushes(Millis offset) {
    ServerMark mark = mark_at(offset);
    mark.lookahead = 60s;
    return mark;
}

ServerMark copied_by(Fingerprint server, NodeRange nodes) {
    ServerMark mark = mark_at(0s);
    mark.tenancy = mark.tenancy.passed_to({server, {3, 4}, nodes});
    return mark;
}

ServerMark with_retired(int node, Millis offset) {
    ServerMark mark = mark_at(-1s);
    mark.uses[node] = {today + offset, true};
    mark.abandoned_through = today + offset;
    return mark;
}

// A call on node 1 in a new database, on a server that is up and whose last ID is a second old.
const Situation ordinary{today,  {today - 1s, 0}, true, false, {1},
                         {1, 1}, set_of({1, 1}),  24h,  1ms};

// That call, with variations.
struct Call : Situation {
    Call() : Situation(ordinary) {}

    Call restarted() { return adopted = false, last = {}, *this; }
    Call having_waited() { return waited = true, *this; }
    Call ahead_by(Millis offset) { return last = {today + offset, 0}, *this; }
    Call carrying(Millis offset, Fingerprint writer) {
        return carried = CarriedMark::of(today + offset, writer), *this;
    }
    Call on(int node) { return static_nodes = {node, node}, nodes = set_of(static_nodes), *this; }
    Call leased() { return static_nodes = {}, *this; }
    Call with_max_lead(Millis time) { return max_lead = time, *this; }
    Call flushing_in(Millis time) { return flush_time = time, *this; }
};

TEST(Mark, WhatItTakesToStampNow) {
    constexpr Millis any_time = Millis::min();
    const struct {
        const char *name;
        ServerMark mark;
        Situation situation;
        Obstacle obstacle;
        Millis time;     // of the next ID, from now
        Millis through;  // of the new mark, from now
    } cases[] = {
        {"covered", mark_at(500ms), Call(), Obstacle::none, 0s, 500ms},
        {"passed", mark_at(-1ms), Call(), Obstacle::none, 0s, 1s},
        {"a slow disk", mark_at(-1ms), Call().flushing_in(1100ms), Obstacle::none, 0s, 3200ms},
        {"a stalled disk", mark_at(-1ms), Call().flushing_in(1h), Obstacle::none, 0s, 60s},
        {"a slow restart", mark_at(-5s), Call().restarted(), Obstacle::none, 0s, 1s},
        {"a quick restart", mark_at(500ms), Call().restarted(), Obstacle::wait, 501ms, any_time},
        {"a restart after slow flushes", mark_after_slow_flushes(30s), Call().restarted(),
         Obstacle::none, 30s + 1ms, 31s + 1ms},
        {"the same, a second before the mark", mark_after_slow_flushes(1s), Call().restarted(),
         Obstacle::wait, 1001ms, any_time},
        {"the same, beyond max_lead", mark_after_slow_flushes(30s),
         Call().restarted().with_max_lead(30s), Obstacle::wait, 30s + 1ms, any_time},
        {"a stopped clock", mark_at(500ms), Call().restarted().having_waited(), Obstacle::none,
         501ms, 1501ms},
        {"a slower clock", mark_at(1h), Call().restarted(), Obstacle::none, 1h + 1ms, 1h + 1001ms},
        {"a far slower one", mark_at(25h), Call().restarted(), Obstacle::lead, 25h + 1ms, any_time},
        {"our mark carried", mark_at(500ms), Call().carrying(500ms, us), Obstacle::none, 0s, 500ms},
        {"an old dump", mark_at(500ms), Call().carrying(-1h, them), Obstacle::none, 0s, 500ms},
        {"a fresh dump", mark_at(500ms), Call().carrying(400ms, them), Obstacle::wait, 401ms,
         any_time},
        {"a dump from ahead", mark_at(500ms), Call().carrying(6s, them), Obstacle::carried_ahead,
         6001ms, any_time},
        {"a dump on a stopped clock", mark_at(500ms), Call().carrying(2s, them).having_waited(),
         Obstacle::carried_ahead, 2001ms, any_time},
        {"a dump below an inherited mark", mark_at(1h), Call().restarted().carrying(6s, them),
         Obstacle::none, 1h + 1ms, 1h + 1001ms},
        {"an abandoned mark", with_retired(2, 1h), Call().carrying(30min, us), Obstacle::none, 0s,
         1s},
        {"a dump that looks like one", with_retired(2, 1h), Call().carrying(30min, them),
         Obstacle::carried_ahead, 30min + 1ms, any_time},
        {"a retired node", with_retired(2, 1h), Call().on(2), Obstacle::retired, 0s, any_time},
        {"one whose time has passed", with_retired(2, -1ms), Call().on(2), Obstacle::none, 0s, 1s},
        {"a retired lease", with_retired(2, 1h), Call().on(2).leased(), Obstacle::none, 0s, 1s},
        {"a subscriber", copied_by(them, {1, 1}), Call(), Obstacle::refused_copy, 0s, any_time},
    };
    for (const auto &row : cases) {
        const Ruling ruling = judge(row.mark, row.situation, today);
        EXPECT_EQ(ruling.obstacle, row.obstacle) << row.name;
        EXPECT_EQ((ruling.time - today).count(), row.time.count()) << row.name;
        if (row.obstacle != Obstacle::none)
            continue;
        EXPECT_EQ((ruling.mark.through - today).count(), row.through.count()) << row.name;
        EXPECT_LT(ruling.barrier, ruling.time) << row.name;
        const int node = row.situation.nodes[1] ? 1 : 2;
        EXPECT_EQ(ruling.mark.uses[node].until == ruling.mark.through, !ruling.retired[node])
            << row.name;
    }
}

TEST(Mark, TheGeneratorPassesWhatItMustNeverReturnTo) {
    EXPECT_EQ(judge(mark_at(-5ms), Call(), today).barrier, today - 5ms);
    EXPECT_EQ(judge(with_retired(2, -1ms), Call().on(2), today).barrier, today - 1ms);
    EXPECT_EQ(judge(mark_at(500ms), Call().carrying(-2ms, them), today).barrier, today - 2ms);
}

TEST(Mark, WhatAResetRetires) {
    const std::optional<NodeSet> unnamed;
    const NodeSet one = set_of({1, 1});
    const NodeSet seven = set_of({7, 7});
    const ServerMark advanced = plan_advance(mark_at(-1s), Call(), {today + 1h, 0}).mark;
    const struct {
        const char *name;
        ServerMark mark;
        Situation situation;
        std::optional<NodeSet> named;
        ResetObstacle obstacle;
        NodeSet retired;
    } cases[] = {
        {"nothing ahead", mark_at(500ms), Call(), unnamed, ResetObstacle::none, {}},
        {"the same node", mark_at(1h), Call().ahead_by(1h), unnamed, ResetObstacle::nodes_in_use,
         one},
        {"another node", mark_at(1h), Call().on(2).carrying(1h, us), unnamed, ResetObstacle::none,
         one},
        {"a lease", mark_at(1h), Call().leased(), unnamed, ResetObstacle::none, one},
        {"a second reset", with_retired(7, 1h), Call(), unnamed, ResetObstacle::none, seven},
        {"a dump",
         mark_at(0s),
         Call().carrying(1h, them),
         unnamed,
         ResetObstacle::unknown_nodes,
         {}},
        {"a dump, named", mark_at(0s), Call().carrying(1h, them), seven, ResetObstacle::none,
         seven},
        {"a dump, ours named", mark_at(0s), Call().carrying(1h, them), one,
         ResetObstacle::nodes_in_use, one},
        {"an advance", advanced, Call().ahead_by(1h), unnamed, ResetObstacle::unknown_nodes, {}},
        {"an advance, none named",
         advanced,
         Call().ahead_by(1h),
         NodeSet{},
         ResetObstacle::none,
         {}},
    };
    for (const auto &row : cases) {
        const Reset reset = plan_reset(row.mark, row.situation, row.named);
        EXPECT_EQ(reset.obstacle, row.obstacle) << row.name;
        EXPECT_EQ(reset.retired, row.retired) << row.name;
        if (row.obstacle != ResetObstacle::none)
            continue;
        EXPECT_LE(reset.mark.through, today + 1s) << row.name;
        EXPECT_EQ(reset.mark.retired_at(today + 1h), row.retired) << row.name;
        EXPECT_TRUE(reset.mark.retired_at(today + 1h + 1ms).none()) << row.name;
    }
}

TEST(Mark, AnAdvancePassesARestoredMarkOnlyIfItIsNear) {
    const Situation restored = Call().carrying(1h, them);
    EXPECT_EQ(plan_advance(mark_at(0s), restored, {today + 1h - 1s, 0}).position.time, today + 1h);
    EXPECT_TRUE(plan_advance(mark_at(0s), restored, {today + 1h - 1s, 0}).carry);
    EXPECT_FALSE(plan_advance(mark_at(0s), restored, {today + 1min, 0}).carry);
}

TEST(Mark, AStrayNextvalChangesNeitherTimeNorWriter) {
    const CarriedMark moved{CarriedMark::of(today, us).value + 33};
    EXPECT_TRUE(moved.time() == today && moved.written_by(us) && !moved.written_by(them));
    EXPECT_FALSE(CarriedMark{today.count() * 1'000'000}.written_by(us));  // as 1.0.0 wrote it
    EXPECT_FALSE(CarriedMark{max_id}.written_by(us));
}

RC_GTEST_PROP(Mark, SurvivesItsStoredForm, ()) {
    ServerMark mark = copied_by({1, 2}, {any(0, 1), any(-1, 1023)});
    mark.through += Millis{any(0, 1000)};
    const int spacing = any(1, 300);
    for (int node = 0; node <= max_node; node += spacing)
        mark.uses[node] = {Layout{latest_epoch}.end() - Millis{node}, node % 3 == 0};

    const MarkBytes bytes = write_mark(mark);
    const ServerMark read = read_mark(bytes.view()).value();
    RC_ASSERT(write_mark(read).view() == bytes.view());
    RC_ASSERT(read.through == mark.through && read.tenancy.nodes == mark.tenancy.nodes);
    RC_ASSERT(read.retired_at(today) == mark.retired_at(today));
    RC_ASSERT(!read_mark(bytes.view().substr(0, any(0, static_cast<int>(bytes.size) - 1))));
}

std::string bytes_of(std::string_view hex) {
    std::string bytes;
    for (size_t i = 0; i < hex.size(); i += 2)
        bytes += static_cast<char>(std::stoi(std::string(hex.substr(i, 2)), nullptr, 16));
    return bytes;
}

// What both formats have for a copy of node 1, before and after the fields that only format 2 has.
const std::string shared_fields =
    "00505c18a3010000e80300000000000000000000000000000000000000000000"
    "01000000000000000200000000000000"
    "01010000000100000001000000010000000010000000180000";
const std::string runs = "00000000000000010080e2c2180dff030000000000";

TEST(Mark, FormatOneStillOpens) {
    ServerMark expected = copied_by({1, 2}, {1, 1});
    expected.tenancy.home = {};
    const ServerMark read = read_mark(bytes_of("534e4f5701000000" + shared_fields + runs)).value();
    EXPECT_EQ(write_mark(read).view(), write_mark(expected).view());
    EXPECT_EQ(read.tenancy.share().first, slot_of(1, 2048));
}

TEST(Mark, FormatTwoNeverChanges) {
    ServerMark mark = copied_by({1, 2}, {1, 1});
    mark.tenancy.replslot_time = 5;
    mark.tenancy.half = Half::upper;
    mark.tenancy.refusal = Refusal::restore;
    const std::string fields =
        shared_fields + "0300000000000000040000000000000005000000000000000201" + runs;
    EXPECT_EQ(write_mark(mark).view(), bytes_of("534e4f5702000000" + fields));
    EXPECT_FALSE(read_mark(bytes_of("534e4f5703000000" + fields)));
}

}  // namespace
}  // namespace snowflake
