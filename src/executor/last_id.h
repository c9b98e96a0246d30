// The session's last ID, for snowflake_lastval() and for PostgreSQL's own lastval().
#pragma once

#include "server/pg.h"

namespace snowflake {

// How many of a statement's IDs lastval() learns of at once.
constexpr int announced_at_once = 32;

// The innermost statement that is running.
struct Statement {
    MemoryContext memory;  // where the executor keeps its calls; null for a utility statement
    int announced;
};

struct LastId {
    int64_t id = -1;  // -1 if there is none
    Statement statement{};
};

extern LastId last_id;

void announce_last_id(bool counts);

// Call with each ID that is returned, or with the last of several.  The second argument says
// whether the running statement itself asked for it.
inline int64_t returning(int64_t id, bool for_statement) {
    last_id.id = id;
    if (unlikely(!for_statement || last_id.statement.announced < announced_at_once))
        announce_last_id(for_statement);
    return id;
}

// No hook sees the end of a simple expression in PL/pgSQL, or of a WITH query that nothing reads.
// Their calls are told from the running statement's own by the memory that they are kept in.
inline int64_t returning(FunctionCallInfo fcinfo, int64_t id) {
    return returning(id, fcinfo->flinfo->fn_mcxt == last_id.statement.memory);
}

void install_statement_hooks();

}  // namespace snowflake
