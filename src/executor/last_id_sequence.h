// The unlogged sequence snowflake_private.last_id, through which lastval() learns of IDs.
//
// Before 15.19, 16.15, 17.11 and 18.6, WAL replay leaves an unlogged sequence's init fork in shared
// buffers.  The end of recovery copies that fork from disk, so unless a restartpoint came first,
// the sequence's page is all zeros and nextval() fails with "bad magic number in sequence".
#pragma once

#include "server/pg.h"

namespace snowflake {

// Returns the sequence's OID, or InvalidOid if it is missing, as in version 1.0.0.  Repairs a page
// that is all zeros.  Must not be called during recovery.
Oid prepare_last_id_sequence();

// Logs the init fork as a full-page image, which every minor release writes to disk during replay.
// That also protects readers other than this library, such as pg_sequences and pg_dump.
void log_last_id_init_fork();

}  // namespace snowflake
