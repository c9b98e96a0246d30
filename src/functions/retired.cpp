// Entry points that only the released scripts name.  CREATE FUNCTION looks each one up, so an
// update from 1.0.0 and a pg_upgrade from 1.1.0 need them.
#include "server/pg.h"

SQL_FUNCTION(snowflake_recheck) { return PG_GETARG_DATUM(0); }
SQL_FUNCTION(snowflake_recheck_support) { PG_RETURN_POINTER(nullptr); }
