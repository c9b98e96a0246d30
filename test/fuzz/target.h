// What the fuzz targets share.  A target gets every input, and aborts if a property fails.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include "core/text.h"

inline void require(bool condition) {
    if (!condition)
        abort();
}

// Whatever decodes is a valid ID, and whatever is blamed is in the input.
inline void check_id_text(std::string_view input, snowflake::Format format) {
    using namespace snowflake;
    const Decoded decoded = decode(input, format);
    if (decoded.error == TextError::bad_character)
        require(static_cast<size_t>(decoded.value) < input.size());
    if (decoded.error != TextError::none)
        return;
    std::string text(width_of(format), '?');
    require(decoded.value >= 0);
    encode(decoded.value, format, text.data());
    require(format == Format::base32 ? decode(text, format).value == decoded.value
                                     : text == trim(input));
}

#define FUZZ_TARGET(input)                                                    \
    static void check(std::string_view);                                      \
    extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) { \
        check({reinterpret_cast<const char *>(data), size});                  \
        return 0;                                                             \
    }                                                                         \
    static void check(std::string_view input)  // NOLINT(bugprone-macro-parentheses)
