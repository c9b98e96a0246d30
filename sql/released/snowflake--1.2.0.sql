\echo Use "CREATE EXTENSION snowflake" or "ALTER EXTENSION snowflake UPDATE" to load this file. \quit

-- This script runs as a superuser on behalf of anyone who may create a trusted extension, in a
-- schema where they may have put anything. So no name is looked up there.
SET LOCAL search_path = pg_catalog, pg_temp;

-- Privileges are set only on the objects that this script adds, so note those that exist.
SELECT set_config('snowflake_script.old_objects', coalesce(array_agg(objid), '{}')::text, true)
FROM pg_depend d JOIN pg_extension e ON (d.refclassid, d.refobjid) = (e.tableoid, e.oid)
WHERE e.extname = 'snowflake' AND d.deptype = 'e';

-- What only a new install creates.

-- Some schema tools create every schema before any extension. An empty one is replaced, and not
-- adopted, since its owner could drop or replace what is in it.
DO $$
BEGIN
    IF to_regnamespace('snowflake_private') IS NOT NULL THEN
        DROP SCHEMA snowflake_private RESTRICT;
    END IF;
EXCEPTION WHEN dependent_objects_still_exist THEN
    RAISE duplicate_schema USING
        MESSAGE = 'schema "snowflake_private" already exists and is not empty',
        HINT = 'The extension needs that name. Rename the schema.';
END
$$;
CREATE SCHEMA snowflake_private;
COMMENT ON SCHEMA snowflake_private IS 'the snowflake extension''s own objects';

CREATE SEQUENCE snowflake_private.mark;
COMMENT ON SEQUENCE snowflake_private.mark IS
    'a time, in nanoseconds since 1970, that no ID of this database is stamped after';
SELECT pg_extension_config_dump('snowflake_private.mark', '');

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

CREATE UNLOGGED SEQUENCE IF NOT EXISTS snowflake_private.last_id MINVALUE 0 CYCLE;
COMMENT ON SEQUENCE snowflake_private.last_id IS 'how lastval() learns of an ID';

CREATE FUNCTION @extschema@.snowflake_lastval()
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION @extschema@.snowflake_lastval() IS 'the last ID generated in this session';

CREATE FUNCTION @extschema@.snowflake_batch(n integer, epoch_ms bigint DEFAULT 1672531200000)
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

CREATE FUNCTION @extschema@.snowflake_series(n bigint, epoch_ms bigint DEFAULT 1672531200000)
RETURNS SETOF bigint AS 'MODULE_PATHNAME'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED SUPPORT snowflake_private.series_support;
COMMENT ON FUNCTION @extschema@.snowflake_series(bigint, bigint) IS 'n new IDs, one a row';

CREATE FUNCTION snowflake_private.ranges_support(internal)
RETURNS internal AS 'MODULE_PATHNAME', 'snowflake_ranges_support'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_private.ranges_support(internal) IS
    'row estimate for snowflake_ranges';

CREATE FUNCTION @extschema@.snowflake_ranges(n bigint, epoch_ms bigint DEFAULT 1672531200000)
RETURNS TABLE (first_id bigint, last_id bigint) AS 'MODULE_PATHNAME'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED SUPPORT snowflake_private.ranges_support;
COMMENT ON FUNCTION @extschema@.snowflake_ranges(bigint, bigint) IS
    'n new IDs, as inclusive ranges';

-- IDs for old rows, from the times at which they were made.

CREATE FUNCTION snowflake_private.backfill_support(internal)
RETURNS internal AS 'MODULE_PATHNAME', 'snowflake_backfill_support'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_private.backfill_support(internal) IS
    'checks the window of snowflake_backfill';

CREATE FUNCTION @extschema@.snowflake_backfill(
    t timestamptz, node integer, epoch_ms bigint DEFAULT 1672531200000)
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C WINDOW STABLE STRICT PARALLEL RESTRICTED SUPPORT snowflake_private.backfill_support;
COMMENT ON FUNCTION @extschema@.snowflake_backfill(timestamptz, integer, bigint) IS
    'unique ascending IDs for old rows; call with OVER (ORDER BY t)';

CREATE FUNCTION @extschema@.snowflake53_backfill(t timestamptz, node integer)
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C WINDOW STABLE STRICT PARALLEL RESTRICTED SUPPORT snowflake_private.backfill_support;
COMMENT ON FUNCTION @extschema@.snowflake53_backfill(timestamptz, integer) IS
    'unique ascending 53-bit IDs for old rows; call with OVER (ORDER BY t)';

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
    id bigint, epoch_ms bigint DEFAULT 1672531200000, OUT created_at timestamptz,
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
    t timestamptz, node integer, sequence integer, epoch_ms bigint DEFAULT 1672531200000)
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_compose(timestamptz, integer, integer, bigint) IS
    'the ID with these fields';

CREATE FUNCTION @extschema@.snowflake_min_id(t timestamptz, epoch_ms bigint DEFAULT 1672531200000)
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE SUPPORT snowflake_private.timestamp_support;
COMMENT ON FUNCTION @extschema@.snowflake_min_id(timestamptz, bigint) IS
    'the first ID of t''s millisecond';

CREATE FUNCTION @extschema@.snowflake_max_id(t timestamptz, epoch_ms bigint DEFAULT 1672531200000)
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

-- What the planner, the partitions and the converter know of both layouts. They take a layout as one
-- number: -53 for 53-bit IDs, and otherwise the epoch_ms of 64-bit ones.

CREATE FUNCTION snowflake_private.column_layout(
    rel regclass, attnum smallint, OUT has_default boolean, OUT generates boolean, OUT layout bigint)
AS 'MODULE_PATHNAME', 'snowflake_column_layout'
LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_private.column_layout(regclass, smallint) IS
    'whether the column has a default, whether that calls a generator, and the layout if it tells it';

CREATE FUNCTION snowflake_private.bits_of(layout bigint)
RETURNS integer IMMUTABLE PARALLEL SAFE
RETURN CASE layout WHEN -53 THEN 53 ELSE 64 END;
COMMENT ON FUNCTION snowflake_private.bits_of(bigint) IS 'the size of the layout''s IDs';

CREATE FUNCTION snowflake_private.min_id(t timestamptz, layout bigint)
RETURNS bigint IMMUTABLE PARALLEL SAFE
RETURN CASE layout WHEN -53 THEN @extschema@.snowflake53_min_id(t)
                   ELSE @extschema@.snowflake_min_id(t, layout) END;
COMMENT ON FUNCTION snowflake_private.min_id(timestamptz, bigint) IS
    'the layout''s first ID of t''s millisecond';

CREATE FUNCTION snowflake_private.time_of(id bigint, layout bigint)
RETURNS timestamptz IMMUTABLE PARALLEL SAFE
RETURN CASE layout WHEN -53 THEN @extschema@.snowflake53_timestamp(id)
                   ELSE @extschema@.snowflake_timestamp(id, layout) END;
COMMENT ON FUNCTION snowflake_private.time_of(bigint, bigint) IS 'when the layout''s ID was made';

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

-- Moving the generator, and telling it about other servers.

CREATE FUNCTION @extschema@.snowflake_advance(id bigint, epoch_ms bigint DEFAULT 1672531200000)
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

-- The server's mark is written now, so that a copy made before the first ID knows that it is one.
CREATE FUNCTION snowflake_private.create_mark()
RETURNS void AS 'MODULE_PATHNAME', 'snowflake_create_mark' LANGUAGE C;
SELECT snowflake_private.create_mark();
DROP FUNCTION snowflake_private.create_mark();

-- Text forms.

CREATE FUNCTION @extschema@.snowflake_encode(id bigint)
RETURNS text AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_encode(bigint) IS 'the ID in base32';

CREATE FUNCTION @extschema@.snowflake_encode(id bigint, format text)
RETURNS text AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_encode(bigint, text) IS 'the ID in base32 or base62';

CREATE FUNCTION @extschema@.snowflake_decode(encoded text)
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_decode(text) IS 'the ID that the base32 text spells';

CREATE FUNCTION @extschema@.snowflake_decode(encoded text, format text)
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_decode(text, text) IS
    'the ID that the base32 or base62 text spells';

CREATE FUNCTION @extschema@.snowflake_encrypt(id bigint, key bytea)
RETURNS text AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_encrypt(bigint, bytea) IS
    'an unguessable token for the ID';

CREATE FUNCTION @extschema@.snowflake_decrypt(token text, key bytea)
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_decrypt(text, bytea) IS
    'the token''s ID, or NULL if the token does not verify';

-- Monitoring.

CREATE FUNCTION snowflake_private.status(
    OUT node_ids text, OUT node_count integer, OUT capacity_per_second bigint,
    OUT ids_issued bigint, OUT waits bigint, OUT wait_seconds float8,
    OUT clock_lead_seconds float8, OUT mark timestamptz, OUT exhausted_at timestamptz,
    OUT lease_seconds_left float8, OUT registry_error text, OUT problem text, OUT is_copy boolean)
AS 'MODULE_PATHNAME', 'snowflake_status'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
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

-- What the catalogs say of a type, an object or a stored expression.

CREATE FUNCTION snowflake_private.base_type(type oid)
RETURNS regtype
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN coalesce((SELECT snowflake_private.base_type(typbasetype) FROM pg_type
                     WHERE oid = type AND typtype = 'd'), type);
END
$$;
COMMENT ON FUNCTION snowflake_private.base_type(oid) IS 'the type without its domains';

CREATE FUNCTION snowflake_private.is_narrow(type oid)
RETURNS boolean AS 'MODULE_PATHNAME', 'snowflake_is_narrow'
LANGUAGE C STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_private.is_narrow(oid) IS
    'whether it is integer or smallint, or a domain or an array of those';

CREATE FUNCTION snowflake_private.wide_type(type oid)
RETURNS regtype IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN type = ANY ('{smallint, integer}'::regtype[]) THEN 'bigint'::regtype
            WHEN type = ANY ('{smallint[], integer[]}'::regtype[]) THEN 'bigint[]'::regtype END;
COMMENT ON FUNCTION snowflake_private.wide_type(oid) IS 'what a narrow type is widened to, or NULL';

CREATE FUNCTION snowflake_private.is_in_extension(class oid, object oid)
RETURNS boolean
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
    SELECT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (class, object, 'e'))
$$;
COMMENT ON FUNCTION snowflake_private.is_in_extension(oid, oid) IS 'whether it belongs to an extension';

CREATE FUNCTION snowflake_private.object_name(class oid, object oid)
RETURNS text STABLE STRICT PARALLEL RESTRICTED
RETURN CASE class
    WHEN 'pg_rewrite'::regclass THEN (SELECT ev_class::regclass::text FROM pg_rewrite WHERE oid = object)
    WHEN 'pg_attrdef'::regclass THEN substr((pg_identify_object(class, object, 0)).identity, length('for  '))
    WHEN 'pg_proc'::regclass THEN object::regprocedure::text
    ELSE (pg_identify_object(class, object, 0)).identity END;
COMMENT ON FUNCTION snowflake_private.object_name(oid, oid) IS 'what a note''s "object" says for it';

CREATE FUNCTION snowflake_private.expression_facts(
    tree pg_node_tree, OUT reads smallint[], OUT is_volatile boolean, OUT calls_nextval boolean,
    OUT is_only_nextval boolean, OUT narrows boolean)
AS 'MODULE_PATHNAME', 'snowflake_expression_facts'
LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_private.expression_facts(pg_node_tree) IS
    'the columns that a stored expression reads, what it calls, and whether it casts to a narrow type';

CREATE FUNCTION snowflake_private.columns_in(tree pg_node_tree)
RETURNS smallint[] STABLE PARALLEL RESTRICTED
RETURN coalesce((snowflake_private.expression_facts(tree)).reads, '{}');
COMMENT ON FUNCTION snowflake_private.columns_in(pg_node_tree) IS
    'the numbers of the columns that an expression reads';

-- Taking several locks without a deadlock, for the converter and the partitions.
--
-- A session that waits for a lock looks for a deadlock once, after deadlock_timeout, and is the
-- victim if it finds one. So a call that holds a lock stops waiting before any session
-- can look. Then it lets go of all, pauses, and starts again with the lock that it did not get.

CREATE TYPE snowflake_private.lock AS (
    classid oid,
    objid oid,
    foreign_key oid,    -- what entitles the caller to it, or 0 if they own it
    is_checked boolean  -- a conversion compares it before and after, with its parts
);
COMMENT ON TYPE snowflake_private.lock IS 'an object to lock';

CREATE FUNCTION snowflake_private.lock_object(classid oid, objid oid, foreign_key oid, with_rows boolean)
RETURNS void AS 'MODULE_PATHNAME', 'snowflake_lock_object'
LANGUAGE C VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_private.lock_object(oid, oid, oid, boolean) IS
    'locks an object that the caller could lock by altering it, and perhaps its rows in the catalogs';

CREATE FUNCTION snowflake_private.limit_waits(longest interval)
RETURNS text VOLATILE PARALLEL UNSAFE
RETURN set_config('lock_timeout',
                  least(greatest(date_part('epoch', longest) * 1000, 1), 2 ^ 30)::integer::text, true);
COMMENT ON FUNCTION snowflake_private.limit_waits(interval) IS 'sets lock_timeout, and never to 0';

-- Short waits stall the others least, and long ones outlast their transactions, so it tries both.
CREATE FUNCTION snowflake_private.patience(failures integer)
RETURNS interval STABLE STRICT PARALLEL SAFE
RETURN current_setting('deadlock_timeout')::interval / 2 ^ (6 - failures % 6);
COMMENT ON FUNCTION snowflake_private.patience(integer) IS 'how long the next attempt waits';

CREATE FUNCTION snowflake_private.take_locks(
    locks snowflake_private.lock[], failures integer, is_in_the_way boolean, deadline timestamptz)
RETURNS snowflake_private.lock
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp SET lock_timeout = 0
AS $$
DECLARE
    wanted snowflake_private.lock := locks[1];
    check_after CONSTANT interval := current_setting('deadlock_timeout');
    margin CONSTANT interval := check_after / 20;
BEGIN
    -- It holds nothing while it waits for the first lock, so now and then it waits long. That outlasts
    -- transactions that overlap, and autovacuum yields only after deadlock_timeout.
    IF failures > 0 AND failures % 6 = 0 AND NOT is_in_the_way AND cardinality(locks) > 0 THEN
        PERFORM snowflake_private.limit_waits(least(check_after * least(failures / 4.0, 10),
                                                    deadline - clock_timestamp())),
                snowflake_private.lock_object(wanted.classid, wanted.objid, wanted.foreign_key, false);
    END IF;

    deadline := least(deadline, clock_timestamp() + snowflake_private.patience(failures),
                      (SELECT min(waitstart) + check_after - margin FROM pg_locks
                       WHERE waitstart + check_after + margin > clock_timestamp()));
    FOREACH wanted IN ARRAY locks LOOP
        PERFORM snowflake_private.limit_waits(deadline - clock_timestamp()),
                snowflake_private.lock_object(wanted.classid, wanted.objid, wanted.foreign_key, true);
    END LOOP;
    RETURN NULL;
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
    RETURN wanted;
END
$$;
COMMENT ON FUNCTION snowflake_private.take_locks(snowflake_private.lock[], integer, boolean, timestamptz) IS
    'takes them all, or else none and returns the one that it did not get';

CREATE FUNCTION snowflake_private.back_off(
    failures integer, deadline timestamptz, busy snowflake_private.lock, OUT is_in_the_way boolean)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    detail CONSTANT text := concat('It last waited for ', coalesce(
        pg_describe_object(busy.classid, busy.objid, 0), 'something that it reads'), '.');
    since timestamptz;
BEGIN
    PERFORM pg_sleep_for(least(snowflake_private.patience(failures), deadline - clock_timestamp()));
    IF clock_timestamp() >= deadline THEN
        RAISE lock_not_available USING MESSAGE = 'canceling statement due to lock timeout',
            DETAIL = detail, HINT = 'Nothing was changed.';
    END IF;

    -- The locks of the transaction's earlier statements cannot be let go.
    since := (SELECT min(coalesce(waitstart, clock_timestamp())) FROM pg_locks
              WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid)));
    IF clock_timestamp() - since > current_setting('deadlock_timeout')::interval / 4 THEN
        RAISE lock_not_available
            USING MESSAGE = 'canceling statement because other sessions wait for this transaction',
                  DETAIL = detail, HINT = 'Nothing was changed. Run it in a transaction of its own.';
    END IF;
    is_in_the_way := since IS NOT NULL;
END
$$;
COMMENT ON FUNCTION snowflake_private.back_off(integer, timestamptz, snowflake_private.lock) IS
    'pauses after a failed attempt or gives up, and tells whether others still wait for this session';

-- Adding or dropping a partition also locks the tables that foreign keys tie to its parent, and
-- applications write to those in either order.
CREATE FUNCTION snowflake_private.lock_tied_tables(tbl regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    deadline CONSTANT timestamptz :=
        clock_timestamp() + nullif(current_setting('lock_timeout')::interval, '0');
    locks snowflake_private.lock[] := ARRAY(
        SELECT ('pg_class'::regclass, other, min(oid), false)::snowflake_private.lock
        FROM pg_constraint, unnest(ARRAY[conrelid, confrelid]) AS other
        WHERE contype = 'f' AND tbl IN (conrelid, confrelid) AND other <> tbl AND conparentid = 0
        GROUP BY other);
    busy snowflake_private.lock := ('pg_class'::regclass, tbl, 0, false);
    failures integer := 0;
    is_in_the_way boolean;
BEGIN
    WHILE locks <> '{}' LOOP
        locks := busy || array_remove(locks, busy);
        busy := snowflake_private.take_locks(locks, failures, is_in_the_way, deadline);
        EXIT WHEN busy IS NULL;
        is_in_the_way := snowflake_private.back_off(failures, deadline, busy);
        failures := failures + 1;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_private.lock_tied_tables(regclass) IS
    'locks a table together with those that foreign keys tie to it, if there are any';

-- Converting: whose rights are used.
--
-- The converter reads the catalogs with the caller's rights. Whatever can evaluate a stored
-- expression runs as the owner of that expression instead, in a security-restricted operation.
--
-- The search_path of its functions makes every name that they print qualified. They reach the
-- catalogs through indexes, starting from the keys, and the planner is held to that by OFFSET 0 and
-- by the Makefile's catalog_settings. Sets that are searched often are JSON objects, so that time
-- grows linearly.

CREATE FUNCTION snowflake_private.may_become(role oid)
RETURNS boolean AS 'MODULE_PATHNAME', 'snowflake_may_become'
LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_private.may_become(oid) IS 'whether the caller can act as the role';

CREATE FUNCTION snowflake_private.run_as(role regrole, statements text, search_path text DEFAULT '')
RETURNS text AS 'MODULE_PATHNAME', 'snowflake_run_as'
LANGUAGE C VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_private.run_as(regrole, text, text) IS
    'runs SQL as a role that the caller can act as, and returns its first value';

CREATE FUNCTION snowflake_private.acts_for(owner oid)
RETURNS boolean STABLE STRICT PARALLEL RESTRICTED
RETURN pg_has_role(owner, 'USAGE') AND snowflake_private.may_become(owner);
COMMENT ON FUNCTION snowflake_private.acts_for(oid) IS
    'whether the caller can alter this owner''s objects, and run their code as the owner';

-- Converting: the columns that must hold the new IDs.

CREATE TYPE snowflake_private.finding AS (
    kind text,    -- as in the converters' results, or "blocker"
    object text,
    note text
);
COMMENT ON TYPE snowflake_private.finding IS 'something that the caller of a converter should know';

CREATE TYPE snowflake_private.chosen_column AS (
    rel regclass,
    attname name,
    is_key boolean,     -- it is to get the generator, and not only to be widened
    holds_ids boolean   -- false if only a "*" chose it
);
COMMENT ON TYPE snowflake_private.chosen_column IS 'a column that a converter''s arguments name';

CREATE TYPE snowflake_private.involved_column AS (
    rel regclass,
    attnum smallint,
    attname name,
    label text,
    owner oid,             -- the table's
    type regtype,
    base_type regtype,     -- without domains
    is_narrow boolean,     -- it must be widened
    wide_type regtype,
    holds_ids boolean,
    is_target boolean,     -- it is a key that was asked for
    is_key boolean,        -- it is that, or an inherited copy of one
    target regclass,       -- for a key, the table that was asked for
    is_root boolean,       -- not inherited
    default_oid oid,
    default_text text,
    is_converted boolean,  -- its default makes snowflake IDs
    layout bigint          -- theirs, if the default tells it
);
COMMENT ON TYPE snowflake_private.involved_column IS 'a column that must hold the new IDs';

CREATE FUNCTION snowflake_private.involved_columns(chosen snowflake_private.chosen_column[])
RETURNS snowflake_private.involved_column[]
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
    WITH RECURSIVE reached (rel, attname, target, holds_ids) AS (
        SELECT rel::oid, attname, CASE WHEN is_key THEN rel::oid END, holds_ids FROM unnest(chosen)
        UNION
        SELECT next.*, r.holds_ids
        FROM reached r
        JOIN pg_attribute a ON (a.attrelid, a.attname) = (r.rel, r.attname)
        CROSS JOIN LATERAL (
            SELECT inhrelid, r.attname, r.target FROM pg_inherits WHERE inhparent = r.rel
            UNION ALL  -- an inherited column changes only together with its parent's
            SELECT inhparent, r.attname, NULL FROM pg_inherits WHERE inhrelid = r.rel
            UNION ALL
            SELECT f.attrelid, f.attname, NULL
            FROM pg_depend d
            JOIN pg_constraint c ON (c.tableoid, c.oid, c.confrelid) = (d.classid, d.objid, r.rel)
            CROSS JOIN unnest(c.conkey, c.confkey) AS pair (referring, referred)
            JOIN pg_attribute f ON (f.attrelid, f.attnum) = (c.conrelid, pair.referring)
            WHERE (d.refclassid, d.refobjid, d.refobjsubid) = ('pg_class'::regclass, r.rel, a.attnum)
              AND pair.referred = a.attnum
        ) next
    )
    SELECT coalesce(array_agg(
        (r.rel, a.attnum, a.attname, format('%s.%I', r.rel::regclass, a.attname),
         (SELECT relowner FROM pg_class WHERE oid = r.rel), a.atttypid,
         CASE WHEN a.atttypid < 16384 THEN a.atttypid ELSE snowflake_private.base_type(a.atttypid) END,
         snowflake_private.wide_type(a.atttypid) IS NOT NULL,
         coalesce(snowflake_private.wide_type(a.atttypid), a.atttypid), r.holds_ids, r.is_target,
         r.target IS NOT NULL,
         r.target, a.attinhcount = 0, f.oid, pg_get_expr(f.adbin, f.adrelid), c.generates, c.layout
        )::snowflake_private.involved_column
        ORDER BY NOT r.is_target, r.rel::regclass::text, a.attnum), '{}')
    FROM (SELECT rel, attname, max(target) AS target, bool_or(holds_ids) AS holds_ids,
                 coalesce(bool_or(target = rel), false) AS is_target
          FROM reached GROUP BY 1, 2) r
    JOIN pg_attribute a ON (a.attrelid, a.attname) = (r.rel, r.attname)
    LEFT JOIN pg_attrdef f ON (f.adrelid, f.adnum) = (a.attrelid, a.attnum)
    CROSS JOIN snowflake_private.column_layout(a.attrelid, a.attnum) c
$$;
COMMENT ON FUNCTION snowflake_private.involved_columns(snowflake_private.chosen_column[]) IS
    'the columns, then all that inherit from them or refer to them';

CREATE FUNCTION snowflake_private.column_types(
    columns snowflake_private.involved_column[], narrow boolean, keys boolean)
RETURNS jsonb
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(jsonb_object_agg(rel::oid || '.' || attnum, wide_type::oid::text), '{}')
    FROM unnest(columns) WHERE narrow AND is_narrow OR keys AND is_key
$$;
COMMENT ON FUNCTION
    snowflake_private.column_types(snowflake_private.involved_column[], boolean, boolean) IS
    'the new type of each narrow column or key, under the key "table OID.column number"';

-- Converting: tables and sequences that Citus has copied to other nodes.

CREATE FUNCTION snowflake_private.is_on_citus_nodes(rel regclass)
RETURNS boolean
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF to_regclass('pg_catalog.pg_dist_object') IS NULL THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM pg_dist_object WHERE (classid, objid) = ('pg_class'::regclass, rel));
END
$$;
COMMENT ON FUNCTION snowflake_private.is_on_citus_nodes(regclass) IS
    'whether Citus has copied the relation to its other nodes';

