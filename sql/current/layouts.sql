
-- What the planner, the partitions and the converter know of both layouts. They take a layout as one
-- number: @layout53@ for 53-bit IDs, and otherwise the epoch_ms of 64-bit ones.

CREATE FUNCTION snowflake_private.column_layout(
    rel regclass, attnum smallint, OUT has_default boolean, OUT generates boolean, OUT layout bigint)
AS 'MODULE_PATHNAME', 'snowflake_column_layout'
LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_private.column_layout(regclass, smallint) IS
    'whether the column has a default, whether that calls a generator, and the layout if it tells it';

CREATE FUNCTION snowflake_private.bits_of(layout bigint)
RETURNS integer IMMUTABLE PARALLEL SAFE
RETURN CASE layout WHEN @layout53@ THEN 53 ELSE 64 END;
COMMENT ON FUNCTION snowflake_private.bits_of(bigint) IS 'the size of the layout''s IDs';

CREATE FUNCTION snowflake_private.min_id(t timestamptz, layout bigint)
RETURNS bigint IMMUTABLE PARALLEL SAFE
RETURN CASE layout WHEN @layout53@ THEN @extschema@.snowflake53_min_id(t)
                   ELSE @extschema@.snowflake_min_id(t, layout) END;
COMMENT ON FUNCTION snowflake_private.min_id(timestamptz, bigint) IS
    'the layout''s first ID of t''s millisecond';

CREATE FUNCTION snowflake_private.time_of(id bigint, layout bigint)
RETURNS timestamptz IMMUTABLE PARALLEL SAFE
RETURN CASE layout WHEN @layout53@ THEN @extschema@.snowflake53_timestamp(id)
                   ELSE @extschema@.snowflake_timestamp(id, layout) END;
COMMENT ON FUNCTION snowflake_private.time_of(bigint, bigint) IS 'when the layout''s ID was made';
