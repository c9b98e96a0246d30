#include "core/text.h"

#include <algorithm>

#include "core/id.h"

namespace snowflake {
namespace {

using Wide = unsigned __int128;

constexpr std::string_view base32_digits = "0123456789ABCDEFGHJKMNPQRSTVWXYZ";
constexpr std::string_view base62_digits =
    "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

// The value of each byte as a digit, or one of these.
constexpr uint8_t ignored = 0xfe;
constexpr uint8_t invalid = 0xff;
using Values = std::array<uint8_t, 256>;

constexpr Values values_of(std::string_view digits) {
    Values values{};
    for (uint8_t &value : values)
        value = invalid;
    for (size_t i = 0; i < digits.size(); i++)
        values[digits[i]] = static_cast<uint8_t>(i);
    return values;
}

// Crockford's rules for reading: either case, look-alike letters, and hyphens anywhere.
constexpr Values base32_values = [] {
    Values values = values_of(base32_digits);
    values['O'] = 0;
    values['I'] = values['L'] = 1;
    values['-'] = ignored;
    for (int letter = 0; letter < 26; letter++)
        values['a' + letter] = values['A' + letter];
    return values;
}();

constexpr Values base62_values = values_of(base62_digits);

constexpr Wide power(Wide base, int exponent) {
    return exponent == 0 ? 1 : base * power(base, exponent - 1);
}

// Splits the number in halves, by constants: the divisions become multiplications, and most of
// them can run side by side.
template <const std::string_view &digits, int width, typename Number>
void write_digits(Number number, char *out) {
    if constexpr (width == 1) {
        *out = digits[number];
    } else {
        constexpr int low_width = std::min(width / 2, 10);  // 64 bits hold ten digits
        constexpr auto unit = static_cast<uint64_t>(power(digits.size(), low_width));
        using High = std::conditional_t<(width - low_width > 10), Wide, uint64_t>;
        const Number high = number / unit;
        write_digits<digits, width - low_width>(static_cast<High>(high), out);
        write_digits<digits, low_width>(static_cast<uint64_t>(number - high * unit),
                                        out + width - low_width);
    }
}

// Reads exactly width digits, which must be too few to overflow 128 bits.
template <unsigned base>
Decoded read_digits(std::string_view text, int width, Wide &result) {
    const Values &values = base == 32 ? base32_values : base62_values;
    int64_t found = 0;
    Wide number = 0;
    for (size_t i = 0; i < text.size(); i++) {
        const uint8_t digit = values[static_cast<unsigned char>(text[i])];
        if (digit < ignored) {
            number = number * base + digit;
            found++;
        } else if (digit == invalid) {
            return {TextError::bad_character, static_cast<int64_t>(i)};
        }
    }
    result = number;
    return {found == width ? TextError::none : TextError::wrong_length, found};
}

}  // namespace

[[gnu::flatten]] void encode(int64_t id, Format format, char *out) {
    if (format == Format::base32)
        write_digits<base32_digits, width_of(Format::base32)>(static_cast<uint64_t>(id), out);
    else
        write_digits<base62_digits, width_of(Format::base62)>(static_cast<uint64_t>(id), out);
}

Decoded decode(std::string_view text, Format format) {
    const std::string_view digits = trim(text);
    Wide number = 0;
    Decoded read = format == Format::base32 ? read_digits<32>(digits, width_of(format), number)
                                            : read_digits<62>(digits, width_of(format), number);
    if (read.error == TextError::bad_character)
        read.value += digits.data() - text.data();
    if (read.error != TextError::none)
        return read;
    if (number > max_id)
        return {TextError::too_large, 0};
    return {TextError::none, static_cast<int64_t>(number)};
}

[[gnu::flatten]] void encode_token(const Block &block, char *out) {
    Wide number = 0;
#pragma GCC unroll 16
    for (const unsigned char byte : block)
        number = number << 8 | byte;
    write_digits<base62_digits, token_width>(number, out);
}

std::optional<Block> decode_token(std::string_view text) {
    // 22 digits can exceed 128 bits; wrapping would give a block a second spelling.
    constexpr std::string_view greatest = "7n42DGM5Tflk9n8mt7Fhc7";

    text = trim(text);
    Wide number = 0;
    if (text > greatest || read_digits<62>(text, token_width, number).error != TextError::none)
        return std::nullopt;

    Block block{};
#pragma GCC unroll 16
    for (size_t i = 0; i < sizeof(block); i++)
        block[i] = static_cast<unsigned char>(number >> 8 * (sizeof(block) - 1 - i));
    return block;
}

}  // namespace snowflake
