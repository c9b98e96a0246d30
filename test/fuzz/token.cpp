#include "target.h"

// A block has only one spelling.
FUZZ_TARGET(input) {
    if (const auto block = snowflake::decode_token(input)) {
        std::string text(snowflake::token_width, '?');
        snowflake::encode_token(*block, text.data());
        require(text == snowflake::trim(input));
    }
}
