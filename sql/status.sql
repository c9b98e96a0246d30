SELECT snowflake_id() > 0 AS generated;
SELECT problem, node_count > 0 AS has_nodes, ids_issued > 0 AS has_issued, mark IS NOT NULL AS has_mark
FROM snowflake_status;
SELECT ids_issued, last_id = snowflake_lastval() AS is_last FROM snowflake_backends WHERE pid = pg_backend_pid();
SELECT count(*) FROM snowflake_cluster WHERE node = 1023;

-- These act on the whole server, so they are only shown to refuse.
CREATE ROLE regress_snowflake_user;
SET ROLE regress_snowflake_user;
SELECT snowflake_advance(0);
SELECT snowflake_reset();
SELECT snowflake_claim();
TABLE snowflake_status;
RESET ROLE;
DROP ROLE regress_snowflake_user;
