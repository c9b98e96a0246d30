// Fixed-width text forms.  Both alphabets are in ASCII order, so text sorts as the numbers do.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace snowflake {

// Strips white space from both ends.
constexpr std::string_view trim(std::string_view text) {
    const auto blank = [](char c) { return c == ' ' || (c >= '\t' && c <= '\r'); };
    while (!text.empty() && blank(text.front()))
        text.remove_prefix(1);
    while (!text.empty() && blank(text.back()))
        text.remove_suffix(1);
    return text;
}

// Removes the text up to the separator, or all of it, and returns that part trimmed.
constexpr std::string_view cut(std::string_view &text, std::string_view separator) {
    const std::string_view head = text.substr(0, text.find(separator));
    text.remove_prefix(std::min(text.size(), head.size() + separator.size()));
    return trim(head);
}

enum class Format { base32, base62 };

constexpr int width_of(Format format) { return format == Format::base32 ? 13 : 11; }

// Writes width_of(format) characters.  The ID must not be negative.
void encode(int64_t id, Format format, char *out);

enum class TextError { none, bad_character, wrong_length, too_large };

struct Decoded {
    TextError error;
    int64_t value;  // the ID; else the bad character's offset, or the number of digits found
};

Decoded decode(std::string_view text, Format format);

// A token is one cipher block, read as a big-endian number, in base62.
using Block = std::array<unsigned char, 16>;
constexpr int token_width = 22;

void encode_token(const Block &block, char *out);
std::optional<Block> decode_token(std::string_view text);

}  // namespace snowflake
