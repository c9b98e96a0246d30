// What the install and update scripts do outside the catalogs.
#include "executor/last_id_sequence.h"
#include "server/mark.h"

namespace snowflake {

SQL_FUNCTION(snowflake_initialize_extension_1_3) {
    PreventCommandDuringRecovery("initializing the snowflake extension");
    record_tenancy();  // so that a clone made before the first ID is detected
    prepare_last_id_sequence();
    log_last_id_init_fork();
    PG_RETURN_VOID();
}

// The scripts of 1.1.0 and 1.2.0 call it by this name.
SQL_FUNCTION(snowflake_create_mark) { return snowflake_initialize_extension_1_3(fcinfo); }

}  // namespace snowflake
