// The library's entry point.
#include "executor/last_id.h"
#include "planner/planner.h"
#include "server/pg.h"
#include "server/settings.h"
#include "server/startup_worker.h"

SNOWFLAKE_MODULE("snowflake")

void _PG_init() {
    snowflake::define_settings();
    snowflake::register_startup_worker();
    snowflake::install_statement_hooks();
    snowflake::install_planner_hooks();
}