-- Citus cannot alter an identity or a distribution key, or widen a serial. It could widen other columns,
-- but neither the trials nor the check of the result see its shards.
CREATE FUNCTION snowflake_private.check_citus_tables(
    subject text, columns snowflake_private.involved_column[])
RETURNS void
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    reasons text;
BEGIN
    IF to_regclass('pg_catalog.pg_dist_partition') IS NULL THEN
        RETURN;
    END IF;
    SELECT string_agg(format('Column %s %s.', label, reason), E'\n') INTO reasons
    FROM unnest(columns) c
    JOIN pg_catalog.pg_dist_partition ON logicalrelid = rel
    JOIN pg_attribute a ON (a.attrelid, a.attnum) = (c.rel, c.attnum)
    CROSS JOIN LATERAL (SELECT CASE
        WHEN attidentity <> '' AND (is_key OR is_narrow)
            THEN 'is an identity. First drop that with citus.enable_ddl_propagation off, as Citus cannot '
                 'undistribute a table that has one'
        WHEN is_narrow THEN 'must be widened'
        WHEN is_converted OR NOT is_key THEN NULL
        WHEN NOT citus_is_coordinator() THEN 'can be changed only on the coordinator'
        WHEN column_to_column_name(rel, partkey) = a.attname THEN 'is the distribution key'
        END) AS found (reason)
    WHERE reason IS NOT NULL AND is_root;
    IF reasons IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('cannot convert %s while Citus manages its tables', subject), DETAIL = reasons,
            HINT = 'Call undistribute_table(name, cascade_via_foreign_keys => true) for those tables, '
                   'convert, and distribute them again.';
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_private.check_citus_tables(text, snowflake_private.involved_column[]) IS
    'raises an error if a table of Citus needs more than a new default for an ordinary column';

-- Converting: the sequences that fed the keys.

CREATE TYPE snowflake_private.old_sequence AS (
    seq regclass,
    owner_rel regclass,   -- the key that it belongs to, if any
    owner_column name,
    identity "char",      -- as in pg_attribute, or NULL
    is_internal boolean,  -- it is or was an identity's
    other_users text
);
COMMENT ON TYPE snowflake_private.old_sequence IS 'a sequence that feeds a key or belongs to it';

-- A sequence of Citus is left as it is, since an undo could restore only this node's position.
CREATE FUNCTION snowflake_private.old_sequences(columns snowflake_private.involved_column[])
RETURNS SETOF snowflake_private.old_sequence
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
    WITH key AS (SELECT * FROM unnest(columns) WHERE is_key AND NOT is_converted),
    ours (defaults, keys) AS MATERIALIZED (
        SELECT jsonb_object_agg(coalesce(default_oid, 0), true),
               jsonb_object_agg(rel::oid || '.' || attnum, true)
        FROM key
    ), link (seq, owner_rel, owner_column, is_internal) AS (
        SELECT d.objid, k.rel, k.attname, d.deptype = 'i'
        FROM key k JOIN pg_depend d
          ON (d.refclassid, d.refobjid, d.refobjsubid) = ('pg_class'::regclass, k.rel, k.attnum)
        WHERE d.classid = 'pg_class'::regclass
        UNION ALL
        SELECT d.refobjid, NULL, NULL, false
        FROM key k CROSS JOIN LATERAL (
            SELECT refobjid FROM pg_depend
            WHERE (classid, objid) IN (('pg_attrdef'::regclass, k.default_oid),
                                       ('pg_type'::regclass, k.type))  -- a domain's default
              AND refclassid = 'pg_class'::regclass
            OFFSET 0) d
    )
    SELECT seq, CASE WHEN NOT is_shared THEN owner_rel END, owner_column,
           (SELECT nullif(attidentity, '') FROM pg_attribute
            WHERE (attrelid, attname) = (owner_rel, owner_column) AND is_internal),
           is_internal,
           (SELECT string_agg(description, ', ' ORDER BY description) FROM (
                SELECT pg_describe_object(classid, objid, objsubid)
                FROM pg_depend
                WHERE (refclassid, refobjid) = ('pg_class'::regclass, seq)
                  AND NOT (classid = 'pg_attrdef'::regclass AND defaults ? objid::text)
                UNION  -- the column or the extension that owns it
                SELECT pg_describe_object(refclassid, refobjid, refobjsubid)
                FROM pg_depend
                WHERE (classid, objid) = ('pg_class'::regclass, seq) AND deptype <> 'n'
                  AND NOT keys ? (refobjid || '.' || refobjsubid)
                UNION
                SELECT 'the other nodes of Citus' WHERE is_shared
            ) AS other (description))
    FROM ours, (SELECT seq, max(owner_rel::oid) AS owner_rel, max(owner_column)::name AS owner_column,
                       bool_or(is_internal) AS is_internal,
                       snowflake_private.is_on_citus_nodes(seq) AS is_shared
                FROM link JOIN pg_sequence ON seqrelid = seq GROUP BY seq) found
    ORDER BY seq::regclass::text
$$;
COMMENT ON FUNCTION snowflake_private.old_sequences(snowflake_private.involved_column[]) IS
    'the sequences that feed the keys or belong to them, and what else uses them';

CREATE FUNCTION snowflake_private.sequence_text(seq regclass, OUT options text, OUT state text)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    last_value bigint;
    is_called boolean;
BEGIN
    EXECUTE format('SELECT last_value, is_called FROM %s', seq) INTO last_value, is_called;
    SELECT format('INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s %s', seqincrement, seqmin,
                  seqmax, seqstart, seqcache, CASE WHEN seqcycle THEN 'CYCLE' ELSE 'NO CYCLE' END),
           concat(CASE WHEN relpersistence = 'u' OR EXISTS (  -- an identity's starts out like its table
                           SELECT FROM pg_depend JOIN pg_class t ON t.oid = refobjid
                           WHERE (classid, objid, deptype, t.relpersistence) = (c.tableoid, seq, 'i', 'u'))
                       THEN format(' ALTER SEQUENCE %s SET %sLOGGED;', seq,
                                   CASE relpersistence WHEN 'u' THEN 'UN' END) END,
                  snowflake_private.access_text('SEQUENCE', seq::text, relowner, relacl),
                  CASE WHEN is_called OR last_value <> seqstart
                       THEN format(' SELECT pg_catalog.setval(%L, %s, %s);', seq, last_value,
                                   is_called::text) END)
    INTO options, state
    FROM pg_sequence JOIN pg_class c ON oid = seqrelid
    WHERE seqrelid = seq;
END
$$;
COMMENT ON FUNCTION snowflake_private.sequence_text(regclass) IS
    'the options of a sequence, and the statements that restore its owner, grants and value';

-- Converting: what may break although no catalog records that it depends on the keys. All that is
-- narrow gets a note, and guesses from names pick out the suspects. Each reads its catalog once.

CREATE FUNCTION snowflake_private.snake_case(name text)
RETURNS text IMMUTABLE STRICT PARALLEL SAFE
RETURN lower(regexp_replace(name, '([a-z0-9])([A-Z])', '\1_\2', 'g'));
COMMENT ON FUNCTION snowflake_private.snake_case(text) IS 'customer_id for CustomerId';

CREATE FUNCTION snowflake_private.key_names(keys snowflake_private.chosen_column[])
RETURNS jsonb
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
    SELECT coalesce(jsonb_object_agg(name, true), '{}')
    FROM unnest(keys) c JOIN pg_class t ON t.oid = c.rel,
         snowflake_private.snake_case(relname) AS whole,
         unnest(ARRAY[whole, substring(whole FROM '_(.+)$')]) AS plural,  -- or without a prefix
         unnest(ARRAY[plural, rtrim(plural, 's'), regexp_replace(plural, 'es$', ''),
                      regexp_replace(plural, 'ies$', 'y')]) AS stem,
         unnest(ARRAY[stem, stem || '_id', stem || 'id',
                      nullif(snowflake_private.snake_case(c.attname), 'id')]) AS name
    WHERE name IS NOT NULL
$$;
COMMENT ON FUNCTION snowflake_private.key_names(snowflake_private.chosen_column[]) IS
    'the names that a holder of one of the keys is likely to have';

CREATE FUNCTION snowflake_private.is_named_for(name text, key_names jsonb)
RETURNS boolean IMMUTABLE STRICT PARALLEL SAFE
RETURN EXISTS (
    SELECT FROM string_to_array(snowflake_private.snake_case(name), '_') AS words,
                generate_series(1, cardinality(words)) AS first,
                array_to_string(words[first:], '_') AS ending
    WHERE key_names ?| ARRAY[ending, rtrim(ending, 's')]);
COMMENT ON FUNCTION snowflake_private.is_named_for(text, jsonb) IS
    'whether the name ends in one of these, or in its plural';

CREATE FUNCTION snowflake_private.narrow_columns(key_names jsonb, whole_schema regnamespace, known jsonb)
RETURNS TABLE (rel regclass, attname name, type regtype, is_suspect boolean, can_widen boolean)
LANGUAGE sql STABLE PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
    SELECT t.oid, a.attname, a.atttypid,
           -- It cannot hold these IDs if it has a sequence, or refers to another key.
           CASE WHEN a.attname = 'id' OR NOT (is_likely OR name ~ 'id$') OR a.attidentity <> ''
                     OR EXISTS (SELECT FROM pg_constraint
                                WHERE conrelid = t.oid AND contype = 'f' AND a.attnum = ANY (conkey))
                     OR EXISTS (SELECT FROM pg_attrdef WHERE (adrelid, adnum) = (t.oid, a.attnum)
                                  AND (snowflake_private.expression_facts(adbin)).calls_nextval) THEN false
                ELSE is_likely OR t.relnamespace IS NOT DISTINCT FROM whole_schema OR EXISTS (
                    -- A polymorphic reference has a second column that names the table.
                    SELECT FROM pg_attribute s, snowflake_private.snake_case(s.attname) AS sibling
                    WHERE s.attrelid = t.oid AND s.attnum <> a.attnum
                      AND (sibling = 'content_type_id' AND name = 'object_id'
                           OR starts_with(sibling, left(name, -2))
                              AND sibling ~ '_(type|kind|table|class|model)(_id|_name)?$')) END,
           t.relkind IN ('r', 'p') AND snowflake_private.wide_type(a.atttypid) IS NOT NULL
    FROM (SELECT attrelid, attname, attnum, atttypid, attidentity FROM pg_attribute
          WHERE attrelid >= 16384 AND attnum > 0 AND attinhcount = 0
            AND NOT attisdropped AND snowflake_private.is_narrow(atttypid)
            AND NOT known ? (attrelid || '.' || attnum) OFFSET 0) a
    CROSS JOIN LATERAL (
        SELECT oid, relkind, relnamespace FROM pg_class
        WHERE oid = a.attrelid AND relkind IN ('r', 'p', 'f', 'c') AND relpersistence <> 't'
          AND NOT CASE relkind WHEN 'c' THEN snowflake_private.is_in_extension('pg_type'::regclass, reltype)
                               ELSE snowflake_private.is_in_extension(tableoid, oid) END OFFSET 0) t
    CROSS JOIN snowflake_private.snake_case(a.attname) AS name
    CROSS JOIN LATERAL (  -- a single number with a plural name is a count
        SELECT name ~ '(^|_)ids$' OR snowflake_private.is_named_for(name, key_names)
               AND (name !~ '[^su]s$' OR a.atttypid = ANY ('{smallint[], integer[]}'::regtype[]))
        OFFSET 0) AS guess (is_likely)
$$;
COMMENT ON FUNCTION snowflake_private.narrow_columns(jsonb, regnamespace, jsonb) IS
    'every narrow column but the known ones, and whether it seems to hold the keys';

CREATE FUNCTION snowflake_private.function_notes(
    columns snowflake_private.involved_column[], sequences snowflake_private.old_sequence[],
    key_names jsonb)
RETURNS SETOF snowflake_private.finding
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
DECLARE
    tables CONSTANT jsonb := (SELECT jsonb_object_agg(lower(relname), true)
                              FROM unnest(columns) JOIN pg_class ON oid = rel);
    triggers CONSTANT jsonb := (SELECT jsonb_object_agg(tgfoid, true)
                                FROM unnest(columns) JOIN pg_trigger ON tgrelid = rel);
    sequence_names CONSTANT jsonb := (SELECT jsonb_object_agg(lower(relname), true)
                                      FROM unnest(sequences) JOIN pg_class ON oid = seq);
BEGIN
    RETURN QUERY
    SELECT CASE reasons WHEN '' THEN 'narrow' ELSE 'suspect' END, p.oid::regprocedure::text,
           format('Function %s %s.', p.oid::regprocedure,
                  coalesce(nullif(reasons, ''), 'takes, keeps or returns an integer or a smallint'))
    FROM (SELECT * FROM pg_proc
          WHERE oid >= 16384 AND NOT snowflake_private.is_in_extension(tableoid, oid) OFFSET 0) p
    CROSS JOIN lower(coalesce(pg_get_function_sqlbody(p.oid), prosrc)) AS body
    CROSS JOIN LATERAL (
        SELECT ARRAY(SELECT coalesce(word[1], word[2])
                     FROM regexp_matches(body, '"([^"]+)"|(\w+)', 'g') word),
               coalesce(proallargtypes, proargtypes::oid[]) || prorettype OFFSET 0) AS w (words, types)
    CROSS JOIN LATERAL (
        SELECT tables ?| words OR triggers ? p.oid::text,
               words && '{int, int2, int4, integer, smallint}'
                   OR EXISTS (SELECT FROM unnest(types) type WHERE snowflake_private.is_narrow(type)) OFFSET 0
    ) AS facts (uses_tables, is_narrow)
    CROSS JOIN concat_ws(', and ',
        CASE WHEN uses_tables AND is_narrow OR EXISTS (
                  SELECT FROM unnest(proargnames, types) AS argument (name, type)
                  WHERE snowflake_private.is_narrow(type) AND snowflake_private.is_named_for(name, key_names))
             THEN 'may take, keep or return these IDs as integer or smallint' END,
        CASE WHEN sequence_names ?| words THEN 'names the old sequence' END,
        CASE WHEN uses_tables AND words && '{currval, pg_get_serial_sequence}'
             THEN 'looks for a key''s sequence, where it should use RETURNING' END,
        CASE WHEN body ~ '\msnowflake"?\."?\w+"?\s*\(' THEN 'calls pgEdge''s functions' END) AS reasons
    WHERE is_narrow OR reasons <> '';
END
$$;
COMMENT ON FUNCTION snowflake_private.function_notes IS
    'the functions that use a narrow type, or seem to rely on the keys'' old sequences';

CREATE FUNCTION snowflake_private.cast_notes(keys jsonb)
RETURNS SETOF snowflake_private.finding
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
    SELECT DISTINCT 'narrow', snowflake_private.object_name(classid, objid),
           format('There is a cast to integer or smallint in %s. It fails if it meets a new ID.', CASE
               WHEN is_view THEN pg_describe_object('pg_class'::regclass, rel, 0)
               ELSE pg_describe_object(classid, objid, 0) END)
    FROM (SELECT tableoid, oid, adrelid, false, adbin FROM pg_attrdef
          WHERE NOT keys ? (adrelid || '.' || adnum)
          UNION ALL
          SELECT tableoid, oid, 0, false, typdefaultbin FROM pg_type WHERE typtype = 'd'
          UNION ALL
          SELECT tableoid, oid, conrelid, false, conbin FROM pg_constraint WHERE oid >= 16384
          UNION ALL
          SELECT tableoid, oid, tgrelid, false, tgqual FROM pg_trigger WHERE oid >= 16384
          UNION ALL
          SELECT 'pg_class'::regclass, indexrelid, indrelid, false, tree
          FROM pg_index, LATERAL (VALUES (indexprs), (indpred)) AS part (tree) WHERE indexrelid >= 16384
          UNION ALL
          SELECT p.tableoid, oid, polrelid, false, tree
          FROM pg_policy p, LATERAL (VALUES (polqual), (polwithcheck)) AS part (tree)
          UNION ALL
          SELECT r.tableoid, oid, ev_class, rulename = '_RETURN', tree
          FROM pg_rewrite r, LATERAL (VALUES (ev_qual), (ev_action)) AS part (tree) WHERE oid >= 16384
          OFFSET 0
    ) AS stored (classid, objid, rel, is_view, tree)
    WHERE (snowflake_private.expression_facts(tree)).narrows
      AND NOT snowflake_private.is_in_extension('pg_class'::regclass, rel)
      AND NOT snowflake_private.is_in_extension(classid, objid)
$$;
COMMENT ON FUNCTION snowflake_private.cast_notes(jsonb) IS
    'the stored expressions that cast to a narrow type, other than these keys'' defaults';

-- Old dumps have nextval('name'::text), which records no dependency on the sequence.
CREATE FUNCTION snowflake_private.default_notes(
    sequences snowflake_private.old_sequence[], keys jsonb)
RETURNS SETOF snowflake_private.finding
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
    SELECT 'suspect', label, format('The default of %s seems to name sequence %s as text. It fails if that '
                                    'is dropped.', label, seq)
    FROM (SELECT snowflake_private.object_name(tableoid, oid), lower(pg_get_expr(adbin, adrelid))
          FROM pg_attrdef f
          WHERE NOT keys ? (adrelid || '.' || adnum)
            AND (snowflake_private.expression_facts(adbin)).calls_nextval
            AND NOT EXISTS (SELECT FROM pg_depend
                            WHERE (classid, objid, deptype) = (f.tableoid, f.oid, 'n') OFFSET 0)
          OFFSET 0) AS unbound (label, expression),
         LATERAL (SELECT seq FROM unnest(sequences) JOIN pg_class ON oid = seq
                  WHERE strpos(expression, lower(relname)) > 0 OFFSET 0) named
$$;
COMMENT ON FUNCTION snowflake_private.default_notes IS
    'the other defaults that look up an old sequence by its name';

CREATE FUNCTION snowflake_private.publication_notes(columns snowflake_private.involved_column[])
RETURNS SETOF snowflake_private.finding
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
    SELECT 'advice', quote_ident(p.pubname),
           format('Publication %I carries %s. Convert its subscribers first: replication stalls on '
                  'one that cannot store the new IDs.', p.pubname,
                  string_agg(DISTINCT c.rel::text, ', '))
    FROM unnest(columns) c
    JOIN pg_class t ON t.oid = c.rel
    JOIN pg_publication p
      ON p.puballtables
      OR EXISTS (SELECT FROM pg_publication_rel WHERE (prrelid, prpubid) = (c.rel, p.oid))
      OR EXISTS (SELECT FROM pg_publication_namespace
                 WHERE (pnnspid, pnpubid) = (t.relnamespace, p.oid))
    GROUP BY p.pubname
$$;
COMMENT ON FUNCTION snowflake_private.publication_notes(snowflake_private.involved_column[]) IS
    'the publications whose subscribers must be able to store the new IDs';

CREATE FUNCTION snowflake_private.notes(
    columns snowflake_private.involved_column[], sequences snowflake_private.old_sequence[],
    key_names jsonb, whole_schema regnamespace)
RETURNS SETOF snowflake_private.finding
LANGUAGE sql STABLE PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN is_suspect THEN 'suspect' ELSE 'narrow' END, label,
           format(CASE WHEN is_suspect
                       THEN 'Column %s has type %s and no foreign key. If it holds these IDs, widen it.'
                       ELSE 'Column %s stays %s.' END, label, type)
    FROM snowflake_private.narrow_columns(
             key_names, whole_schema, snowflake_private.column_types(columns, narrow => true, keys => true)),
         format('%s.%I', rel, attname) AS label
    UNION ALL SELECT * FROM snowflake_private.function_notes(columns, sequences, key_names)
    UNION ALL SELECT * FROM snowflake_private.cast_notes(
        snowflake_private.column_types(columns, narrow => false, keys => true))
    UNION ALL SELECT * FROM snowflake_private.default_notes(
        sequences, snowflake_private.column_types(columns, narrow => false, keys => true))
    UNION ALL SELECT * FROM snowflake_private.publication_notes(columns)
$$;
COMMENT ON FUNCTION snowflake_private.notes IS
    'the notes on narrow columns, functions, casts and publications';

-- Converting: what the arguments choose.

CREATE FUNCTION snowflake_private.column_named(tbl regclass, col name)
RETURNS name
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    matches CONSTANT name[] := ARRAY(SELECT attname FROM pg_attribute
                                     WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped
                                       AND lower(btrim(col, ' "')) = lower(btrim(attname, ' "')));
