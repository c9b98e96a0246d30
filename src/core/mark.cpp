#include "core/mark.h"

namespace snowflake {
namespace {

constexpr int64_t nanos_per_milli = 1'000'000;
constexpr int64_t stray_calls = 100;  // of nextval(), that leave the check value as it is

// Whether the database carries a time that this server did not give it and has not yet passed.
bool carries_restored_time(const ServerMark &mark, const Situation &situation) {
    const Millis time = situation.carried.time();
    const bool passed = !(situation.last < Position{time, max_slot}) ||
                        (!situation.adopted && time <= mark.through);
    const bool abandoned =
        time <= mark.abandoned_through && situation.carried.written_by(mark.tenancy.server);
    return time != mark.through && !passed && !abandoned;
}

// How far the IDs that other servers stamped reach, counting those of this database.
Millis foreign_through(const ServerMark &mark, const Situation &situation) {
    const Millis time = situation.carried.time();
    const bool own = time == mark.through || (situation.carried.written_by(mark.tenancy.server) &&
                                              !carries_restored_time(mark, situation));
    return own ? mark.foreign_through : std::max(mark.foreign_through, time);
}

// A mark that had passed by the end of its own flush would cost a flush for each ID.
Millis lookahead_for(Millis flush_time) {
    constexpr Millis fast_flush = 100ms;
    constexpr Millis most = 60s;
    return flush_time < fast_flush ? least_lookahead
                                   : std::min(least_lookahead + 2 * flush_time, most);
}

// The time that IDs from before this run, or from a dump, may reach.  Zero once it has been passed.
Millis inherited_through(const ServerMark &mark, const Situation &situation) {
    if (carries_restored_time(mark, situation))
        return situation.carried.time();
    return situation.adopted ? 0ms : mark.through;
}

// The longest wait for the clock to pass the inherited time.  Waiting keeps timestamps accurate but
// blocks every insert, so IDs run ahead of the clock if slow flushes left the high-water mark over
// a second ahead.  If running ahead would exceed max_lead, the call waits instead of failing.
Millis get_wait_timeout(const ServerMark &mark, const Situation &situation, Millis ahead) {
    if (carries_restored_time(mark, situation))
        return restore_patience;
    return ahead + least_lookahead > situation.max_lead ? mark.lookahead : least_lookahead;
}

bool should_wait(const ServerMark &mark, const Situation &situation) {
    const Millis ahead = inherited_through(mark, situation) - situation.now;
    return ahead >= 0ms && ahead <= get_wait_timeout(mark, situation, ahead) && !situation.waited;
}

// What keeps an ID from being stamped with the time, which is beyond the inherited one.
Obstacle obstacle_to(const ServerMark &mark, const Situation &situation, Millis time,
                     const NodeSet &retired) {
    if (mark.tenancy.refuses())
        return Obstacle::refused_copy;

    // A time from a dump is never jumped over: a database's owner can set it, and must not move the
    // other databases' IDs.
    const Millis inherited = inherited_through(mark, situation);
    const bool wait = should_wait(mark, situation);
    if (carries_restored_time(mark, situation) && inherited >= situation.now && !wait)
        return Obstacle::carried_ahead;

    const Millis clock_by_then = wait ? inherited + 1ms : situation.now;
    if (time - clock_by_then > situation.max_lead)
        return Obstacle::lead;
    if (retired.any() && !situation.static_nodes.empty())
        return Obstacle::retired;
    return wait ? Obstacle::wait : Obstacle::none;
}

// The millisecond that the generator must move past before those nodes stamp the time.
Millis barrier_for(const ServerMark &mark, const Situation &situation, Millis time,
                   const NodeSet &nodes) {
    Millis barrier = inherited_through(mark, situation);

    // When the mark moves, the sequences of other databases still hold the old one.  If that were
    // ahead of the generator, it would be taken for a time that came in a dump.
    if (time > mark.through)
        barrier = std::max(barrier, mark.through);

    // Should the clock step back, the generator must not return to a retired node's IDs.
    for (int node = 0; node <= max_node; node++)
        if (nodes[node] && mark.uses[node].retired)
            barrier = std::max(barrier, mark.uses[node].until);
    return barrier;
}

// The mark that must be durable before those nodes stamp the time.
ServerMark mark_covering(const ServerMark &mark, const Situation &situation, Millis time,
                         const NodeSet &nodes) {
    ServerMark next = mark;
    next.foreign_through = foreign_through(mark, situation);
    if (time > mark.through) {
        next.lookahead = lookahead_for(situation.flush_time);
        next.through = std::max(time, situation.now) + next.lookahead;
    }
    for (int node = 0; node <= max_node; node++)
        if (nodes[node])
            next.uses[node] = {next.through, false};
    return next;
}

}  // namespace

NodeSet ServerMark::retired_at(Millis time) const {
    NodeSet nodes;
    for (int node = 0; node <= max_node; node++)
        nodes[node] = uses[node].retired && uses[node].until >= time;
    return nodes;
}

CarriedMark CarriedMark::of(Millis time, Fingerprint writer) {
    constexpr uint64_t check_values = nanos_per_milli / stray_calls - 1;
    const uint64_t hash = scatter(scatter(writer.system) + writer.location + time.count());
    const auto check = static_cast<int64_t>(hash % check_values);
    return {time.count() * nanos_per_milli + (check + 1) * stray_calls};
}

Millis CarriedMark::time() const { return Millis{value / nanos_per_milli}; }

bool CarriedMark::written_by(Fingerprint server) const {
    const bool representable = time().count() < max_id / nanos_per_milli;
    return representable && of(time(), server).value / stray_calls == value / stray_calls;
}

Ruling judge(const ServerMark &mark, const Situation &situation, Millis wanted) {
    const Millis inherited = inherited_through(mark, situation);
    const Millis time = std::max(wanted, inherited + 1ms);
    const NodeSet retired = situation.nodes & mark.retired_at(time);
    const Obstacle obstacle = obstacle_to(mark, situation, time, retired);
    if (obstacle != Obstacle::none)
        return {obstacle, time, inherited, retired, mark};

    const NodeSet usable = situation.nodes & ~retired;
    return {Obstacle::none, time, barrier_for(mark, situation, time, usable), retired,
            mark_covering(mark, situation, time, usable)};
}

Advance plan_advance(const ServerMark &mark, const Situation &situation, Position position) {
    // A dump's mark lies a little beyond its greatest ID.  A superuser who advances to that ID
    // means to let the restored database go on, so the generator passes the mark too.
    const Millis carried = situation.carried.time();
    if (carries_restored_time(mark, situation) && position.time > situation.now &&
        carried <= position.time + restore_patience)
        position = std::max(position, {carried, max_slot});

    Advance advance{position, !(position < Position{carried, max_slot}), mark};
    advance.mark.through = std::max(mark.through, position.time);
    if (situation.last < position)
        advance.mark.foreign_through = std::max(mark.foreign_through, position.time);
    if (advance.carry)
        advance.mark.foreign_through =
            std::max(advance.mark.foreign_through, foreign_through(mark, situation));
    return advance;
}

Reset plan_reset(const ServerMark &mark, const Situation &situation,
                 const std::optional<NodeSet> &named) {
    const Millis now = situation.now;
    const Millis foreign = foreign_through(mark, situation);
    Reset reset{ResetObstacle::none, foreign, {}, mark};
    if (foreign > now && !named) {
        reset.obstacle = ResetObstacle::unknown_nodes;
        return reset;
    }

    // A busy node's mark is always about a second ahead.  That is no reason to retire it, since the
    // new mark covers it.
    const Millis near = now + mark.lookahead;
    reset.mark.through = mark.through > near ? now : mark.through;
    for (int node = 0; node <= max_node; node++) {
        NodeUse &use = reset.mark.uses[node];
        if (named && (*named)[node])
            use = {std::max(use.until, foreign > now ? foreign : mark.through), true};
        else if (use.until > near)
            use.retired = true;
        else if (!use.retired)
            reset.mark.through = std::max(reset.mark.through, use.until);
    }
    reset.mark.foreign_through = std::min(foreign, now);
    reset.mark.abandoned_through = std::max(mark.abandoned_through, mark.through);

    reset.retired = reset.mark.retired_at(now);
    if ((reset.retired & set_of(situation.static_nodes)).any())
        reset.obstacle = ResetObstacle::nodes_in_use;
    return reset;
}

}  // namespace snowflake
