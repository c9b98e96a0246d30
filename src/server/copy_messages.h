// What a server tells its operator about the copy rules.
#pragma once

#include "core/copies.h"
#include "server/problem.h"

namespace snowflake {

// Why a tenancy refuses, and the two ways on.
Problem copy_problem(const Tenancy &tenancy);

// Tells the caller of snowflake_claim() if the claim did not cover the origin's node IDs.
void report_unclaimed_node_ids(const Tenancy &tenancy);

// Logs a line when the server has just lost part of its capacity.
void log_confinement(const Tenancy &before, const Tenancy &after);

}  // namespace snowflake