BEGIN
    IF NOT EXISTS (SELECT FROM pg_class WHERE oid = tbl AND relkind IN ('r', 'p')) THEN
        RAISE wrong_object_type USING MESSAGE = format('%s is not a table', tbl);
    ELSIF col = ANY (matches) THEN
        RETURN col;
    ELSIF cardinality(matches) = 1 THEN
        RETURN matches[1];
    END IF;
    RAISE undefined_column USING MESSAGE = format('column "%s" of table %s does not exist', col, tbl);
END
$$;
COMMENT ON FUNCTION snowflake_private.column_named(regclass, name) IS
    'the table''s column of that name, in any letter case if only one fits';

CREATE FUNCTION snowflake_private.wanted_layout(bits integer, epoch_ms bigint)
RETURNS bigint
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF bits NOT IN (53, 64) THEN
        RAISE invalid_parameter_value USING MESSAGE = format('bits must be 53 or 64, not %s', bits);
    ELSIF bits = 64 THEN
        PERFORM @extschema@.snowflake_timestamp(0::bigint, epoch_ms);  -- checks the epoch
        RETURN epoch_ms;
    ELSIF epoch_ms <> 1672531200000 THEN
        RAISE invalid_parameter_value USING MESSAGE = '53-bit IDs cannot have a custom epoch',
            DETAIL = 'They always count from 2023-01-01.', HINT = 'Leave out epoch_ms or bits.';
    END IF;
    RETURN -53;
END
$$;
COMMENT ON FUNCTION snowflake_private.wanted_layout(integer, bigint) IS
    'the layout that a converter''s arguments ask for';

CREATE FUNCTION snowflake_private.schema_keys(schema regnamespace, exclude regclass[], bits integer)
RETURNS TABLE (rel regclass, attname name, is_converted boolean, reason_to_leave text)
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
    WITH RECURSIVE candidate AS MATERIALIZED (
        SELECT a.attrelid, a.attname, a.attnum, a.atttypid, a.attinhcount, source.tree
        FROM pg_class t
        JOIN pg_attribute a ON a.attrelid = t.oid AND a.attnum > 0 AND NOT a.attisdropped
        CROSS JOIN LATERAL (SELECT CASE
            WHEN atthasdef THEN (SELECT adbin FROM pg_attrdef WHERE (adrelid, adnum) = (t.oid, a.attnum))
            WHEN atttypid >= 16384 THEN (SELECT typdefaultbin FROM pg_type WHERE oid = a.atttypid) END
            OFFSET 0) AS source (tree)
        WHERE t.relnamespace = schema AND t.relkind IN ('r', 'p')
    ), fed AS (
        SELECT c.*, facts.is_only_nextval
        FROM candidate c, snowflake_private.expression_facts(tree) facts
        WHERE facts.calls_nextval OR tree IS NULL AND EXISTS (
            SELECT FROM pg_depend d JOIN pg_sequence s ON s.seqrelid = d.objid
            WHERE (d.classid, d.refclassid, d.refobjid, d.refobjsubid)
                  = ('pg_class'::regclass, 'pg_class'::regclass, attrelid, attnum) OFFSET 0)
    ), family (root, attname, member) AS (
        SELECT attrelid, attname, attrelid FROM fed WHERE attinhcount = 0
        UNION
        SELECT root, attname, inhrelid FROM family JOIN pg_inherits ON inhparent = member
    ), keyed (names) AS MATERIALIZED (
        -- A column is a key if it is in a primary key, or stands in for one that is missing.
        SELECT jsonb_object_agg(root || '.' || f.attname, true)
        FROM family f JOIN pg_attribute a ON (a.attrelid, a.attname) = (member, f.attname)
        WHERE coalesce(
            (SELECT a.attnum = ANY (conkey) FROM pg_constraint WHERE conrelid = member AND contype = 'p'),
            EXISTS (SELECT FROM pg_depend d
                    JOIN pg_constraint c ON (c.tableoid, c.oid) = (d.classid, d.objid)
                    WHERE (d.refclassid, d.refobjid, d.refobjsubid, c.confrelid)
                          = ('pg_class'::regclass, member, a.attnum, member) OFFSET 0))
    ), covered (names) AS MATERIALIZED (
        SELECT jsonb_object_agg(member || '.' || attname, true) FROM family WHERE member <> root
    )
    SELECT attrelid, attname, false, 'takes its values from a sequence, and is left alone: ' || CASE
        WHEN attrelid = ANY (exclude) THEN 'its table is excluded'
        WHEN snowflake_private.is_in_extension('pg_class'::regclass, attrelid)
            THEN 'it belongs to an extension'
        WHEN attinhcount > 0 THEN 'it is inherited from a column that is not converted here'
        WHEN keyed.names ? (attrelid || '.' || attname) IS NOT TRUE THEN 'it is no key'
        WHEN snowflake_private.base_type(atttypid) <> ALL ('{int2, int4, int8}'::regtype[])
            THEN 'it is no integer'
        WHEN NOT is_only_nextval THEN 'its default does more than call nextval'
        END
    FROM fed, keyed, covered
    WHERE covered.names ? (attrelid || '.' || attname) IS NOT TRUE
    UNION ALL
    SELECT attrelid, attname, true,
           CASE WHEN snowflake_private.bits_of(layout) <> bits
                THEN format('already gets %s-bit IDs, and is left alone',
                            snowflake_private.bits_of(layout)) END
    FROM (SELECT * FROM candidate
          WHERE tree IS NOT NULL AND attinhcount = 0 AND (atttypid = 'bigint'::regtype OR atttypid >= 16384)
          OFFSET 0) wide,  -- each is locked to be read
         snowflake_private.column_layout(attrelid, attnum)
    WHERE generates
$$;
COMMENT ON FUNCTION snowflake_private.schema_keys(regnamespace, regclass[], integer) IS
    'the schema''s columns that get values from a sequence or a generator, and why to leave any alone';

CREATE FUNCTION snowflake_private.name_matches(name text, pattern text)
RETURNS boolean IMMUTABLE STRICT PARALLEL SAFE
RETURN CASE WHEN pattern ^@ '"' THEN name = replace(substr(pattern, 2, length(pattern) - 2), '""', '"')
            ELSE name ILIKE replace(regexp_replace(pattern, '[\\%_]', '\\\&', 'g'), '*', '%') END;
COMMENT ON FUNCTION snowflake_private.name_matches(text, text) IS
    'whether it is the quoted name, or fits the unquoted one in any letter case';

CREATE FUNCTION snowflake_private.widen_entry(entry text, home regnamespace)
RETURNS SETOF snowflake_private.chosen_column
LANGUAGE plpgsql STABLE PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
DECLARE
    part CONSTANT text := '\s*("(?:[^"]|"")+"|[^."\s](?:[^."]*[^."\s])?)\s*';
    parts CONSTANT text[] := regexp_match(entry, format('^(?:%s\.)?%1$s\.%1$s$', part));
    is_pattern CONSTANT boolean := strpos(entry, '*') > 0;
BEGIN
    IF parts IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = format('invalid entry in widen: %L', entry),
            HINT = 'Write table.column, schema.table.column or suspects. A * stands for any name.';
    END IF;

    -- A column that is wide already matches too, so that a second call does nothing.
    RETURN QUERY
    SELECT t.oid::regclass, attname, false, parts[3] <> '*'
    FROM (SELECT oid FROM pg_class
          WHERE relkind IN ('r', 'p') AND oid >= 16384 AND NOT pg_is_other_temp_schema(relnamespace)
            AND relnamespace IN (SELECT oid FROM pg_namespace
                                 WHERE coalesce(snowflake_private.name_matches(nspname, parts[1]),
                                                oid = home))
            AND snowflake_private.name_matches(relname, parts[2]) OFFSET 0) t
    CROSS JOIN LATERAL (
        SELECT attname, atttypid FROM pg_attribute
        WHERE attrelid = t.oid AND attnum > 0 AND snowflake_private.name_matches(attname, parts[3])
        OFFSET 0) a
    WHERE CASE WHEN is_pattern THEN atttypid ELSE snowflake_private.base_type(atttypid) END
          = ANY ('{smallint, integer, bigint, smallint[], integer[], bigint[]}'::regtype[])
      AND NOT (is_pattern AND snowflake_private.is_in_extension('pg_class'::regclass, t.oid));
    IF NOT FOUND THEN
        RAISE undefined_column USING MESSAGE = format('%L in widen matches no integer column', entry),
            HINT = CASE WHEN parts[1] IS NULL
                        THEN format('For a table outside schema %s, write schema.table.column.', home)
                        ELSE 'Only the columns of tables can be widened.' END;
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_private.widen_entry(text, regnamespace) IS
    'the integer columns and arrays that an entry of "widen" matches';

-- Takes either a schema or a column.
CREATE FUNCTION snowflake_private.choose(
    schema regnamespace, tbl regclass, col name, exclude regclass[], widen text[], bits integer,
    OUT chosen snowflake_private.chosen_column[],
    OUT keys snowflake_private.chosen_column[],  -- with those that are converted already
    OUT skipped snowflake_private.finding[])
LANGUAGE plpgsql STABLE PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
DECLARE
    wrong record;
    entry text;
BEGIN
    IF schema IS NULL THEN
        chosen := ARRAY[(tbl, snowflake_private.column_named(tbl, col), true, true)];
        keys := chosen;
    ELSE
        SELECT coalesce(array_agg(key) FILTER (WHERE reason_to_leave IS NULL AND NOT is_converted), '{}'),
               coalesce(array_agg(key) FILTER (WHERE reason_to_leave IS NULL), '{}'),
               array_agg(('skipped', label, format('Column %s %s.', label, reason_to_leave)
                         )::snowflake_private.finding
                         ORDER BY label) FILTER (WHERE reason_to_leave IS NOT NULL)
        INTO chosen, keys, skipped
        FROM (SELECT *, (rel, attname, true, true)::snowflake_private.chosen_column AS key,
                     format('%s.%I', rel, attname) AS label
              FROM snowflake_private.schema_keys(schema, exclude, bits)) found;
    END IF;

    FOR wrong IN
        SELECT rel, format('it is no table of schema %s', schema) AS reason
        FROM unnest(exclude) rel LEFT JOIN pg_class ON oid = rel
        WHERE (relnamespace = schema AND relkind IN ('r', 'p')) IS NOT TRUE
        UNION ALL
        SELECT rel, format('it inherits its key from %s', target)
        FROM unnest(CASE WHEN exclude <> '{}' THEN snowflake_private.involved_columns(chosen) END)
        WHERE is_key AND rel = ANY (exclude)
    LOOP
        RAISE invalid_parameter_value
            USING MESSAGE = format('cannot exclude %s: %s', coalesce(wrong.rel::text, 'NULL'), wrong.reason);
    END LOOP;

    FOREACH entry IN ARRAY widen LOOP
        IF entry ~* '^\s*suspects\s*$' THEN
            chosen := chosen || ARRAY(SELECT (rel, attname, false, true)::snowflake_private.chosen_column
                                      FROM snowflake_private.narrow_columns(
                                          snowflake_private.key_names(keys), schema, '{}')
                                      WHERE is_suspect AND can_widen);
        ELSE
            chosen := chosen || ARRAY(SELECT snowflake_private.widen_entry(
                entry, coalesce(schema, (SELECT relnamespace FROM pg_class WHERE oid = tbl))));
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_private.choose(regnamespace, regclass, name, regclass[], text[], integer) IS
    'the columns to convert or widen, the keys, and the notes on those that are left alone';

-- Converting: what its statements and undos call where SQL has no command. Each needs the rights
-- that ALTER TABLE needs.

CREATE FUNCTION snowflake_private.alter_types(
    statement text, tables regclass[], generated text[], expressions text[])
RETURNS void AS 'MODULE_PATHNAME', 'snowflake_alter_types'
LANGUAGE C VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_private.alter_types(text, regclass[], text[], text[]) IS
    'alters the types of columns that generated ones read, unless a stored value would then be wrong';

CREATE FUNCTION snowflake_private.release_sequence(seq regclass)
RETURNS void AS 'MODULE_PATHNAME', 'snowflake_release_sequence'
LANGUAGE C VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_private.release_sequence(regclass) IS
    'makes a sequence that is left over from an identity column an ordinary owned one';

-- PostgreSQL makes up the names of the parts that the rest of these look for.
CREATE FUNCTION snowflake_private.rename_index(partition regclass, parent_index regclass, name name)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    child CONSTANT pg_class := (
        SELECT c FROM pg_index JOIN pg_inherits ON inhrelid = indexrelid JOIN pg_class c ON c.oid = indexrelid
        WHERE (indrelid, inhparent) = (partition, parent_index) AND relname <> name);
    sibling CONSTANT regclass := (
        SELECT oid FROM pg_class
        WHERE (relname, relnamespace) = (name, child.relnamespace)
          AND relispartition AND relkind IN ('i', 'I'));
BEGIN
    IF sibling IS NOT NULL THEN  -- it has yet to get its own name back
        EXECUTE format('ALTER INDEX %s RENAME TO %I', sibling, 'snowflake_' || sibling::oid);
    END IF;
    IF child.oid IS NOT NULL THEN
        EXECUTE format('ALTER INDEX %s RENAME TO %I', child.oid::regclass, name);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_private.rename_index(regclass, regclass, name) IS
    'gives that name to the partition''s part of the index';

CREATE FUNCTION snowflake_private.constraint_body(object oid)
RETURNS text STABLE STRICT PARALLEL RESTRICTED
RETURN regexp_replace(pg_get_constraintdef(object), ' NOT VALID$', '');
COMMENT ON FUNCTION snowflake_private.constraint_body(oid) IS
    'what a constraint has in common with its inherited copies';

CREATE FUNCTION snowflake_private.rename_inherited(object oid, name name)
RETURNS void AS 'MODULE_PATHNAME', 'snowflake_rename_inherited'
LANGUAGE C VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_private.rename_inherited(oid, name) IS
    'renames an inherited foreign key or NOT NULL constraint';

CREATE FUNCTION snowflake_private.rename_constraint(child regclass, body text, name name)
RETURNS void
LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT snowflake_private.rename_inherited(oid, name)
    FROM (SELECT oid, conname FROM pg_constraint
          WHERE conrelid = child AND NOT conislocal AND snowflake_private.constraint_body(oid) = body
          ORDER BY conname <> name LIMIT 1) found
    WHERE conname <> name
$$;
COMMENT ON FUNCTION snowflake_private.rename_constraint(regclass, text, name) IS
    'gives that name to the inherited constraint with this body';

CREATE FUNCTION snowflake_private.set_trigger_state(
    rel regclass, constrained regclass, body text, function regproc, state "char")
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE (SELECT format('ALTER TABLE ONLY %s %s', rel,
                           string_agg(format('%s TRIGGER %I', snowflake_private.state_text(state), tgname),
                                      ', '))
             FROM pg_trigger JOIN pg_constraint k ON k.oid = tgconstraint
             WHERE (tgrelid, tgfoid, conrelid) = (rel, function, constrained)
               AND snowflake_private.constraint_body(k.oid) = body);
END
$$;
COMMENT ON FUNCTION snowflake_private.set_trigger_state(regclass, regclass, text, regproc, "char") IS
    'disables one of the triggers of the constraint with this body, or changes when it fires';

-- Converting: the SQL that removes an object, and that puts it back as it was.

CREATE TYPE snowflake_private.definition AS (
    owner oid,
    schema oid,       -- where it is created, if that takes a privilege
    remove text,
    restore text,     -- NULL if it cannot be put back
    attributes text,  -- the statements after that, which evaluate nothing
    query text        -- for trial()
);
COMMENT ON TYPE snowflake_private.definition IS 'how to remove an object and put it back';

CREATE FUNCTION snowflake_private.role_text(role oid)
RETURNS text STABLE PARALLEL RESTRICTED
RETURN coalesce(nullif(role, 0)::regrole::text, 'PUBLIC');
COMMENT ON FUNCTION snowflake_private.role_text(oid) IS 'a grantee as GRANT spells it';

-- A grant by another role than the owner has to be made by that role again.
CREATE FUNCTION snowflake_private.grants_text(acl aclitem[], owner oid, target text, col text)
RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT string_agg(CASE WHEN grantor = owner THEN grant_text
                           ELSE format(' SELECT snowflake_private.run_as(%L, %L);', grantor::regrole,
                                       ltrim(grant_text)) END, '' ORDER BY place)
    FROM (SELECT grantor, min(ordinality) AS place,
                 format(' GRANT %s ON %s TO %s%s;', string_agg(privilege_type || col, ', '), target,
                        snowflake_private.role_text(grantee),
                        CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) AS grant_text
          FROM aclexplode(acl) WITH ORDINALITY GROUP BY grantor, grantee, is_grantable) g
$$;
COMMENT ON FUNCTION snowflake_private.grants_text(aclitem[], oid, text, text) IS
    'the statements that grant these privileges';

CREATE FUNCTION snowflake_private.access_text(kind text, name text, owner oid, acl aclitem[])
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    code CONSTANT "char" := CASE kind WHEN 'ROUTINE' THEN 'f' WHEN 'SEQUENCE' THEN 's' ELSE 'r' END;
    target CONSTANT text := CASE WHEN kind LIKE '%VIEW' THEN 'TABLE' ELSE kind END || ' ' || name;
    -- The new object starts with its creator's default privileges, which the old one may have lacked.
    by_default CONSTANT text := (
        SELECT string_agg(DISTINCT snowflake_private.role_text(grantee), ', ')
        FROM pg_default_acl LEFT JOIN aclexplode(defaclacl) ON true
        WHERE (pg_get_userbyid(defaclrole) = current_user OR defaclrole = owner)
          AND lower(defaclobjtype::text) = code::text);
    owned CONSTANT text := format(' ALTER %s %s OWNER TO %s;', kind, name, owner::regrole);
BEGIN
    IF acl IS NULL AND by_default IS NULL THEN
        RETURN owned;
    END IF;
    RETURN concat(owned,
                  format(' REVOKE ALL ON %s FROM %s;', target,
                         concat_ws(', ', 'PUBLIC', owner::regrole, by_default)),
                  snowflake_private.grants_text(coalesce(acl, acldefault(code, owner)), owner, target, ''));
END
$$;
COMMENT ON FUNCTION snowflake_private.access_text(text, text, oid, aclitem[]) IS
    'the statements that give a new object this owner and these privileges';

-- Few objects have any, so this starts from the comments and not from the objects.
CREATE FUNCTION snowflake_private.comments_texts(objects text[])
RETURNS jsonb
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
    WITH remark (classid, objid, objsubid, command, words, whose) AS (
        SELECT classoid, objoid, objsubid, ' COMMENT ON %s %s IS %L;', description, NULL
        FROM pg_description WHERE objoid >= 16384
        UNION ALL
        SELECT classoid, objoid, objsubid, ' SECURITY LABEL FOR %4$I ON %1$s %s IS %L;', label, provider
        FROM pg_seclabel WHERE objoid >= 16384
        UNION ALL
        SELECT classid, objid, 0, ' ALTER %s %s DEPENDS ON EXTENSION %4$I;', NULL, extname
        FROM pg_extension e JOIN pg_depend ON (refclassid, refobjid, deptype) = (e.tableoid, e.oid, 'x')
    ), wanted AS MATERIALIZED (
        -- A view stands for its row type and its rule, and an index or a trigger for its constraint.
        SELECT r.*, key FROM remark r, LATERAL (
            SELECT r.classid || '.' || r.objid
            UNION ALL
            SELECT refclassid || '.' || refobjid FROM pg_depend d
            WHERE r.classid = ANY ('{pg_type, pg_rewrite, pg_constraint}'::regclass[])
              AND (d.classid, d.objid, deptype) = (r.classid, r.objid, 'i') AND refclassid <> r.classid
            UNION ALL
            SELECT 'pg_class'::regclass::oid || '.' || conindid FROM pg_constraint
            WHERE r.classid = 'pg_constraint'::regclass AND oid = r.objid AND contype IN ('p', 'u', 'x')
            OFFSET 0) AS whole (key)
        WHERE (SELECT jsonb_object(objects, objects)) ? key)
    SELECT jsonb_object_agg(key, statements) FROM (
        SELECT key, string_agg(
            format(command,
                   CASE WHEN objsubid > 0 THEN 'COLUMN' WHEN o.type = 'statistics object' THEN 'STATISTICS'
                        WHEN o.type = 'table constraint' THEN 'CONSTRAINT' ELSE upper(o.type) END,
                   o.identity, words, whose), '' ORDER BY classid, objsubid, command, whose) AS statements
        FROM wanted, pg_identify_object(classid, objid, objsubid) o GROUP BY key) found
$$;
COMMENT ON FUNCTION snowflake_private.comments_texts(text[]) IS
    'for each "catalog OID.OID", the statements that restore its comments, labels and ties to extensions';

CREATE FUNCTION snowflake_private.options_text(options text[], prefix text)
RETURNS text STABLE STRICT PARALLEL RESTRICTED
RETURN (SELECT string_agg(format('%s%I = %L', prefix, option_name, option_value), ', ')
        FROM pg_options_to_table(options) WHERE NOT option_name ^@ 'pg_');
COMMENT ON FUNCTION snowflake_private.options_text(text[], text) IS
    'stored options as SQL, without those that the server keeps for itself';

CREATE FUNCTION snowflake_private.storage_text(storage "char", compression "char", prefix text)
RETURNS text IMMUTABLE PARALLEL SAFE
RETURN concat(
    prefix || 'SET STORAGE ' || CASE storage WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL'
                                             WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED' END || ';',
    prefix || 'SET COMPRESSION ' || CASE compression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END || ';');
COMMENT ON FUNCTION snowflake_private.storage_text("char", "char", text) IS
    'the statements that set how a column is stored';

CREATE FUNCTION snowflake_private.state_text(state "char")
RETURNS text IMMUTABLE PARALLEL SAFE
RETURN CASE state WHEN 'D' THEN 'DISABLE' WHEN 'R' THEN 'ENABLE REPLICA' WHEN 'A' THEN 'ENABLE ALWAYS' END;
COMMENT ON FUNCTION snowflake_private.state_text("char") IS
    'how to give a trigger or a rule this state, or NULL for the usual one';

CREATE FUNCTION snowflake_private.view_definition(rel regclass, OUT d snowflake_private.definition)
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
DECLARE
    c CONSTANT pg_class := (SELECT pg_class FROM pg_class WHERE oid = rel);
    kind CONSTANT text := CASE c.relkind WHEN 'v' THEN 'VIEW' ELSE 'MATERIALIZED VIEW' END;
