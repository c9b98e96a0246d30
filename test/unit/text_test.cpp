#include "core/text.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "core/id.h"

namespace snowflake {
namespace {

std::string encoded(int64_t id, Format format) {
    std::string text(width_of(format), '?');
    encode(id, format, text.data());
    return text;
}

std::string token_of(const Block &block) {
    std::string text(token_width, '?');
    encode_token(block, text.data());
    return text;
}

RC_GTEST_PROP(Text, RoundTripsAndSortsAsTheIdsDo, (int64_t a, int64_t b, bool short_form)) {
    const Format format = short_form ? Format::base62 : Format::base32;
    a &= max_id;
    b &= max_id;
    const Decoded decoded = decode(encoded(a, format), format);
    RC_ASSERT(decoded.error == TextError::none && decoded.value == a);
    RC_ASSERT((encoded(a, format) < encoded(b, format)) == (a < b));
}

RC_GTEST_PROP(Text, Base32SurvivesTyping, (int64_t id)) {
    id &= max_id;
    std::string typed = " ";
    for (const char digit : encoded(id, Format::base32)) {
        const char alike = digit == '0' ? 'O' : digit == '1' ? *rc::gen::element('I', 'l') : digit;
        typed += *rc::gen::element(digit, alike, static_cast<char>(std::tolower(alike)));
        typed += *rc::gen::element<std::string>("", "-");
    }
    RC_ASSERT(decode(typed + "\n", Format::base32).value == id);
}

RC_GTEST_PROP(Text, TokensRoundTrip, (const Block &block)) {
    RC_ASSERT(decode_token(token_of(block)).value() == block);
}

TEST(Text, TokensEndAt128Bits) {
    Block greatest{};
    greatest.fill(0xff);
    std::string token = token_of(greatest);
    EXPECT_EQ(decode_token(token), greatest);
    token.back()++;
    EXPECT_EQ(decode_token(token), std::nullopt);
}

}  // namespace
}  // namespace snowflake
