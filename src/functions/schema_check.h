// Finds the errors that inserts would get because of this database's table definitions.
#pragma once

#include "server/mark.h"

namespace snowflake {

// Checks each default that calls a generator, and each generated column and partition key that
// decodes an ID.  Returns the first error, whose detail also names the object.  It runs no code of
// the objects' owners, and waits for no lock on their tables.
Problem find_schema_error(const Forecast &forecast);

}  // namespace snowflake
