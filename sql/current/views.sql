
-- Monitoring.

CREATE FUNCTION snowflake_private.status(
    OUT node_ids text, OUT node_count integer, OUT capacity_per_second bigint,
    OUT ids_issued bigint, OUT waits bigint, OUT wait_seconds float8,
    OUT clock_lead_seconds float8, OUT mark timestamptz, OUT exhausted_at timestamptz,
    OUT lease_seconds_left float8, OUT registry_error text, OUT problem text, OUT is_copy boolean)
AS 'MODULE_PATHNAME', 'snowflake_status'
LANGUAGE C VOLATILE STRICT PARALLEL UNSAFE;  -- it starts subtransactions
COMMENT ON FUNCTION snowflake_private.status() IS 'the rows of snowflake_status';
CREATE VIEW @extschema@.snowflake_status AS SELECT * FROM snowflake_private.status();
COMMENT ON VIEW @extschema@.snowflake_status IS 'this server''s generator';

CREATE FUNCTION snowflake_private.backends(
    OUT pid integer, OUT datid oid, OUT last_id bigint, OUT ids_issued bigint, OUT waits bigint,
    OUT wait_seconds float8)
RETURNS SETOF record AS 'MODULE_PATHNAME', 'snowflake_backends'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_private.backends() IS 'the rows of snowflake_backends';
CREATE VIEW @extschema@.snowflake_backends AS SELECT * FROM snowflake_private.backends();
COMMENT ON VIEW @extschema@.snowflake_backends IS 'the sessions that have generated IDs';

CREATE FUNCTION snowflake_private.cluster(
    OUT node integer, OUT state text, OUT is_local boolean, OUT cluster_name text,
    OUT host text, OUT lease_end timestamptz, OUT ids_per_second bigint, OUT utilization float8,
    OUT clock_offset_seconds float8, OUT clock_is_off boolean)
RETURNS SETOF record AS 'MODULE_PATHNAME', 'snowflake_cluster'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_private.cluster() IS 'the rows of snowflake_cluster';
CREATE VIEW @extschema@.snowflake_cluster AS SELECT * FROM snowflake_private.cluster();
COMMENT ON VIEW @extschema@.snowflake_cluster IS 'the registry''s node IDs and their holders';