BEGIN
    IF c.relpersistence = 't' THEN
        RETURN;
    END IF;
    d.owner := c.relowner;
    d.schema := c.relnamespace;
    d.remove := format('DROP %s %s;', kind, rel);
    d.query := rtrim(pg_get_viewdef(rel), ';');
    d.restore := concat(
        format('CREATE %s %s', kind, rel),
        (SELECT format(' USING %I', amname) FROM pg_am WHERE oid = c.relam),
        ' WITH (' || nullif(concat_ws(', ', snowflake_private.options_text(c.reloptions, ''),
            (SELECT snowflake_private.options_text(reloptions, 'toast.') FROM pg_class
             WHERE oid = c.reltoastrelid)), '') || ')',
        ' AS', d.query, CASE c.relkind WHEN 'm' THEN ' WITH NO DATA' END, ';');
    d.attributes := concat(
        (SELECT format(' ALTER %s %s SET TABLESPACE %I;', kind, rel, spcname)
         FROM pg_tablespace WHERE oid = c.reltablespace),
        snowflake_private.access_text(kind, rel::text, c.relowner, c.relacl),
        (SELECT format(' REVOKE ALL ON TYPE %s FROM PUBLIC, %s;', rel, c.relowner::regrole)
                || coalesce(snowflake_private.grants_text(typacl, c.relowner, 'TYPE ' || rel, ''), '')
         FROM pg_type WHERE oid = c.reltype AND typacl IS NOT NULL),
        (SELECT string_agg(concat(
             snowflake_private.grants_text(attacl, c.relowner, rel::text, format(' (%I)', attname)),
             alter_column || 'SET (' || snowflake_private.options_text(attoptions, '') || ');',
             alter_column || 'SET STATISTICS ' || nullif(attstattarget, -1) || ';',
             snowflake_private.storage_text(nullif(attstorage, typstorage), attcompression, alter_column)),
             '' ORDER BY attnum)
         FROM pg_attribute JOIN pg_type t ON t.oid = atttypid,
              format(' ALTER %s %s ALTER COLUMN %I ', kind, rel, attname) AS alter_column
         WHERE attrelid = rel AND attnum > 0 AND (attacl IS NOT NULL OR c.relkind = 'm')));
END
$$;
COMMENT ON FUNCTION snowflake_private.view_definition(regclass) IS 'that of a view or a materialized view';

-- A partition's part of an index comes and goes with its parent, and starts out like it.
CREATE FUNCTION snowflake_private.index_definition(rel regclass, OUT d snowflake_private.definition)
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
DECLARE
    c CONSTANT pg_class := (SELECT pg_class FROM pg_class WHERE oid = rel);
    i CONSTANT pg_index := (SELECT pg_index FROM pg_index WHERE indexrelid = rel);
    tbl CONSTANT regclass := i.indrelid;
    key CONSTANT oid := (SELECT refobjid FROM pg_depend
                         WHERE (classid, objid, deptype) = ('pg_class'::regclass, rel, 'i'));
    top pg_class;
BEGIN
    d.owner := c.relowner;
    d.restore := '';
    IF NOT (i.indisprimary OR c.relispartition) THEN  -- a primary key takes any integer
        d.query := format('SELECT %s FROM ONLY %s', concat_ws(', ',
            (SELECT string_agg(pg_get_indexdef(rel, n, false), ', ')
             FROM generate_series(1, i.indnkeyatts) n),
            pg_get_expr(i.indpred, tbl)), tbl);
    END IF;

    IF c.relispartition THEN
        top := (SELECT pg_class FROM pg_class WHERE oid = pg_partition_root(rel));
        IF c.relname <> (SELECT relname || '_pkey' FROM pg_class WHERE oid = tbl) OR NOT i.indisprimary THEN
            d.attributes := format(' SELECT snowflake_private.rename_index(%L, %L, %L);', tbl,
                                   (SELECT inhparent::regclass FROM pg_inherits WHERE inhrelid = rel),
                                   c.relname);
        END IF;
        IF c.reloptions IS DISTINCT FROM top.reloptions THEN
            d.attributes := concat(
                d.attributes,
                (SELECT ' ALTER INDEX ' || rel || ' RESET (' || string_agg(quote_ident(option_name), ', ')
                        || ');' FROM pg_options_to_table(top.reloptions)),
                ' ALTER INDEX ' || rel || ' SET ('
                    || snowflake_private.options_text(c.reloptions, '') || ');');
        END IF;
    ELSIF key IS NOT NULL THEN  -- only an exclusion constraint can have expressions
        IF i.indisexclusion THEN
            SELECT remove, restore INTO d.remove, d.restore FROM snowflake_private.constraint_definition(key);
        END IF;
    ELSE
        d.schema := c.relnamespace;
        d.remove := format('DROP INDEX %s;', rel);
        d.restore := replace(pg_get_indexdef(rel), format('INDEX %I ON ONLY ', c.relname),
                             format('INDEX %I ON ', c.relname)) || ';';
    END IF;

    d.attributes := concat(
        d.attributes,
        (SELECT format(' ALTER INDEX %s SET TABLESPACE %I;', rel, spcname) FROM pg_tablespace
         WHERE (c.reltablespace <> 0 OR top.reltablespace <> 0)
           AND oid = coalesce(nullif(c.reltablespace, 0), (SELECT dattablespace FROM pg_database
                                                           WHERE datname = current_database()))),
        CASE WHEN i.indisclustered THEN format(' ALTER TABLE ONLY %s CLUSTER ON %I;', tbl, c.relname) END,
        CASE WHEN i.indisreplident
             THEN format(' ALTER TABLE ONLY %s REPLICA IDENTITY USING INDEX %I;', tbl, c.relname) END,
        (SELECT string_agg(format(' ALTER INDEX %s ALTER COLUMN %s SET STATISTICS %s;', rel, attnum,
                                  coalesce(attstattarget, -1)), '' ORDER BY attnum)
         FROM pg_attribute a  -- a partitioned index passes its targets on
         WHERE attrelid = rel AND (attstattarget >= 0 OR EXISTS (
                   SELECT FROM pg_inherits JOIN pg_attribute p ON p.attrelid = inhparent
                   WHERE inhrelid = rel AND p.attnum = a.attnum AND p.attstattarget >= 0))));
END
$$;
COMMENT ON FUNCTION snowflake_private.index_definition(regclass) IS
    'that of an index, or of the constraint that it belongs to';

CREATE FUNCTION snowflake_private.constraint_definition(object oid, OUT d snowflake_private.definition)
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
DECLARE
    k CONSTANT pg_constraint := (SELECT pg_constraint FROM pg_constraint WHERE oid = object);
    tbl CONSTANT regclass := k.conrelid;
    parent pg_constraint;
BEGIN
    IF k.conrelid = 0 OR k.contype = 't' THEN  -- a domain's, or a trigger's
        RETURN;
    END IF;
    d.owner := (SELECT relowner FROM pg_class WHERE oid = tbl);
    d.restore := '';
    IF k.conislocal THEN
        d.remove := format('ALTER TABLE %s DROP CONSTRAINT %I;', tbl, k.conname);
        d.restore := format('ALTER TABLE %s ADD CONSTRAINT %I %s;', tbl, k.conname,
                            pg_get_constraintdef(object));
        d.query := 'SELECT ' || pg_get_expr(k.conbin, tbl) || ' FROM ONLY ' || tbl;
    ELSIF k.contype IN ('c', 'f', 'n') THEN
        -- It comes back as a copy of the constraint that it inherits from.
        WITH RECURSIVE up (rel, depth) AS (
            SELECT tbl::oid, 0 UNION ALL
            SELECT inhparent, depth + 1 FROM up JOIN pg_inherits ON inhrelid = rel)
        SELECT p.* INTO parent FROM up JOIN pg_constraint p ON (p.conrelid, p.contype) = (rel, k.contype)
        WHERE p.conislocal
          AND snowflake_private.constraint_body(p.oid) = snowflake_private.constraint_body(object)
          AND (k.contype <> 'c' OR p.conname = k.conname)
        ORDER BY p.conname <> k.conname, depth LIMIT 1;
        d.restore := concat_ws(' ',
            CASE WHEN parent.conname <> k.conname
                 THEN format('SELECT snowflake_private.rename_constraint(%L, %L, %L);', tbl,
                             snowflake_private.constraint_body(object), k.conname) END,
            CASE WHEN k.convalidated AND NOT parent.convalidated
                 THEN format('ALTER TABLE %s VALIDATE CONSTRAINT %I;', tbl, k.conname) END);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_private.constraint_definition(oid) IS 'that of a table''s constraint';

CREATE FUNCTION snowflake_private.function_definition(
    routine regprocedure, must_go boolean, OUT d snowflake_private.definition)
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
DECLARE
    p CONSTANT pg_proc := (SELECT pg_proc FROM pg_proc WHERE oid = routine);
    body CONSTANT text := pg_get_function_sqlbody(routine);
BEGIN
    IF p.prokind = 'a' OR p.pronamespace = pg_my_temp_schema() OR pg_is_other_temp_schema(p.pronamespace) THEN
        RETURN;
    END IF;
    d.owner := p.proowner;
    d.schema := p.pronamespace;
    d.query := rtrim(pg_get_functiondef(routine), E'\n');
    d.restore := d.query || ';';
    IF must_go THEN
        d.remove := format('DROP ROUTINE %s;', routine);
        d.attributes := snowflake_private.access_text('ROUTINE', routine::text, p.proowner, p.proacl);
    ELSE
        -- The same body as a string depends on nothing, so whatever calls the function can stay.
        d.remove := format('%sAS %L;', left(d.query, -length(body)),
                           CASE WHEN body LIKE 'RETURN%' THEN 'SELECT' || substr(body, 7)
                                ELSE left(substr(body, length('BEGIN ATOMIC ')), -length('END')) END);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_private.function_definition(regprocedure, boolean) IS
    'that of a function, which is only freed from what its body reads unless it must go';

CREATE FUNCTION snowflake_private.part_definition(
    class regclass, object oid, OUT d snowflake_private.definition)
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
DECLARE
    rel regclass;
    identity CONSTANT text := (pg_identify_object(class, object, 0)).identity;
BEGIN
    CASE class
    WHEN 'pg_rewrite'::regclass THEN
        SELECT ev_class, format('DROP RULE %s;', identity), pg_get_ruledef(oid), pg_get_ruledef(oid),
               ' ALTER TABLE ' || ev_class::regclass || ' ' || snowflake_private.state_text(ev_enabled)
                   || ' RULE ' || quote_ident(rulename) || ';'
        INTO rel, d.remove, d.restore, d.query, d.attributes FROM pg_rewrite WHERE oid = object;

    WHEN 'pg_trigger'::regclass THEN
        -- A partition's copy comes and goes with its parent's, and a constraint's with the constraint.
        SELECT tgrelid, CASE WHEN is_own THEN format('DROP TRIGGER %s;', identity) END,
               CASE WHEN is_own THEN pg_get_triggerdef(oid) || ';' ELSE '' END,
               CASE WHEN is_own THEN pg_get_triggerdef(oid) END,
               CASE WHEN tgisinternal THEN
                   (SELECT format(' SELECT snowflake_private.set_trigger_state(%L, %L, %L, %L, %L);',
                                  tgrelid::regclass, conrelid::regclass,
                                  snowflake_private.constraint_body(oid), tgfoid::regproc, tgenabled)
                    FROM pg_constraint WHERE oid = tgconstraint)
               ELSE ' ALTER TABLE ONLY ' || tgrelid::regclass || ' '
                    || snowflake_private.state_text(tgenabled)
                    || ' TRIGGER ' || quote_ident(tgname) || ';' END
        INTO rel, d.remove, d.restore, d.query, d.attributes
        FROM pg_trigger, LATERAL (SELECT tgparentid = 0 AND NOT tgisinternal) AS t (is_own)
        WHERE oid = object;

    WHEN 'pg_policy'::regclass THEN
        SELECT polrelid, format('DROP POLICY %s;', identity),
               format('CREATE POLICY %s AS %s FOR %s TO %s%s%s;', identity,
                      CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
                      '{"r": "SELECT", "a": "INSERT", "w": "UPDATE", "d": "DELETE", "*": "ALL"}'::jsonb
                          ->> polcmd::text,
                      (SELECT string_agg(snowflake_private.role_text(r), ', ') FROM unnest(polroles) r),
                      ' USING (' || visible || ')', ' WITH CHECK (' || allowed || ')'),
               format('SELECT %s FROM %s', concat_ws(', ', visible, allowed), polrelid::regclass)
        INTO rel, d.remove, d.restore, d.query
        FROM pg_policy, pg_get_expr(polqual, polrelid) AS visible,
             pg_get_expr(polwithcheck, polrelid) AS allowed
        WHERE oid = object;

    WHEN 'pg_attrdef'::regclass THEN  -- alter_types() sees to a generated column
        SELECT adrelid, CASE attgenerated WHEN '' THEN alter_column || 'DROP DEFAULT;' END,
               CASE attgenerated WHEN '' THEN format('%sSET DEFAULT %s;', alter_column, expression)
                    ELSE '' END,
               format('SELECT %s FROM ONLY %s', expression, adrelid::regclass)
        INTO rel, d.remove, d.restore, d.query
        FROM pg_attrdef f JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum),
             pg_get_expr(adbin, adrelid) AS expression,
             format('ALTER TABLE ONLY %s ALTER COLUMN %I ', adrelid::regclass, attname) AS alter_column
        WHERE f.oid = object;

    WHEN 'pg_statistic_ext'::regclass THEN
        SELECT stxowner, stxnamespace, format('DROP STATISTICS %s;', identity),
               pg_get_statisticsobjdef(oid) || ';',
               concat(format(' ALTER STATISTICS %s OWNER TO %s;', identity, stxowner::regrole),
                      ' ALTER STATISTICS ' || identity || ' SET STATISTICS '
                          || nullif(stxstattarget, -1) || ';'),
               format('SELECT %s FROM ONLY %s',
                      array_to_string(pg_get_statisticsobjdef_expressions(oid), ', '),
                      stxrelid::regclass)
        INTO d.owner, d.schema, d.remove, d.restore, d.attributes, d.query
        FROM pg_statistic_ext WHERE oid = object;

    WHEN 'pg_publication_rel'::regclass THEN
        SELECT pubowner,
               format('ALTER PUBLICATION %I DROP TABLE ONLY %s;', pubname, prrelid::regclass),
               format('ALTER PUBLICATION %I ADD TABLE ONLY %s%s%s;', pubname, prrelid::regclass,
                      (SELECT ' (' || string_agg(quote_ident(attname), ', ' ORDER BY attnum) || ')'
                       FROM pg_attribute WHERE attrelid = prrelid AND attnum = ANY (prattrs)),
                      ' WHERE (' || pg_get_expr(prqual, prrelid) || ')'),
               format('SELECT %s FROM %s', pg_get_expr(prqual, prrelid), prrelid::regclass)
        INTO d.owner, d.remove, d.restore, d.query
        FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid WHERE r.oid = object;

    ELSE
    END CASE;
    d.owner := coalesce(d.owner, (SELECT relowner FROM pg_class WHERE oid = rel));
END
$$;
COMMENT ON FUNCTION snowflake_private.part_definition(regclass, oid) IS
    'that of a rule, trigger, policy, default or other part of a table';

-- Converting: what must make way for the widening, and in which order.

CREATE TYPE snowflake_private.reached AS (
    classid oid,
    objid oid,
    depth integer,       -- greater than that of each dependent that it needs
    must_go boolean,     -- false for a function that can stay without its body
    is_rebuilt boolean   -- ALTER TYPE itself can drop it and create it again
);
COMMENT ON TYPE snowflake_private.reached IS 'an object that depends on a narrow column';

CREATE TYPE snowflake_private.dependent AS (
    classid oid,
    objid oid,
    depth integer,
    label text,
    identity text,
    is_rebuilt boolean,  -- ALTER TYPE rebuilds it, so only the undo uses "remove" and "restore"
    actor oid,           -- who restores it, if the caller must not
    owner oid,
    schema oid,
    remove text,
    restore text,
    attributes text,
    query text
);
COMMENT ON TYPE snowflake_private.dependent IS 'such an object, with its definition';

CREATE FUNCTION snowflake_private.reached_objects(columns snowflake_private.involved_column[])
RETURNS snowflake_private.reached[]
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
    -- The walk starts at the narrow columns, and goes on from each object that has to be dropped. A
    -- view stands for its defining rule. The limit on the depth only ends a walk around a cycle.
    WITH RECURSIVE reached (classid, objid, attnum, depth, must_go, is_rebuilt) AS (
        SELECT 'pg_class'::regclass::oid, rel::oid, attnum::integer, 0, true, true
        FROM unnest(columns) WHERE is_narrow
        UNION
        SELECT next.classid, next.objid, NULL, r.depth + 1, next.must_go, r.is_rebuilt AND next.is_rebuilt
        FROM reached r CROSS JOIN LATERAL (
            SELECT CASE WHEN view IS NULL THEN d.classid ELSE 'pg_class'::regclass END,
                   coalesce(view, d.objid),
                   CASE d.classid WHEN 'pg_proc'::regclass THEN r.classid <> 'pg_class'::regclass
                                  WHEN 'pg_class'::regclass THEN d.objsubid = 0
                                  ELSE true END,
                   d.classid = ANY ('{pg_class, pg_constraint, pg_attrdef}'::regclass[])
            FROM pg_depend d
            CROSS JOIN LATERAL (SELECT (
                SELECT ev_class FROM pg_rewrite
                WHERE d.classid = 'pg_rewrite'::regclass AND (oid, rulename) = (d.objid, '_RETURN'))
                OFFSET 0) AS w (view)
            WHERE (d.refclassid, d.refobjid) = (r.classid, r.objid)
              AND view IS DISTINCT FROM r.objid AND (r.depth > 0 OR d.refobjsubid = r.attnum)
              AND CASE d.classid
                  -- A column keeps its own default and sequence, and a matview gets a new TOAST table.
                  WHEN 'pg_attrdef'::regclass THEN r.depth > 0 OR d.deptype = 'n'
                  WHEN 'pg_class'::regclass THEN d.objid <> r.objid AND NOT EXISTS (
                      SELECT FROM pg_class WHERE oid = d.objid AND relkind IN ('S', 't'))
                  WHEN 'pg_constraint'::regclass THEN d.deptype <> 'i' OR r.classid = d.classid
                  WHEN 'pg_trigger'::regclass THEN r.classid <> 'pg_constraint'::regclass OR EXISTS (
                      SELECT FROM pg_trigger WHERE oid = d.objid AND tgenabled <> 'O')
                  ELSE true END
            OFFSET 0) AS next (classid, objid, must_go, is_rebuilt)
        WHERE r.must_go AND r.depth < 5000
    )
    SELECT coalesce(array_agg((classid, objid, depth, must_go, is_rebuilt)::snowflake_private.reached), '{}')
    FROM (SELECT classid, objid, max(depth) AS depth, bool_or(must_go) AS must_go,
                 bool_and(is_rebuilt) AS is_rebuilt
          FROM reached WHERE depth > 0 GROUP BY 1, 2) r
    WHERE classid <> 'pg_type'::regclass OR NOT EXISTS (  -- a view's row type
        SELECT FROM pg_depend d WHERE (d.classid, d.objid, d.deptype) = (r.classid, r.objid, 'i') OFFSET 0)
$$;
COMMENT ON FUNCTION snowflake_private.reached_objects(snowflake_private.involved_column[]) IS
    'all that depends on the narrow columns, directly or through an object that has to be dropped';

-- Reading a constant runs the checks of any domain within an array, a row or a range. Nothing else
-- in the definition of a view, a trigger or the like is evaluated when it is created.
CREATE FUNCTION snowflake_private.may_check_a_domain(class oid, object oid)
RETURNS boolean
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
    SELECT EXISTS (
        SELECT FROM (SELECT class, object
                     UNION ALL
                     SELECT tableoid, oid FROM pg_rewrite
                     WHERE class = 'pg_class'::regclass AND (ev_class, rulename) = (object, '_RETURN')
             ) AS part (classid, objid)
        CROSS JOIN LATERAL (SELECT refobjid FROM pg_depend d
                            WHERE (d.classid, d.objid, d.refclassid)
                                  = (part.classid, part.objid, 'pg_type'::regclass)
                            OFFSET 0) used
        JOIN pg_type y ON y.oid = snowflake_private.base_type(used.refobjid)
        JOIN pg_type element ON element.oid = coalesce(nullif(y.typelem, 0), y.oid)
        WHERE element.typtype NOT IN ('b', 'e', 'p'))
$$;
COMMENT ON FUNCTION snowflake_private.may_check_a_domain(oid, oid) IS
    'whether creating the object could run somebody''s code';

