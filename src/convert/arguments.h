// Reading the arrays and the sets of columns that the converter's SQL passes to its C.
#pragma once

#include "server/catalog.h"

namespace snowflake {

struct Elements {
    Datum *values;
    int count;

    Oid oid(int i) const { return DatumGetObjectId(values[i]); }
    char *string(int i) const { return TextDatumGetCString(values[i]); }
};

// The elements of an argument, which must not be NULL.  They must be as many as those of its mate.
inline Elements array_argument(FunctionCallInfo fcinfo, int argument,
                               const Elements *mate = nullptr) {
    ArrayType *array = PG_GETARG_ARRAYTYPE_P(argument);
    int16 length = 0;
    bool by_value = false;
    char alignment = 0;
    get_typlenbyvalalign(ARR_ELEMTYPE(array), &length, &by_value, &alignment);
    Elements elements{};
    deconstruct_array(array, ARR_ELEMTYPE(array), length, by_value, alignment, &elements.values,
                      nullptr, &elements.count);
    if (mate != nullptr && elements.count != mate->count)
        ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
                errmsg("the arrays must have the same length"));
    return elements;
}

// Some columns and a type for each: {"relation OID.column number": "type OID"}.
class ColumnTypes {
public:
    explicit ColumnTypes(Jsonb *types) : types_(types) {
        if (!JB_ROOT_IS_OBJECT(types))
            ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                    errmsg("the columns' types must be a JSON object"));
    }

    // InvalidOid for any other column.
    Oid of(Oid relation, int column) const {
        char key[32];
        const int length = snprintf(key, sizeof key, "%u.%d", relation, column);
        JsonbValue type;
        if (getKeyJsonValueFromContainer(&types_->root, key, length, &type) == nullptr ||
            type.type != jbvString)
            return InvalidOid;
        return atooid(pnstrdup(type.val.string.val, type.val.string.len));
    }

private:
    Jsonb *types_;
};

}  // namespace snowflake
