// The functions behind the three views.  Each copies under the lock and builds its rows after.
#include "executor/last_id_sequence.h"
#include "functions/schema_check.h"
#include "server/clock.h"
#include "server/generator.h"
#include "server/registry_link.h"
#include "server/row.h"

namespace snowflake {
namespace {

Column problem_column(const Problem &problem) {
    if (!problem)
        return {};
    return problem.detail == nullptr ? problem.message
                                     : psprintf("%s. %s", problem.message, problem.detail);
}

// Follows the rest of an insert's path, after the generator.
Problem find_insert_error(const Forecast &forecast) {
    if (forecast.problem)
        return forecast.problem;
    if (const Problem error =
            RecoveryInProgress() ? Problem{} : catch_error(prepare_last_id_sequence))
        return error;
    return find_schema_error(forecast);
}

}  // namespace

SQL_FUNCTION(snowflake_status) {
    // If the shared memory or a page cannot be read, inserts fail too, and nothing else is known.
    Forecast forecast{};
    if (const Problem error = catch_error([&] { forecast = forecast_next_id(); }))
        return HeapTupleGetDatum(
            form_row(result_type(fcinfo),
                     {{}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, problem_column(error), {}}));

    const Millis time = forecast.passed.time;
    const Counters totals = locked([](Shared &shared) { return shared.totals(); });
    const NodeSet nodes = locked([](Shared &shared) { return shared.grants; }).nodes_at(time);
    const int count = static_cast<int>(nodes.count());

    const Share share = forecast.tenancy.share();
    const int64_t capacity =
        std::min(int64_t{share.end - share.first} * 1000, count * ids_per_node_second);
    Millis lease_end = time;
    for (const Grant &lease : locked([](Shared &shared) { return shared.leases; }))
        lease_end = std::max(lease_end, lease.through);
    const RegistryError error = registry != nullptr ? registry->error() : RegistryError{};

    return HeapTupleGetDatum(
        form_row(result_type(fcinfo),
                 {only_if(count > 0, nodes_text(nodes)), count, capacity, totals.issued,
                  totals.waits, in_seconds(totals.waited), in_seconds(forecast.lead),
                  only_if(forecast.mark > 0ms, forecast.mark), default_layout.end(),
                  only_if(settings.uses_registry(), in_seconds(lease_end - time)),
                  only_if(error[0] != '\0', error.data()),
                  problem_column(find_insert_error(forecast)), forecast.tenancy.is_copy()}));
}

SQL_FUNCTION(snowflake_backends) {
    InitMaterializedSRF(fcinfo, 0);
    for (int i = 0; i < MaxBackends; i++) {
        const BackendEntry entry = locked([&](Shared &shared) { return shared.backends()[i]; });
        if (entry.counters.issued > 0 || entry.counters.waits > 0)
            put_row(
                fcinfo,
                {entry.pid, entry.database, only_if(entry.counters.issued > 0, entry.last_id),
                 entry.counters.issued, entry.counters.waits, in_seconds(entry.counters.waited)});
    }
    return 0;
}

SQL_FUNCTION(snowflake_cluster) {
    InitMaterializedSRF(fcinfo, 0);
    for (int node = 0; registry != nullptr && node <= max_node; node++) {
        const ClusterRow row = registry->row(node);
        if (!row.present)
            continue;
        const double utilization = static_cast<double>(row.ids_per_second) / ids_per_node_second;
        put_row(fcinfo,
                {node,
                 !row.readable ? "unreadable"
                 : row.held    ? "held"
                               : "free",
                 row.mine, only_if(row.readable, row.cluster_name), only_if(row.readable, row.host),
                 only_if(row.readable, row.horizon), only_if(row.held, row.ids_per_second),
                 only_if(row.held, utilization), only_if(row.held, in_seconds(row.clock_offset)),
                 only_if(row.held, row.clock_offset != 0ms)});
    }
    return 0;
}

}  // namespace snowflake
