// Tells a strict function whether it was last called with the same arguments.
#pragma once

#include "server/trees.h"

namespace snowflake {

class LastArguments {
public:
    // Construct it in the call's fn_mcxt.  One argument is not compared.
    LastArguments(FunctionCallInfo fcinfo, int ignored);

    // Only after remember().
    bool are_those_of(FunctionCallInfo fcinfo) const {
        for (const Argument *last : each<Argument>(varying_)) {
            const Datum value = PG_GETARG_DATUM(last->number);
            if (last->by_value ? value != last->value
                               : !datumIsEqual(value, last->value, false, last->length))
                return false;
        }
        return true;
    }

    void remember(FunctionCallInfo fcinfo);

private:
    struct Argument {
        int number;
        int16 length;
        bool by_value;
        Datum value;
    };
    List *varying_ = NIL;  // of Argument, for those that are no constants
};

}  // namespace snowflake
