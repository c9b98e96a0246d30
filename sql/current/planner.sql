
-- What the planner puts into plans, for the bounds of comparisons on an ID's time.

CREATE FUNCTION snowflake_private.bound(t timestamptz, inclusive boolean, layout bigint)
RETURNS bigint AS 'MODULE_PATHNAME', 'snowflake_bound_timestamptz'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_private.bound(timestamptz, boolean, bigint) IS
    'the greatest ID before, or at, t';

CREATE FUNCTION snowflake_private.bound(t timestamp, inclusive boolean, layout bigint)
RETURNS bigint AS 'MODULE_PATHNAME', 'snowflake_bound_timestamp'
LANGUAGE C STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_private.bound(timestamp, boolean, bigint) IS
    'the greatest ID before, or at, t';

CREATE FUNCTION snowflake_private.bound(t date, inclusive boolean, layout bigint)
RETURNS bigint AS 'MODULE_PATHNAME', 'snowflake_bound_date'
LANGUAGE C STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_private.bound(date, boolean, bigint) IS
    'the greatest ID before, or at, t';

-- These two serve comparisons on expressions around the time.
CREATE FUNCTION snowflake_private.expression_bound(
    steps text, strategy integer, upper boolean, layout bigint, VARIADIC "any")
RETURNS bigint AS 'MODULE_PATHNAME', 'snowflake_expression_bound'
LANGUAGE C STABLE STRICT PARALLEL SAFE COST 2;
COMMENT ON FUNCTION snowflake_private.expression_bound(text, integer, boolean, bigint, "any") IS
    'the ID at which a comparison on an expression of its time turns';

CREATE FUNCTION snowflake_private.certainly(
    steps text, strategy integer, id bigint, layout bigint, VARIADIC "any")
RETURNS boolean AS 'MODULE_PATHNAME', 'snowflake_certainly'
LANGUAGE C STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_private.certainly(text, integer, bigint, bigint, "any") IS
    'true only if a comparison on an expression of the ID''s time holds';
