// snowflake_encode() and snowflake_decode().
#include "core/text.h"

#include "server/arguments.h"

namespace snowflake {
namespace {

constexpr const char *name_of(Format format) {
    return format == Format::base32 ? "base32" : "base62";
}

Format format_argument(FunctionCallInfo fcinfo) {
    if (PG_NARGS() < 2)
        return Format::base32;
    const std::string_view name = bytes_argument(fcinfo, 1);
    if (name == name_of(Format::base62))  // spares it a slow comparison with the other name
        return Format::base62;
    for (const Format format : {Format::base32, Format::base62})
        if (spells(name, name_of(format)))
            return format;
    ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
            errmsg("unknown format \"%s\"", excerpt(name)),
            errhint("The formats are \"base32\" and \"base62\"."));
}

const char *explain(Decoded decoded, std::string_view input, Format format) {
    if (decoded.error == TextError::too_large)
        return "It is greater than the greatest ID.";
    if (decoded.error == TextError::wrong_length)
        return psprintf("It has %d digits instead of %d.", static_cast<int>(decoded.value),
                        width_of(format));
    const std::string_view rest = input.substr(decoded.value);
    return psprintf("\"%.*s\" is not a %s digit.",
                    pg_mbcharcliplen(rest.data(), static_cast<int>(rest.size()), 1), rest.data(),
                    name_of(format));
}

}  // namespace

SQL_FUNCTION(snowflake_encode) {
    const Format format = format_argument(fcinfo);
    text *result = new_text(width_of(format));
    encode(id_argument(fcinfo, 0), format, VARDATA(result));
    PG_RETURN_TEXT_P(result);
}

SQL_FUNCTION(snowflake_decode) {
    const Format format = format_argument(fcinfo);
    const std::string_view input = bytes_argument(fcinfo, 0);
    const Decoded decoded = decode(input, format);
    if (decoded.error != TextError::none)
        ereport(
            ERROR,
            errcode(decoded.error == TextError::too_large ? ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE
                                                          : ERRCODE_INVALID_TEXT_REPRESENTATION),
            errmsg("invalid %s ID: \"%s\"", name_of(format), excerpt(input)),
            errdetail("%s", explain(decoded, input, format)));
    PG_RETURN_INT64(decoded.value);
}

}  // namespace snowflake
