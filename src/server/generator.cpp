#include "server/generator.h"

#include "server/clock.h"
#include "server/node_ids.h"
#include "server/shared.h"
#include "server/timestamps.h"

namespace snowflake {
namespace {

// A call may use milliseconds that passed while it slept or was descheduled, up to this far back.
constexpr Millis max_look_back = 50ms;

constexpr Micros lease_patience = 5s;

struct Attempt {
    Answer answer;
    bool went_ahead;  // these are the first IDs to be stamped ahead of the clock
};

// The lambda takes copies.  What it had by reference would be read again after the lock's barrier,
// and so would no longer be constant for the compiler.
Attempt attempt(Layout layout, Request wanted) {
    return locked([=](Shared &shared) {
        Request request = wanted;
        request.width = layout.width();
        if (!has_nodes_of(layout, shared))
            return Attempt{{Verdict::no_node, {request.now, 0}, 0}, false};
        if (shared.generation != durable_limit.generation)
            durable_limit = {};
        const Millis limit = std::min(layout.end(), Millis{durable_limit.through});
        request.latest = std::min(limit, Millis{request.latest});

        const Answer answer = shared.allocator.take(request, shared.grants);
        if (answer.verdict != Verdict::issued)
            return Attempt{answer, false};
        my_entry->counters.issued += answer.count;
        my_entry->last_id = layout.id_at(answer.first) + (answer.count - 1);
        const bool ahead = answer.first.time > request.now;
        return Attempt{answer, !std::exchange(shared.ahead, ahead) && ahead};
    });
}

// A running clock ends the millisecond before the patience runs out.  Behind a clock that stopped
// or went back, the caller then goes ahead of it.
void wait_for_tick(Millis time) {
    const Micros start = monotonic_clock();
    wait_for_clock(time, Allocator::pace_when_ahead);
    const Micros waited = monotonic_clock() - start;
    locked([&](Shared &shared) {
        shared.waits++;
        shared.waited += waited;
        my_entry->counters.waits++;
        my_entry->counters.waited += waited;
    });
}

// Each turn of the loop removes one thing that stands in the way, and tries again: it waits for a
// lease or for the next millisecond, makes a later mark durable, or lets IDs go ahead of the clock.
pg_noinline IdRun generate_slow_path(Layout layout, int64_t count, bool bulk, Millis began) {
    // Only here, and not in the loop: a flush could then outlast each mark that it made durable.
    began = std::max(began, wall_clock() - max_look_back);

    Millis allowed_ahead{};
    std::optional<Micros> lease_deadline;
    for (;;) {
        CHECK_FOR_INTERRUPTS();
        Millis now = wall_clock();
        refuse_if(epoch_problem(layout, now));

        const Millis earliest = std::clamp(began, layout.epoch, now);
        const Millis latest = std::max(now, allowed_ahead);
        const auto [answer, went_ahead] = attempt(layout, {now, earliest, latest, count, bulk});
        const Millis time = answer.first.time;

        if (answer.verdict == Verdict::issued) {
            if (went_ahead)
                ereport(LOG,
                        errmsg("snowflake IDs are %.3f s ahead of the system clock",
                               in_seconds(time - now)),
                        errdetail("They go on from the last one until the clock catches up."),
                        errhidestmt(true));
            const int64_t first = layout.id_at(answer.first);
            return {first, first + (answer.count - 1)};
        }

        if (answer.verdict == Verdict::no_node) {
            check_node_ids(layout);
            if (time >= now) {
                lease_deadline = lease_deadline.value_or(monotonic_clock() + lease_patience);
                refuse_if(lease_problem(
                    monotonic_clock() > *lease_deadline ? Patience::none : Patience::for_anything));
                nap(5ms);
            }
            began = now;
            continue;
        }

        refuse_if(epoch_problem(layout, time));
        if (answer.verdict == Verdict::full && time > now && time > allowed_ahead)
            wait_for_tick(time);
        if (time > durable_limit.through)
            extend_durable_limit(time);

        // Read again: another backend may merely have seen a later clock than this one did.
        now = wall_clock();
        if (time > now) {
            refuse_if(lead_problem(time, now));
            allowed_ahead = time;
        }
    }
}

// Waits for a lease as a call would, since that call fails if the registry is too slow.  A standby
// takes no lease, and only reports what its worker has found.
Problem wait_for_lease(Millis time) {
    const Micros deadline = monotonic_clock() + lease_patience;
    for (;;) {
        const Grants grants = locked([](Shared &shared) { return shared.grants; });
        if (grants.nodes_at(std::max(time, wall_clock()) + 1ms).any())
            return {};
        const Problem problem =
            lease_problem(monotonic_clock() > deadline ? Patience::none : Patience::for_a_worker);
        if (problem || RecoveryInProgress())
            return problem;
        nap(5ms);
    }
}

int64_t generate_one(Layout layout) {
    const Millis now = wall_clock();
    if (likely(now >= layout.epoch)) {
        const Answer answer = attempt(layout, {now, now, now, 1, false}).answer;
        if (likely(answer.verdict == Verdict::issued))
            return layout.id_at(answer.first);
    }
    return generate_slow_path(layout, 1, false, now).first;
}

}  // namespace

// Flattened, so that the allocator is compiled for one ID of each width in one millisecond.
[[gnu::flatten]] int64_t next_id(Layout layout) {
    return likely(layout.bits == 64) ? generate_one({layout.epoch}) : generate_one(layout53);
}

IdRun next_run(Layout layout, int64_t count, Millis began) {
    return generate_slow_path(layout, count, true, began);
}

// Makes the slow path's checks, in its order.
Forecast forecast_next_id() {
    const Problem setting = node_setting_problem();
    const Millis now = wall_clock();
    Forecast forecast = forecast_marks(now);
    const Millis time = forecast.passed.time;

    for (const Problem &problem : {epoch_problem(default_layout, now), setting, forecast.problem,
                                   epoch_problem(default_layout, time)})
        if (problem) {
            forecast.problem = problem;
            return forecast;
        }
    forecast.problem = wait_for_lease(time);
    return forecast;
}

void check_layout(Layout layout, const Forecast &forecast) {
    refuse_if(epoch_problem(layout, wall_clock()));
    refuse_if(large_node_problem(layout));
    refuse_if(epoch_problem(layout, forecast.passed.time));
}

}  // namespace snowflake
