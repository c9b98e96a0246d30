#include "core/nodes.h"

#include <charconv>

#include "core/text.h"

namespace snowflake {

std::optional<int> parse_number(std::string_view text) {
    text = trim(text);
    if (text.empty() || text.find_first_not_of("0123456789") != std::string_view::npos)
        return std::nullopt;
    int value = std::numeric_limits<int>::max();
    std::from_chars(text.data(), text.data() + text.size(), value);
    return value;
}

ParsedNodes parse_nodes(std::string_view text) {
    constexpr int machine_bits = node_bits - default_datacenter_bits;
    constexpr auto absent = std::string_view::npos;

    if (trim(text).empty())
        return {{}, nullptr};

    const size_t colon = text.find(':');
    const auto datacenter = colon == absent ? 0 : parse_number(text.substr(0, colon));
    if (colon != absent)
        text.remove_prefix(colon + 1);
    const size_t dash = text.find('-');
    const auto first = parse_number(text.substr(0, dash));
    const auto last = dash == absent ? first : parse_number(text.substr(dash + 1));

    if (!datacenter || !first || !last)
        return {{},
                "Expected a number (7), a range (16-31), or datacenter:machine (3:7 or 3:0-3)."};
    if (*first > *last)
        return {{}, "The range ends before it starts."};
    if (*datacenter > max_node >> machine_bits)
        return {{}, "The datacenter must be between 0 and 31."};
    if (colon != absent && *last >= 1 << machine_bits)
        return {{}, "The machine must be between 0 and 31."};
    if (*last > max_node)
        return {{}, "A node ID must be between 0 and 1023."};

    const int base = *datacenter << machine_bits;
    return {{base + *first, base + *last}, nullptr};
}

const char *parse_node_list(std::string_view text, NodeSet &nodes) {
    while (!text.empty()) {
        const ParsedNodes parsed = parse_nodes(cut(text, ","));
        if (parsed.error != nullptr)
            return parsed.error;
        nodes |= set_of(parsed.nodes);
    }
    return nullptr;
}

void Grants::put(Grant grant) {
    withdraw(grant.nodes);
    if (count_ == capacity)
        withdraw(std::min_element(begin(), end(), [](const Grant &a, const Grant &b) {
                     return a.through < b.through;
                 })->nodes);

    int place = count_++;
    for (; place > 0 && items_[place - 1].nodes.first > grant.nodes.first; place--)
        items_[place] = items_[place - 1];
    items_[place] = grant;
}

void Grants::withdraw(NodeRange nodes) {
    const Grant *kept = std::remove_if(items_.data(), items_.data() + count_,
                                       [&](const Grant &g) { return g.nodes.overlaps(nodes); });
    count_ = static_cast<int>(kept - begin());
}

NodeSet Grants::nodes() const {
    NodeSet nodes;
    for (const Grant &grant : *this)
        nodes |= set_of(grant.nodes);
    return nodes;
}

NodeSet Grants::nodes_at(Millis time) const {
    NodeSet nodes;
    for (const Grant &grant : *this)
        if (grant.covers(time))
            nodes |= set_of(grant.nodes);
    return nodes;
}

}  // namespace snowflake
