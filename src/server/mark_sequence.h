// The sequence snowflake_private.mark, which carries the server's mark through a database's dumps.
//
// Its page is written directly because setval() fails in READ ONLY transactions, needs a privilege
// and takes a transaction ID.  The change needs no flush: a dump holds only committed rows, and
// their commit records follow it in the WAL.
#pragma once

#include "core/mark.h"
#include "server/problem.h"

namespace snowflake {

// Returns null if it is missing.  Close it with the same lock mode, so that a long or prepared
// transaction holds nothing.
Relation open_mark_sequence(LOCKMODE lock);
Problem missing_sequence_problem();

CarriedMark read_mark_sequence(Relation sequence);

// Stores the new value if the old one is still there, as setval() can change it at any time.
bool replace_mark_sequence(Relation sequence, CarriedMark old_mark, CarriedMark new_mark);

}  // namespace snowflake
