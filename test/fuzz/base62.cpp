#include "target.h"

FUZZ_TARGET(input) { check_id_text(input, snowflake::Format::base62); }
