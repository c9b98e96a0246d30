#include "server/startup_worker.h"

#include "server/mark.h"
#include "server/mark_page.h"
#include "server/settings.h"

namespace snowflake {
namespace {

// Exits the process if it is terminated during recovery.
void wait_for_end_of_recovery() {
    constexpr Millis poll_interval = 100ms;
    const uint32 event = wait_event("SnowflakeStartupMain");
    for (;;) {
        CHECK_FOR_INTERRUPTS();
        if (std::exchange(ConfigReloadPending, 0) != 0)
            ProcessConfigFile(PGC_SIGHUP);
        const bool is_terminated = ShutdownRequestPending != 0;
        if (!RecoveryInProgress())
            return;
        if (is_terminated)
            proc_exit(1);  // asks for a restart, unless the server is shutting down
        WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, poll_interval.count(),
                  event);
        ResetLatch(MyLatch);
    }
}

}  // namespace

void register_startup_worker() {
    // pg_upgrade starts both clusters on a temporary port, which is not part of their identity.
    if (!process_shared_preload_libraries_in_progress || IsBinaryUpgrade)
        return;
    // Leased node IDs are never shared with a clone, and the registry's worker may need the slot.
    if (settings.uses_registry() && settings.nodes.empty())
        return;

    BackgroundWorker worker{};
    worker.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION;
    // A restore tool may stop the server as soon as pg_is_in_recovery() is false, which is before
    // the postmaster starts a BgWorkerStart_RecoveryFinished worker.
    worker.bgw_start_time = BgWorkerStart_ConsistentState;
    // With BGW_NEVER_RESTART, a backend crash during recovery would unregister the worker before it
    // has run.  Exit code 0 unregisters it afterwards.
    worker.bgw_restart_time = 10;
    strlcpy(worker.bgw_name, "snowflake startup", sizeof(worker.bgw_name));
    strlcpy(worker.bgw_library_name, "snowflake", sizeof(worker.bgw_library_name));
    strlcpy(worker.bgw_function_name, "snowflake_startup_main", sizeof(worker.bgw_function_name));
    RegisterBackgroundWorker(&worker);
}

}  // namespace snowflake

extern "C" PGDLLEXPORT void snowflake_startup_main(Datum /*argument*/) {
    pqsignal(SIGHUP, SignalHandlerForConfigReload);
    pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
    BackgroundWorkerUnblockSignals();
    // It needs no database, but InitPostgres() registers the deadlock timeout that lock waits use.
    BackgroundWorkerInitializeConnection(nullptr, nullptr, 0);
    snowflake::wait_for_end_of_recovery();

    // A shutdown waits for this one flush.
    StartTransactionCommand();
    const snowflake::Problem error = snowflake::catch_error([] {
        if (snowflake::read_mark_page().exists)  // otherwise the extension was never used here
            snowflake::record_tenancy();
    });
    if (error)
        ereport(LOG, errmsg("snowflake could not record the server's identity: %s", error.message));
    CommitTransactionCommand();
}