CREATE FUNCTION snowflake_private.dependents(objects snowflake_private.reached[])
RETURNS snowflake_private.dependent[]
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
    WITH object AS MATERIALIZED (
        SELECT r.*, c.relkind, k.contype, k.conislocal, k.coninhcount,
               -- ALTER TYPE would check a foreign key again after the rewrite of each of its tables.
               -- And it would put a parent's CHECK back before a child's own, which may then not merge.
               k.contype = 'f' AND snowflake_private.acts_for(here.relowner) OR k.contype = 'c'
                   AND bool_or(k.conislocal AND k.coninhcount > 0) OVER (PARTITION BY k.conname) AS is_ours,
               here.relowner = (SELECT relowner FROM pg_class WHERE oid = k.confrelid) AS has_one_owner,
               -- The undo can leave an index to ALTER TYPE too, unless its expressions may gain casts.
               k.contype IS DISTINCT FROM 'c' AND NOT EXISTS (
                   SELECT FROM pg_index
                   WHERE indexrelid = c.oid AND (indexprs IS NOT NULL OR indpred IS NOT NULL)) AS is_plain
        FROM unnest(objects) r
        LEFT JOIN pg_class c ON c.oid = r.objid AND r.classid = 'pg_class'::regclass
        LEFT JOIN pg_constraint k ON k.oid = r.objid AND r.classid = 'pg_constraint'::regclass
        LEFT JOIN pg_class here ON here.oid = k.conrelid
    ), defined AS MATERIALIZED (
        SELECT *, is_rebuilt AND is_ours IS NOT TRUE AS is_left,
               CASE WHEN relkind IN ('v', 'm') THEN snowflake_private.view_definition(objid)
                    WHEN relkind IN ('i', 'I') THEN snowflake_private.index_definition(objid)
                    WHEN contype IS NOT NULL THEN snowflake_private.constraint_definition(objid)
                    WHEN classid = 'pg_proc'::regclass
                        THEN snowflake_private.function_definition(objid, must_go)
                    ELSE snowflake_private.part_definition(classid, objid) END AS d,
               (SELECT snowflake_private.comments_texts(array_agg(classid || '.' || objid)) FROM object)
                   ->> (classid || '.' || objid) AS comments
        FROM object WHERE contype IS NULL OR contype NOT IN ('p', 'u', 'x')  -- their indexes stand for them
    )
    SELECT coalesce(array_agg(found::snowflake_private.dependent ORDER BY found.depth, found.objid), '{}')
    FROM (
        SELECT classid, objid,
               -- A child's own CHECK can be dropped only after its parent's, and a copy of that comes last.
               depth + CASE WHEN NOT conislocal AND contype IN ('c', 'n') THEN 2
                            WHEN contype = 'c' AND coninhcount = 0 THEN 1 ELSE 0 END AS depth,
               pg_describe_object(classid, objid, 0) AS label,
               (pg_identify_object(classid, objid, 0)).identity,
               is_left AND conislocal IS NOT false,
               CASE WHEN contype = 'f' THEN CASE WHEN has_one_owner THEN (d).owner END
                    WHEN is_rebuilt OR contype IS NOT NULL
                         OR snowflake_private.may_check_a_domain(classid, objid) THEN (d).owner END,
               (d).owner, CASE WHEN NOT is_left THEN (d).schema END,
               CASE WHEN NOT (is_left AND is_plain) THEN (d).remove END,
               CASE WHEN depth >= 5000
                         OR classid = 'pg_attrdef'::regclass AND (d).remove IS NULL AND NOT is_left
                        THEN NULL
                    WHEN is_left AND is_plain AND (d).remove IS NOT NULL THEN ''
                    ELSE (d).restore END,
               concat((d).attributes, comments), (d).query
        FROM defined) found
$$;
COMMENT ON FUNCTION snowflake_private.dependents(snowflake_private.reached[]) IS
    'the objects with their definitions, in an order in which they can be put back';

-- Converting: which locks it needs.

CREATE FUNCTION snowflake_private.needed_locks(
    columns snowflake_private.involved_column[], sequences snowflake_private.old_sequence[],
    objects snowflake_private.reached[])
RETURNS snowflake_private.lock[]
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
    WITH changed (rel, is_rewritten) AS (
        SELECT rel::oid, is_narrow FROM unnest(columns) WHERE is_narrow OR is_key AND NOT is_converted
        UNION
        SELECT seq, false FROM unnest(sequences)
        UNION
        SELECT objid, true FROM unnest(objects) WHERE classid = 'pg_class'::regclass
        UNION  -- the table that a trigger, a policy or the like is on
        SELECT d.refobjid, false
        FROM unnest(objects) o CROSS JOIN LATERAL (
            SELECT refobjid FROM pg_depend
            WHERE (classid, objid, refclassid) = (o.classid, o.objid, 'pg_class'::regclass) AND deptype <> 'n'
            OFFSET 0) d
        WHERE o.classid <> ALL ('{pg_class, pg_constraint, pg_proc}'::regclass[])
    ), needed (classid, objid, foreign_key, owner, place) AS (
        -- Readers lock a view before its tables, and a table before its indexes.
        SELECT c.tableoid, c.oid, 0::oid, c.relowner,
               CASE WHEN c.relkind IN ('v', 'm') THEN 1 WHEN c.relkind IN ('r', 'p', 'f') THEN 2 ELSE 4 END
        FROM changed JOIN pg_class own ON own.oid = rel
        CROSS JOIN LATERAL (SELECT rel UNION ALL SELECT own.reltoastrelid WHERE is_rewritten UNION ALL
                            SELECT indexrelid FROM pg_index
                            WHERE indrelid = rel AND is_rewritten) AS part (oid)
        JOIN pg_class c ON c.oid = part.oid
        UNION ALL
        SELECT 'pg_class'::regclass, ends.rel,
               CASE WHEN k.contype = 'f' AND NOT is_owned THEN k.oid ELSE 0 END,
               (SELECT relowner FROM pg_class WHERE oid = CASE WHEN is_owned THEN ends.rel ELSE other END), 3
        FROM unnest(objects) o JOIN pg_constraint k ON k.oid = o.objid
        CROSS JOIN LATERAL (VALUES (conrelid, confrelid), (confrelid, conrelid)) AS ends (rel, other)
        CROSS JOIN LATERAL (SELECT pg_has_role(relowner, 'USAGE') FROM pg_class
                            WHERE oid = ends.rel) AS t (is_owned)
        WHERE o.classid = 'pg_constraint'::regclass AND k.contype IN ('c', 'f')
        UNION ALL
        SELECT p.tableoid, p.oid, 0, proowner, 5
        FROM unnest(objects) o JOIN pg_proc p ON p.oid = o.objid WHERE o.classid = 'pg_proc'::regclass
        UNION ALL
        SELECT s.tableoid, s.oid, 0, stxowner, 4
        FROM unnest(objects) o JOIN pg_statistic_ext s ON s.oid = o.objid
        WHERE o.classid = 'pg_statistic_ext'::regclass
    )
    -- What the caller cannot lock is a blocker, or else a sequence that is kept.
    SELECT coalesce(array_agg((classid, objid, foreign_key, place IN (1, 2, 5))::snowflake_private.lock
                              ORDER BY place, objid::bigint * CASE place WHEN 1 THEN -1 ELSE 1 END), '{}')
    FROM (SELECT DISTINCT ON (classid, objid) * FROM needed
          WHERE pg_has_role(owner, 'USAGE') AND objid >= 16384
          ORDER BY classid, objid, place, foreign_key) first
$$;
COMMENT ON FUNCTION snowflake_private.needed_locks IS
    'all that the conversion changes or drops, in the order in which to try locking it';

-- PostgreSQL also locks each part that it drops or creates. These weights are upper bounds.
CREATE FUNCTION snowflake_private.lock_shortage(
    columns snowflake_private.involved_column[], objects snowflake_private.reached[],
    locks snowflake_private.lock[])
RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
    SELECT format('The conversion needs about %s locks, and the server has room for %s. Raise '
                  'max_locks_per_transaction to %s, or convert fewer tables at a time.',
                  needed, each * processes, needed / processes + 1)
    FROM (SELECT 100 + cardinality(locks)
               + (SELECT count(*) FILTER (WHERE is_key) * 2 + count(default_oid) FROM unnest(columns))
               + (SELECT coalesce(sum(CASE WHEN reltoastrelid = 0 THEN 5 ELSE 8 END), 0)
                  FROM (SELECT DISTINCT rel FROM unnest(columns) WHERE is_narrow) rewritten
                  JOIN pg_class ON oid = rel AND relkind = 'r')
               + (SELECT coalesce(sum(CASE classid
                      WHEN 'pg_class'::regclass THEN (
                          SELECT CASE relkind WHEN 'v' THEN 6 WHEN 'm' THEN 20 ELSE 1 END
                          FROM pg_class WHERE oid = objid)
                      WHEN 'pg_constraint'::regclass THEN (
                          SELECT CASE contype WHEN 'f' THEN 6 ELSE 2 END FROM pg_constraint WHERE oid = objid)
                      ELSE 3 END), 0) FROM unnest(objects))) AS estimate (needed),
         (SELECT current_setting('max_locks_per_transaction')::integer, sum(current_setting(name)::integer)
          FROM unnest('{max_connections, max_prepared_transactions, max_worker_processes, max_wal_senders,
                        autovacuum_max_workers}'::text[]) name) AS room (each, processes)
    WHERE needed > each * processes
$$;
COMMENT ON FUNCTION snowflake_private.lock_shortage(
    snowflake_private.involved_column[], snowflake_private.reached[], snowflake_private.lock[]) IS
    'why the locks would not fit into the server''s table of locks, or NULL';

-- Converting: what stands in the way. Each check returns a sentence for each blocker.

-- A call that names no epoch accepts the one that a column has.
CREATE FUNCTION snowflake_private.has_other_layout(c snowflake_private.involved_column, wanted bigint)
RETURNS boolean IMMUTABLE PARALLEL SAFE
RETURN c.is_key AND c.is_converted AND CASE wanted WHEN 1672531200000
    THEN snowflake_private.bits_of(c.layout) <> 64 ELSE c.layout IS DISTINCT FROM wanted END;
COMMENT ON FUNCTION snowflake_private.has_other_layout(snowflake_private.involved_column, bigint) IS
    'whether the column is a key that gets other IDs than those that are wanted';

CREATE FUNCTION snowflake_private.is_in_use(rel regclass)
RETURNS boolean AS 'MODULE_PATHNAME', 'snowflake_is_in_use'
LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_private.is_in_use(regclass) IS
    'whether this session has a query open on the relation, or trigger events pending';

CREATE FUNCTION snowflake_private.column_blockers(
    columns snowflake_private.involved_column[], wanted bigint)
RETURNS SETOF text
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
    SELECT message
    FROM unnest(columns) c
    JOIN pg_class t ON t.oid = c.rel
    JOIN pg_attribute a ON (a.attrelid, a.attnum) = (c.rel, c.attnum)
    CROSS JOIN LATERAL (SELECT is_narrow OR is_key AND NOT is_converted) AS facts (is_altered)
    CROSS JOIN LATERAL unnest(ARRAY[
        CASE WHEN is_altered AND NOT snowflake_private.acts_for(relowner)
             THEN format('You do not own table %s.', rel) END,
        CASE WHEN is_altered AND rel < 16384 THEN format('%s is a system catalog.', rel) END,
        CASE WHEN is_altered AND pg_is_other_temp_schema(relnamespace)
             THEN format('%s is a temporary table of another session.', rel) END,
        CASE WHEN wide_type = 'bigint[]'::regtype AND NOT is_key
                  OR is_narrow AND wide_type = 'bigint'::regtype
                  OR base_type = 'bigint'::regtype THEN NULL
             WHEN type = base_type
                 THEN format('Column %s has type %s, not smallint, integer or bigint.', label, type)
             ELSE format('Column %s has type %s, a domain over %s, and widening it would lose the '
                         'domain''s rules. Give it a domain over bigint.', label, type, base_type) END,
        CASE WHEN is_key AND attgenerated <> '' THEN format('Column %s is a generated column.', label) END,
        CASE WHEN is_target AND NOT is_root
             THEN format('Column %s is inherited. Convert the parent table.', label) END,
        CASE WHEN snowflake_private.has_other_layout(c, wanted)
             THEN format('Column %s already gets IDs in another epoch or layout, from %s. To change that, '
                         'drop the default first.', label, coalesce(default_text, 'domain ' || type)) END,
        CASE WHEN is_narrow AND attinhcount > 1
             THEN format('Column %s is inherited from several tables.', label) END,
        CASE WHEN is_narrow AND relkind = 'f' THEN format('%s is a foreign table.', rel) END,
        CASE WHEN is_narrow AND reloftype <> 0 THEN format('%s is a typed table.', rel) END,
        CASE WHEN is_narrow AND NOT has_schema_privilege(relowner, relnamespace, 'USAGE')
             THEN format('The owner of %s may not use its schema.', rel) END,
        CASE WHEN is_narrow AND EXISTS (SELECT FROM pg_depend
                                        WHERE (classid, objid, objsubid)
                                              = ('pg_class'::regclass, rel, c.attnum)
                                          AND refobjid = rel AND deptype = 'i')
             THEN format('Column %s is part of a partition key, whose type cannot change.', label) END,
        -- One statement rewrites a table and its children, and it can run as only one owner.
        (SELECT min(CASE WHEN inhdetachpending THEN format('%s is being detached.', rel)
                         WHEN is_narrow AND p.relowner <> t.relowner
                         THEN format('%s has another owner than its parent, %s. Give both one owner.', rel,
                                     p.oid::regclass) END)
         FROM pg_inherits JOIN pg_class p ON p.oid = inhparent WHERE inhrelid = rel AND NOT is_root)
    ]) AS message
    WHERE message IS NOT NULL
$$;
COMMENT ON FUNCTION snowflake_private.column_blockers(snowflake_private.involved_column[], bigint) IS
    'the columns that cannot be altered';

CREATE FUNCTION snowflake_private.relation_blockers(locks snowflake_private.lock[])
RETURNS SETOF text
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
    SELECT format(message, c.oid::regclass, relowner::regrole)
    FROM unnest(locks) l JOIN pg_class c ON (c.tableoid, c.oid) = (l.classid, l.objid)
    CROSS JOIN LATERAL (SELECT CASE
        WHEN relkind IN ('i', 'I') THEN (
            SELECT 'Index %s is not valid. Drop it, or complete it.' FROM pg_index
            WHERE indexrelid = c.oid AND NOT indisvalid)
        WHEN snowflake_private.is_in_use(c.oid)
            THEN '%s has an open cursor or pending trigger events in this transaction.'
        -- Whoever first uses a partition key evaluates its constant parts.
        WHEN relkind = 'p' AND pg_get_userbyid(relowner) <> current_user AND EXISTS (
                SELECT FROM pg_depend WHERE (classid, objid, objsubid) = (c.tableoid, c.oid, 0)
                  AND refclassid = ANY ('{pg_proc, pg_operator, pg_type}'::regclass[]))
            THEN 'The partition key of %s runs code of its owner. Convert it after SET ROLE %s.'
        END OFFSET 0) AS found (message)
    WHERE message IS NOT NULL
$$;
COMMENT ON FUNCTION snowflake_private.relation_blockers(snowflake_private.lock[]) IS
    'the relations that the conversion must touch, and cannot';

CREATE FUNCTION snowflake_private.storage_blockers(
    columns snowflake_private.involved_column[], sequences snowflake_private.old_sequence[])
RETURNS SETOF text
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
    -- A row type can be within an array, a domain, a range or another row type, to any depth.
    WITH RECURSIVE holder (rel, type, stored_in) AS (
        SELECT rel, reltype, NULL::text COLLATE "C"
        FROM unnest(columns) JOIN pg_class ON oid = rel WHERE is_narrow
        UNION
        SELECT h.rel, next.*
        FROM holder h CROSS JOIN LATERAL (
            SELECT coalesce(c.reltype, d.objid),
                   CASE WHEN c.relkind NOT IN ('v', 'c', 'f')
                        THEN pg_describe_object(classid, objid, objsubid) END
            FROM pg_depend d LEFT JOIN pg_class c ON c.oid = d.objid AND d.classid = 'pg_class'::regclass
            WHERE (refclassid, refobjid) = ('pg_type'::regclass, h.type)
              AND (c.oid IS NOT NULL OR classid = 'pg_type'::regclass) OFFSET 0) next
        WHERE h.stored_in IS NULL)
    SELECT format('Table %s cannot be rewritten while %s stores its row type.', rel, stored_in)
    FROM holder WHERE stored_in IS NOT NULL
    UNION
    SELECT format('PostgreSQL cannot widen %s while its own NOT NULL constraint %I %s.', c.label, own.conname,
                  CASE WHEN own.conname = parents.conname
                       THEN 'is valid and its parent''s is not. Validate that'
                       ELSE format('has another name than its parent''s, %I. Rename it, between NO INHERIT '
                                   'and INHERIT', parents.conname) END)
    FROM unnest(columns) c
    JOIN pg_constraint own ON (own.conrelid, own.contype, own.conkey[1]) = (c.rel, 'n', c.attnum)
    JOIN pg_inherits ON inhrelid = c.rel
    JOIN pg_attribute a ON (a.attrelid, a.attname) = (inhparent, c.attname)
    JOIN pg_constraint parents
      ON (parents.conrelid, parents.contype, parents.conkey[1]) = (inhparent, 'n', a.attnum)
    WHERE is_narrow AND own.conislocal AND own.coninhcount > 0
      AND (own.conname, own.convalidated) <> (parents.conname, parents.convalidated)
    UNION
    SELECT format('Identity sequence %s would be dropped, but is also used by %s.', seq, other_users)
    FROM unnest(sequences)
    WHERE identity IS NOT NULL AND other_users IS NOT NULL
$$;
COMMENT ON FUNCTION snowflake_private.storage_blockers IS
    'the stored rows, constraints and sequences that cannot follow the change';

CREATE FUNCTION snowflake_private.dependent_blockers(dependents snowflake_private.dependent[])
RETURNS SETOF text
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
    SELECT format('The conversion must remove %s, and cannot put it back: %s.', label, reason)
    FROM unnest(dependents) o
    CROSS JOIN coalesce(actor, quote_ident(current_user)::regrole) AS creator
    CROSS JOIN LATERAL (SELECT CASE
        WHEN restore IS NULL THEN 'drop it first, and create it again afterwards'
        WHEN remove IS NULL AND restore = '' AND attributes = '' THEN NULL
        WHEN NOT CASE WHEN actor IS NULL THEN pg_has_role(owner, 'USAGE')
                      ELSE snowflake_private.acts_for(owner) END
            THEN 'you do not own it'
        WHEN NOT (has_schema_privilege(schema, 'CREATE')
                  AND (has_schema_privilege(owner, schema, 'CREATE')
                       OR actor IS NULL AND current_setting('is_superuser')::boolean))
            THEN format('you or its owner may not create objects in schema %s', schema::regnamespace)
        WHEN snowflake_private.is_in_extension(classid, objid) THEN 'it belongs to an extension'
        WHEN classid = 'pg_constraint'::regclass THEN (
            SELECT format('you or its owner may not refer to %s', min(confrelid)::regclass)
            FROM pg_constraint, unnest(confkey) AS attnum
            WHERE oid = objid AND remove IS NOT NULL
            HAVING NOT bool_and(has_column_privilege(creator, confrelid, attnum, 'REFERENCES')))
        WHEN classid = 'pg_trigger'::regclass THEN (
            SELECT CASE WHEN tgisinternal AND NOT current_setting('is_superuser')::boolean
                            THEN 'only a superuser can disable it again'
                        WHEN NOT has_function_privilege(creator, tgfoid, 'EXECUTE')
                            THEN format('you or its owner may not execute %s', tgfoid::regprocedure) END
            FROM pg_trigger WHERE oid = objid)
        WHEN strpos(attributes, 'run_as') > 0 THEN (
            SELECT format('role %s has granted privileges on it', min(grantor)::regrole)
            FROM (SELECT relacl || typacl FROM pg_class c JOIN pg_type y ON y.oid = reltype
                  WHERE (c.tableoid, c.oid) = (o.classid, o.objid)
                  UNION ALL
                  SELECT attacl FROM pg_attribute
                  WHERE ('pg_class'::regclass, attrelid) = (o.classid, o.objid)
                  UNION ALL
                  SELECT proacl FROM pg_proc WHERE (tableoid, oid) = (o.classid, o.objid)) AS acls (acl),
                 aclexplode(acl)
            WHERE grantor <> owner AND NOT snowflake_private.may_become(grantor)
            HAVING count(*) > 0)
        END) AS found (reason)
    WHERE reason IS NOT NULL
$$;
COMMENT ON FUNCTION snowflake_private.dependent_blockers(snowflake_private.dependent[]) IS
    'the dependents that the caller cannot remove and put back';

-- Converting: whether each dependent would be the same with the new types.

CREATE FUNCTION snowflake_private.trial(
    definition text, new_types jsonb, object oid, role oid, OUT types oid[], OUT narrows boolean)
AS 'MODULE_PATHNAME', 'snowflake_trial'
LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_private.trial(text, jsonb, oid, oid) IS
    'parses a definition, as that role, as if some columns had other types';

-- alter_types() asks this too, once the types have changed.
CREATE FUNCTION snowflake_private.generated_problem(
    rel regclass, generated smallint, new_types jsonb, user_path text)
RETURNS text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp SET row_security = off SET extra_float_digits = 3
AS $$
DECLARE
    a CONSTANT pg_attribute := (SELECT a FROM pg_attribute a WHERE (attrelid, attnum) = (rel, generated));
BEGIN
    IF a.attgenerated = 'v' THEN  -- a constraint would go on to vouch for values that it never saw
        RETURN (SELECT 'it is virtual, and has a constraint' FROM pg_constraint
                WHERE conrelid = rel AND generated = ANY (conkey) LIMIT 1);
    END IF;
    RETURN (
        SELECT snowflake_private.run_as(
            (SELECT relowner FROM pg_class WHERE oid = rel),
            format('SELECT ''its stored values would differ from its expression'' '
                   'FROM (SELECT tableoid%s FROM ONLY %s) t '
                   'WHERE pg_catalog.record_image_ne(ROW(%I), ROW((%s)::%s)) LIMIT 1',
                   string_agg(format(', %I%s AS %1$I', attname, '::' || wide), ''), rel, a.attname,
                   (SELECT pg_get_expr(adbin, rel) FROM pg_attrdef WHERE (adrelid, adnum) = (rel, generated)),
                   min(coalesce(wide::text, format_type(atttypid, atttypmod)))
                       FILTER (WHERE attnum = generated)),
            user_path)
        FROM pg_attribute,
             LATERAL (SELECT (new_types ->> (rel::oid || '.' || attnum))::oid::regtype) AS new (wide)
        WHERE attrelid = rel AND attnum > 0 AND NOT attisdropped AND attgenerated <> 'v');
END
$$;
COMMENT ON FUNCTION snowflake_private.generated_problem(regclass, smallint, jsonb, text) IS
    'why a generated column cannot be kept while the columns that it reads change type, or NULL';

-- A definition names no operator class that is the default, so the new type gets its own.
CREATE FUNCTION snowflake_private.index_problem(index regclass, types oid[], creator oid)
RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
BEGIN
    RETURN (
        SELECT min(CASE
            WHEN snowflake_private.wide_type(opcintype) = type AND NOT (opcdefault AND EXISTS (
                    SELECT FROM pg_opclass
                    WHERE opcmethod = o.opcmethod AND opcdefault
                      AND (opcintype = type
                           OR (opcintype, type) = ('anyarray'::regtype, 'bigint[]'::regtype))))
                THEN format('operator class %I does not take %s', opcname, type::regtype)
            WHEN NOT (opcdefault OR has_schema_privilege(creator, opcnamespace, 'USAGE'))
                THEN format('its owner may not use schema %s', opcnamespace::regnamespace) END)
        FROM pg_index CROSS JOIN unnest(indclass::oid[], types) AS part (class, type)
        JOIN pg_opclass o ON o.oid = class
        WHERE indexrelid = index);
END
$$;
COMMENT ON FUNCTION snowflake_private.index_problem(regclass, oid[], oid) IS
    'why the index cannot have columns of these types, or NULL';

-- It asks the catalogs, because planning the query could run the code of other tables' owners.
CREATE FUNCTION snowflake_private.refresh_problem(matview oid, owner oid)
RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
    WITH RECURSIVE source (rel, is_direct) AS (
        SELECT matview, NULL::boolean
        UNION
        SELECT d.refobjid, is_direct IS NULL
        FROM source JOIN pg_class c ON c.oid = rel AND (relkind = 'v' OR is_direct IS NULL)
        JOIN pg_rewrite r ON (ev_class, rulename) = (rel, '_RETURN')
        JOIN pg_depend d ON (d.classid, d.objid, d.refclassid) = (r.tableoid, r.oid, c.tableoid)
        WHERE d.refobjid <> rel)
    SELECT min(CASE WHEN NOT relispopulated THEN format('it reads %s, which is not populated', rel::regclass)
                    WHEN is_direct AND relkind IN ('r', 'p', 'v', 'm', 'f')
                         AND NOT has_any_column_privilege(owner, rel, 'SELECT')
                    THEN format('its owner may not read %s', rel::regclass) END)
    FROM source JOIN pg_class ON oid = rel
$$;
COMMENT ON FUNCTION snowflake_private.refresh_problem(oid, oid) IS
    'why the materialized view cannot be refreshed, or NULL';

CREATE FUNCTION snowflake_private.definition_findings(
    columns snowflake_private.involved_column[], dependents snowflake_private.dependent[], user_path text)
RETURNS SETOF snowflake_private.finding
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
DECLARE
    caller CONSTANT oid := quote_ident(current_user)::regrole;
    new_types jsonb := snowflake_private.column_types(columns, narrow => true, keys => false);
    changes text[] := '{}';  -- the keys and values that the views at this depth add to it
    depth integer := 1;
    o record;
    result record;
    changed record;
    problem text;
BEGIN
    FOR o IN
        SELECT d.*, c.relkind, c.relispopulated, f.adrelid, f.adnum
        FROM unnest(dependents) WITH ORDINALITY d
        LEFT JOIN pg_class c ON c.oid = objid AND classid = 'pg_class'::regclass
        LEFT JOIN pg_attrdef f ON f.oid = objid AND classid = 'pg_attrdef'::regclass AND is_rebuilt
        WHERE query IS NOT NULL AND restore IS NOT NULL
          AND snowflake_private.may_become(coalesce(actor, caller))
        ORDER BY ordinality
    LOOP
        IF o.depth > depth THEN
            new_types := new_types || jsonb_object(changes);
            changes := '{}';
            depth := o.depth;
        END IF;
        BEGIN
            result := snowflake_private.trial(o.query, new_types, o.objid, coalesce(o.actor, caller));
            problem := CASE
                WHEN o.relkind IN ('i', 'I')
                    THEN snowflake_private.index_problem(o.objid, result.types, coalesce(o.actor, caller))
                WHEN o.adrelid IS NOT NULL
                    THEN snowflake_private.generated_problem(o.adrelid, o.adnum, new_types, user_path)
                WHEN o.relkind = 'm' AND o.relispopulated
                    THEN snowflake_private.refresh_problem(o.objid, o.owner)
                END;
        EXCEPTION
            WHEN lock_not_available OR deadlock_detected THEN RAISE;
            WHEN OTHERS THEN
                result := NULL;
                problem := SQLERRM;
        END;

        IF problem IS NOT NULL THEN
            RETURN NEXT ('blocker'::text, o.identity,
                         format('With bigint columns, %s could not be created again: %s.', o.label, problem));
        ELSIF result.narrows THEN
            RETURN NEXT ('suspect'::text, o.identity,
                         format('The definition of %s casts a widened column to a narrower '
                                'type, which fails for new IDs.', o.label));
        END IF;
        CONTINUE WHEN problem IS NOT NULL OR coalesce(o.relkind, '') NOT IN ('v', 'm');

        FOR changed IN
            SELECT attnum, attname, atttypid::regtype AS old, result.types[attnum]::regtype AS new
            FROM pg_attribute WHERE attrelid = o.objid AND result.types[attnum] <> atttypid
        LOOP
            changes := changes || ARRAY[o.objid || '.' || changed.attnum, changed.new::oid::text];
            IF changed.new IS DISTINCT FROM snowflake_private.wide_type(changed.old) THEN  -- as for a sum
                RETURN NEXT ('advice'::text, format('%s.%I', o.identity, changed.attname),
                             format('Column %I of %s changes from %s to %s, which can change its values.',
                                    changed.attname, o.label, changed.old, changed.new));
            END IF;
        END LOOP;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_private.definition_findings(
    snowflake_private.involved_column[], snowflake_private.dependent[], text) IS
    'the dependents whose definitions do not hold with the new types';

-- The catalogs do not say which column such a call reads. So it blocks only where a failure would
-- stop every insert, or the conversion itself.
CREATE FUNCTION snowflake_private.decoder_findings(
    columns snowflake_private.involved_column[], wanted bigint)
RETURNS SETOF snowflake_private.finding
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
    SELECT DISTINCT
           CASE WHEN d.classid = 'pg_attrdef'::regclass OR EXISTS (
                    SELECT FROM pg_rewrite r JOIN pg_class v ON v.oid = ev_class
                    WHERE (r.tableoid, r.oid, v.relkind) = (d.classid, d.objid, 'm') OFFSET 0)
                THEN 'blocker' ELSE 'suspect' END,
           snowflake_private.object_name(d.classid, d.objid),
           format('The definition of %s reads %s and calls %I(), which is not for %s-bit IDs.',
                  pg_describe_object(d.classid, d.objid, 0), c.label, proname,
                  snowflake_private.bits_of(wanted))
    FROM unnest(columns) c
    JOIN pg_depend d ON (d.refclassid, d.refobjid, d.refobjsubid) = ('pg_class'::regclass, c.rel, c.attnum)
    CROSS JOIN LATERAL (SELECT refobjid FROM pg_depend
                        WHERE (classid, objid, refclassid) = (d.classid, d.objid, 'pg_proc'::regclass)
                        OFFSET 0) called
    JOIN pg_proc p ON p.oid = called.refobjid
    WHERE c.is_key AND prosupport = 'snowflake_private.timestamp_support'::regproc
      AND starts_with(prosrc, 'snowflake53_') <> (snowflake_private.bits_of(wanted) = 53)
$$;
COMMENT ON FUNCTION snowflake_private.decoder_findings(snowflake_private.involved_column[], bigint) IS
    'what reads a key and calls a function for IDs of the other size';

-- Converting: whether new IDs can follow the old ones.

CREATE FUNCTION snowflake_private.high_water(layout bigint)
RETURNS bigint AS 'MODULE_PATHNAME', 'snowflake_high_water'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_private.high_water(bigint) IS
    'an ID that new ones exceed, found without generating any';

CREATE FUNCTION snowflake_private.value_range(owner oid, rel regclass, col name, search_path text)
RETURNS text AS 'MODULE_PATHNAME', 'snowflake_value_range'
LANGUAGE C VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_private.value_range(oid, regclass, name, text) IS
    'the least and the greatest value in the table itself, which is read as its owner';

CREATE FUNCTION snowflake_private.value_findings(
    columns snowflake_private.involved_column[], wanted bigint, user_path text)
RETURNS SETOF snowflake_private.finding
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp SET row_security = off
AS $$
DECLARE
    is_53_bit CONSTANT boolean := snowflake_private.bits_of(wanted) = 53;
    key record;
    high_water bigint;
    least_id bigint;
    greatest_id bigint;
    reads_as timestamptz;
    early timestamptz;  -- an epoch that leaves the old generator a month to go on
BEGIN
    FOR key IN
        SELECT target AS rel, format('%s.%I', target, attname) AS label, attname,
               bool_or(is_narrow) AS is_narrow,
               array_agg(rel) AS tables, array_agg(owner) AS owners,
               bool_or(pg_relation_size(rel) > 0) AS has_rows
        FROM unnest(columns) WHERE is_key GROUP BY target, attname
        HAVING bool_or(is_target AND NOT is_converted) AND bool_and(snowflake_private.acts_for(owner))
           AND bool_and(base_type = ANY ('{smallint, integer, bigint}'::regtype[]))
    LOOP
        high_water := coalesce(high_water, snowflake_private.high_water(wanted));
        SELECT 1, 1 INTO least_id, greatest_id WHERE key.has_rows;  -- any narrow ID will do
        IF NOT key.is_narrow THEN
            BEGIN
                SELECT min(ids[1]), max(ids[2]) INTO least_id, greatest_id
                FROM unnest(key.tables, key.owners) AS t (rel, owner),
                     CAST(snowflake_private.value_range(owner, rel, key.attname, user_path) AS bigint[]) ids;
            EXCEPTION WHEN insufficient_privilege THEN
                RETURN NEXT ('blocker'::text, key.label,
                             format('The greatest ID cannot be read: %s.', SQLERRM));
                CONTINUE;
            END;
        END IF;

        IF is_53_bit AND (greatest_id >= 1::bigint << 53 OR least_id <= -(1::bigint << 53)) THEN
            RETURN NEXT ('blocker'::text, key.label, format(
                'The IDs in %s, from %s to %s, do not fit in 53 bits. Convert to 64 bits, or renumber '
                'the rows.', key.rel, least_id, greatest_id));
            CONTINUE;
        END IF;

        reads_as := snowflake_private.time_of(greatest_id, wanted);
        early := date_trunc('month', now() - interval '744 hours'
                            - interval '1 ms' * (greatest_id >> 22), 'UTC');
        IF greatest_id > high_water THEN
            RETURN NEXT ('blocker'::text, key.label, concat(
                format('The greatest ID in %s, %s, is above the next one: it reads as %s. If that '
                       'time is near, have a superuser run snowflake_advance(%s). Otherwise ',
                       key.rel, greatest_id, reads_as,
                       CASE WHEN is_53_bit THEN format('snowflake53_expand(%s)', greatest_id)
                            ELSE concat_ws(', ', greatest_id, nullif(wanted, 1672531200000)) END),
                CASE WHEN is_53_bit THEN 'convert to 64 bits, or renumber the rows.'
                     WHEN early < '1971-01-01 UTC' THEN 'renumber the rows.'
                     ELSE format('pass epoch_ms => %s to snowflake_convert, whose IDs last until %s.',
                                 (extract(epoch FROM early) * 1000)::bigint,
                                 extract(year FROM early + interval '1 ms' * 2 ^ 41)) END));
        ELSIF greatest_id > 2 ^ 40 THEN  -- beyond what a sequence reaches
            RETURN NEXT ('advice'::text, key.label, format(
                'The greatest ID in %s, %s, reads as %s. If it was not made then, the old IDs have another '
                'layout or epoch, and their times will be wrong.', key.rel, greatest_id, reads_as));
        END IF;
        IF least_id <= 2 ^ 40 THEN
            RETURN NEXT ('advice'::text, key.rel::text, format(
                'The old IDs in %s hold no time. They read as %s, so a DELETE by the time in the ID would '
                'remove them all. To keep rows for 90 days, start such deletes 90 days after the conversion.',
                key.rel, (snowflake_private.time_of(0, wanted) AT TIME ZONE 'UTC')::date));
        END IF;
    END LOOP;
EXCEPTION WHEN object_not_in_prerequisite_state OR config_file_error OR read_only_sql_transaction THEN
    RETURN NEXT ('blocker'::text, NULL::text, format('Inserts would fail: %s.', SQLERRM));
END
$$;
COMMENT ON FUNCTION snowflake_private.value_findings(snowflake_private.involved_column[], bigint, text) IS
    'whether this server can generate IDs above those in the keys, and what those read as';

-- Converting: whether the tables would take new IDs.
--
-- One rule covers it. Every expression that an insert evaluates is evaluated for new IDs, in a row
-- of the table and in a row of its defaults. If it fails there and passes for an old ID in the same
-- row, the new IDs are to blame.

CREATE FUNCTION snowflake_private.partition_condition(partition regclass)
RETURNS text AS 'MODULE_PATHNAME', 'snowflake_partition_condition'
LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_private.partition_condition(regclass) IS
    'a partition''s own bound as a condition';

CREATE FUNCTION snowflake_private.insert_rules(rel regclass, id_columns smallint[])
RETURNS TABLE (what text, kind text, expression text, reads smallint[])
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
BEGIN
    RETURN QUERY
    SELECT pg_describe_object(k.tableoid, k.oid, 0), 'holds', pg_get_expr(conbin, rel),
           snowflake_private.columns_in(conbin)
    FROM pg_constraint k
    WHERE conrelid = rel AND contype = 'c' AND NOT to_jsonb(k) @> '{"conenforced": false}'
    UNION ALL  -- an explicit cast cuts a string short where an insert would refuse it
    SELECT 'generated ' || pg_describe_object(t.tableoid, rel, attnum), 'holds',
           CASE WHEN y.typcategory = 'S' AND atttypmod >= 0
                THEN format('%I::text = (%s)::text', attname, pg_get_expr(adbin, rel))
                ELSE format('pg_catalog.num_nulls(%I) IS NOT NULL', attname) END, ARRAY[attnum]
    FROM pg_class t, pg_attribute
    JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    JOIN pg_type y ON y.oid = atttypid
    WHERE t.oid = rel AND attrelid = rel AND attgenerated <> ''
    UNION ALL
    SELECT format('domain %s', atttypid::regtype), 'holds',
           format('%I::%s IS NOT NULL OR %1$I IS NULL', attname, atttypid::regtype), ARRAY[attnum]
    FROM pg_attribute JOIN pg_type y ON y.oid = atttypid
    WHERE attrelid = rel AND y.typtype = 'd'
    UNION ALL
    SELECT pg_describe_object('pg_class'::regclass, indexrelid, 0),
           CASE WHEN indisunique THEN 'differs' ELSE 'holds' END,
           -- Some row satisfies a predicate that is about other columns.
           format('CASE WHEN %s THEN %s END',
                  CASE WHEN snowflake_private.columns_in(indpred) && id_columns
                       THEN pg_get_expr(indpred, rel) ELSE 'true' END,
                  CASE WHEN indisunique
                       THEN format('CASE WHEN ROW(%s) IS NOT NULL THEN ROW(%1$s) END', keys)
                       ELSE format('pg_catalog.num_nulls(%s) IS NOT NULL', keys) END),
           array_remove(indkey::smallint[], 0::smallint) || snowflake_private.columns_in(indexprs)
               || snowflake_private.columns_in(indpred)
    FROM pg_index,
         LATERAL (SELECT string_agg(pg_get_indexdef(indexrelid, n, false), ', ')
                  FROM generate_series(1, indnkeyatts) n) AS key (keys)
    WHERE indrelid = rel
      AND (indexprs IS NOT NULL OR indpred IS NOT NULL OR indisunique AND EXISTS (
           SELECT FROM pg_attribute
           WHERE attrelid = rel AND attgenerated <> '' AND attnum = ANY (indkey)))
    UNION ALL
    SELECT rel::text, 'routes',
           coalesce((SELECT string_agg(snowflake_private.partition_condition(inhrelid), ' OR ')
                     FROM pg_inherits WHERE inhparent = rel), 'NULL'),
           array_remove(partattrs::smallint[], 0::smallint) || snowflake_private.columns_in(partexprs)
    FROM pg_partitioned_table
    WHERE partrelid = rel;
END
$$;
COMMENT ON FUNCTION snowflake_private.insert_rules(regclass, smallint[]) IS
    'the expressions that an insert evaluates, and the columns that each reads';

-- Partitions of other owners are left out, as planning a query on them could run their code.
CREATE FUNCTION snowflake_private.own_rows(rel regclass)
RETURNS text STABLE STRICT PARALLEL RESTRICTED
RETURN (SELECT CASE count(DISTINCT relowner) WHEN 1 THEN '' ELSE 'ONLY ' END
        FROM pg_partition_tree(rel) JOIN pg_class ON oid = relid) || rel::text;
COMMENT ON FUNCTION snowflake_private.own_rows(regclass) IS 'a FROM item with the table''s rows';

CREATE FUNCTION snowflake_private.sample_row(
    rel regclass, id_columns smallint[], ids text[], is_real boolean, reads smallint[])
RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
    -- OFFSET 0 keeps the planner from evaluating a branch that the row would not take.
    SELECT format('(SELECT *%s FROM (SELECT %s::oid AS tableoid%s FROM %s, "new ID" OFFSET 0) stored) AS %I',
                  string_agg(format(', (%s)::%s AS %I', expression, format_type(atttypid, atttypmod),
                                    attname), '') FILTER (WHERE is_computed),
                  rel::oid,
                  string_agg(format(', %s AS %I', CASE
                      WHEN attnum = ANY (id_columns)
                          THEN format('(%s)::bigint', ids[array_position(id_columns, attnum)])
                      WHEN is_real OR expression IS NULL OR attnum <> ALL (reads) OR facts.is_volatile
                          THEN format('source.%I', attname)
                      ELSE format('(%s)::%s', expression, format_type(atttypid, atttypmod))
                      END, attname), '') FILTER (WHERE NOT is_computed),
                  CASE WHEN is_real
                       THEN format('(SELECT * FROM %s LIMIT 1) source', snowflake_private.own_rows(rel))
                       ELSE format('(SELECT (NULL::%s).*) source', rel) END,
                  (SELECT relname FROM pg_class WHERE oid = rel))
    FROM pg_attribute
    LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    CROSS JOIN pg_get_expr(adbin, rel) AS expression
    CROSS JOIN LATERAL (SELECT attgenerated <> '' AND attnum <> ALL (id_columns),
                               (snowflake_private.expression_facts(adbin)).is_volatile
    ) AS facts (is_computed, is_volatile)
    WHERE attrelid = rel AND attnum > 0 AND NOT attisdropped
$$;
COMMENT ON FUNCTION snowflake_private.sample_row(regclass, smallint[], text[], boolean, smallint[]) IS
    'a FROM item with a row like the table''s for each number n in "new ID"';

-- A rule on several ID columns may want them equal, in some order, or all but one NULL.
CREATE FUNCTION snowflake_private.id_patterns(id_columns smallint[], used smallint[])
RETURNS SETOF text[]
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT ARRAY(SELECT CASE WHEN c = alone THEN '"new ID".n' ELSE 'NULL' END FROM unnest(id_columns) c)
    FROM unnest(used) AS alone
    UNION
    SELECT ARRAY(SELECT CASE WHEN c = ANY (used) THEN format('"new ID".n + %s', 1600 + slope * c)
                             ELSE 'NULL' END FROM unnest(id_columns) c)
    FROM generate_series(-1, 1) AS slope
    WHERE cardinality(used) > 1
$$;
COMMENT ON FUNCTION snowflake_private.id_patterns(smallint[], smallint[]) IS
    'the ways to fill the ID columns that a rule reads, as an expression for each column';

CREATE FUNCTION snowflake_private.expression_failure(
    owner oid, query text, kind text, ids text, user_path text, OUT failure text)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    results text[];
BEGIN
    BEGIN
        results := snowflake_private.run_as(
            owner, format('WITH "new ID" (n) AS MATERIALIZED (%s) %s', ids, query), user_path);
        RAISE SQLSTATE 'SF000';  -- undoes whatever the expression did
    EXCEPTION
        WHEN SQLSTATE 'SF000' THEN
        WHEN lock_not_available OR deadlock_detected THEN RAISE;
        WHEN OTHERS THEN
            failure := SQLERRM;
            RETURN;
    END;
    failure := CASE
        WHEN kind <> 'differs' AND 'false' = ANY (results) THEN 'it is false for them'
        WHEN kind = 'differs' AND (SELECT count(DISTINCT r) < count(r) FROM unnest(results) r)
            THEN 'it is unique, and they would be equal in it' END;
END
$$;
COMMENT ON FUNCTION snowflake_private.expression_failure(oid, text, text, text, text) IS
    'why a rule fails for the IDs that a query gives, or NULL';

CREATE FUNCTION snowflake_private.insert_blockers(
    columns snowflake_private.involved_column[], sequences snowflake_private.old_sequence[],
    wanted bigint, user_path text)
RETURNS SETOF text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
DECLARE
    first_id CONSTANT bigint := snowflake_private.min_id(now(), wanted) + 4096;
    rule record;
    sample record;
    query text;
    failure text;
BEGIN
    FOR rule IN
        SELECT t.*, r.what, r.kind, r.expression, used.ids, used.reads_more, used.reads
        FROM (SELECT rel, owner, array_agg(attnum) AS id_columns, array_agg(attname) AS names
              FROM unnest(columns)
              WHERE holds_ids AND 'bigint'::regtype IN (wide_type, base_type)
                AND snowflake_private.acts_for(owner)
              GROUP BY rel, owner) t,
             snowflake_private.insert_rules(t.rel, id_columns) r,
             LATERAL (  -- with the columns that it reads through generated ones
                 SELECT array_agg(DISTINCT n) FILTER (WHERE n = ANY (id_columns)),
                        bool_or(n <> ALL (id_columns) AND n <> ALL (generated)), array_agg(n)
                 FROM (SELECT coalesce(array_agg(attnum), '{}') FROM pg_attribute
                       WHERE attrelid = t.rel AND attgenerated <> '') AS g (generated),
                      LATERAL (SELECT unnest(r.reads) UNION
                               SELECT unnest(snowflake_private.columns_in(adbin)) FROM pg_attrdef
                               WHERE adrelid = t.rel AND adnum = ANY (r.reads) AND adnum = ANY (generated)
                      ) AS found (n)) AS used (ids, reads_more, reads)
        WHERE used.ids IS NOT NULL AND 0 <> ALL (r.reads)  -- no sample has the table's own row type
    LOOP
        FOR sample IN
            SELECT DISTINCT is_real, ids
            FROM unnest(ARRAY[false, rule.reads_more]) AS is_real,
                 snowflake_private.id_patterns(rule.id_columns, rule.ids) AS ids
        LOOP
            -- A rule of a partition matters only for the IDs that can reach it.
            query := format('SELECT pg_catalog.array_agg((%s)::pg_catalog.text) FROM %s WHERE %s',
                rule.expression,
                snowflake_private.sample_row(rule.rel, rule.id_columns, sample.ids, sample.is_real,
                                             rule.reads),
                (SELECT format('(%s) IS NOT FALSE', coalesce(
                     string_agg(snowflake_private.partition_condition(relid), ' AND '), 'true'))
                 FROM pg_partition_ancestors(rule.rel)));
            failure := snowflake_private.expression_failure(
                rule.owner, query, rule.kind,
                format('VALUES (%s::bigint), (%s), (%s)', first_id, first_id + 1, first_id + 2), user_path);
            CONTINUE WHEN failure IS NULL OR NOT EXISTS (
                SELECT FROM (
                    VALUES ('VALUES (1::bigint), (2)')
                    UNION ALL  -- one old ID that passes is enough, except for a unique index
                    SELECT format('SELECT coalesce((%s), 1)::bigint', old) FROM (
                        VALUES ('1'), ('2'), (format('SELECT %I FROM %s WHERE %1$I IS NOT NULL LIMIT 1',
                                                     rule.names[array_position(rule.id_columns, rule.ids[1])],
                                                     snowflake_private.own_rows(rule.rel)))
                        UNION ALL
                        SELECT seqstart::text FROM unnest(sequences)
                        JOIN pg_sequence ON seqrelid = seq
                        WHERE coalesce(owner_rel, rule.rel) = rule.rel) AS id (old)
                    WHERE rule.kind <> 'differs') AS tried (ids)
                WHERE snowflake_private.expression_failure(rule.owner, query, rule.kind, ids, user_path)
                      IS NULL);
            RETURN NEXT CASE rule.kind
                WHEN 'routes' THEN format('No partition of %s accepts new IDs. Add one%s.', rule.what,
                                          CASE snowflake_private.bits_of(wanted) WHEN 53
                                              THEN ', with bounds from snowflake53_min_id()' END)
                ELSE format('New IDs do not suit %s: %s.', rule.what, failure) END;
            EXIT;
        END LOOP;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_private.insert_blockers IS
    'the constraints, indexes, generated columns and partitions that new IDs would fail';

-- Converting: the statements. Their undos, from last to first, reverse them.

CREATE TYPE snowflake_private.step AS (
    object text,
    statement text,
    undo text,
    note text,
    actor oid,             -- who runs the statement, if the caller must not
    reads_rows boolean,    -- it needs the session's search_path, on which users' functions may rely
    afterwards text        -- more statements, which the caller runs
);
COMMENT ON TYPE snowflake_private.step IS 'a row of a conversion';

CREATE FUNCTION snowflake_private.alter_text(
    columns snowflake_private.involved_column[], generated oid[], is_undo boolean)
RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
DECLARE
    root CONSTANT regclass := columns[1].rel;
    statement CONSTANT text := format('ALTER TABLE %s %s;', root, (
        SELECT string_agg(format('ALTER COLUMN %I TYPE %s', attname,
                                 CASE WHEN is_undo THEN type ELSE wide_type END),
                          ', ' ORDER BY attnum) FROM unnest(columns)));
BEGIN
    IF generated = '{}' THEN
        RETURN statement;
    END IF;
    RETURN coalesce((
        WITH RECURSIVE family (rel) AS (
            SELECT root::oid UNION SELECT inhrelid FROM family JOIN pg_inherits ON inhparent = rel)
        SELECT format('SELECT snowflake_private.alter_types(%L, %L, %L, %L);', statement,
                      array_agg(rel::regclass), array_agg(attname), array_agg(pg_get_expr(adbin, rel)))
        FROM (SELECT rel, attname, adbin
              FROM family JOIN pg_attrdef f ON adrelid = rel
              JOIN pg_attribute ON (attrelid, attnum) = (rel, adnum)
              WHERE f.oid = ANY (generated) ORDER BY rel::regclass::text, attnum) found
        HAVING count(*) > 0), statement);
END
$$;
COMMENT ON FUNCTION snowflake_private.alter_text(snowflake_private.involved_column[], oid[], boolean) IS
    'the statement that alters the types of one table''s columns, under any of these generated ones';

CREATE FUNCTION snowflake_private.steps(
    columns snowflake_private.involved_column[], sequences snowflake_private.old_sequence[],
    dependents snowflake_private.dependent[], wanted bigint)
RETURNS SETOF snowflake_private.step
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
DECLARE
    generator CONSTANT text := CASE snowflake_private.bits_of(wanted)
        WHEN 53 THEN '@extschema@.snowflake53_id()'::regprocedure::text
        ELSE concat(rtrim('@extschema@.snowflake_id()'::regprocedure::text, ')'),
                    nullif(wanted, 1672531200000), ')') END;
    populated CONSTANT regclass[] := ARRAY(
        SELECT objid FROM unnest(dependents) WITH ORDINALITY d
        JOIN pg_class c ON (c.tableoid, c.oid) = (classid, objid)
        WHERE relkind = 'm' AND relispopulated ORDER BY ordinality);
    generated CONSTANT oid[] := ARRAY(
        SELECT objid FROM unnest(dependents) WHERE classid = 'pg_attrdef'::regclass AND is_rebuilt);
    relations CONSTANT text := 'pg_class'::regclass::oid || '.';
    comments CONSTANT jsonb := snowflake_private.comments_texts(
        ARRAY(SELECT relations || seq::oid FROM unnest(sequences)));
    caller CONSTANT oid := quote_ident(current_user)::regrole;
    as_caller CONSTANT oid := 0;  -- unlike "caller", outside a security-restricted operation
    -- ALTER TYPE resets these for an array.
    storage CONSTANT text := (
        SELECT string_agg(snowflake_private.storage_text(
                   nullif(attstorage, 'x'), attcompression,
                   format(' ALTER TABLE ONLY %s ALTER COLUMN %I ', rel, c.attname)), '' ORDER BY ordinality)
        FROM unnest(columns) WITH ORDINALITY c JOIN pg_attribute a ON (attrelid, a.attnum) = (rel, c.attnum)
        WHERE is_narrow AND wide_type = 'bigint[]'::regtype);
BEGIN
    RETURN QUERY
    SELECT rel::text, NULL, format('REFRESH MATERIALIZED VIEW %s;', rel),
           format('Materialized view %s is refreshed, so its rows become current.', rel), as_caller, false, ''
    FROM unnest(populated) WITH ORDINALITY AS p (rel, place) ORDER BY place DESC;

    RETURN QUERY
    SELECT identity, CASE WHEN NOT is_rebuilt THEN remove END, nullif(ltrim(restore || attributes), ''),
           format('Sets %s aside.', label),
           CASE classid WHEN 'pg_proc'::regclass THEN coalesce(actor, 0) ELSE 0 END, false, ''
    FROM unnest(dependents) WITH ORDINALITY WHERE restore || attributes <> ''
    ORDER BY ordinality DESC;

    RETURN QUERY
    SELECT format('%s.%I', s.owner_rel, s.owner_column),
           format('ALTER TABLE %s ALTER COLUMN %I DROP IDENTITY;', s.owner_rel, s.owner_column),
           format('ALTER TABLE %s ALTER COLUMN %I ADD GENERATED %s AS IDENTITY (SEQUENCE NAME %s %s);%s',
                  s.owner_rel, s.owner_column,
                  CASE s.identity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, s.seq, t.options,
                  concat(t.state, comments ->> (relations || s.seq::oid))),
           format('Drops sequence %s.%s', s.seq, CASE s.identity WHEN 'a' THEN
                  ' GENERATED ALWAYS is gone: an INSERT or UPDATE can now give its own ID.' END),
           as_caller, false, ''
    FROM (SELECT * FROM unnest(sequences) WHERE identity IS NOT NULL OFFSET 0) s,
         snowflake_private.sequence_text(s.seq) t;

    RETURN QUERY
    SELECT NULL, NULL, ltrim(storage), 'Sets the storage of arrays aside.', as_caller, false, ''
    WHERE storage <> '';

    RETURN QUERY
    SELECT rel::text, snowflake_private.alter_text(own, generated, false),
           snowflake_private.alter_text(own, generated, true),
           format('Rewrites %s, any tables that inherit from it, and their indexes. They stay locked '
                  '(ACCESS EXCLUSIVE) until commit, and so do the tables at the other ends of their '
                  'foreign keys. The undo works only while no new ID is stored.', rel), owner, true, ''
    FROM (SELECT (c).rel, (c).owner, array_agg(c) AS own, min(place) AS place
          FROM (SELECT unnest(columns) AS c, generate_subscripts(columns, 1) AS place) numbered
          WHERE (c).is_narrow AND (c).is_root GROUP BY 1, 2) rewritten
    ORDER BY place;

    RETURN QUERY
    SELECT NULL, ltrim(storage), NULL, 'Puts the storage of arrays back.', as_caller, false, ''
    WHERE storage <> '';

    -- One statement sets the children's defaults too, but they may have had their own.
    RETURN QUERY
    SELECT format('%s.%I', c.target, c.attname),
           format('ALTER TABLE %s ALTER COLUMN %I SET DEFAULT %s;', c.target, c.attname,
                  coalesce(min(c.default_text) FILTER (WHERE c.is_target AND c.is_converted), generator)),
           string_agg(format('ALTER TABLE ONLY %s ALTER COLUMN %I %s;', c.rel, c.attname,
                             coalesce('SET DEFAULT ' || c.default_text, 'DROP DEFAULT')), ' '
                      ORDER BY c.ordinality),
           format('Locks %s (ACCESS EXCLUSIVE) until commit, without a rewrite.', c.target),
           coalesce(min(c.owner) FILTER (WHERE c.is_target AND c.is_converted), 0), false, ''
    FROM unnest(columns) WITH ORDINALITY c
    WHERE c.is_key
    GROUP BY c.target, c.attname
    HAVING NOT bool_and(c.is_converted)
    ORDER BY min(c.ordinality);

    RETURN QUERY
    SELECT s.seq::text, step.statement, step.undo, step.note, as_caller, false, ''
    FROM unnest(sequences) WITH ORDINALITY s
    JOIN pg_class c ON c.oid = s.seq
    JOIN pg_sequence q ON q.seqrelid = s.seq
    CROSS JOIN LATERAL (
        SELECT pg_has_role(c.relowner, 'USAGE') AS is_ours,
               CASE WHEN s.owner_rel IS NOT NULL THEN
                   format('ALTER SEQUENCE %s OWNED BY %s.%I;', s.seq, s.owner_rel, s.owner_column)
               END AS attach) x
    CROSS JOIN LATERAL (
        SELECT 1, format('SELECT snowflake_private.release_sequence(%L);', s.seq), NULL,
               format('Sequence %s was left over from an identity column.', s.seq)
        WHERE s.is_internal
        UNION ALL
        SELECT 2, format('DROP SEQUENCE %s;', s.seq),
               (SELECT format('CREATE SEQUENCE %s AS %s %s;%s%s%s', s.seq,
                              q.seqtypid::regtype, t.options, t.state, ' ' || x.attach,
                              comments ->> (relations || s.seq::oid))
                FROM snowflake_private.sequence_text(s.seq) t),
               format('Code that still calls nextval(%L) will fail.', s.seq)
        WHERE s.other_users IS NULL AND x.is_ours
        UNION ALL
        SELECT 2,
               CASE WHEN x.attach IS NOT NULL THEN format('ALTER SEQUENCE %s OWNED BY NONE;', s.seq) END,
               x.attach,
               format('Sequence %s is kept, as %s.', s.seq,
                      coalesce('it is also used by ' || s.other_users, 'you do not own it'))
        WHERE s.other_users IS NOT NULL OR NOT x.is_ours
    ) AS step (place, statement, undo, note)
    WHERE s.identity IS NULL
    ORDER BY s.ordinality, step.place;

    RETURN QUERY
    SELECT identity, CASE WHEN NOT is_rebuilt THEN restore END, remove, format('Puts %s back.', label),
           coalesce(actor, CASE classid WHEN 'pg_constraint'::regclass THEN caller ELSE as_caller END),
           classid = 'pg_constraint'::regclass, attributes
    FROM unnest(dependents) WITH ORDINALITY WHERE restore || attributes <> '' ORDER BY ordinality;

    -- These two run each table's code as its owner by themselves.
    RETURN QUERY
    SELECT rel::text, format('REFRESH MATERIALIZED VIEW %s; ANALYZE %1$s;', rel), NULL, 'It had rows before.',
           caller, true, ''
    FROM unnest(populated) rel;

    RETURN QUERY
    SELECT DISTINCT rel::text, format('ANALYZE %s;', rel), NULL, 'A change of type discards statistics.',
           caller, true, ''
    FROM unnest(columns) JOIN pg_class ON oid = rel
    WHERE is_narrow AND is_root AND (relhassubclass OR pg_relation_size(rel) > 0) ORDER BY 1;
END
$$;
COMMENT ON FUNCTION snowflake_private.steps IS
    'the statements that convert columns which nothing blocks';

-- Converting: the two functions that users call, and the procedure that they share.

CREATE FUNCTION snowflake_private.run_steps(
    statements text[], roles oid[], search_paths text[], classes oid[], objects oid[],
    widened jsonb, keys jsonb)
RETURNS text AS 'MODULE_PATHNAME', 'snowflake_run_steps'
LANGUAGE C VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_private.run_steps(text[], oid[], text[], oid[], oid[], jsonb, jsonb) IS
    'runs each statement as its role, and tells how the objects then differ from what was planned';

CREATE FUNCTION snowflake_private.refuse(subject text, reasons text)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RAISE object_not_in_prerequisite_state
        USING MESSAGE = 'cannot convert ' || subject, DETAIL = reasons, HINT = 'Nothing was changed.';
END
$$;
COMMENT ON FUNCTION snowflake_private.refuse(text, text) IS 'raises the error, unless the reasons are NULL';

CREATE FUNCTION snowflake_private.survey(
    columns snowflake_private.involved_column[], sequences snowflake_private.old_sequence[],
    dependents snowflake_private.dependent[], locks snowflake_private.lock[], wanted bigint,
    user_path text)
RETURNS SETOF snowflake_private.finding
LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp SET constraint_exclusion = off
AS $$
    SELECT * FROM snowflake_private.value_findings(columns, wanted, user_path)
    UNION ALL SELECT * FROM snowflake_private.definition_findings(columns, dependents, user_path)
    UNION ALL SELECT * FROM snowflake_private.decoder_findings(columns, wanted)
    UNION ALL SELECT 'blocker', NULL, snowflake_private.column_blockers(columns, wanted)
    UNION ALL SELECT 'blocker', NULL, snowflake_private.relation_blockers(locks)
    UNION ALL SELECT 'blocker', NULL, snowflake_private.storage_blockers(columns, sequences)
    UNION ALL SELECT 'blocker', NULL, snowflake_private.dependent_blockers(dependents)
    UNION ALL SELECT 'blocker', NULL, snowflake_private.insert_blockers(columns, sequences, wanted, user_path)
$$;
COMMENT ON FUNCTION snowflake_private.survey IS
    'what every check and trial finds';

CREATE FUNCTION snowflake_private.convert(
    schema regnamespace, tbl regclass, col name, exclude regclass[], widen text[], dry_run boolean,
    wanted bigint, session_path text, timeout text)
RETURNS TABLE (statement text, undo text, note text, kind text, object text)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp SET lock_timeout = 0 SET jit = off
-- Definitions are printed and read again, so no setting may change what either means.
SET extra_float_digits = 3 SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET array_nulls = on
SET xmloption = content SET transform_null_equals = off SET quote_all_identifiers = off
SET standard_conforming_strings = on SET check_function_bodies = off SET default_tablespace = ''
SET citus.multi_shard_modify_mode = sequential
AS $$
DECLARE
    whole CONSTANT text := coalesce(schema::text,
                                    tbl || '.' || quote_ident(snowflake_private.column_named(tbl, col)));
    subject CONSTANT text := CASE WHEN schema IS NULL THEN 'column ' ELSE 'schema ' END || whole;
    user_path CONSTANT text := concat_ws(', ', 'pg_catalog', nullif(btrim(session_path), ''), 'pg_temp');
    deadline CONSTANT timestamptz := clock_timestamp() + nullif(timeout::interval, '0');
    choice record;
    columns snowflake_private.involved_column[];
    sequences snowflake_private.old_sequence[];
    objects snowflake_private.reached[];
    dependents snowflake_private.dependent[];
    notes snowflake_private.finding[];
    findings snowflake_private.finding[];
    steps snowflake_private.step[];
    needed snowflake_private.lock[];
    locks snowflake_private.lock[] := '{}';
    busy snowflake_private.lock;
    failures integer := 0;
    runs integer := 0;  -- of the statements
    starts_again boolean;
    is_in_the_way boolean;
    only_looks boolean := dry_run;
BEGIN
    -- Each round takes the locks that the one before found, and reads the catalogs afresh. Leaving the
    -- block by an error lets go of them, and undoes all that the round did.
    LOOP
        starts_again := false;
        BEGIN
            IF NOT only_looks THEN
                busy := snowflake_private.take_locks(locks, failures, is_in_the_way, deadline);
                IF busy IS NOT NULL THEN
                    locks := busy || array_remove(locks, busy);
                    RAISE lock_not_available;
                END IF;
            END IF;
            PERFORM snowflake_private.limit_waits(
                least(current_setting('deadlock_timeout')::interval / 10, nullif(timeout::interval, '0')));

            choice := snowflake_private.choose(schema, tbl, col, exclude, widen,
                                               snowflake_private.bits_of(wanted));
            columns := snowflake_private.involved_columns(choice.chosen);
            IF NOT EXISTS (SELECT FROM unnest(columns) c
                           WHERE is_key AND NOT is_converted OR snowflake_private.has_other_layout(c, wanted)
                              OR base_type <> ALL ('{bigint, bigint[]}'::regtype[])) THEN
                RETURN QUERY SELECT NULL, NULL, f.note, f.kind, f.object FROM unnest(choice.skipped) f;
                RETURN;
            ELSIF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
                PERFORM snowflake_private.refuse(subject, 'This transaction would not see what others commit '
                    'before it gets its locks. Start it with BEGIN ISOLATION LEVEL READ COMMITTED.');
            END IF;
            PERFORM snowflake_private.check_citus_tables(subject, columns);
            sequences := ARRAY(SELECT snowflake_private.old_sequences(columns));
            objects := snowflake_private.reached_objects(columns);
            needed := snowflake_private.needed_locks(columns, sequences, objects);

            -- The notes take time in a large database, and need no lock.
            IF notes IS NULL OR EXISTS (SELECT unnest(needed) EXCEPT SELECT unnest(locks)) THEN
                PERFORM snowflake_private.refuse(subject,
                                                 snowflake_private.lock_shortage(columns, objects, needed));
                notes := coalesce(notes, ARRAY(SELECT snowflake_private.notes(
                    columns, sequences, snowflake_private.key_names(choice.keys), schema)));
                locks := needed;
                starts_again := NOT only_looks;
                IF starts_again THEN
                    RAISE SQLSTATE 'SF001';
                END IF;
            END IF;

            dependents := snowflake_private.dependents(objects);
            findings := ARRAY(
                SELECT snowflake_private.survey(columns, sequences, dependents, needed, wanted, user_path));
            PERFORM snowflake_private.refuse(subject, string_agg(DISTINCT f.note, E'\n'))
            FROM unnest(findings) f WHERE f.kind = 'blocker';
            IF only_looks AND NOT dry_run THEN
                only_looks := false;
                starts_again := true;
                RAISE SQLSTATE 'SF001';
            END IF;

            runs := runs + 1;
            steps := ARRAY(SELECT snowflake_private.steps(columns, sequences, dependents, wanted));
            PERFORM snowflake_private.refuse(subject, snowflake_private.run_steps(
                array_agg(part.text), array_agg(part.role), array_agg(part.path),
                ARRAY(SELECT classid FROM unnest(needed) WHERE is_checked),
                ARRAY(SELECT objid FROM unnest(needed) WHERE is_checked),
                snowflake_private.column_types(columns, narrow => true, keys => false),
                snowflake_private.column_types(columns, narrow => false, keys => true)))
            FROM (SELECT part.* FROM unnest(steps) WITH ORDINALITY s, LATERAL (VALUES
                      (1, s.statement, s.actor, CASE WHEN s.reads_rows THEN user_path ELSE '' END),
                      (2, s.afterwards, 0, '')) AS part (place, text, role, path)
                  WHERE part.text <> '' AND NOT dry_run ORDER BY s.ordinality, part.place) part;
            EXIT;
        EXCEPTION
            WHEN SQLSTATE 'SF001' THEN
                IF NOT starts_again THEN  -- a user's function raised it
                    RAISE;
                END IF;
            WHEN lock_not_available OR deadlock_detected THEN
                IF runs = 5 THEN  -- each may have rewritten every table
                    RAISE;
                END IF;
                is_in_the_way := snowflake_private.back_off(failures, deadline, busy);
                -- Before it makes others wait again, it makes sure that nothing else blocks it.
                only_looks := only_looks OR failures = 0;
                failures := failures + 1;
        END;
    END LOOP;

    RETURN QUERY
    SELECT NULL, NULL, 'New IDs will have 64 bits. JavaScript, jq and pandas can round such numbers '
                       'without an error, and then name the wrong row. Send them as text, also in JSON '
                       'that a library builds, or convert with bits => 53, whose IDs stay exact.',
           'advice', whole
    WHERE snowflake_private.bits_of(wanted) = 64;

    RETURN QUERY
    SELECT text, s.undo, s.note, CASE WHEN num_nonnulls(text, s.undo) > 0 THEN 'step' ELSE 'advice' END,
           coalesce(s.object, whole)
    FROM unnest(steps) WITH ORDINALITY s, nullif(ltrim(concat(s.statement, s.afterwards)), '') AS text
    ORDER BY s.ordinality;

    RETURN QUERY
    SELECT NULL, NULL, f.note, f.kind, f.object
    FROM unnest(notes || findings || choice.skipped || ('advice', whole,
                'Applications need 64-bit integers for these IDs. Statements that were prepared before the '
                'conversion must be prepared again, so reconnect them.')::snowflake_private.finding) f
    ORDER BY array_position('{suspect, advice, skipped, narrow}', f.kind), f.note COLLATE "C";
END
$$;
COMMENT ON FUNCTION snowflake_private.convert(
    regnamespace, regclass, name, regclass[], text[], boolean, bigint, text, text) IS
    'converts a schema, or else a column';

-- These two pin no setting, so that they can pass on the caller's. Their bodies are bound to their
-- objects now.
CREATE FUNCTION @extschema@.snowflake_convert(
    tbl regclass, col name, dry_run boolean DEFAULT false, epoch_ms bigint DEFAULT 1672531200000,
    bits integer DEFAULT 64, widen text[] DEFAULT '{}')
RETURNS TABLE (statement text, undo text, note text, kind text, object text)
VOLATILE STRICT PARALLEL UNSAFE
BEGIN ATOMIC
    SELECT * FROM snowflake_private.convert(
        NULL, tbl, col, '{}', widen, dry_run, snowflake_private.wanted_layout(bits, epoch_ms),
        current_setting('search_path'), current_setting('lock_timeout'));
END;
COMMENT ON FUNCTION @extschema@.snowflake_convert(regclass, name, boolean, bigint, integer, text[]) IS
    'makes a column default to snowflake IDs, widening it and all that refer to it';

CREATE FUNCTION @extschema@.snowflake_convert_schema(
    schema regnamespace, dry_run boolean DEFAULT false, bits integer DEFAULT 64,
    exclude regclass[] DEFAULT '{}', widen text[] DEFAULT '{}')
RETURNS TABLE (statement text, undo text, note text, kind text, object text)
VOLATILE STRICT PARALLEL UNSAFE
BEGIN ATOMIC
    SELECT * FROM snowflake_private.convert(
        schema, NULL, NULL, exclude, widen, dry_run,
        snowflake_private.wanted_layout(bits, 1672531200000), current_setting('search_path'),
        current_setting('lock_timeout'));
END;
COMMENT ON FUNCTION
    @extschema@.snowflake_convert_schema(regnamespace, boolean, integer, regclass[], text[]) IS
    'converts every key of the schema that takes its values from a sequence';

-- Partitions by time: listing and adding them.

CREATE FUNCTION snowflake_private.partition_ranges(tbl regclass)
RETURNS TABLE (partition regclass, low bigint, high bigint) AS 'MODULE_PATHNAME', 'snowflake_partition_ranges'
LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_private.partition_ranges(regclass) IS
    'the bounds of a table''s range partitions, with NULL for MINVALUE and MAXVALUE';

-- The periods are counted from fixed points in UTC, so every call agrees on them.
CREATE FUNCTION snowflake_private.period_start(t timestamptz, step interval)
RETURNS timestamptz
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp SET timezone = 'UTC'
AS $$
DECLARE
    months CONSTANT integer := extract(year FROM step) * 12 + extract(month FROM step);
BEGIN
    IF step NOT BETWEEN '1 minute' AND '100 years'
       OR months <> 0 AND step <> make_interval(months => months) THEN
        RAISE invalid_parameter_value USING MESSAGE = format('invalid step: %s', step),
            DETAIL = 'A step is a number of whole months, or a fixed length, from a minute to a century.';
    ELSIF months = 0 THEN
        RETURN date_bin(step, t, '2001-01-01');  -- a Monday
    END IF;
    RETURN date_trunc('month', t) - make_interval(
        months => (extract(year FROM t) * 12 + extract(month FROM t) - 1)::integer % months);
END
$$;
COMMENT ON FUNCTION snowflake_private.period_start(timestamptz, interval) IS
    'the start of the period of that length that holds the time';

-- A column without a default gets its values from its parent, from its partitions, or from the keys
-- that it refers to.
CREATE FUNCTION snowflake_private.source_layouts(tbl regclass, col name)
RETURNS TABLE (label text, layout bigint)
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
    WITH RECURSIVE source (rel, name) AS (
        SELECT tbl::oid, col
        UNION
        SELECT next.*
        FROM source JOIN pg_attribute a ON (a.attrelid, a.attname) = (rel, name)
        CROSS JOIN snowflake_private.column_layout(rel, a.attnum)
        CROSS JOIN LATERAL (
            SELECT inhparent, name FROM pg_inherits WHERE inhrelid = rel
            UNION ALL
            SELECT inhrelid, name FROM pg_inherits WHERE inhparent = rel
            UNION ALL
            SELECT confrelid, attname
            FROM pg_constraint JOIN pg_attribute
              ON (attrelid, attnum) = (confrelid, confkey[array_position(conkey, a.attnum)])
            WHERE conrelid = rel AND conparentid = 0) next
        WHERE NOT has_default)
    SELECT min(format('%s.%I', rel::regclass, name)), layout
    FROM source JOIN pg_attribute ON (attrelid, attname) = (rel, name)
    CROSS JOIN snowflake_private.column_layout(rel, attnum)
    WHERE has_default GROUP BY layout
$$;
COMMENT ON FUNCTION snowflake_private.source_layouts(regclass, name) IS
    'each layout in which defaults make a column''s values, or NULL, and one column with such a default';

CREATE FUNCTION snowflake_private.partition_key(
    tbl regclass, OUT name name, OUT layout bigint, OUT is_assumed boolean, OUT default_partition regclass)
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    is_told boolean;
    sources text;
    misfit regclass;
BEGIN
    SELECT attname, nullif(partdefid, 0) INTO name, default_partition
    FROM pg_partitioned_table
    JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0])
    JOIN pg_opclass c ON c.oid = partclass[0]
    WHERE partrelid = tbl AND partstrat = 'r' AND partnatts = 1
      AND opcdefault AND opcintype = 'bigint'::regtype
      AND snowflake_private.base_type(atttypid) = 'bigint'::regtype;
    IF NOT FOUND THEN
        RAISE wrong_object_type
            USING MESSAGE = format('%s is not partitioned by range on one bigint column', tbl),
                  DETAIL = 'The key must be the column itself, with its default operator class.';
    END IF;

    SELECT coalesce(min(s.layout), 1672531200000), string_agg(label, ' and ' ORDER BY label),
           count(s.layout) = count(*) AND count(*) <= 1, count(*) = 0
    INTO layout, sources, is_told, is_assumed FROM snowflake_private.source_layouts(tbl, name) s;
    IF NOT is_told THEN
        RAISE feature_not_supported USING
            MESSAGE = format('cannot tell the epoch and layout of %s.%I', tbl, name),
            DETAIL = format('Its values come from the default of %s, which must call one generator and '
                            'store the ID unchanged. An epoch must be a number or a call of '
                            'snowflake_epoch().', sources),
            HINT = 'Make the default snowflake_id(), snowflake_id(epoch_ms) or snowflake53_id(). To keep a '
                   'function of your own, put that call after it: coalesce(my_id(), snowflake53_id()).';
    END IF;

    -- Such a partition would take every new row, whatever time its name and bounds were meant for.
    SELECT partition INTO misfit FROM snowflake_private.partition_ranges(tbl)
    WHERE snowflake_private.bits_of(layout) = 53
      AND greatest(low, nullif(high, 9223372036854775807)) > 1::bigint << 53;
    IF FOUND THEN
        RAISE invalid_table_definition
            USING MESSAGE = format('%s gets 53-bit IDs, but partition %s has a 64-bit bound', tbl, misfit),
                  HINT = 'Detach it, and write its bounds with snowflake53_min_id().';
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_private.partition_key(regclass) IS
    'the column that a table is partitioned by, and the layout of its IDs';

