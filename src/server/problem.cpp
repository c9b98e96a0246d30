#include "server/problem.h"

namespace snowflake {

void refuse(const Problem &problem) {
    ereport(ERROR, errcode(problem.sqlstate), errmsg_internal("%s", problem.message),
            problem.detail != nullptr ? errdetail_internal("%s", problem.detail) : 0,
            problem.hint != nullptr ? errhint("%s", problem.hint) : 0);
}

Problem catch_error(void (*function)(void *), void *argument) {
    // Before PostgreSQL 17, a parallel query cannot start a subtransaction.  The SQL of 1.2.0 and
    // earlier allows snowflake_status in one.
    if (IsInParallelMode()) {
        function(argument);
        return {};
    }
    MemoryContext context = CurrentMemoryContext;
    ResourceOwner owner = CurrentResourceOwner;
    ErrorData *volatile error = nullptr;
    BeginInternalSubTransaction(nullptr);
    MemoryContextSwitchTo(context);
    PG_TRY();
    {
        function(argument);
        ReleaseCurrentSubTransaction();
    }
    PG_CATCH();
    {
        MemoryContextSwitchTo(context);
        error = CopyErrorData();
        FlushErrorState();
        RollbackAndReleaseCurrentSubTransaction();
    }
    PG_END_TRY();
    MemoryContextSwitchTo(context);
    CurrentResourceOwner = owner;

    if (error == nullptr)
        return {};
    const int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);
    if (category == ERRCODE_OPERATOR_INTERVENTION || category == ERRCODE_TRANSACTION_ROLLBACK ||
        error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE)
        ReThrowError(error);
    return {error->sqlerrcode, error->message, error->detail, error->hint};
}

const char *nodes_text(const NodeSet &nodes) {
    StringInfoData text;
    initStringInfo(&text);
    for (int node = 0; node <= max_node; node++) {
        if (!nodes[node])
            continue;
        if (node == 0 || !nodes[node - 1])
            appendStringInfo(&text, "%s%d", text.len > 0 ? "," : "", node);
        else if (node == max_node || !nodes[node + 1])
            appendStringInfo(&text, "-%d", node);
    }
    return text.data;
}

}  // namespace snowflake
