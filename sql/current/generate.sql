
-- Generating. Parallel workers would return IDs out of order, hence PARALLEL RESTRICTED.

CREATE FUNCTION snowflake_private.next_id_support(internal)
RETURNS internal AS 'MODULE_PATHNAME', 'snowflake_next_id_support'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_private.next_id_support(internal) IS 'lets COPY insert in batches';

CREATE FUNCTION snowflake_private.copy_id(generator regprocedure, epoch_ms bigint, ignored boolean)
RETURNS bigint AS 'MODULE_PATHNAME', 'snowflake_copy_id'
LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_private.copy_id(regprocedure, bigint, boolean) IS
    'stands for a generator in COPY';

CREATE FUNCTION snowflake_private.no_sequence()
RETURNS regclass AS 'MODULE_PATHNAME', 'snowflake_no_sequence'
LANGUAGE C STABLE PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_private.no_sequence() IS 'NULL, but not as a constant';

CREATE FUNCTION @extschema@.snowflake_nextval()
RETURNS bigint AS 'MODULE_PATHNAME', 'snowflake_next_id'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED SUPPORT snowflake_private.next_id_support;
COMMENT ON FUNCTION @extschema@.snowflake_nextval() IS 'a new ID';

CREATE FUNCTION @extschema@.snowflake_nextval(epoch_ms bigint)
RETURNS bigint AS 'MODULE_PATHNAME', 'snowflake_next_id'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED SUPPORT snowflake_private.next_id_support;
COMMENT ON FUNCTION @extschema@.snowflake_nextval(bigint) IS 'a new ID in a custom epoch';

-- The same, under a name that Rails does not take for a call on a sequence.
CREATE FUNCTION @extschema@.snowflake_id()
RETURNS bigint AS 'MODULE_PATHNAME', 'snowflake_next_id'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED SUPPORT snowflake_private.next_id_support;
COMMENT ON FUNCTION @extschema@.snowflake_id() IS 'a new ID';

CREATE FUNCTION @extschema@.snowflake_id(epoch_ms bigint)
RETURNS bigint AS 'MODULE_PATHNAME', 'snowflake_next_id'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED SUPPORT snowflake_private.next_id_support;
COMMENT ON FUNCTION @extschema@.snowflake_id(bigint) IS 'a new ID in a custom epoch';

CREATE FUNCTION @extschema@.snowflake53_id()
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED SUPPORT snowflake_private.next_id_support;
COMMENT ON FUNCTION @extschema@.snowflake53_id() IS 'a new 53-bit ID';

CREATE FUNCTION @extschema@.snowflake_lastval()
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION @extschema@.snowflake_lastval() IS 'the last ID generated in this session';

CREATE FUNCTION @extschema@.snowflake_batch(n integer, epoch_ms bigint DEFAULT @default_epoch@)
RETURNS bigint[] AS 'MODULE_PATHNAME'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION @extschema@.snowflake_batch(integer, bigint) IS 'an array of n new IDs';

CREATE FUNCTION @extschema@.snowflake53_batch(n integer)
RETURNS bigint[] AS 'MODULE_PATHNAME'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION @extschema@.snowflake53_batch(integer) IS 'an array of n new 53-bit IDs';

CREATE FUNCTION snowflake_private.series_support(internal)
RETURNS internal AS 'MODULE_PATHNAME', 'snowflake_series_support'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_private.series_support(internal) IS
    'row estimate for snowflake_series';

CREATE FUNCTION @extschema@.snowflake_series(n bigint, epoch_ms bigint DEFAULT @default_epoch@)
RETURNS SETOF bigint AS 'MODULE_PATHNAME'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED SUPPORT snowflake_private.series_support;
COMMENT ON FUNCTION @extschema@.snowflake_series(bigint, bigint) IS 'n new IDs, one a row';

CREATE FUNCTION snowflake_private.ranges_support(internal)
RETURNS internal AS 'MODULE_PATHNAME', 'snowflake_ranges_support'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_private.ranges_support(internal) IS
    'row estimate for snowflake_ranges';

CREATE FUNCTION @extschema@.snowflake_ranges(n bigint, epoch_ms bigint DEFAULT @default_epoch@)
RETURNS TABLE (first_id bigint, last_id bigint) AS 'MODULE_PATHNAME'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED SUPPORT snowflake_private.ranges_support;
COMMENT ON FUNCTION @extschema@.snowflake_ranges(bigint, bigint) IS
    'n new IDs, as inclusive ranges';
