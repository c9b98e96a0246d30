
-- From an ID to its fields and back.

CREATE FUNCTION snowflake_private.timestamp_support(internal)
RETURNS internal AS 'MODULE_PATHNAME', 'snowflake_timestamp_support'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_private.timestamp_support(internal) IS
    'marks the functions that suit only one layout, for the planner';

-- LEAKPROOF, as it never raises an error, so that filters pass through security barrier views.
CREATE FUNCTION @extschema@.snowflake_timestamp(id bigint)
RETURNS timestamptz AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE LEAKPROOF SUPPORT snowflake_private.timestamp_support;
COMMENT ON FUNCTION @extschema@.snowflake_timestamp(bigint) IS 'when the ID was made';

CREATE FUNCTION @extschema@.snowflake_timestamp(id bigint, epoch_ms bigint)
RETURNS timestamptz AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE SUPPORT snowflake_private.timestamp_support;
COMMENT ON FUNCTION @extschema@.snowflake_timestamp(bigint, bigint) IS
    'when an ID of a custom epoch was made';

CREATE FUNCTION @extschema@.snowflake_node(id bigint)
RETURNS integer AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE SUPPORT snowflake_private.timestamp_support;
COMMENT ON FUNCTION @extschema@.snowflake_node(bigint) IS 'the node that made the ID';

CREATE FUNCTION @extschema@.snowflake_sequence(id bigint)
RETURNS integer AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE SUPPORT snowflake_private.timestamp_support;
COMMENT ON FUNCTION @extschema@.snowflake_sequence(bigint) IS
    'the ID''s number within its node and millisecond';

CREATE FUNCTION @extschema@.snowflake_datacenter(id bigint, datacenter_bits integer DEFAULT 5)
RETURNS integer AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE SUPPORT snowflake_private.timestamp_support;
COMMENT ON FUNCTION @extschema@.snowflake_datacenter(bigint, integer) IS
    'the upper bits of the ID''s node';

CREATE FUNCTION @extschema@.snowflake_machine(id bigint, datacenter_bits integer DEFAULT 5)
RETURNS integer AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE SUPPORT snowflake_private.timestamp_support;
COMMENT ON FUNCTION @extschema@.snowflake_machine(bigint, integer) IS
    'the lower bits of the ID''s node';

CREATE FUNCTION @extschema@.snowflake_parts(
    id bigint, epoch_ms bigint DEFAULT @default_epoch@, OUT created_at timestamptz,
    OUT node integer, OUT datacenter integer, OUT machine integer, OUT sequence integer)
AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE SUPPORT snowflake_private.timestamp_support;
COMMENT ON FUNCTION @extschema@.snowflake_parts(bigint, bigint) IS 'all fields of the ID';

CREATE FUNCTION @extschema@.snowflake_epoch(name text)
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_epoch(text) IS
    'the epoch_ms of default, twitter, discord or unix';

CREATE FUNCTION @extschema@.snowflake_compose(
    t timestamptz, node integer, sequence integer, epoch_ms bigint DEFAULT @default_epoch@)
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_compose(timestamptz, integer, integer, bigint) IS
    'the ID with these fields';

CREATE FUNCTION @extschema@.snowflake_min_id(t timestamptz, epoch_ms bigint DEFAULT @default_epoch@)
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE SUPPORT snowflake_private.timestamp_support;
COMMENT ON FUNCTION @extschema@.snowflake_min_id(timestamptz, bigint) IS
    'the first ID of t''s millisecond';

CREATE FUNCTION @extschema@.snowflake_max_id(t timestamptz, epoch_ms bigint DEFAULT @default_epoch@)
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE SUPPORT snowflake_private.timestamp_support;
COMMENT ON FUNCTION @extschema@.snowflake_max_id(timestamptz, bigint) IS
    'the last ID of t''s millisecond';

CREATE FUNCTION @extschema@.snowflake53_timestamp(id bigint)
RETURNS timestamptz AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE SUPPORT snowflake_private.timestamp_support;
COMMENT ON FUNCTION @extschema@.snowflake53_timestamp(bigint) IS 'when the 53-bit ID was made';

CREATE FUNCTION @extschema@.snowflake53_expand(id bigint)
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake53_expand(bigint) IS
    'the 64-bit ID that the 53-bit ID stands for';

CREATE FUNCTION @extschema@.snowflake53_min_id(t timestamptz)
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE SUPPORT snowflake_private.timestamp_support;
COMMENT ON FUNCTION @extschema@.snowflake53_min_id(timestamptz) IS
    'the first 53-bit ID of t''s millisecond';

CREATE FUNCTION @extschema@.snowflake53_max_id(t timestamptz)
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE SUPPORT snowflake_private.timestamp_support;
COMMENT ON FUNCTION @extschema@.snowflake53_max_id(timestamptz) IS
    'the last 53-bit ID of t''s millisecond';
