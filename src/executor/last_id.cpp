// lastval() returns what the session last took from, or set in, the sequence that it last called
// nextval() on.  So an ID is announced to it by a nextval() and a setval() on a sequence of ours.
//
// That costs as much as several IDs.  So once a statement has made a few, its last ID waits until
// any statement begins or ends.  Only what happens in between can see an older one.
#include "executor/last_id.h"

#include "executor/last_id_sequence.h"

namespace snowflake {

LastId last_id;

namespace {

ExecutorRun_hook_type next_run_hook;
ProcessUtility_hook_type next_utility_hook;

int64_t announced_id = -1;

// Looking it up takes nearly as long as using it.
Oid known_sequence = InvalidOid;

void forget_sequence(Datum /*argument*/, Oid changed) {
    if (changed == known_sequence || !OidIsValid(changed))
        known_sequence = InvalidOid;
}

void announce_waiting_id() {
    // The leader of a parallel query may use no sequence until the workers have gone.
    if (last_id.id == announced_id || IsInParallelMode() || !IsTransactionState())
        return;
    announced_id = last_id.id;
    if (XactReadOnly)
        return;
    if (!OidIsValid(known_sequence))
        known_sequence = prepare_last_id_sequence();
    const Oid sequence = known_sequence;  // using it may process an invalidation
    if (!OidIsValid(sequence))            // the extension has yet to be updated from 1.0.0
        return;

    // IDs are mostly consecutive, and then the sequence gives the right one by itself.
    if (nextval_internal(sequence, false) == last_id.id)
        return;

    // Users may not set the sequence themselves.  An error restores their identity.
    Oid user = InvalidOid;
    int context = 0;
    GetUserIdAndSecContext(&user, &context);
    SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID, context | SECURITY_LOCAL_USERID_CHANGE);
    DirectFunctionCall2(setval_oid, ObjectIdGetDatum(sequence), Int64GetDatum(last_id.id));
    SetUserIdAndSecContext(user, context);
}

// An ID may be waiting from the calling statement, from one that failed, or from the COPY that
// loaded this library.
template <typename Function>
void run_statement(MemoryContext memory, Function run) {
    announce_waiting_id();
    const volatile Statement caller = std::exchange(last_id.statement, {memory, 0});
    PG_TRY();
    { run(); }
    PG_FINALLY();
    { last_id.statement = {caller.memory, caller.announced}; }
    PG_END_TRY();
    announce_waiting_id();
}

// The arguments differ between versions of PostgreSQL.
template <typename... Arguments>
void run_executor(QueryDesc *query, Arguments... arguments) {
    run_statement(query->estate->es_query_cxt, [&] { next_run_hook(query, arguments...); });
}

void run_utility(PlannedStmt *plan, const char *query, bool read_only,
                 ProcessUtilityContext context, ParamListInfo parameters,
                 QueryEnvironment *environment, DestReceiver *receiver,
                 QueryCompletion *completion) {
    // Looked at first: DISCARD ALL may free the statement.
    const auto *discard = reinterpret_cast<DiscardStmt *>(plan->utilityStmt);
    const bool forget = IsA(discard, DiscardStmt) &&
                        (discard->target == DISCARD_ALL || discard->target == DISCARD_SEQUENCES);
    run_statement(nullptr, [&] {
        next_utility_hook(plan, query, read_only, context, parameters, environment, receiver,
                          completion);
    });
    if (forget)
        last_id.id = announced_id = -1;
}

}  // namespace

void announce_last_id(bool counts) {
    last_id.statement.announced += counts ? 1 : 0;
    announce_waiting_id();
}

void install_statement_hooks() {
    CacheRegisterRelcacheCallback(forget_sequence, 0);
    next_run_hook = ExecutorRun_hook != nullptr ? ExecutorRun_hook : standard_ExecutorRun;
    ExecutorRun_hook = run_executor;
    next_utility_hook =
        ProcessUtility_hook != nullptr ? ProcessUtility_hook : standard_ProcessUtility;
    ProcessUtility_hook = run_utility;
}

SQL_FUNCTION(snowflake_lastval) {
    if (last_id.id < 0)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("snowflake_lastval is not yet defined in this session"));
    PG_RETURN_INT64(last_id.id);
}

}  // namespace snowflake
