// The registry's own state, which the worker writes.
//
// What backends read of it is in shared memory, under a spinlock of its own.  The holder and its
// leases are instead in memory that the postmaster's children inherit and that PostgreSQL does not
// reset.  So a lease outlives a crash restart, but neither a restart nor a copy of the files has
// it.
#pragma once

#include "server/registry_link.h"

namespace snowflake {

extern const GeneratorApi *generator;
extern const RegistryApi registry_api;

inline const Settings &registry_settings() { return *generator->settings; }

// Call in the postmaster.
void create_registry_state();

// Names this postmaster in the store's records.  Never 0, which stands for nobody.
uint64_t holder();

// The leases that the store has acknowledged and that have not been given back.
Grants remembered_leases();
void remember_leases(const Grants &leases);

// Lets a backend that waits for a lease wake this process.
void advertise_worker();

// An error found during recovery is about a future promotion, and ends with the recovery.
void publish_error(const RegistryError &error, bool in_recovery);
void publish_row(int node, const ClusterRow &row);

}  // namespace snowflake