-- A bound within a millisecond is rounded outwards, so every row's time is before the end.
CREATE FUNCTION snowflake_private.partition_times(tbl regclass, layout bigint)
RETURNS TABLE (partition regclass, low bigint, high bigint, starts timestamptz, ends timestamptz)
STABLE PARALLEL RESTRICTED
BEGIN ATOMIC
    SELECT r.*,
           CASE WHEN low >= 0 THEN snowflake_private.time_of(least(low, last_id), layout)
                ELSE '-infinity' END,
           CASE WHEN high > 0 THEN snowflake_private.time_of(least(high - 1, last_id), layout) + '1 ms'
                WHEN high IS NULL THEN 'infinity' ELSE '-infinity' END
    FROM snowflake_private.partition_ranges(tbl) r, snowflake_private.min_id('infinity', layout) AS last_id;
END;
COMMENT ON FUNCTION snowflake_private.partition_times(regclass, bigint) IS
    'the bounds of a table''s range partitions, as IDs and as times';

CREATE FUNCTION @extschema@.snowflake_partitions(tbl regclass)
RETURNS TABLE (partition regclass, starts timestamptz, ends timestamptz)
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    key CONSTANT record := snowflake_private.partition_key(tbl);
BEGIN
    RETURN QUERY SELECT p.partition, p.starts, p.ends
                 FROM snowflake_private.partition_times(tbl, key.layout) p ORDER BY high;
    RETURN QUERY SELECT key.default_partition, NULL::timestamptz, NULL::timestamptz
                 WHERE key.default_partition IS NOT NULL;
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_partitions(regclass) IS
    'the partitions of a table, and the times that each holds';

