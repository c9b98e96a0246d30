// The two layouts of an ID:
//
//     64 bits:  0 | 41 bits: ms since the epoch | 10 bits: node | 12 bits: sequence
//     53 bits:      40 bits: ms since 2023      |  6 bits: node |  7 bits: sequence
//
// A 53-bit ID is a 64-bit one whose node is below 64 and whose sequence is a multiple of 32, with
// those zero bits left out.  Everything here is a constant, so that a stored ID means the same on
// every server.
#pragma once

#include <chrono>
#include <cstdint>
#include <limits>

namespace snowflake {

using namespace std::chrono_literals;

// Durations, and wall-clock times as durations since 1970-01-01 UTC.
using Millis = std::chrono::milliseconds;
using Micros = std::chrono::microseconds;

constexpr int sequence_bits = 12;
constexpr int node_bits = 10;
constexpr int default_datacenter_bits = 5;

// A "slot" is the node and the sequence together: an ID's place within its millisecond.
constexpr int slot_bits = node_bits + sequence_bits;

constexpr int max_sequence = (1 << sequence_bits) - 1;
constexpr int max_node = (1 << node_bits) - 1;
constexpr int max_slot = (1 << slot_bits) - 1;
constexpr int64_t max_id = std::numeric_limits<int64_t>::max();
constexpr int64_t ids_per_node_second = int64_t{max_sequence + 1} * 1000;

constexpr int slot_of(int node, int sequence) { return node << sequence_bits | sequence; }
constexpr int node_of(int64_t id) { return static_cast<int>(id >> sequence_bits & max_node); }
constexpr int sequence_of(int64_t id) { return static_cast<int>(id & max_sequence); }

constexpr int datacenter_of(int64_t id, int datacenter_bits) {
    return node_of(id) >> (node_bits - datacenter_bits);
}

constexpr int machine_of(int64_t id, int datacenter_bits) {
    return node_of(id) & max_node >> datacenter_bits;
}

// An ID without its layout.  The generator counts in these, so one generator serves every layout.
struct Position {
    Millis time;
    int slot;

    constexpr bool operator<(const Position &other) const {
        return time != other.time ? time < other.time : slot < other.slot;
    }
};

// How a position is written as an ID.
struct Layout {
    Millis epoch;
    int bits = 64;

    // Each ID takes this many slots, and is written as the first of them.
    constexpr int width() const { return bits == 64 ? 1 : 32; }
    constexpr int greatest_node() const { return bits == 64 ? max_node : 63; }
    constexpr int64_t greatest_id() const { return bits == 64 ? max_id : (int64_t{1} << 53) - 1; }

    constexpr int64_t min_timestamped_id() const;

    constexpr Millis end() const { return position_of(greatest_id()).time; }
    constexpr bool contains(Millis time) const { return time >= epoch && time <= end(); }

    // The layout must have the position's time and node.
    constexpr int64_t id_at(Position position) const {
        return (position.time - epoch).count() << low_bits() | position.slot / width();
    }

    // The ID must be from 0 to greatest_id().
    constexpr Position position_of(int64_t id) const {
        return {epoch + Millis{id >> low_bits()}, static_cast<int>(id & low_mask()) * width()};
    }

    // The least ID stamped at or after the time, or the greatest ID if there is none.
    constexpr int64_t first_id_from(Millis time) const {
        return time < epoch ? 0 : time > end() ? greatest_id() : id_at({time, 0});
    }

    // The greatest ID stamped at or before the time, or -1 if there is none.
    constexpr int64_t last_id_through(Millis time) const {
        return time < epoch ? -1 : first_id_from(time) | low_mask();
    }

private:
    // Those of the node and the sequence.
    constexpr int low_bits() const { return bits == 64 ? slot_bits : 13; }
    constexpr int64_t low_mask() const { return (int64_t{1} << low_bits()) - 1; }
};

constexpr Millis default_epoch{1672531200000};  // 2023-01-01
constexpr Layout default_layout{default_epoch};
constexpr Layout layout53{default_epoch, 53};

// A smaller ID is assumed to hold no timestamp, because it may come from a sequence or, for 64-bit
// IDs of the default epoch, be a 53-bit ID.  It decodes as old whatever the age of its row.
constexpr int64_t Layout::min_timestamped_id() const {
    return int64_t{1} << (bits == 64 && epoch == default_epoch ? 53 : 40);
}

// The private SQL functions take a layout as one number: this one, or the epoch of 64-bit IDs.
constexpr int64_t layout53_number = -53;

constexpr Layout numbered_layout(int64_t number) {
    return number == layout53_number ? layout53 : Layout{Millis{number}};
}

// The range of custom epochs is narrow, so that seconds or microseconds given by mistake fail.
constexpr Millis earliest_epoch{31536000000};  // 1971-01-01
constexpr Millis latest_epoch{4102444800000};  // 2100-01-01

constexpr bool can_generate(Layout layout) {
    return layout.epoch >= earliest_epoch && layout.epoch <= latest_epoch;
}

constexpr bool can_decode(Layout layout) { return layout.epoch == 0ms || can_generate(layout); }

// Spreads consecutive numbers evenly over 64 bits (Fibonacci hashing, twice).  Not a secret.
constexpr uint64_t scatter(uint64_t value) {
    constexpr uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    value *= golden_ratio;
    value = (value ^ value >> 32) * golden_ratio;
    return value ^ value >> 32;
}

}  // namespace snowflake
