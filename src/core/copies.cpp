#include "core/copies.h"

namespace snowflake {
namespace {

// The larger part of the range that lies to one side of the taken slots.  It may be empty.
SlotRange outside(SlotRange range, SlotRange taken) {
    const SlotRange below{range.first, std::min(range.end, taken.first)};
    const SlotRange above{std::max(range.first, taken.end), range.end};
    return above.size() >= below.size() ? above : below;
}

// The half that the server keeps to, or else the one that it starts in.
Half half_in_use(const Tenancy &tenancy) {
    if (tenancy.half != Half::none)
        return tenancy.half;
    return tenancy.share().first > slot_of(tenancy.nodes.first, 0) ? Half::upper : Half::lower;
}

// Forgets the server that this one was cloned from, except for node IDs that it must refuse.
Tenancy without_source(Tenancy tenancy) {
    tenancy.source_slots = {};
    if (tenancy.refusal == Refusal::none)
        tenancy.source_nodes = {};
    return tenancy;
}

Tenancy copy_of(const Tenancy &source, NodeRange nodes, bool on_new_timeline) {
    Tenancy copy = source.is_copy() ? source : without_source(source);
    copy.nodes = nodes;

    // With a refusal, source_nodes cannot also name this source.  Version 1.2.0 does not detect a
    // clone by source_slots alone, so the half is stored for it.
    const bool source_is_unnamed = copy.refusal != Refusal::none && source.nodes.overlaps(nodes);
    if (on_new_timeline || source.half != Half::none || source_is_unnamed)
        copy.half = half_in_use(source) == Half::lower ? Half::upper : Half::lower;
    if (source.nodes.overlaps(nodes)) {
        const Share used = source.share();
        copy.source_slots = {used.first, used.middle};
        if (copy.refusal == Refusal::none)
            copy.source_nodes = source.nodes;
    }
    return copy;
}

// Why a server must not use the node IDs of the one that wrote its page.
Refusal get_fence_reason(const Tenancy &last, const Tenant &tenant) {
    // Only a clone that is meant to run beside its origin is given a new system identifier.
    if (tenant.server.system != last.server.system)
        return Refusal::subscriber;
    const bool elsewhere = last.home.place != 0 && tenant.home.place != last.home.place;
    return tenant.restored && elsewhere ? Refusal::restore : Refusal::none;
}

// Whether a listed server is primary again on the very files that it last generated from.  Its
// entry in the list is its own, so it has nobody to keep apart from.
bool has_returned(const Tenancy &last, const Tenant &tenant) {
    return tenant.listed && !tenant.restored && tenant.server.system == last.server.system &&
           tenant.home.place == last.home.place && tenant.home.files == last.home.files;
}

Tenancy taken_over(Tenancy last, const Tenant &tenant, NodeRange nodes) {
    // The halves alternate with the timelines.  That includes a primary in between whose marks
    // never came here, as it may yet generate, or have done so in WAL that was lost.
    const bool on_new_timeline = tenant.new_timelines > 0;
    if (on_new_timeline && tenant.new_timelines % 2 == 0)
        last = copy_of(last, last.nodes, true);
    Tenancy next = copy_of(last, nodes, on_new_timeline);

    // The origin's node IDs are recorded even if this server has others, because its standbys may
    // still have the origin's setting.  But a host list that includes them assigns them to a host.
    const Refusal reason = get_fence_reason(last, tenant);
    const bool is_renumbered = !last.nodes.empty() && !tenant.lists_any_of(last.nodes);
    if (reason != Refusal::none && (next.is_copy() || is_renumbered)) {
        next.refusal = reason;
        if (!next.refuses())
            next.source_nodes = last.nodes;
    }
    return next;
}

}  // namespace

bool Tenancy::is_copy() const {
    const SlotRange own_slots{slot_of(nodes.first, 0), slot_of(nodes.last + 1, 0)};
    return source_nodes.overlaps(nodes) || source_slots.overlaps(own_slots);
}

Share Tenancy::share() const {
    if (nodes.empty())
        return {};
    const int first = slot_of(nodes.first, 0);
    const int end = slot_of(nodes.last + 1, 0);
    const int middle = (first + end) / 2;
    if (half == Half::none && !is_copy())
        return {first, middle, end};

    // A source with the same node IDs leaves exactly one half free.  One with other node IDs that
    // overlap these may leave more, or less, or nothing.  Even then a server stays in its half,
    // which its standbys count on.  One that has no half takes the upper, which is reached last.
    const SlotRange own = half == Half::lower ? SlotRange{first, middle} : SlotRange{middle, end};
    SlotRange free = outside(half == Half::none ? SlotRange{first, end} : own, source_slots);
    if (free.size() <= 0)
        free = own;
    return {free.first, free.end, free.end};
}

Tenancy Tenancy::passed_to(const Tenant &tenant) const {
    // A server that has no node IDs for now may get the old ones back.  One that had none yet was
    // perhaps given the very ones that its copy has, unless those come from a host list.
    const NodeRange its_nodes = tenant.nodes.value_or(nodes);
    Tenancy last = *this;
    if (!nodes_known && !tenant.listed)
        last.nodes = its_nodes;

    // The half stays when the node IDs change, since a standby may miss the change and must still
    // take the other one.  So does the source, in case the server returns to its node IDs.
    const bool same_server = tenant.server == server;
    Tenancy next =
        same_server || has_returned(last, tenant) ? last : taken_over(last, tenant, its_nodes);
    next.nodes = its_nodes;
    next.server = tenant.server;
    next.home = tenant.home;
    next.nodes_known = nodes_known || tenant.nodes;
    next.replslot_time = tenant.replslot_time;

    // pg_basebackup makes a slot and drops it again.  That is the one trace of it that outlasts a
    // restart.
    const bool had_slot = same_server && replslot_time != 0 && replslot_time != next.replslot_time;
    if (tenant.nodes && (tenant.listed || its_nodes.empty()))
        next.half = Half::none;  // its standbys have node IDs of their own
    else if (tenant.may_have_standby || had_slot)
        next.half = half_in_use(next);
    return next;
}

Tenancy Tenancy::claimed(const Tenant &tenant) const {
    // The claim covers the node IDs in this server's setting.  If the origin's are not among them,
    // they stay refused for as long as a standby may have them.
    Tenancy sole = *this;
    if (refuses() || tenant.lists_any_of(source_nodes) || !tenant.may_have_standby)
        sole.refusal = Refusal::none;
    sole = without_source(sole);

    // A standby may never hear of the claim, so the server stays in the half that it knows of.
    if (!tenant.may_have_standby)
        sole.half = Half::none;
    return sole;
}

Tenancy first_tenancy(const Tenant &tenant) {
    // pg_upgrade leaves no mark, so a primary and its standby may both come here.
    Tenancy tenancy;
    tenancy.server = tenant.server;
    if (tenant.new_timelines > 0)
        tenancy.half = tenant.new_timelines % 2 == 0 ? Half::lower : Half::upper;
    return tenancy;
}

}  // namespace snowflake
