// A background worker that records the server's identity once, at the end of recovery.
//
// The evidence that a server was restored without a recovery target lasts only until its next
// restart.  Without the worker, only a call before that restart would detect the restore.
#pragma once

namespace snowflake {

// Does nothing unless the library is being preloaded.
void register_startup_worker();

}  // namespace snowflake
