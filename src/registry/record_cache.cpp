#include "registry/record_cache.h"

#include "registry/deadline.h"
#include "registry/state.h"
#include "server/clock.h"

namespace snowflake {
namespace {

// A record that changed between two readings was written between them, so its writer's clock
// should have said so.  The tolerance covers a write that was slow to arrive.
Millis clock_offset(Millis written_at, Millis earliest, Millis latest) {
    const Millis offset = written_at - std::clamp(written_at, earliest, latest);
    return std::chrono::abs(offset) > request_timeout ? offset : 0ms;
}

// The view is read in databases of any encoding.
void copy_ascii(const std::string &text, char (&out)[NAMEDATALEN]) {
    ascii_safe_strlcpy(out, text.c_str(), sizeof(out));
}

}  // namespace

void RecordCache::read(Store &store) {
    const Micros began = monotonic_clock();
    const std::map<std::string, Stored> found = store.list();
    const Millis now = wall_clock();
    const Millis earliest =
        began_ ? now - std::chrono::ceil<Millis>(monotonic_clock() - *began_) : Millis::min();

    std::map<int, CachedRecord> records;
    for (const auto &[name, stored] : found) {
        const std::optional<int> node = node_named(name);
        if (!node)
            continue;
        const auto known = records_.find(*node);
        if (known != records_.end() && known->second.stored.value == stored.value) {
            records[*node] = {stored, known->second.record, known->second.clock_offset};
        } else {
            const std::optional<Record> record = read_record(stored.value);
            records[*node] = {stored, record,
                              record ? clock_offset(record->written_at, earliest, now) : 0ms};
        }
    }
    records_ = std::move(records);
    began_ = began;
}

bool RecordCache::write(Store &store, int node, const Record &record) {
    const auto old = records_.find(node);
    const std::string value = write_record(record);
    if (!store.compare_and_set(std::to_string(node),
                               old != records_.end() ? &old->second.stored : nullptr, value))
        return false;
    records_[node] = {{value, 0}, record, 0ms};  // the version is unknown until the next reading
    return true;
}

Leases RecordCache::leases() const {
    Leases leases;
    for (const auto &[node, cached] : records_)
        leases[node] = cached.record ? std::optional{cached.record->lease} : std::nullopt;
    return leases;
}

void RecordCache::publish() const {
    const Millis now = wall_clock();
    for (int node = 0; node <= max_node; node++) {
        ClusterRow row{};
        const auto found = records_.find(node);
        row.present = found != records_.end();
        if (row.present && found->second.record) {
            const Record &record = *found->second.record;
            row.readable = true;
            row.clock_offset = found->second.clock_offset;
            row.held = record.lease.holder != 0 && record.lease.horizon >= now + row.clock_offset;
            row.mine = record.lease.holder == holder();
            row.horizon = record.lease.horizon;
            row.ids_per_second = record.load;
            copy_ascii(record.cluster_name, row.cluster_name);
            copy_ascii(record.host, row.host);
        }
        publish_row(node, row);
    }
}

}  // namespace snowflake
