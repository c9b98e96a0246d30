// The allocation rule: which IDs come next.
//
// Positions only ever rise, whatever the requests say, and that alone makes IDs unique and ordered.
// The caller decides which milliseconds are acceptable; the allocator never waits or fails, so it
// can run under a spinlock.
#pragma once

#include "core/copies.h"
#include "core/id.h"
#include "core/nodes.h"

namespace snowflake {

struct Request {
    Millis now;       // the wall clock
    Millis earliest;  // stamp nothing before this
    Millis latest;    // nor after this
    int64_t count;    // at least 1
    bool bulk;        // leave the end of the millisecond to single callers
    int width = 1;    // the slots that each ID takes, from a multiple of that number

    constexpr int64_t slots() const { return count * width; }
};

enum class Verdict {
    issued,    // count consecutive IDs from first: at least one, maybe fewer than requested
    too_late,  // the next ID would be at first.time, which is after request.latest
    full,      // the same, and the caller should first give the clock time to reach first.time
    no_node,   // no grant covers first.time
};

struct Answer {
    Verdict verdict;
    Position first;
    int count;
};

class Allocator {
public:
    static constexpr int reserved_for_singles = 32;  // slots

    // IDs that are ahead of the clock spend this long on each millisecond, so that a running clock
    // catches up with them.
    static constexpr Millis pace_when_ahead = 2ms;

    // The seed varies the skips, so that two servers with the same clock choose different ones.
    explicit Allocator(uint64_t seed = 0) : seed_(seed) {}

    Position last() const { return last_; }
    int64_t issued() const { return used_ - surplus_; }
    int64_t slots_used() const { return used_; }

    // The time of the next ID, unless that millisecond is full.
    Millis next_time(Millis now) const { return std::max(now, last_.time); }

    void advance(Position position) { last_ = std::max(last_, position); }
    void confine(Share share) { share_ = share; }

    // Gives up order.  IDs stay unique only if no node in force was used after the position.
    void rewind(Position position) { last_ = position; }

    Answer take(const Request &request, const Grants &grants) {
        Millis time = next_time(request.earliest);
        if (time > request.latest)
            return {Verdict::too_late, {time, 0}, 0};

        Span span = room(time, 0, request, grants);
        int skip = request.now != tick_ || time != last_.time ? skip_for(request) : 0;
        if (span.count <= skip && time == last_.time) {
            const bool paced =
                time > request.now && std::chrono::abs(request.now - entered_) >= pace_when_ahead;
            if (span.count > 0 && !paced) {
                skip = 0;  // evenness is not worth a wait
            } else {
                if (++time > request.latest)
                    return {paced ? Verdict::too_late : Verdict::full, {time, 0}, 0};
                skip = span.count > 0 ? skip - span.count : skip_for(request);
                span = room(time, 0, request, grants);
            }
        }
        if (span.count <= 0)
            return {Verdict::no_node, {time, 0}, 0};
        if (skip > 0)
            span = room(time, skip, request, grants);

        const int slots = static_cast<int>(std::min<int64_t>(span.count, request.slots()));
        const int lost = padding(time, request);
        used_ += lost;  // first, so that padding after an earlier tick is no demand in this one
        if (request.now != tick_) {
            tick_ = request.now;
            used_before_tick_ = used_;
        }
        if (time != last_.time) {
            entered_ = request.now;
            used_before_millisecond_ = used_;
        }
        last_ = {time, span.first + slots - 1};
        used_ += slots;
        if (request.width > 1)
            surplus_ += lost + slots - slots / request.width;
        return {Verdict::issued, {time, span.first}, slots / request.width};
    }

private:
    static constexpr int max_skip = 1024;

    struct Span {
        int first;
        int count;
    };

    // The slots that are lost between the last ID and a wider one in the same millisecond.
    int padding(Millis time, const Request &request) const {
        return time == last_.time ? request.width - 1 - last_.slot % request.width : 0;
    }

    // The slots that this request may take next in a millisecond, after skipping some.  Grants,
    // shares, skips and the reserve are all multiples of the width, and so the result is too.
    Span room(Millis time, int skip, const Request &request, const Grants &grants) const {
        const int next = time == last_.time ? last_.slot + 1 + padding(time, request) : 0;
        Span span = granted_from(time, std::max(next, share_.first), grants);
        const int limit =
            skip == 0 && needs_both_halves(time, span.first, request) ? share_.end : share_.middle;
        span = {span.first + skip, std::min(span.count, limit - span.first) - skip};

        const int end = span.first + span.count;
        if (request.bulk && (end == limit || granted_from(time, end, grants).count == 0))
            span.count -= reserved_for_singles;
        return span;
    }

    // A copy of this server may be using the upper half, so only a millisecond in which more IDs
    // are wanted than the lower half holds gets it.  The lower half can also run out at a low rate:
    // when some of its slots were skipped, or when IDs are ahead of the clock, so that one of their
    // milliseconds serves the calls of several real ones.  Neither case gets the upper half.
    bool needs_both_halves(Millis time, int slot, const Request &request) const {
        const bool fresh = time != last_.time;
        const bool on_time = time == request.now && (fresh || entered_ == time);
        const int64_t used = fresh ? 0 : used_ - used_before_millisecond_ + padding(time, request);
        return used == slot - share_.first &&
               (on_time || demand(request, 0ms) > share_.middle - share_.first);
    }

    // The slots wanted now, with those of the last tick of the clock if that is at most so old.
    int64_t demand(const Request &request, Millis age) const {
        const bool recent = request.now >= tick_ && request.now <= tick_ + age;
        return request.slots() + (recent ? used_ - used_before_tick_ : 0);
    }

    // While the generator is quiet, each millisecond starts with a pseudo-random skip, or every
    // sequence would be 0 and "id % shards" a constant.  So does each tick of the clock, so that
    // this also holds while IDs are ahead of it.
    int skip_for(const Request &request) const {
        if (demand(request, 2ms) > max_skip)
            return 0;
        const auto skip = static_cast<int>(scatter(request.now.count() + seed_) % max_skip);
        return skip - skip % request.width;
    }

    static Span granted_from(Millis time, int slot, const Grants &grants) {
        for (const Grant &grant : grants) {
            const int end = slot_of(grant.nodes.last + 1, 0);
            if (slot < end && grant.covers(time)) {
                const int first = std::max(slot, slot_of(grant.nodes.first, 0));
                return {first, end - first};
            }
        }
        return {max_slot + 1, 0};
    }

    // These are in shared memory, whose layout is frozen (see server/shared.cpp).
    Position last_{};
    int64_t used_ = 0;
    Millis tick_{};     // the clock at the last issue
    Millis entered_{};  // the clock at the first issue in last_'s millisecond
    int64_t used_before_tick_ = 0;
    int64_t used_before_millisecond_ = 0;
    Share share_;
    uint64_t seed_;
    int64_t surplus_ = 0;  // the slots that were used beyond one for each ID
};

}  // namespace snowflake
