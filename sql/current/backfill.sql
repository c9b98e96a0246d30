
-- IDs for old rows, from the times at which they were made.

CREATE FUNCTION snowflake_private.backfill_support(internal)
RETURNS internal AS 'MODULE_PATHNAME', 'snowflake_backfill_support'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_private.backfill_support(internal) IS
    'checks the window of snowflake_backfill';

CREATE FUNCTION @extschema@.snowflake_backfill(
    t timestamptz, node integer, epoch_ms bigint DEFAULT @default_epoch@)
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C WINDOW STABLE STRICT PARALLEL RESTRICTED SUPPORT snowflake_private.backfill_support;
COMMENT ON FUNCTION @extschema@.snowflake_backfill(timestamptz, integer, bigint) IS
    'unique ascending IDs for old rows; call with OVER (ORDER BY t)';

CREATE FUNCTION @extschema@.snowflake53_backfill(t timestamptz, node integer)
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C WINDOW STABLE STRICT PARALLEL RESTRICTED SUPPORT snowflake_private.backfill_support;
COMMENT ON FUNCTION @extschema@.snowflake53_backfill(timestamptz, integer) IS
    'unique ascending 53-bit IDs for old rows; call with OVER (ORDER BY t)';