CREATE FUNCTION snowflake_private.partition_name(parent pg_class, starts timestamptz, step interval)
RETURNS text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET timezone = 'UTC'
AS $$
DECLARE
    period CONSTANT text := to_char(starts, CASE
        WHEN starts = date_trunc('month', starts) AND date_trunc('month', step) = step THEN '"_"YYYY"_"MM'
        WHEN starts = date_trunc('day', starts) AND step >= interval '1 day' THEN '"_"YYYY"_"MM"_"DD'
        ELSE '"_"YYYY"_"MM"_"DD"_"HH24MI' END);
    stem text := parent.relname;
    suffix text := period;
    qualified text;
    attempts integer := 0;
BEGIN
    -- A name that is too long or taken gets a tag, which comes from the whole of the table's name.
    LOOP
        qualified := format('%s.%I', parent.relnamespace::regnamespace, stem || suffix);
        EXIT WHEN octet_length(stem || suffix) <= 63
              AND to_regclass(qualified) IS NULL AND to_regtype(qualified) IS NULL;
        attempts := attempts + 1;
        suffix := '_' || lpad(to_hex(hashtext(parent.relname::text || attempts)), 8, '0') || period;
        WHILE octet_length(stem || suffix) > 63 LOOP
            stem := left(stem, -1);
        END LOOP;
    END LOOP;
    RETURN qualified;
END
$$;
COMMENT ON FUNCTION snowflake_private.partition_name(pg_class, timestamptz, interval) IS
    'a free name, qualified and quoted, for the partition that starts at that time';

CREATE FUNCTION snowflake_private.missing_partitions(
    tbl regclass, col name, default_partition regclass, periods int8range[],
    OUT missing int8range[], OUT blocked int8range[], OUT waiting bigint[])
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp SET row_security = off
SET citus.multi_shard_modify_mode = sequential
AS $$
DECLARE
    gap int8range;
    found_rows bigint;
BEGIN
    SELECT '{}', '{}', '{}' INTO missing, blocked, waiting;
    FOR gap IN
        SELECT free
        FROM (SELECT coalesce(range_agg(int8range(low, high)), '{}')
              FROM snowflake_private.partition_ranges(tbl)) AS existing (taken),
             unnest(periods) AS period, unnest(int8multirange(period) - taken) AS free
        ORDER BY 1
    LOOP
        IF default_partition IS NOT NULL THEN
            EXECUTE format('SELECT count(*) FROM %s WHERE %I >= $1 AND %2$I < $2', default_partition, col)
            INTO found_rows USING lower(gap), upper(gap);
        END IF;
        IF found_rows > 0 THEN
            blocked := blocked || gap;
            waiting := waiting || found_rows;
        ELSE
            missing := missing || gap;
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_private.missing_partitions(regclass, name, regclass, int8range[]) IS
    'the parts of the periods that lack a partition: those to add, and those with rows in the default one';

CREATE FUNCTION @extschema@.snowflake_create_partitions(
    tbl regclass, step interval, through timestamptz, since timestamptz DEFAULT now())
RETURNS SETOF regclass
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET jit = off
AS $$
DECLARE
    most CONSTANT integer := 1000;
    parent CONSTANT pg_class := (SELECT c FROM pg_class c WHERE oid = tbl);
    key CONSTANT record := snowflake_private.partition_key(tbl);
    epoch CONSTANT timestamptz := snowflake_private.time_of(0, key.layout);
    last_time CONSTANT timestamptz :=
        snowflake_private.time_of(snowflake_private.min_id('infinity', key.layout), key.layout);
    first CONSTANT timestamptz :=
        snowflake_private.period_start(least(greatest(since, epoch), last_time), step);
    periods int8range[];
    gaps record;
    gap int8range;
    child text;
    waiting bigint;
BEGIN
    IF since > through THEN
        RAISE invalid_parameter_value
            USING MESSAGE = format('since (%s) is after through (%s)', since, through),
                  HINT = 'It defaults to now(). To add partitions for the past, pass an earlier since.';
    ELSIF through < epoch OR since > last_time THEN
        RAISE datetime_field_overflow
            USING MESSAGE = format('no ID of %s can have a time from %s through %s', tbl, since, through),
                  DETAIL = format('Its IDs run from %s through %s.', epoch, last_time);
    ELSIF through >= first + step * most THEN
        RAISE program_limit_exceeded
            USING MESSAGE = format('cannot cover more than %s steps, from %s through %s', most, first,
                                   through),
                  HINT = 'Use a longer step, or several calls.';
    END IF;
    periods := ARRAY(SELECT int8range(snowflake_private.min_id(t, key.layout),
                                      snowflake_private.min_id(t + step, key.layout))
                     FROM generate_series(first, through, step) AS t);

    -- Leaving this block by an error lets go of its locks, so a call with nothing to do keeps none.
    BEGIN
        EXECUTE format('LOCK TABLE ONLY %s IN ACCESS SHARE MODE', tbl);
        gaps := snowflake_private.missing_partitions(tbl, key.name, key.default_partition, periods);
        RAISE SQLSTATE 'SF001';
    EXCEPTION WHEN SQLSTATE 'SF001' THEN
    END;
    IF gaps.missing <> '{}' THEN
        PERFORM snowflake_private.lock_tied_tables(tbl);
        EXECUTE format('LOCK TABLE ONLY %s IN ACCESS EXCLUSIVE MODE', tbl);
        gaps := snowflake_private.missing_partitions(tbl, key.name, key.default_partition, periods);
    END IF;

    -- One period that cannot be added must not cost a scheduled call all the later ones.
    FOR gap, waiting IN SELECT * FROM unnest(gaps.blocked, gaps.waiting) LOOP
        RAISE WARNING USING
            MESSAGE = format('skipping the partition of %s from %s: %s of its rows are in default '
                             'partition %s', tbl, snowflake_private.time_of(lower(gap), key.layout),
                             waiting, key.default_partition),
            DETAIL = format('They are those with %I >= %s AND %1$I < %3$s.', key.name, lower(gap),
                            upper(gap)),
            HINT = 'Detach the default partition, call this function again, insert its rows into '
                   'the table, and attach it again once it is empty.';
    END LOOP;

    -- Citus sends the text of an EXECUTE to its workers, so each has one statement.
    FOREACH gap IN ARRAY gaps.missing LOOP
        child := snowflake_private.partition_name(parent, snowflake_private.time_of(lower(gap), key.layout),
                                                  step);
        EXECUTE format('CREATE TABLE %s PARTITION OF %s FOR VALUES FROM (%s) TO (%s)', child, tbl,
                       lower(gap), upper(gap));
        IF pg_get_userbyid(parent.relowner) <> current_user THEN
            EXECUTE format('ALTER TABLE %s OWNER TO %s', child, parent.relowner::regrole);
        END IF;
        RETURN NEXT child::regclass;
    END LOOP;
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_create_partitions(regclass, interval, timestamptz, timestamptz) IS
    'adds the partitions that are missing from one time through another';

-- Partitions by time: dropping those that have expired.

CREATE FUNCTION snowflake_private.expired_partitions(
    tbl regclass, col name, layout bigint, before timestamptz, OUT expired regclass[], OUT kept regclass[])
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp SET row_security = off
SET citus.multi_shard_modify_mode = sequential
AS $$
DECLARE
    -- A smaller ID may be a sequence's or, in the default epoch, a 53-bit one. It reads as old at any age.
    first_dated CONSTANT bigint := 1::bigint << CASE layout WHEN 1672531200000 THEN 53 ELSE 40 END;
    child regclass;
    is_undated boolean;
BEGIN
    expired := '{}';
    kept := '{}';
    -- Whoever made a partition from MINVALUE to a time has said that all its rows are older.
    FOR child, is_undated IN
        SELECT partition, coalesce(low < first_dated, high <= first_dated)
        FROM snowflake_private.partition_times(tbl, layout) WHERE ends <= before ORDER BY high
    LOOP
        -- An older snapshot could miss such a row, so there the bounds alone decide.
        IF is_undated AND current_setting('transaction_isolation') = 'read committed' THEN
            EXECUTE format('SELECT true FROM %s WHERE %I < %s LIMIT 1', child, col, first_dated)
            INTO is_undated;
        END IF;
        IF is_undated THEN
            kept := kept || child;
        ELSE
            expired := expired || child;
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_private.expired_partitions(regclass, name, bigint, timestamptz) IS
    'the partitions that end by that time, oldest first: those to drop, and those whose IDs may hold no time';

CREATE FUNCTION @extschema@.snowflake_drop_partitions(tbl regclass, before timestamptz)
RETURNS SETOF text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp SET row_security = off SET jit = off
AS $$
DECLARE
    key CONSTANT record := snowflake_private.partition_key(tbl);
    old record;
    child regclass;
    command text;
BEGIN
    IF before > clock_timestamp() THEN
        RAISE invalid_parameter_value
            USING MESSAGE = format('cannot drop partitions up to %s, which is in the future', before);
    END IF;

    -- Leaving this block by an error lets go of its locks, so a call with nothing to do keeps none.
    BEGIN
        EXECUTE format('LOCK TABLE ONLY %s IN ACCESS SHARE MODE', tbl);
        old := snowflake_private.expired_partitions(tbl, key.name, key.layout, before);
        RAISE SQLSTATE 'SF001';
    EXCEPTION WHEN SQLSTATE 'SF001' THEN
    END;
    IF old.expired <> '{}' THEN
        PERFORM snowflake_private.lock_tied_tables(tbl);
        -- The partitions are locked too, since others can write to one, or rename it, without its parent.
        EXECUTE format('LOCK TABLE %s IN ACCESS EXCLUSIVE MODE', tbl);
        old := snowflake_private.expired_partitions(tbl, key.name, key.layout, before);
    END IF;

    -- That is how a table in use looks if its IDs have 53 bits, or a later epoch.
    IF key.is_assumed AND old.expired <> '{}' AND cardinality(old.expired || old.kept)
                          = (SELECT count(*) FROM snowflake_private.partition_ranges(tbl)) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('every partition of %s seems to have expired', tbl),
            DETAIL = format('Column %I has no default, so its IDs were taken for 64-bit ones of the default '
                            'epoch.', key.name),
            HINT = 'State its IDs with a default such as CASE WHEN false THEN snowflake_id() END.';
    END IF;
    FOREACH child IN ARRAY old.kept LOOP
        RAISE WARNING USING
            MESSAGE = format('keeping partition %s, whose rows may be newer than their IDs say', child),
            DETAIL = 'IDs from before a conversion, which hold no time, fall within its bounds.',
            HINT = 'Drop it yourself once those rows have expired.';
    END LOOP;
    RETURN QUERY SELECT unnest(old.expired)::text;

    -- DROP refuses any partition of a table that a foreign key refers to, but DETACH only one whose rows
    -- are still referred to. The newest goes first, as its rows may refer to older ones.
    IF old.expired <> '{}' AND EXISTS (SELECT FROM pg_constraint WHERE confrelid = tbl) THEN
        FOR i IN REVERSE cardinality(old.expired) .. 1 LOOP
            EXECUTE format('ALTER TABLE %s DETACH PARTITION %s', tbl, old.expired[i]);
            EXECUTE format('DROP TABLE %s', old.expired[i]);
        END LOOP;
        RETURN;
    END IF;
    FOR command IN
        SELECT format('DROP %s %s', type, string_agg(rel::text, ', '))
        FROM unnest(old.expired) rel, pg_identify_object('pg_class'::regclass, rel, 0) GROUP BY type
    LOOP
        EXECUTE command;
    END LOOP;
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_drop_partitions(regclass, timestamptz) IS
    'drops the partitions that end at or before that time';

-- Privileges, for the objects that this script added. Those that it replaced keep what their
-- administrator gave them.
DO $$
DECLARE
    member record;
    installer regrole := (SELECT extowner FROM pg_extension WHERE extname = 'snowflake');
BEGIN
    FOR member IN
        SELECT o.identity, coalesce(p.proacl, c.relacl, n.nspacl) AS acl,
               CASE o.type WHEN 'view' THEN 'table' ELSE o.type END AS type
        FROM pg_depend d
        JOIN pg_extension e ON (d.refclassid, d.refobjid) = (e.tableoid, e.oid)
        CROSS JOIN pg_identify_object(d.classid, d.objid, 0) o
        LEFT JOIN pg_proc p ON (p.tableoid, p.oid) = (d.classid, d.objid)
        LEFT JOIN pg_class c ON (c.tableoid, c.oid) = (d.classid, d.objid)
        LEFT JOIN pg_namespace n ON (n.tableoid, n.oid) = (d.classid, d.objid)
        WHERE e.extname = 'snowflake' AND d.deptype = 'e'
          AND o.type IN ('function', 'view', 'sequence', 'schema')
          AND d.objid <> ALL (current_setting('snowflake_script.old_objects')::oid[])
    LOOP
        -- First undo whatever ALTER DEFAULT PRIVILEGES gave or took, then grant what is meant.
        EXECUTE format('REVOKE ALL ON %s %s FROM %s', member.type, member.identity,
                       concat_ws(', ', 'PUBLIC',
                                 (SELECT string_agg(grantee::regrole::text, ', ')
                                  FROM aclexplode(member.acl) WHERE grantee NOT IN (0, grantor))));
        EXECUTE format(CASE
            WHEN member.identity IN ('snowflake_private.status()', 'snowflake_private.backends()',
                                     'snowflake_private.cluster()')
                THEN 'GRANT EXECUTE ON FUNCTION %s TO pg_monitor'
            WHEN member.type = 'function' THEN 'GRANT EXECUTE ON FUNCTION %s TO PUBLIC'
            WHEN member.type = 'table' THEN 'GRANT SELECT ON %s TO pg_monitor'
            WHEN member.type = 'schema' THEN 'GRANT USAGE ON SCHEMA %s TO PUBLIC'
            -- pg_dump reads the mark, whoever runs it, and a restore by the database's owner sets it.
            WHEN member.identity = 'snowflake_private.mark'
                THEN 'GRANT SELECT ON SEQUENCE %s TO PUBLIC; '
                     'GRANT UPDATE ON SEQUENCE %1$s TO pg_database_owner'
            -- lastval() asks for this.
            WHEN member.identity = 'snowflake_private.last_id'
                THEN 'GRANT SELECT ON SEQUENCE %s TO PUBLIC'
        END, member.identity);
    END LOOP;

    -- A restore may also be run by another role that can create the extension.
    IF NOT has_sequence_privilege(installer, 'snowflake_private.mark', 'UPDATE') THEN
        EXECUTE format('GRANT UPDATE ON SEQUENCE snowflake_private.mark TO %s', installer);
    END IF;
END
$$;
