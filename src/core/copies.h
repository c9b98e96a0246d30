// The copy rules: how a server that was copied together with its node IDs stays apart from its
// source.
//
// A promoted standby cannot know whether its old primary still takes writes, and must not refuse.
// So a server that may have a standby keeps to one half of its slots, and each promotion takes the
// other half.  Any other server prefers the lower half, which leaves the upper to a copy of its
// files.  A restore cannot know which half is free by now, so one in another place refuses.
#pragma once

#include <optional>

#include "core/nodes.h"

namespace snowflake {

// The slots from first up to, but not including, end.
struct SlotRange {
    int first = 0;
    int end = 0;

    constexpr int size() const { return end - first; }
    constexpr bool overlaps(SlotRange other) const {
        return std::max(first, other.first) < std::min(end, other.end);
    }
};

// The slots that a server uses in each millisecond: first to middle, and on to end when it must.
struct Share {
    int first = 0;
    int middle = max_slot + 1;
    int end = max_slot + 1;
};

// What differs between a server and any copy of it.
struct Fingerprint {
    uint64_t system;    // PostgreSQL's system identifier
    uint64_t location;  // a hash of the timeline, the names, the port and the data directory

    constexpr bool operator==(Fingerprint other) const {
        return system == other.system && location == other.location;
    }
};

// Where a server runs, whatever its timeline.  Both are 0 in a mark of format 1.
struct Home {
    uint64_t place;  // a hash of the host's name, the port and the data directory's path
    uint64_t files;  // a hash that differs for any copy of the files, even in the same place
};

// The server that now runs in a data directory, and what it can tell about itself.
struct Tenant {
    Fingerprint server{};
    Home home{};
    std::optional<NodeRange> nodes;  // empty if they are leased, and absent if it has none
    bool listed = false;             // they come from a host list
    int new_timelines = 0;           // begun since the mark was written
    bool restored = false;           // it surely came from a backup, and not by a promotion
    bool may_have_standby = false;
    int64_t replslot_time = 0;  // when a replication slot was last made or dropped, in nanoseconds
    NodeSet listed_nodes{};     // what its host list gives to all hosts together

    bool lists_any_of(NodeRange range) const { return (listed_nodes & set_of(range)).any(); }
};

// These two are stored, so their values never change.
enum class Half : uint8_t { none, lower, upper };
enum class Refusal : uint8_t { none, restore, subscriber };

// Which server generates from a data directory, and on which static node IDs.
//
// While there is a refusal, source_nodes are those of the origin server that caused it.  They stay
// through renumbering and failovers, so that no standby that still has them can use them.
struct Tenancy {
    Fingerprint server{};
    bool nodes_known = false;  // false until the server first has node IDs
    NodeRange nodes;           // empty if they are leased
    NodeRange source_nodes;    // those of the server that this was copied from, if they overlapped
    SlotRange source_slots;    // where that server stamps its IDs
    Home home{};
    int64_t replslot_time = 0;
    Half half = Half::none;           // that it keeps to, as its standbys may share its node IDs
    Refusal refusal = Refusal::none;  // why it must not generate on source_nodes

    bool is_copy() const;
    bool refuses() const { return refusal != Refusal::none && source_nodes.overlaps(nodes); }
    Share share() const;

    // The tenancy under which that server generates.
    Tenancy passed_to(const Tenant &tenant) const;

    // The tenancy once no other primary uses these node IDs.
    Tenancy claimed(const Tenant &tenant) const;
};

// The tenancy that a server without a mark starts from.
Tenancy first_tenancy(const Tenant &tenant);

}  // namespace snowflake
