
-- Moving the generator, and telling it about other servers.

CREATE FUNCTION @extschema@.snowflake_advance(id bigint, epoch_ms bigint DEFAULT @default_epoch@)
RETURNS void AS 'MODULE_PATHNAME'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED SUPPORT snowflake_private.timestamp_support;
COMMENT ON FUNCTION @extschema@.snowflake_advance(bigint, bigint) IS
    'from now on, issue only IDs above this one';

CREATE FUNCTION @extschema@.snowflake_reset()
RETURNS void AS 'MODULE_PATHNAME'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION @extschema@.snowflake_reset() IS
    'return to the clock after IDs were stamped far ahead of it';

CREATE FUNCTION @extschema@.snowflake_reset(retired_nodes text)
RETURNS void AS 'MODULE_PATHNAME'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION @extschema@.snowflake_reset(text) IS
    'return to the clock after these node IDs stamped IDs far ahead of it on another server';

CREATE FUNCTION @extschema@.snowflake_claim()
RETURNS void AS 'MODULE_PATHNAME'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION @extschema@.snowflake_claim() IS
    'declare that no other primary uses this one''s node IDs any more';
