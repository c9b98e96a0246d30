// The host name, read once for each server run.  Otherwise renaming the host would change what a
// host list gives to the backends that start afterwards, without any reload.
#pragma once

namespace snowflake {

// Call it when the library is loaded.  The result stays valid for the life of the process.
const char *read_host_name();

}  // namespace snowflake
