// Every change takes the same steps, in revise_marks():
//
//   1. Open the database's sequence, and then lock the server's page.
//   2. Read the sequence, the page and the shared state, and let core/mark.h decide.
//   3. Move the generator, then flush the page, then write the sequence.  So a time in any sequence
//      is the server's current mark, or is behind the generator, or came from somewhere else.
//   4. Unlock, and only then wait or raise an error.
//
// Backends that need the next mark at the same moment queue for the lock.  The first one flushes,
// and the others find the page as they want it.
#include "server/mark.h"

#include "core/mark_format.h"
#include "server/clock.h"
#include "server/copy_messages.h"
#include "server/identity.h"
#include "server/mark_page.h"
#include "server/mark_sequence.h"
#include "server/node_ids.h"
#include "server/settings.h"
#include "server/standbys.h"
#include "server/timestamps.h"

namespace snowflake {

DurableLimit durable_limit;

namespace {

Oid watched_sequence;

// A sequence that is replaced, as by DROP and CREATE EXTENSION, needs the mark again.
void forget_limit(Datum /*argument*/, Oid relation) {
    if (relation == watched_sequence || relation == InvalidOid)
        durable_limit = {};
}

Relation open_sequence_to_write() {
    Relation sequence = open_mark_sequence(RowExclusiveLock);
    if (sequence == nullptr)
        refuse(missing_sequence_problem());
    if (watched_sequence == InvalidOid)
        CacheRegisterRelcacheCallback(forget_limit, 0);
    watched_sequence = RelationGetRelid(sequence);
    return sequence;
}

struct Reading {
    Problem problem;  // with the page
    Tenancy stored;   // what the page says
    Tenant tenant;
    ServerMark mark;  // the page's, with its tenancy passed to this server
    Situation situation;
    uint32_t generation;
};

Tenant describe_tenant(const MarkPage &page, NodeRange static_nodes, bool listed) {
    const Identity identity = own_identity();
    const bool wrote_page = identity.fingerprint == page.mark.tenancy.server;
    const History history = wrote_page ? History{} : history_since(page.lsn);
    const bool has_nodes = !static_nodes.empty() || settings.uses_registry();
    return {identity.fingerprint,
            identity.home,
            has_nodes ? std::optional{static_nodes} : std::nullopt,
            listed,
            history.new_timelines,
            history.restored,
            may_have_standby(),
            replslot_time(),
            settings.listed_nodes};
}

// Reads in the opposite order to step 3, which gives a coherent picture even without the lock.
Reading read_marks(CarriedMark carried, Millis now) {
    const MarkPage page = read_mark_page();
    Reading reading{page.problem, page.mark.tenancy, {}, page.mark, {}, 0};
    Situation &situation = reading.situation;
    bool listed = false;
    const Grants grants = locked([&](Shared &shared) {
        situation = shared.situation(now);
        listed = shared.listed;
        reading.generation = shared.generation;
        return shared.grants;
    });
    situation.carried = carried;
    situation.nodes = grants.nodes();

    reading.tenant = describe_tenant(page, situation.static_nodes, listed);
    const Tenancy last = page.exists ? page.mark.tenancy : first_tenancy(reading.tenant);
    reading.mark.tenancy = last.passed_to(reading.tenant);
    return reading;
}

// Calls revise(reading) with the page locked, and raises the problem that it returns.
template <typename Function>
void revise_marks(Relation sequence, Function revise) {
    lock_mark_page();
    const Millis now = wall_clock();
    Reading reading = read_marks(read_mark_sequence(sequence), now);
    Problem problem = reading.problem ? reading.problem : leap_problem(now);
    if (!problem)
        problem = revise(reading);
    unlock_mark_page();
    refuse_if(problem);
}

void flush_mark(const Reading &reading, const ServerMark &mark) {
    const Micros began = monotonic_clock();
    if (!write_mark_page(mark))
        return;
    const auto took = std::chrono::ceil<Millis>(monotonic_clock() - began);
    locked([&](Shared &shared) { shared.flush_time = took; });
    log_confinement(reading.stored, mark.tenancy);
}

// Whether the page lacks something that the server knows of itself.
bool has_news(const Reading &reading) {
    ServerMark stored = reading.mark;
    stored.tenancy = reading.stored;
    return !reading.problem && write_mark(stored).view() != write_mark(reading.mark).view();
}

bool carry(Relation sequence, const Situation &situation, const ServerMark &mark) {
    return replace_mark_sequence(sequence, situation.carried,
                                 CarriedMark::of(mark.through, mark.tenancy.server));
}

Problem problem_of(const Ruling &ruling, const Situation &situation) {
    switch (ruling.obstacle) {
        case Obstacle::refused_copy:
            return copy_problem(ruling.mark.tenancy);
        case Obstacle::carried_ahead:
            return {
                errcode_restored_ahead,
                psprintf("could not generate an ID: this database was restored with a mark "
                         "%.3f s ahead of the system clock",
                         in_seconds(ruling.barrier - situation.now)),
                psprintf("It may hold IDs stamped up to %s, and the clock reads %s.",
                         time_text(ruling.barrier), time_text(situation.now)),
                psprintf("Correct the clock, or let the whole server run ahead of it: as a "
                         "superuser, run SELECT snowflake_advance(%lld).",
                         static_cast<long long>(default_layout.last_id_through(ruling.barrier)))};
        case Obstacle::lead:
            return lead_problem(ruling.time, situation.now);
        case Obstacle::retired: {
            Millis until{};
            for (int node = 0; node <= max_node; node++)
                if (ruling.retired[node])
                    until = std::max(until, ruling.mark.uses[node].until);
            return {
                ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                psprintf("cannot generate IDs on retired node IDs %s", nodes_text(ruling.retired)),
                psprintf("snowflake_reset() retired them until %s, as they may have stamped "
                         "IDs up to that time.",
                         time_text(until)),
                "Set \"snowflake.node_id\" to other node IDs."};
        }
        case Obstacle::none:
        case Obstacle::wait:
            break;
    }
    return {};
}

// Carries out a ruling that has no obstacle.
void adopt_ruling(const Ruling &ruling, const Reading &reading, Relation sequence) {
    for (int node = 0; node <= max_node; node++)
        if (ruling.retired[node])
            withdraw_lease(node);
    const Share share = ruling.mark.tenancy.share();
    locked([&](Shared &shared) {
        shared.allocator.advance({ruling.barrier, max_slot});
        shared.allocator.confine(share);
        shared.adopted = true;
    });
    flush_mark(reading, ruling.mark);

    const DurableLimit limit{ruling.mark.through, reading.generation};
    locked([&](Shared &shared) { shared.durable_limit = limit; });
    if (carry(sequence, reading.situation, ruling.mark))
        durable_limit = limit;
}

// Spares the page's lock to all but the first backend of each database to need a mark.
bool join_server_limit(Relation sequence, Millis time) {
    const Millis carried = read_mark_sequence(sequence).time();
    return locked([&](Shared &shared) {
        const DurableLimit limit = shared.durable_limit;
        const bool usable = limit.generation == shared.generation && limit.through == carried &&
                            limit.through >= time;
        if (usable)
            durable_limit = limit;
        return usable;
    });
}

Problem problem_of(const Reset &reset) {
    if (reset.obstacle == ResetObstacle::unknown_nodes)
        return {ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                "cannot tell which node IDs stamped ahead of the clock",
                psprintf("A restore or snowflake_advance() brought IDs stamped up to %s from "
                         "another server.",
                         time_text(reset.time)),
                "Name every node ID that the other server used, as in snowflake_reset('1, 4-7')."};
    if (reset.obstacle == ResetObstacle::nodes_in_use)
        return {ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                "cannot return to the clock with the same node IDs",
                psprintf("Node IDs %s may have stamped IDs that are ahead of the clock.",
                         nodes_text(reset.retired)),
                "Move this server to node IDs that are not among those, reload, and try again."};
    return {};
}

// Makes every backend come to the page's lock before its next ID.
void void_limits() {
    locked([](Shared &shared) { shared.generation++; });
}

}  // namespace

void extend_durable_limit(Millis time) {
    check_node_ids();
    Relation sequence = open_sequence_to_write();
    durable_limit = {};
    bool waited = false;
    while (durable_limit.through < time && !join_server_limit(sequence, time)) {
        std::optional<Millis> wait_until;
        revise_marks(sequence, [&](Reading &reading) {
            reading.situation.waited = waited;
            const Ruling ruling = judge(reading.mark, reading.situation, time);
            if (ruling.obstacle == Obstacle::none)
                adopt_ruling(ruling, reading, sequence);
            else if (ruling.obstacle != Obstacle::wait)
                flush_mark(reading, reading.mark);  // so that a refusal outlasts a restart
            if (ruling.obstacle == Obstacle::wait)
                wait_until = ruling.barrier + 1ms;
            return problem_of(ruling, reading.situation);
        });
        if (wait_until) {
            const Millis left = std::clamp<Millis>(*wait_until - wall_clock(), 0s, 60s);
            wait_for_clock(*wait_until, left + 1ms);
            waited = true;
        }
        CHECK_FOR_INTERRUPTS();
    }
    relation_close(sequence, RowExclusiveLock);
}

Forecast forecast_marks(Millis now) {
    Relation sequence = open_mark_sequence(AccessShareLock);
    if (sequence == nullptr)
        return {missing_sequence_problem(), {now, max_slot}, {}, {}, {}};
    const Reading reading = read_marks(read_mark_sequence(sequence), now);
    relation_close(sequence, AccessShareLock);
    if (has_news(reading) && !RecoveryInProgress())
        record_tenancy();

    const Situation &situation = reading.situation;
    const Position passed = std::max(situation.last, {now, max_slot});
    const Ruling ruling = judge(reading.mark, situation, passed.time);
    Problem problem = reading.problem ? reading.problem : leap_problem(now);
    return {problem ? problem : problem_of(ruling, situation),
            std::max(passed, {ruling.barrier, max_slot}),
            ruling.obstacle == Obstacle::wait ? 0ms : ruling.time - now, reading.mark.through,
            reading.mark.tenancy};
}

void record_tenancy() {
    publish_node_setting();
    lock_mark_page();
    const Reading reading = read_marks({}, wall_clock());
    if (has_news(reading)) {
        void_limits();
        flush_mark(reading, reading.mark);
    }
    unlock_mark_page();
    refuse_if(reading.problem);
}

void advance_to(Position position) {
    Relation sequence = open_sequence_to_write();
    revise_marks(sequence, [&](const Reading &reading) {
        if (const Problem problem = lead_problem(position.time, reading.situation.now))
            return problem;
        const Advance advance = plan_advance(reading.mark, reading.situation, position);
        locked([&](Shared &shared) { shared.allocator.advance(advance.position); });
        flush_mark(reading, advance.mark);
        if (advance.carry)
            carry(sequence, reading.situation, advance.mark);
        return Problem{};
    });
    relation_close(sequence, RowExclusiveLock);
}

void reset_to_clock(const std::optional<NodeSet> &named) {
    Relation sequence = open_sequence_to_write();
    revise_marks(sequence, [&](const Reading &reading) {
        const Reset reset = plan_reset(reading.mark, reading.situation, named);
        if (const Problem problem = problem_of(reset))
            return problem;

        // The generator goes back only once the page says which nodes are retired.  The next call
        // adopts the new mark, as after a restart.
        void_limits();
        flush_mark(reading, reset.mark);
        locked([&](Shared &shared) {
            shared.allocator.rewind({reading.situation.now, max_slot});
            shared.adopted = false;
        });
        carry(sequence, reading.situation, reset.mark);
        return Problem{};
    });
    relation_close(sequence, RowExclusiveLock);
}

void claim_nodes() {
    Relation sequence = open_sequence_to_write();
    forget_past_standbys();
    Tenancy claimed;
    revise_marks(sequence, [&](Reading &reading) {
        claimed = reading.mark.tenancy = reading.mark.tenancy.claimed(reading.tenant);
        void_limits();
        flush_mark(reading, reading.mark);
        return Problem{};
    });
    relation_close(sequence, RowExclusiveLock);
    report_unclaimed_node_ids(claimed);
}

}  // namespace snowflake
