// Running other people's code as its owner, in a security-restricted operation, as REINDEX does.
#pragma once

#include "server/pg.h"

namespace snowflake {

// What to return to.  After an error, the abort of the (sub)transaction restores it.
struct Caller {
    Oid user;
    int context;
    int settings;
};

// Raises an error unless the caller could act as the role by SQL too.
void check_may_become(Oid role);

// Checks nothing.  Given a search_path, it sets that as well.
Caller become(Oid role, const char *search_path = "");

// Also undoes whatever settings were changed in between.
void return_to(const Caller &caller);

// Runs any number of statements, and returns the first value of the last one as text, or null.
const char *run_sql(const char *statements);

// The same as another role, which the caller must be able to become.
const char *run_sql_as(Oid role, const char *statements, const char *search_path);

}  // namespace snowflake
