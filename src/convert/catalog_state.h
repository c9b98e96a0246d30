// The catalog rows of some objects and their parts, in a form that outlasts their being created
// anew: a name stands for each OID.
#pragma once

#include "convert/arguments.h"

namespace snowflake {

// What a conversion means to change, and so is left out.
struct Planned {
    ColumnTypes widened;  // these columns' types
    ColumnTypes keys;     // these columns' defaults, identities and sequences
};

struct CatalogState {
    List *rows;
    List *used;  // the other objects that their definitions name
};

// Takes a list of ObjectAddress.
CatalogState catalog_state(List *objects, const Planned &planned);

// A line for each difference between two such states, or null.
const char *differences(const CatalogState &before, const CatalogState &after);

}  // namespace snowflake
