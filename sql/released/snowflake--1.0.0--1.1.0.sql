\echo Use "CREATE EXTENSION snowflake" or "ALTER EXTENSION snowflake UPDATE" to load this file. \quit

-- This script runs as a superuser on behalf of anyone who may create a trusted extension, in a
-- schema where they may have put anything. So no name is looked up there.
SET LOCAL search_path = pg_catalog, pg_temp;

-- Privileges are set only on the objects that this script adds, so note those that exist.
SELECT set_config('snowflake_script.old_objects', coalesce(array_agg(objid), '{}')::text, true)
FROM pg_depend d JOIN pg_extension e ON (d.refclassid, d.refobjid) = (e.tableoid, e.oid)
WHERE e.extname = 'snowflake' AND d.deptype = 'e';

-- From 1.0.0: makes way for the definitions that CREATE OR REPLACE cannot change.

-- The view depends on the old function until it is replaced itself.
ALTER FUNCTION snowflake_private.status() RENAME TO old_status;
ALTER FUNCTION @extschema@.snowflake_convert(regclass, name, boolean) SET SCHEMA snowflake_private;

DROP FUNCTION
    snowflake_private.conversion, snowflake_private.high_water,
    snowflake_private.involved_columns, snowflake_private.objection,
    snowflake_private.old_sequences, snowflake_private.schema_blockers,
    snowflake_private.sequence_text, snowflake_private.value_blockers;
DROP TYPE snowflake_private.involved_column;

-- Generating. Parallel workers would return IDs out of order, hence PARALLEL RESTRICTED.

CREATE OR REPLACE FUNCTION snowflake_private.next_id_support(internal)
RETURNS internal AS 'MODULE_PATHNAME', 'snowflake_next_id_support'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_private.next_id_support(internal) IS 'lets COPY insert in batches';

CREATE OR REPLACE FUNCTION snowflake_private.copy_id(generator oid, epoch_ms bigint)
RETURNS bigint AS 'MODULE_PATHNAME', 'snowflake_copy_id'
LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_private.copy_id(oid, bigint) IS 'stands for a generator in COPY';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_nextval()
RETURNS bigint AS 'MODULE_PATHNAME', 'snowflake_next_id'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED SUPPORT snowflake_private.next_id_support;
COMMENT ON FUNCTION @extschema@.snowflake_nextval() IS 'a new ID';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_nextval(epoch_ms bigint)
RETURNS bigint AS 'MODULE_PATHNAME', 'snowflake_next_id'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED SUPPORT snowflake_private.next_id_support;
COMMENT ON FUNCTION @extschema@.snowflake_nextval(bigint) IS 'a new ID in a custom epoch';

-- The same, under a name that Rails does not take for a call on a sequence.
CREATE OR REPLACE FUNCTION @extschema@.snowflake_id()
RETURNS bigint AS 'MODULE_PATHNAME', 'snowflake_next_id'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED SUPPORT snowflake_private.next_id_support;
COMMENT ON FUNCTION @extschema@.snowflake_id() IS 'a new ID';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_id(epoch_ms bigint)
RETURNS bigint AS 'MODULE_PATHNAME', 'snowflake_next_id'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED SUPPORT snowflake_private.next_id_support;
COMMENT ON FUNCTION @extschema@.snowflake_id(bigint) IS 'a new ID in a custom epoch';

CREATE UNLOGGED SEQUENCE IF NOT EXISTS snowflake_private.last_id MINVALUE 0 CYCLE;
COMMENT ON SEQUENCE snowflake_private.last_id IS 'how lastval() learns of an ID';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_lastval()
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION @extschema@.snowflake_lastval() IS 'the last ID generated in this session';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_batch(n integer, epoch_ms bigint DEFAULT 1672531200000)
RETURNS bigint[] AS 'MODULE_PATHNAME'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION @extschema@.snowflake_batch(integer, bigint) IS 'an array of n new IDs';

CREATE OR REPLACE FUNCTION snowflake_private.series_support(internal)
RETURNS internal AS 'MODULE_PATHNAME', 'snowflake_series_support'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_private.series_support(internal) IS
    'row estimate for snowflake_series';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_series(n bigint, epoch_ms bigint DEFAULT 1672531200000)
RETURNS SETOF bigint AS 'MODULE_PATHNAME'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED SUPPORT snowflake_private.series_support;
COMMENT ON FUNCTION @extschema@.snowflake_series(bigint, bigint) IS 'n new IDs, one a row';

CREATE OR REPLACE FUNCTION snowflake_private.ranges_support(internal)
RETURNS internal AS 'MODULE_PATHNAME', 'snowflake_ranges_support'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_private.ranges_support(internal) IS
    'row estimate for snowflake_ranges';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_ranges(n bigint, epoch_ms bigint DEFAULT 1672531200000)
RETURNS TABLE (first_id bigint, last_id bigint) AS 'MODULE_PATHNAME'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED SUPPORT snowflake_private.ranges_support;
COMMENT ON FUNCTION @extschema@.snowflake_ranges(bigint, bigint) IS
    'n new IDs, as inclusive ranges';

CREATE OR REPLACE FUNCTION snowflake_private.backfill_support(internal)
RETURNS internal AS 'MODULE_PATHNAME', 'snowflake_backfill_support'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_private.backfill_support(internal) IS
    'checks the window of snowflake_backfill';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_backfill(
    t timestamptz, node integer, epoch_ms bigint DEFAULT 1672531200000)
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C WINDOW STABLE STRICT PARALLEL RESTRICTED SUPPORT snowflake_private.backfill_support;
COMMENT ON FUNCTION @extschema@.snowflake_backfill(timestamptz, integer, bigint) IS
    'unique ascending IDs for old rows; call with OVER (ORDER BY t)';

-- Moving the generator, and telling it about other servers.

CREATE OR REPLACE FUNCTION @extschema@.snowflake_advance(id bigint, epoch_ms bigint DEFAULT 1672531200000)
RETURNS void AS 'MODULE_PATHNAME'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION @extschema@.snowflake_advance(bigint, bigint) IS
    'from now on, issue only IDs above this one';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_reset()
RETURNS void AS 'MODULE_PATHNAME'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION @extschema@.snowflake_reset() IS
    'return to the clock after IDs were stamped far ahead of it';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_reset(retired_nodes text)
RETURNS void AS 'MODULE_PATHNAME'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION @extschema@.snowflake_reset(text) IS
    'return to the clock after these node IDs stamped IDs far ahead of it on another server';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_claim()
RETURNS void AS 'MODULE_PATHNAME'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION @extschema@.snowflake_claim() IS
    'declare that no other server uses this one''s node IDs any more';

-- The server's mark is written now, so that a copy made before the first ID knows that it is one.
CREATE OR REPLACE FUNCTION snowflake_private.create_mark()
RETURNS void AS 'MODULE_PATHNAME', 'snowflake_create_mark' LANGUAGE C;
SELECT snowflake_private.create_mark();
DROP FUNCTION snowflake_private.create_mark();

-- From an ID to its fields and back.

CREATE OR REPLACE FUNCTION snowflake_private.timestamp_support(internal)
RETURNS internal AS 'MODULE_PATHNAME', 'snowflake_timestamp_support'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_private.timestamp_support(internal) IS
    'marks snowflake_timestamp for the planner';

-- LEAKPROOF, as it never raises an error, so that filters pass through security barrier views.
CREATE OR REPLACE FUNCTION @extschema@.snowflake_timestamp(id bigint)
RETURNS timestamptz AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE LEAKPROOF SUPPORT snowflake_private.timestamp_support;
COMMENT ON FUNCTION @extschema@.snowflake_timestamp(bigint) IS 'when the ID was made';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_timestamp(id bigint, epoch_ms bigint)
RETURNS timestamptz AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE SUPPORT snowflake_private.timestamp_support;
COMMENT ON FUNCTION @extschema@.snowflake_timestamp(bigint, bigint) IS
    'when an ID of a custom epoch was made';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_node(id bigint)
RETURNS integer AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_node(bigint) IS 'the node that made the ID';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_sequence(id bigint)
RETURNS integer AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_sequence(bigint) IS
    'the ID''s number within its node and millisecond';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_datacenter(id bigint, datacenter_bits integer DEFAULT 5)
RETURNS integer AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_datacenter(bigint, integer) IS
    'the upper bits of the ID''s node';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_machine(id bigint, datacenter_bits integer DEFAULT 5)
RETURNS integer AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_machine(bigint, integer) IS
    'the lower bits of the ID''s node';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_parts(
    id bigint, epoch_ms bigint DEFAULT 1672531200000, OUT created_at timestamptz,
    OUT node integer, OUT datacenter integer, OUT machine integer, OUT sequence integer)
AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_parts(bigint, bigint) IS 'all fields of the ID';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_epoch(name text)
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_epoch(text) IS
    'the epoch_ms of default, twitter, discord or unix';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_compose(
    t timestamptz, node integer, sequence integer, epoch_ms bigint DEFAULT 1672531200000)
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_compose(timestamptz, integer, integer, bigint) IS
    'the ID with these fields';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_min_id(t timestamptz, epoch_ms bigint DEFAULT 1672531200000)
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_min_id(timestamptz, bigint) IS
    'the first ID of t''s millisecond';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_max_id(t timestamptz, epoch_ms bigint DEFAULT 1672531200000)
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_max_id(timestamptz, bigint) IS
    'the last ID of t''s millisecond';

-- The planner puts these in place of comparisons on snowflake_timestamp.
CREATE OR REPLACE FUNCTION snowflake_private.bound(t timestamptz, inclusive boolean, epoch_ms bigint)
RETURNS bigint AS 'MODULE_PATHNAME', 'snowflake_bound_timestamptz'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_private.bound(timestamptz, boolean, bigint) IS
    'the greatest ID before, or at, t';

CREATE OR REPLACE FUNCTION snowflake_private.bound(t timestamp, inclusive boolean, epoch_ms bigint)
RETURNS bigint AS 'MODULE_PATHNAME', 'snowflake_bound_timestamp'
LANGUAGE C STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_private.bound(timestamp, boolean, bigint) IS
    'the greatest ID before, or at, t';

CREATE OR REPLACE FUNCTION snowflake_private.bound(t date, inclusive boolean, epoch_ms bigint)
RETURNS bigint AS 'MODULE_PATHNAME', 'snowflake_bound_date'
LANGUAGE C STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_private.bound(date, boolean, bigint) IS
    'the greatest ID before, or at, t';

-- And these in place of comparisons on expressions around it.
CREATE OR REPLACE FUNCTION snowflake_private.expression_bound(
    steps text, strategy integer, certain boolean, epoch_ms bigint, VARIADIC "any")
RETURNS bigint AS 'MODULE_PATHNAME', 'snowflake_expression_bound'
LANGUAGE C STABLE STRICT PARALLEL SAFE COST 20;
COMMENT ON FUNCTION snowflake_private.expression_bound(text, integer, boolean, bigint, "any") IS
    'the ID at which a comparison on an expression of its time turns';

CREATE OR REPLACE FUNCTION snowflake_private.recheck_support(internal)
RETURNS internal AS 'MODULE_PATHNAME', 'snowflake_recheck_support'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_private.recheck_support(internal) IS 'the selectivity of recheck';

CREATE OR REPLACE FUNCTION snowflake_private.recheck(condition boolean)
RETURNS boolean AS 'MODULE_PATHNAME', 'snowflake_recheck'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE SUPPORT snowflake_private.recheck_support;
COMMENT ON FUNCTION snowflake_private.recheck(boolean) IS
    'the condition, which a range on the ID has already been estimated for';

-- Text forms.

CREATE OR REPLACE FUNCTION @extschema@.snowflake_encode(id bigint)
RETURNS text AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_encode(bigint) IS 'the ID in base32';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_encode(id bigint, format text)
RETURNS text AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_encode(bigint, text) IS 'the ID in base32 or base62';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_decode(encoded text)
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_decode(text) IS 'the ID that the base32 text spells';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_decode(encoded text, format text)
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_decode(text, text) IS
    'the ID that the base32 or base62 text spells';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_encrypt(id bigint, key bytea)
RETURNS text AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_encrypt(bigint, bytea) IS
    'an unguessable token for the ID';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_decrypt(token text, key bytea)
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_decrypt(text, bytea) IS
    'the token''s ID, or NULL if the token does not verify';

-- Monitoring.

CREATE OR REPLACE FUNCTION snowflake_private.status(
    OUT node_ids text, OUT node_count integer, OUT capacity_per_second bigint,
    OUT ids_issued bigint, OUT waits bigint, OUT wait_seconds float8,
    OUT clock_lead_seconds float8, OUT mark timestamptz, OUT exhausted_at timestamptz,
    OUT lease_seconds_left float8, OUT registry_error text, OUT problem text, OUT is_copy boolean)
AS 'MODULE_PATHNAME', 'snowflake_status'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_private.status() IS 'the rows of snowflake_status';
CREATE OR REPLACE VIEW @extschema@.snowflake_status AS SELECT * FROM snowflake_private.status();
COMMENT ON VIEW @extschema@.snowflake_status IS 'this server''s generator';

CREATE OR REPLACE FUNCTION snowflake_private.backends(
    OUT pid integer, OUT datid oid, OUT last_id bigint, OUT ids_issued bigint, OUT waits bigint,
    OUT wait_seconds float8)
RETURNS SETOF record AS 'MODULE_PATHNAME', 'snowflake_backends'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_private.backends() IS 'the rows of snowflake_backends';
CREATE OR REPLACE VIEW @extschema@.snowflake_backends AS SELECT * FROM snowflake_private.backends();
COMMENT ON VIEW @extschema@.snowflake_backends IS 'the sessions that have generated IDs';

CREATE OR REPLACE FUNCTION snowflake_private.cluster(
    OUT node integer, OUT state text, OUT is_local boolean, OUT cluster_name text,
    OUT host text, OUT lease_end timestamptz, OUT ids_per_second bigint, OUT utilization float8,
    OUT clock_offset_seconds float8, OUT clock_is_off boolean)
RETURNS SETOF record AS 'MODULE_PATHNAME', 'snowflake_cluster'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_private.cluster() IS 'the rows of snowflake_cluster';
CREATE OR REPLACE VIEW @extschema@.snowflake_cluster AS SELECT * FROM snowflake_private.cluster();
COMMENT ON VIEW @extschema@.snowflake_cluster IS 'the registry''s node IDs and their holders';

-- Converting, part 1: the columns that must hold the new IDs, and the sequences that fed them.
--
-- All parts run with the caller's rights. Their search_path makes every name that they print
-- qualified. They reach the catalogs through indexes, starting from the keys, and the planner is
-- held to that by OFFSET 0 and by the Makefile's catalog_settings, so that the rest of the schema
-- costs little. Sets that are searched often are JSON objects, so that time grows linearly.

CREATE TYPE snowflake_private.involved_column AS (
    rel regclass,
    attnum smallint,
    attname name,
    type regtype,
    base_type regtype,     -- without domains
    is_narrow boolean,     -- it must be widened
    is_target boolean,     -- it was asked for
    is_key boolean,        -- it was asked for, or is an inherited copy of one that was
    target regclass,       -- for a key, the table that was asked for
    is_root boolean,       -- not inherited
    default_oid oid,
    default_text text,
    is_converted boolean   -- its default makes snowflake IDs
);
COMMENT ON TYPE snowflake_private.involved_column IS 'a column that must hold the new IDs';

CREATE OR REPLACE FUNCTION snowflake_private.base_type(type oid)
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

CREATE OR REPLACE FUNCTION snowflake_private.involved_columns(tables regclass[], names name[])
RETURNS snowflake_private.involved_column[]
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
    WITH RECURSIVE reached (rel, attname, target) AS (
        SELECT rel::oid, attname, rel::oid FROM unnest(tables, names) AS asked (rel, attname)
        UNION
        SELECT next.*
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
        (r.rel, a.attnum, a.attname, a.atttypid, snowflake_private.base_type(a.atttypid),
         a.atttypid IN ('smallint'::regtype, 'integer'::regtype), r.is_target, r.target IS NOT NULL,
         r.target, a.attinhcount = 0, f.oid, pg_get_expr(f.adbin, f.adrelid),
         EXISTS (SELECT FROM pg_depend d JOIN pg_proc p ON p.oid = d.refobjid
                 WHERE (d.classid, d.objid, d.refclassid) = (f.tableoid, f.oid, p.tableoid)
                   AND p.prosupport = 'snowflake_private.next_id_support'::regproc OFFSET 0)
        )::snowflake_private.involved_column
        ORDER BY NOT r.is_target, r.rel::regclass::text, a.attnum), '{}')
    FROM (SELECT rel, attname, max(target) AS target,
                 coalesce(bool_or(target = rel), false) AS is_target
          FROM reached GROUP BY 1, 2) r
    JOIN pg_attribute a ON (a.attrelid, a.attname) = (r.rel, r.attname)
    LEFT JOIN pg_attrdef f ON (f.adrelid, f.adnum) = (a.attrelid, a.attnum)
$$;
COMMENT ON FUNCTION snowflake_private.involved_columns(regclass[], name[]) IS
    'the columns, then all that inherit from them or refer to them';

CREATE OR REPLACE FUNCTION snowflake_private.column_types(
    columns snowflake_private.involved_column[], only_narrow boolean)
RETURNS jsonb
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(jsonb_object_agg(rel::oid || '.' || attnum, 'bigint'::regtype::oid::text), '{}')
    FROM unnest(columns) WHERE is_narrow OR NOT only_narrow
$$;
COMMENT ON FUNCTION snowflake_private.column_types(snowflake_private.involved_column[], boolean) IS
    'the new type of each column, under the key "table OID.column number"';

CREATE OR REPLACE FUNCTION snowflake_private.old_sequences(columns snowflake_private.involved_column[])
RETURNS TABLE (seq regclass, owner_rel regclass, owner_column name, identity "char",
               is_internal boolean, other_users text)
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
    SELECT seq, owner_rel, owner_column,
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
            ) AS other (description))
    FROM ours, (SELECT seq, max(owner_rel::oid) AS owner_rel, max(owner_column)::name AS owner_column,
                       bool_or(is_internal) AS is_internal
                FROM link JOIN pg_sequence ON seqrelid = seq GROUP BY seq) found
    ORDER BY seq::regclass::text
$$;
COMMENT ON FUNCTION snowflake_private.old_sequences(snowflake_private.involved_column[]) IS
    'the sequences that feed the keys or belong to them, and what else uses them';

CREATE OR REPLACE FUNCTION snowflake_private.sequence_fed_columns(schema regnamespace)
RETURNS TABLE (rel regclass, attname name, reason_to_leave text)
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
    WITH RECURSIVE fed AS (
        SELECT a.attrelid, a.attname, a.attnum, a.atttypid, a.attinhcount, source.expression
        FROM pg_class t
        JOIN pg_attribute a ON a.attrelid = t.oid AND a.attnum > 0 AND NOT a.attisdropped
        CROSS JOIN LATERAL (SELECT coalesce(
            (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef
             WHERE (adrelid, adnum) = (t.oid, a.attnum)),
            (SELECT pg_get_expr(typdefaultbin, 0) FROM pg_type WHERE oid = a.atttypid))
            OFFSET 0) AS source (expression)
        WHERE t.relnamespace = schema AND t.relkind IN ('r', 'p')
          AND (source.expression ~ '\mnextval\(' OR source.expression IS NULL AND EXISTS (
               SELECT FROM pg_depend d JOIN pg_sequence s ON s.seqrelid = d.objid
               WHERE (d.classid, d.refclassid, d.refobjid, d.refobjsubid)
                     = (t.tableoid, t.tableoid, t.oid, a.attnum) OFFSET 0))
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
    SELECT attrelid, attname, CASE
        WHEN EXISTS (SELECT FROM pg_depend
                     WHERE (classid, objid, deptype) = ('pg_class'::regclass, attrelid, 'e') OFFSET 0)
            THEN 'it belongs to an extension'
        WHEN attinhcount > 0 THEN 'it is inherited from a column that is not converted here'
        WHEN keyed.names ? (attrelid || '.' || attname) IS NOT TRUE THEN 'it is no key'
        WHEN snowflake_private.base_type(atttypid) <> ALL ('{int2, int4, int8}'::regtype[])
            THEN 'it is no integer'
        WHEN expression !~ '^\(*nextval\(\(*''([^'']|'''')*''[a-z:()]*$'
            THEN 'its default does more than call nextval'
        END
    FROM fed, keyed, covered
    WHERE covered.names ? (attrelid || '.' || attname) IS NOT TRUE
    ORDER BY attrelid::regclass::text, attnum
$$;
COMMENT ON FUNCTION snowflake_private.sequence_fed_columns(regnamespace) IS
    'the schema''s columns that take their values from a sequence, and why to leave any alone';

-- Converting, part 2: what PostgreSQL will not widen a column under, and how to put it back.

CREATE TYPE snowflake_private.dependent AS (
    classid oid,
    objid oid,
    depth integer,    -- greater than that of each dependent that it needs
    label text,
    owner oid,
    schema oid,       -- where it is created, if that takes a privilege
    remove text,
    restore text,     -- NULL if it cannot be put back
    definition text   -- for trial()
);
COMMENT ON TYPE snowflake_private.dependent IS 'an object that is removed and then put back';

CREATE OR REPLACE FUNCTION snowflake_private.set_expression(rel regclass, col name, expression text)
RETURNS void AS 'MODULE_PATHNAME', 'snowflake_set_expression'
LANGUAGE C VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_private.set_expression(regclass, name, text) IS
    'replaces a generated column''s expression, and keeps its stored values';

CREATE OR REPLACE FUNCTION snowflake_private.role_text(role oid)
RETURNS text STABLE STRICT PARALLEL RESTRICTED
RETURN coalesce(nullif(role, 0)::regrole::text, 'PUBLIC');
COMMENT ON FUNCTION snowflake_private.role_text(oid) IS 'a grantee as GRANT spells it';

-- A grant by another role than the owner has to be made by that role again.
CREATE OR REPLACE FUNCTION snowflake_private.grants_text(acl aclitem[], owner oid, target text, col text)
RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT string_agg(CASE WHEN grantor = owner THEN grant_text
                           ELSE format(' SET ROLE %s;%s SET ROLE %s;', grantor::regrole, grant_text,
                                       quote_literal(current_setting('role'))) END, '' ORDER BY place)
    FROM (SELECT grantor, min(ordinality) AS place,
                 format(' GRANT %s ON %s TO %s%s;', string_agg(privilege_type || col, ', '), target,
                        snowflake_private.role_text(grantee),
                        CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) AS grant_text
          FROM aclexplode(acl) WITH ORDINALITY GROUP BY grantor, grantee, is_grantable) g
$$;
COMMENT ON FUNCTION snowflake_private.grants_text(aclitem[], oid, text, text) IS
    'the statements that grant these privileges';

CREATE OR REPLACE FUNCTION snowflake_private.access_text(kind text, name text, owner oid, acl aclitem[])
RETURNS text
LANGUAGE sql STABLE PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
    -- The new object starts with its creator's default privileges, which the old one may have lacked.
    SELECT concat(
        format(' ALTER %s %s OWNER TO %s;', kind, name, owner::regrole),
        CASE WHEN acl IS NOT NULL OR by_default.roles IS NOT NULL THEN
            format(' REVOKE ALL ON %s %s FROM %s;', class, name,
                   concat_ws(', ', 'PUBLIC', owner::regrole, by_default.roles))
            || coalesce(snowflake_private.grants_text(coalesce(acl, acldefault(code, owner)), owner,
                                                      class || ' ' || name, ''), '') END)
    FROM (SELECT CASE kind WHEN 'ROUTINE' THEN 'f' WHEN 'SEQUENCE' THEN 's' ELSE 'r' END::"char",
                 CASE WHEN kind LIKE '%VIEW' THEN 'TABLE' ELSE kind END) AS object (code, class),
    LATERAL (SELECT string_agg(DISTINCT snowflake_private.role_text(grantee), ', ')
             FROM pg_default_acl, aclexplode(defaclacl)
             WHERE pg_get_userbyid(defaclrole) = current_user
               AND lower(defaclobjtype::text) = code::text) AS by_default (roles)
$$;
COMMENT ON FUNCTION snowflake_private.access_text(text, text, oid, aclitem[]) IS
    'the statements that give a new object this owner and these privileges';

CREATE OR REPLACE FUNCTION snowflake_private.comments_text(class oid, object oid)
RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
    SELECT string_agg(
        format(' %s ON %s %s IS %L;', command,
               CASE WHEN objsubid > 0 THEN 'COLUMN' WHEN o.type = 'statistics object' THEN 'STATISTICS'
                    WHEN o.type = 'table constraint' THEN 'CONSTRAINT' ELSE upper(o.type) END,
               o.identity, words), '' ORDER BY objsubid, command)
    FROM (SELECT 'COMMENT', objsubid, description FROM pg_description
          WHERE (objoid, classoid) = (object, class)
          UNION ALL
          SELECT format('SECURITY LABEL FOR %I', provider), objsubid, label FROM pg_seclabel
          WHERE (objoid, classoid) = (object, class)) AS remark (command, objsubid, words),
         pg_identify_object(class, object, objsubid) o
$$;
COMMENT ON FUNCTION snowflake_private.comments_text(oid, oid) IS
    'the statements that restore the comments and security labels of an object and its columns';

CREATE OR REPLACE FUNCTION snowflake_private.options_text(options text[], prefix text)
RETURNS text STABLE STRICT PARALLEL RESTRICTED
RETURN (SELECT string_agg(format('%s%I = %L', prefix, option_name, option_value), ', ')
        FROM pg_options_to_table(options));
COMMENT ON FUNCTION snowflake_private.options_text(text[], text) IS 'stored options as SQL';

CREATE OR REPLACE FUNCTION snowflake_private.rename_index(partition regclass, parent_index regclass, name name)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    child CONSTANT regclass := (
        SELECT c.oid
        FROM pg_index JOIN pg_inherits ON inhrelid = indexrelid JOIN pg_class c ON c.oid = indexrelid
        WHERE (indrelid, inhparent) = (partition, parent_index) AND relname <> name);
BEGIN
    IF child IS NOT NULL THEN
        EXECUTE format('ALTER INDEX %s RENAME TO %I', child, name);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_private.rename_index(regclass, regclass, name) IS
    'gives that name to the partition''s part of the index';

CREATE OR REPLACE FUNCTION snowflake_private.relation_text(
    rel regclass, OUT owner oid, OUT schema oid, OUT remove text, OUT restore text,
    OUT definition text)
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
DECLARE
    c CONSTANT pg_class := (SELECT pg_class FROM pg_class WHERE oid = rel);
    kind CONSTANT text :=
        CASE c.relkind WHEN 'v' THEN 'VIEW' WHEN 'm' THEN 'MATERIALIZED VIEW' WHEN 'i' THEN 'INDEX' END;
    tablespace CONSTANT text := (SELECT format(' ALTER %s %s SET TABLESPACE %I;', kind, rel, spcname)
                                 FROM pg_tablespace WHERE oid = c.reltablespace);
BEGIN
    IF c.relispartition AND c.relkind IN ('i', 'I') THEN
        SELECT c.relowner, format('SELECT snowflake_private.rename_index(%L, %L, %L);',
                                  indrelid::regclass, inhparent::regclass, c.relname)
        INTO owner, restore
        FROM pg_index JOIN pg_inherits ON inhrelid = indexrelid WHERE indexrelid = rel;
        RETURN;
    ELSIF kind IS NULL OR pg_is_other_temp_schema(c.relnamespace) THEN
        RETURN;
    END IF;
    owner := c.relowner;
    schema := c.relnamespace;
    remove := format('DROP %s %s;', kind, rel);

    IF c.relkind = 'i' THEN
        SELECT concat(pg_get_indexdef(rel), ';', tablespace, CASE WHEN indisclustered THEN
                          format(' ALTER TABLE %s CLUSTER ON %I;', indrelid::regclass, c.relname) END),
               format('SELECT %s FROM %s', concat_ws(', ', pg_get_expr(indexprs, indrelid),
                                                     pg_get_expr(indpred, indrelid)), indrelid::regclass)
        INTO restore, definition
        FROM pg_index WHERE indexrelid = rel;
    ELSE
        definition := rtrim(pg_get_viewdef(rel), ';');
        restore := concat(
            format('CREATE %s %s', kind, rel),
            (SELECT format(' USING %I', amname) FROM pg_am WHERE oid = c.relam),
            ' WITH (' || nullif(concat_ws(', ', snowflake_private.options_text(c.reloptions, ''),
                (SELECT snowflake_private.options_text(reloptions, 'toast.') FROM pg_class
                 WHERE oid = c.reltoastrelid)), '') || ')',
            ' AS', definition, CASE c.relkind WHEN 'm' THEN ' WITH NO DATA' END, ';', tablespace,
            snowflake_private.access_text(kind, rel::text, c.relowner, c.relacl));
    END IF;

    restore := concat(restore, (
        SELECT string_agg(concat(
            snowflake_private.grants_text(attacl, c.relowner, rel::text, format(' (%I)', attname)),
            alter_column || 'SET (' || snowflake_private.options_text(
                ARRAY(SELECT o FROM unnest(attoptions) o WHERE o ^@ 'n_distinct'), '') || ');',
            alter_column || 'SET STATISTICS ' || nullif(attstattarget, -1) || ';',
            CASE WHEN c.relkind = 'm' THEN concat(
                alter_column || 'SET STORAGE ' || CASE nullif(attstorage, typstorage)
                    WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN'
                    WHEN 'x' THEN 'EXTENDED' END || ';',
                alter_column || 'SET COMPRESSION '
                    || CASE attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END || ';') END),
            '' ORDER BY attnum)
        FROM pg_attribute JOIN pg_type t ON t.oid = atttypid,
             format(' ALTER %s %s ALTER COLUMN %s ', kind, rel,
                    CASE c.relkind WHEN 'i' THEN attnum::text ELSE quote_ident(attname) END)
                 AS alter_column
        WHERE attrelid = rel AND attnum > 0));
END
$$;
COMMENT ON FUNCTION snowflake_private.relation_text(regclass) IS
    'how to remove and put back a view, a materialized view or an index';

CREATE OR REPLACE FUNCTION snowflake_private.function_text(
    routine regprocedure, must_go boolean, OUT owner oid, OUT schema oid, OUT remove text,
    OUT restore text, OUT definition text)
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
DECLARE
    p CONSTANT pg_proc := (SELECT pg_proc FROM pg_proc WHERE oid = routine);
    body CONSTANT text := pg_get_function_sqlbody(routine);
BEGIN
    IF p.prokind = 'a' THEN
        RETURN;
    END IF;
    owner := p.proowner;
    schema := p.pronamespace;
    definition := rtrim(pg_get_functiondef(routine), E'\n');
    restore := definition || ';';
    IF must_go THEN
        remove := format('DROP ROUTINE %s;', routine);
        restore := restore || snowflake_private.access_text('ROUTINE', routine::text, owner, p.proacl);
    ELSE
        -- The same body as a string depends on nothing, so whatever calls the function can stay.
        remove := format('%sAS %L;', left(definition, -length(body)),
                         CASE WHEN body LIKE 'RETURN%' THEN 'SELECT' || substr(body, 7)
                              ELSE left(substr(body, length('BEGIN ATOMIC ')), -length('END')) END);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_private.function_text(regprocedure, boolean) IS
    'how to free a function from what its body reads, or to remove it, and to put it back';

CREATE OR REPLACE FUNCTION snowflake_private.table_part_text(
    class regclass, object oid, OUT owner oid, OUT schema oid, OUT remove text, OUT restore text,
    OUT definition text)
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
DECLARE
    rel regclass;
    identity CONSTANT text := (pg_identify_object(class, object, 0)).identity;
    states CONSTANT jsonb :=
        '{"O": "ENABLE", "D": "DISABLE", "R": "ENABLE REPLICA", "A": "ENABLE ALWAYS"}';
BEGIN
    CASE class
    WHEN 'pg_rewrite'::regclass THEN
        SELECT ev_class, format('DROP RULE %s;', identity),
               concat(pg_get_ruledef(oid), CASE WHEN ev_enabled <> 'O' THEN format(
                   ' ALTER TABLE %s %s RULE %I;', ev_class::regclass, states ->> ev_enabled::text,
                   rulename) END),
               pg_get_ruledef(oid)
        INTO rel, remove, restore, definition FROM pg_rewrite WHERE oid = object;

    WHEN 'pg_trigger'::regclass THEN  -- a partition's copy comes and goes with its parent's
        SELECT tgrelid, CASE tgparentid WHEN 0 THEN format('DROP TRIGGER %s;', identity) END,
               concat(CASE tgparentid WHEN 0 THEN pg_get_triggerdef(oid) || ';' END,
                      CASE WHEN tgenabled <> 'O' THEN format(
                          ' ALTER TABLE ONLY %s %s TRIGGER %I;', tgrelid::regclass,
                          states ->> tgenabled::text, tgname) END),
               CASE tgparentid WHEN 0 THEN pg_get_triggerdef(oid) END
        INTO rel, remove, restore, definition FROM pg_trigger WHERE oid = object;

    WHEN 'pg_policy'::regclass THEN
        SELECT polrelid, format('DROP POLICY %s;', identity),
               format('CREATE POLICY %s AS %s FOR %s TO %s%s%s;', identity,
                      CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
                      '{"r": "SELECT", "a": "INSERT", "w": "UPDATE", "d": "DELETE", "*": "ALL"}'::jsonb
                          ->> polcmd::text,
                      (SELECT string_agg(snowflake_private.role_text(r), ', ') FROM unnest(polroles) r),
                      ' USING (' || visible || ')', ' WITH CHECK (' || allowed || ')'),
               format('SELECT %s FROM %s', concat_ws(', ', visible, allowed), polrelid::regclass)
        INTO rel, remove, restore, definition
        FROM pg_policy, pg_get_expr(polqual, polrelid) AS visible,
             pg_get_expr(polwithcheck, polrelid) AS allowed
        WHERE oid = object;

    WHEN 'pg_attrdef'::regclass THEN
        SELECT adrelid,
               CASE attgenerated WHEN '' THEN alter_column || 'DROP DEFAULT;'
                   ELSE format('%s%L);', set_expression, 'NULL::' || format_type(atttypid, atttypmod))
               END,
               CASE attgenerated WHEN '' THEN format('%sSET DEFAULT %s;', alter_column, expression)
                   ELSE format('%s%L);', set_expression, expression) END
        INTO rel, remove, restore
        FROM pg_attrdef d JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum),
             pg_get_expr(adbin, adrelid) AS expression,
             format('ALTER TABLE ONLY %s ALTER COLUMN %I ', adrelid::regclass, attname) AS alter_column,
             format('SELECT snowflake_private.set_expression(%L, %L, ', adrelid::regclass, attname)
                 AS set_expression
        WHERE d.oid = object;

    WHEN 'pg_constraint'::regclass THEN
        SELECT conrelid, format('ALTER TABLE %s DROP CONSTRAINT %I;', conrelid::regclass, conname),
               format('ALTER TABLE %s ADD CONSTRAINT %I %s;', conrelid::regclass, conname,
                      pg_get_constraintdef(oid))
        INTO rel, remove, restore FROM pg_constraint WHERE oid = object AND contype = 'f';

    WHEN 'pg_statistic_ext'::regclass THEN
        SELECT stxowner, stxnamespace, format('DROP STATISTICS %s;', identity),
               concat(format('%s; ALTER STATISTICS %s OWNER TO %s;', pg_get_statisticsobjdef(oid),
                             identity, stxowner::regrole),
                      ' ALTER STATISTICS ' || identity || ' SET STATISTICS '
                          || nullif(stxstattarget, -1) || ';')
        INTO owner, schema, remove, restore FROM pg_statistic_ext WHERE oid = object;

    WHEN 'pg_publication_rel'::regclass THEN
        SELECT pubowner,
               format('ALTER PUBLICATION %I DROP TABLE ONLY %s;', pubname, prrelid::regclass),
               format('ALTER PUBLICATION %I ADD TABLE ONLY %s%s%s;', pubname, prrelid::regclass,
                      (SELECT ' (' || string_agg(quote_ident(attname), ', ' ORDER BY attnum) || ')'
                       FROM pg_attribute WHERE attrelid = prrelid AND attnum = ANY (prattrs)),
                      ' WHERE (' || pg_get_expr(prqual, prrelid) || ')'),
               format('SELECT %s FROM %s', pg_get_expr(prqual, prrelid), prrelid::regclass)
        INTO owner, remove, restore, definition
        FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid WHERE r.oid = object;

    ELSE
    END CASE;
    owner := coalesce(owner, (SELECT relowner FROM pg_class WHERE oid = rel));
END
$$;
COMMENT ON FUNCTION snowflake_private.table_part_text(regclass, oid) IS
    'how to remove and put back a rule, trigger, policy, default or other part of a table';

CREATE OR REPLACE FUNCTION snowflake_private.dependents(columns snowflake_private.involved_column[])
RETURNS snowflake_private.dependent[]
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
    -- The walk starts at the narrow columns, and goes on from each object that has to be dropped. A
    -- view stands for its defining rule. The limit on the depth only ends a walk around a cycle.
    WITH RECURSIVE reached (classid, objid, attnum, depth, must_go) AS (
        SELECT 'pg_class'::regclass::oid, rel::oid, attnum::integer, 0, true
        FROM unnest(columns) WHERE is_narrow
        UNION
        SELECT next.classid, next.objid, NULL, r.depth + 1, next.must_go
        FROM reached r CROSS JOIN LATERAL (
            SELECT CASE WHEN w.ev_class IS NULL THEN d.classid ELSE 'pg_class'::regclass END,
                   coalesce(w.ev_class, d.objid),
                   CASE d.classid WHEN 'pg_proc'::regclass THEN r.classid <> 'pg_class'::regclass
                                  WHEN 'pg_class'::regclass THEN d.objsubid = 0
                                  ELSE true END
            FROM pg_depend d
            LEFT JOIN pg_rewrite w ON (w.tableoid, w.oid, w.rulename) = (d.classid, d.objid, '_RETURN')
            WHERE (d.refclassid, d.refobjid) = (r.classid, r.objid)
              AND w.ev_class IS DISTINCT FROM r.objid
              AND CASE WHEN r.depth > 0 THEN d.deptype <> 'i' OR d.classid = 'pg_type'::regclass
                       -- ALTER TYPE itself sees to indexes, constraints, statistics and the default.
                       ELSE d.refobjsubid = r.attnum AND d.deptype = 'n'
                            AND d.classid NOT IN ('pg_class'::regclass, 'pg_constraint'::regclass)
                            OR d.refobjsubid = r.attnum AND d.classid = 'pg_publication_rel'::regclass
                  END
            OFFSET 0) AS next (classid, objid, must_go)
        WHERE r.must_go AND r.depth < 5000
    ), narrow (types) AS MATERIALIZED (
        SELECT snowflake_private.column_types(columns, true)
    ), object (classid, objid, depth, must_go) AS (
        SELECT classid, objid, max(depth), bool_or(must_go) FROM reached r
        WHERE depth > 0
          AND NOT EXISTS (SELECT FROM pg_depend d  -- a view's row type
                          WHERE (d.classid, d.objid, d.deptype) = (r.classid, r.objid, 'i')
                            AND r.classid = 'pg_type'::regclass OFFSET 0)
        GROUP BY 1, 2
        UNION
        -- PostgreSQL would check a foreign key again after the rewrite of each of its two tables.
        SELECT k.tableoid, k.oid, 1, true
        FROM narrow, unnest(columns) c
        JOIN pg_constraint k ON k.conrelid = c.rel AND k.contype = 'f' AND k.confrelid <> c.rel
        JOIN pg_class here ON here.oid = k.conrelid
        JOIN pg_class there ON there.oid = k.confrelid
        WHERE c.is_narrow AND k.conparentid = 0 AND (here.relkind, there.relkind) = ('r', 'r')
          AND pg_has_role(here.relowner, 'USAGE')
          AND types ? (k.confrelid || '.' || k.confkey[array_position(k.conkey, c.attnum)])
        UNION
        -- It would also give a partition's index the usual name, whatever it was called.
        SELECT x.tableoid, x.oid, (SELECT count(*) FROM pg_partition_ancestors(x.oid))::integer, false
        FROM unnest(columns) c
        JOIN pg_class t ON t.oid = c.rel AND t.relispartition
        JOIN pg_index i ON i.indrelid = c.rel
        JOIN pg_class x ON x.oid = i.indexrelid AND x.relispartition
        WHERE c.is_narrow AND NOT (x.relname ^@ (t.relname || '_') AND x.relname ~ '_(pkey|key|idx)$')
    )
    SELECT coalesce(array_agg(
        (classid, objid, depth, label, t.owner, t.schema, t.remove,
         CASE WHEN depth < 5000 THEN t.restore || coalesce(comments, '') END, t.definition
        )::snowflake_private.dependent ORDER BY depth, label), '{}')
    FROM object,
         pg_describe_object(classid, objid, 0) AS label,
         snowflake_private.comments_text(classid, objid) AS comments,
         LATERAL (SELECT * FROM snowflake_private.relation_text(objid)
                  WHERE classid = 'pg_class'::regclass
                  UNION ALL
                  SELECT * FROM snowflake_private.function_text(objid, must_go)
                  WHERE classid = 'pg_proc'::regclass
                  UNION ALL
                  SELECT * FROM snowflake_private.table_part_text(classid, objid)
                  WHERE classid NOT IN ('pg_class'::regclass, 'pg_proc'::regclass)) t
$$;
COMMENT ON FUNCTION snowflake_private.dependents(snowflake_private.involved_column[]) IS
    'what must make way for the widening, in an order in which it can be put back';

-- Converting, part 3: what stands in the way. Each check returns a sentence for each finding. Those
-- that also return "blocks" make notes as well.

CREATE OR REPLACE FUNCTION snowflake_private.column_blockers(
    columns snowflake_private.involved_column[], epoch_ms bigint)
RETURNS SETOF text
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
    SELECT message
    FROM unnest(columns) c
    JOIN pg_class t ON t.oid = c.rel
    JOIN pg_attribute a ON (a.attrelid, a.attnum) = (c.rel, c.attnum)
    CROSS JOIN format('%s.%I', c.rel, c.attname) AS label
    CROSS JOIN LATERAL (VALUES
        ((is_narrow OR is_key AND NOT is_converted) AND NOT pg_has_role(relowner, 'USAGE'),
         format('You do not own table %s.', rel)),
        (NOT is_narrow AND base_type <> 'bigint'::regtype,
         CASE WHEN type = base_type
              THEN format('Column %s has type %s, not smallint, integer or bigint.', label, type)
              ELSE format('Column %s has type %s, a domain over %s, and widening it would lose the '
                          'domain''s rules. Give it a domain over bigint.', label, type, base_type)
         END),
        (is_key AND attgenerated <> '', format('Column %s is a generated column.', label)),
        (is_target AND NOT is_root,
         format('Column %s is inherited. Convert the parent table.', label)),
        (is_target AND is_converted AND epoch_ms <> 1672531200000
             AND strpos(default_text, epoch_ms::text) = 0,
         format('Column %s already gets IDs in another epoch, from %s.', label, default_text)),
        (is_narrow AND attinhcount > 1, format('Column %s is inherited from several tables.', label)),
        (is_narrow AND relkind = 'f', format('%s is a foreign table.', rel)),
        (is_narrow AND reloftype <> 0, format('%s is a typed table.', rel)),
        (is_narrow AND EXISTS (SELECT FROM pg_depend
                               WHERE (classid, objid, objsubid) = ('pg_class'::regclass, rel, c.attnum)
                                 AND refobjid = rel AND deptype = 'i'),
         format('Column %s is part of a partition key, whose type cannot change.', label))
    ) AS rule (applies, message)
    WHERE applies
$$;
COMMENT ON FUNCTION snowflake_private.column_blockers(snowflake_private.involved_column[], bigint) IS
    'the columns that cannot be altered';

CREATE OR REPLACE FUNCTION snowflake_private.storage_blockers(columns snowflake_private.involved_column[])
RETURNS SETOF text
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
    SELECT format('Table %s cannot be rewritten while %s stores its row type.', rel,
                  pg_describe_object(d.classid, d.objid, d.objsubid))
    FROM unnest(columns) c
    JOIN pg_class t ON t.oid = c.rel
    JOIN pg_type y ON y.oid = t.reltype
    JOIN pg_depend d ON d.refclassid = 'pg_type'::regclass AND d.refobjid IN (y.oid, y.typarray)
    JOIN pg_class holder ON (holder.tableoid, holder.oid) = (d.classid, d.objid)
    WHERE is_narrow AND holder.relkind IN ('r', 'p', 'm', 'i')
    UNION
    SELECT format('Index %s uses operator class %I, which does not take bigint.',
                  i.indexrelid::regclass, o.opcname)
    FROM unnest(columns) c
    JOIN pg_index i ON i.indrelid = c.rel
    CROSS JOIN unnest(i.indkey::smallint[], i.indclass::oid[]) AS part (attnum, class)
    JOIN pg_opclass o ON o.oid = part.class
    WHERE is_narrow AND part.attnum = c.attnum AND NOT o.opcdefault
    UNION
    SELECT format('PostgreSQL cannot widen %s.%I while its own NOT NULL constraint %I has another name '
                  'than its parent''s, %I. Rename it, between NO INHERIT and INHERIT.', c.rel, c.attname,
                  own.conname, parents.conname)
    FROM unnest(columns) c
    JOIN pg_constraint own ON (own.conrelid, own.contype, own.conkey[1]) = (c.rel, 'n', c.attnum)
    JOIN pg_inherits ON inhrelid = c.rel
    JOIN pg_attribute a ON (a.attrelid, a.attname) = (inhparent, c.attname)
    JOIN pg_constraint parents
      ON (parents.conrelid, parents.contype, parents.conkey[1]) = (inhparent, 'n', a.attnum)
    WHERE is_narrow AND own.conislocal AND own.coninhcount > 0 AND own.conname <> parents.conname
    UNION
    SELECT format('Identity sequence %s would be dropped, but is also used by %s.', seq, other_users)
    FROM snowflake_private.old_sequences(columns)
    WHERE identity IS NOT NULL AND other_users IS NOT NULL
$$;
COMMENT ON FUNCTION snowflake_private.storage_blockers(snowflake_private.involved_column[]) IS
    'the stored rows, indexes, constraints and sequences that cannot follow the change';

CREATE OR REPLACE FUNCTION snowflake_private.dependent_blockers(dependents snowflake_private.dependent[])
RETURNS SETOF text
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
    SELECT format('The conversion must remove %s, and cannot put it back: %s.', label, reason)
    FROM unnest(dependents) o CROSS JOIN LATERAL (SELECT CASE
        WHEN restore IS NULL THEN 'drop it first, and create it again afterwards'
        WHEN NOT pg_has_role(owner, 'USAGE') THEN 'you do not own it'
        WHEN NOT (has_schema_privilege(schema, 'CREATE')
                  AND (has_schema_privilege(owner, schema, 'CREATE')
                       OR current_setting('is_superuser')::boolean))
            THEN format('you or its owner may not create objects in schema %s', schema::regnamespace)
        WHEN EXISTS (SELECT FROM pg_depend d
                     WHERE (d.classid, d.objid, d.deptype) = (o.classid, o.objid, 'e'))
            THEN 'it belongs to an extension'
        -- Such a column has no value while its expression is away.
        WHEN EXISTS (SELECT FROM pg_attrdef f JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
                     WHERE (f.tableoid, f.oid) = (o.classid, o.objid) AND attgenerated = 'v'
                       AND attnotnull)
            THEN 'it is virtual and NOT NULL'
        ELSE (SELECT format('role %s has granted privileges on it', min(grantor)::regrole)
              FROM (SELECT relacl FROM pg_class WHERE (tableoid, oid) = (o.classid, o.objid)
                    UNION ALL
                    SELECT attacl FROM pg_attribute
                    WHERE ('pg_class'::regclass, attrelid) = (o.classid, o.objid)) AS acls (acl),
                   aclexplode(acl)
              HAVING bool_or(NOT pg_has_role(session_user, grantor, 'MEMBER')))
        END) AS found (reason)
    WHERE reason IS NOT NULL
$$;
COMMENT ON FUNCTION snowflake_private.dependent_blockers(snowflake_private.dependent[]) IS
    'the dependents that the caller cannot remove and put back';

CREATE OR REPLACE FUNCTION snowflake_private.trial(
    definition text, new_types jsonb, object oid, OUT types oid[], OUT narrows boolean)
AS 'MODULE_PATHNAME', 'snowflake_trial'
LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_private.trial(text, jsonb, oid) IS
    'parses a definition as if some columns had other types';

CREATE OR REPLACE FUNCTION snowflake_private.definition_findings(
    columns snowflake_private.involved_column[], dependents snowflake_private.dependent[])
RETURNS TABLE (blocks boolean, message text)
LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
DECLARE
    new_types jsonb := snowflake_private.column_types(columns, true);
    changes text[] := '{}';  -- the keys and values that the views at this depth add to it
    depth integer := 1;
    object snowflake_private.dependent;
    result record;
BEGIN
    FOREACH object IN ARRAY dependents LOOP
        CONTINUE WHEN object.definition IS NULL OR object.restore IS NULL;
        IF object.depth > depth THEN
            new_types := new_types || jsonb_object(changes);
            changes := '{}';
            depth := object.depth;
        END IF;
        BEGIN
            result := snowflake_private.trial(object.definition, new_types, object.objid);
        EXCEPTION WHEN syntax_error_or_access_rule_violation OR feature_not_supported THEN
            RETURN QUERY SELECT true, format('With bigint columns, %s could not be created again: %s.',
                                             object.label, SQLERRM);
            CONTINUE;
        END;

        RETURN QUERY SELECT false, format('The definition of %s casts a widened column to a narrower '
                                          'type, which fails for new IDs.', object.label)
                     WHERE result.narrows;
        changes := changes || ARRAY(
            SELECT unnest(ARRAY[attrelid || '.' || attnum, result.types[attnum]::text])
            FROM pg_attribute
            WHERE ('pg_class'::regclass, attrelid) = (object.classid, object.objid)
              AND result.types[attnum] <> atttypid);
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_private.definition_findings(
    snowflake_private.involved_column[], snowflake_private.dependent[]) IS
    'the dependents whose definitions do not hold with the new types';

CREATE OR REPLACE FUNCTION snowflake_private.high_water(epoch_ms bigint)
RETURNS bigint AS 'MODULE_PATHNAME', 'snowflake_high_water'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_private.high_water(bigint) IS
    'an ID that new ones exceed, found without generating any';

CREATE OR REPLACE FUNCTION snowflake_private.value_findings(
    columns snowflake_private.involved_column[], epoch_ms bigint)
RETURNS TABLE (blocks boolean, message text)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp SET row_security = off
AS $$
DECLARE
    key snowflake_private.involved_column;
    high_water bigint;
    greatest_id bigint;
    reads_as timestamptz;
    early timestamptz;  -- an epoch that leaves the old generator a month to go on
BEGIN
    FOR key IN SELECT * FROM unnest(columns) WHERE is_target AND NOT is_converted LOOP
        high_water := snowflake_private.high_water(epoch_ms);
        CONTINUE WHEN key.base_type <> 'bigint'::regtype;
        BEGIN
            EXECUTE format('SELECT max(%I) FROM %s', key.attname, key.rel) INTO greatest_id;
        EXCEPTION WHEN insufficient_privilege THEN
            RETURN QUERY SELECT true, format('The greatest ID cannot be read: %s.', SQLERRM);
            CONTINUE;
        END;

        reads_as := @extschema@.snowflake_timestamp(greatest_id, epoch_ms);
        early := date_trunc('month', now() - interval '744 hours'
                            - interval '1 ms' * (greatest_id >> 22), 'UTC');
        blocks := greatest_id > high_water;
        IF blocks THEN
            message := concat(
                format('The greatest ID in %s, %s, is above the next one: it reads as %s. If that '
                       'time is near, have a superuser run snowflake_advance(%s). Otherwise ',
                       key.rel, greatest_id, reads_as,
                       concat_ws(', ', greatest_id, nullif(epoch_ms, 1672531200000))),
                CASE WHEN early < '1971-01-01 UTC' THEN 'renumber the rows.' ELSE format(
                    'pass epoch_ms => %s to snowflake_convert, whose IDs last until %s.',
                    (extract(epoch FROM early) * 1000)::bigint,
                    extract(year FROM early + interval '1 ms' * 2 ^ 41)) END);
            RETURN NEXT;
        ELSIF greatest_id > 2 ^ 40 THEN  -- beyond what a sequence reaches
            message := format('The greatest ID in %s, %s, reads as %s. If it was not made then, the '
                              'old IDs have another layout or epoch, and their times will be wrong.',
                              key.rel, greatest_id, reads_as);
            RETURN NEXT;
        END IF;
    END LOOP;
EXCEPTION WHEN object_not_in_prerequisite_state OR config_file_error OR read_only_sql_transaction THEN
    RETURN QUERY SELECT true, format('Inserts would fail: %s.', SQLERRM);
END
$$;
COMMENT ON FUNCTION snowflake_private.value_findings(snowflake_private.involved_column[], bigint) IS
    'whether this server can generate IDs above those in the keys, and what those read as';

-- Converting, part 4: whether the tables would take new IDs.
--
-- One rule covers it. Every expression that an insert evaluates is evaluated for new IDs, in a row
-- of the table and in a row of its defaults. If it fails there and not for small IDs in the same
-- row, the new IDs are to blame.

CREATE OR REPLACE FUNCTION snowflake_private.partition_condition(partition regclass)
RETURNS text AS 'MODULE_PATHNAME', 'snowflake_partition_condition'
LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_private.partition_condition(regclass) IS
    'a partition''s own bound as a condition';

CREATE OR REPLACE FUNCTION snowflake_private.columns_in(tree pg_node_tree)
RETURNS smallint[] STABLE PARALLEL RESTRICTED
RETURN ARRAY(SELECT found[1]::smallint FROM regexp_matches(tree::text, ':varattno (\d+)', 'g') found);
COMMENT ON FUNCTION snowflake_private.columns_in(pg_node_tree) IS
    'the numbers of the columns that an expression reads';

CREATE OR REPLACE FUNCTION snowflake_private.insert_rules(rel regclass, id_columns smallint[])
RETURNS TABLE (what text, kind text, expression text, reads smallint[])
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
BEGIN
    RETURN QUERY
    SELECT pg_describe_object(k.tableoid, k.oid, 0), 'holds', pg_get_expr(conbin, rel),
           snowflake_private.columns_in(conbin)
    FROM pg_constraint k
    WHERE conrelid = rel AND contype = 'c'
    UNION ALL  -- an explicit cast cuts a string short where an insert would refuse it
    SELECT 'generated ' || pg_describe_object(t.tableoid, rel, attnum), 'holds',
           CASE WHEN y.typcategory = 'S' AND atttypmod >= 0
                THEN format('%I::text = (%s)::text', attname, pg_get_expr(adbin, rel))
                ELSE format('num_nulls(%I) IS NOT NULL', attname) END, ARRAY[attnum]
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
                       ELSE format('num_nulls(%s) IS NOT NULL', keys) END),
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

CREATE OR REPLACE FUNCTION snowflake_private.sample_row(
    rel regclass, id_columns smallint[], ids text[], is_real boolean)
RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
    -- OFFSET 0 keeps the planner from evaluating a branch that the row would not take.
    SELECT format('(SELECT *%s FROM (SELECT %s::oid AS tableoid%s FROM %s, unnest($1) AS "new ID" (n) '
                  'OFFSET 0) stored) AS %I',
                  string_agg(format(', (%s)::%s AS %I', expression, format_type(atttypid, atttypmod),
                                    attname), '') FILTER (WHERE is_computed),
                  rel::oid,
                  string_agg(format(', %s AS %I', CASE
                      WHEN attnum = ANY (id_columns)
                          THEN format('(%s)::bigint', ids[array_position(id_columns, attnum)])
                      WHEN is_real OR expression IS NULL OR is_volatile THEN format('source.%I', attname)
                      ELSE format('(%s)::%s', expression, format_type(atttypid, atttypmod))
                      END, attname), '') FILTER (WHERE NOT is_computed),
                  CASE WHEN is_real THEN format('(SELECT * FROM %s LIMIT 1) source', rel)
                       ELSE format('(SELECT (NULL::%s).*) source', rel) END,
                  (SELECT relname FROM pg_class WHERE oid = rel))
    FROM pg_attribute
    LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    CROSS JOIN pg_get_expr(adbin, rel) AS expression
    CROSS JOIN LATERAL (
        SELECT attgenerated <> '' AND attnum <> ALL (id_columns),
               EXISTS (SELECT FROM regexp_matches(adbin::text, 'funcid (\d+)', 'g') found
                       JOIN pg_proc p ON p.oid = found[1]::oid WHERE provolatile = 'v')
    ) AS facts (is_computed, is_volatile)
    WHERE attrelid = rel AND attnum > 0 AND NOT attisdropped
$$;
COMMENT ON FUNCTION snowflake_private.sample_row(regclass, smallint[], text[], boolean) IS
    'a FROM item with a row like the table''s for each number n in the array $1';

-- A rule on several ID columns may want them equal, in some order, or all but one NULL.
CREATE OR REPLACE FUNCTION snowflake_private.id_patterns(id_columns smallint[], used smallint[])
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

-- Users' functions may rely on their session's search_path.
CREATE OR REPLACE FUNCTION snowflake_private.expression_failure(
    query text, kind text, ids bigint[], user_path text, OUT failure text, OUT for_any_id boolean)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    results text[];
BEGIN
    BEGIN
        PERFORM set_config('search_path', user_path, true);
        EXECUTE query INTO results USING ids;
        RAISE SQLSTATE 'SF000';  -- undoes the setting, and whatever the expression did
    EXCEPTION
        WHEN SQLSTATE 'SF000' THEN
        WHEN insufficient_privilege THEN
            RETURN;
        WHEN OTHERS THEN
            failure := SQLERRM;
            for_any_id := SQLSTATE LIKE '42%';
            RETURN;
    END;
    failure := CASE
        WHEN kind <> 'differs' AND 'false' = ANY (results) THEN 'it is false for them'
        WHEN kind = 'differs' AND (SELECT count(DISTINCT r) < count(r) FROM unnest(results) r)
            THEN 'it is unique, and they would be equal in it' END;
END
$$;
COMMENT ON FUNCTION snowflake_private.expression_failure(text, text, bigint[], text) IS
    'why a rule fails for these IDs, or NULL';

CREATE OR REPLACE FUNCTION snowflake_private.insert_blockers(
    columns snowflake_private.involved_column[], epoch_ms bigint, user_path text)
RETURNS SETOF text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
DECLARE
    first_id CONSTANT bigint := @extschema@.snowflake_min_id(now(), epoch_ms) + 4096;
    rule record;
    sample record;
    query text;
    new record;
BEGIN
    FOR rule IN
        SELECT t.*, r.what, r.kind, r.expression, used.ids, used.reads_more
        FROM (SELECT rel, array_agg(attnum) AS id_columns FROM unnest(columns)
              WHERE is_narrow OR base_type = 'bigint'::regtype
              GROUP BY rel) t,
             snowflake_private.insert_rules(t.rel, id_columns) r,
             LATERAL (  -- with the columns that it reads through generated ones
                 SELECT array_agg(DISTINCT n) FILTER (WHERE n = ANY (id_columns)),
                        bool_or(n <> ALL (id_columns) AND n <> ALL (generated))
                 FROM (SELECT coalesce(array_agg(attnum), '{}') FROM pg_attribute
                       WHERE attrelid = t.rel AND attgenerated <> '') AS g (generated),
                      LATERAL (SELECT unnest(r.reads) UNION
                               SELECT unnest(snowflake_private.columns_in(adbin)) FROM pg_attrdef
                               WHERE adrelid = t.rel AND adnum = ANY (r.reads) AND adnum = ANY (generated)
                      ) AS found (n)) AS used (ids, reads_more)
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
                snowflake_private.sample_row(rule.rel, rule.id_columns, sample.ids, sample.is_real),
                (SELECT format('(%s) IS NOT FALSE', coalesce(
                     string_agg(snowflake_private.partition_condition(relid), ' AND '), 'true'))
                 FROM pg_partition_ancestors(rule.rel)));
            new := snowflake_private.expression_failure(
                query, rule.kind, ARRAY[first_id, first_id + 1, first_id + 2], user_path);
            CONTINUE WHEN new.failure IS NULL;
            -- The rest of the row, or the pattern, may be what fails. Small IDs then fail too.
            CONTINUE WHEN (rule.reads_more OR cardinality(rule.ids) > 1 OR rule.kind = 'differs')
                AND new.for_any_id IS NOT TRUE
                AND (snowflake_private.expression_failure(query, rule.kind, '{1, 2}', user_path)).failure
                    IS NOT NULL;
            RETURN NEXT CASE rule.kind
                WHEN 'routes' THEN format('No partition of %s accepts new IDs. Add one.', rule.what)
                ELSE format('New IDs do not suit %s: %s.', rule.what, new.failure) END;
            EXIT;
        END LOOP;
    END LOOP;
END
$$;
COMMENT ON FUNCTION
    snowflake_private.insert_blockers(snowflake_private.involved_column[], bigint, text) IS
    'the constraints, indexes, generated columns and partitions that new IDs would fail';

-- Converting, part 5: what may break although no catalog records that it depends on the keys. These
-- are guesses from names, so they make notes and block nothing. Each reads its catalog once.

CREATE OR REPLACE FUNCTION snowflake_private.snake_case(name text)
RETURNS text IMMUTABLE STRICT PARALLEL SAFE
RETURN lower(regexp_replace(name, '([a-z0-9])([A-Z])', '\1_\2', 'g'));
COMMENT ON FUNCTION snowflake_private.snake_case(text) IS 'customer_id for CustomerId';

CREATE OR REPLACE FUNCTION snowflake_private.key_names(columns snowflake_private.involved_column[])
RETURNS jsonb
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
    SELECT coalesce(jsonb_object_agg(name, true), '{}')
    FROM unnest(columns) c JOIN pg_class t ON t.oid = c.rel,
         snowflake_private.snake_case(relname) AS whole,
         unnest(ARRAY[whole, substring(whole FROM '_(.+)$')]) AS plural,  -- or without a prefix
         unnest(ARRAY[plural, rtrim(plural, 's'), regexp_replace(plural, 'es$', ''),
                      regexp_replace(plural, 'ies$', 'y')]) AS stem,
         unnest(ARRAY[stem, stem || '_id', stem || 'id',
                      nullif(snowflake_private.snake_case(c.attname), 'id')]) AS name
    WHERE is_target AND name IS NOT NULL
$$;
COMMENT ON FUNCTION snowflake_private.key_names(snowflake_private.involved_column[]) IS
    'the names that a holder of one of the keys is likely to have';

CREATE OR REPLACE FUNCTION snowflake_private.is_named_for(name text, key_names jsonb)
RETURNS boolean IMMUTABLE STRICT PARALLEL SAFE
RETURN EXISTS (
    SELECT FROM string_to_array(snowflake_private.snake_case(name), '_') AS words,
                generate_series(1, cardinality(words)) AS first,
                array_to_string(words[first:], '_') AS ending
    WHERE key_names ?| ARRAY[ending, rtrim(ending, 's')]);
COMMENT ON FUNCTION snowflake_private.is_named_for(text, jsonb) IS
    'whether the name ends in one of these, or in its plural';

CREATE OR REPLACE FUNCTION snowflake_private.suspect_columns(
    columns snowflake_private.involved_column[], whole_schema regnamespace)
RETURNS SETOF text
LANGUAGE plpgsql STABLE PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
DECLARE
    involved CONSTANT jsonb := snowflake_private.column_types(columns, false);
    key_names CONSTANT jsonb := snowflake_private.key_names(columns);
BEGIN
    RETURN QUERY
    SELECT format('Column %s.%I has type %s and no foreign key. If it holds these IDs, widen it.',
                  a.attrelid::regclass, a.attname, a.atttypid::regtype)
    FROM (SELECT attrelid, attname, attnum, atttypid, snowflake_private.snake_case(attname) AS name
          FROM pg_attribute
          WHERE attrelid >= 16384 AND attnum > 0 AND attinhcount = 0 AND attidentity = ''
            AND atttypid = ANY ('{int2, int4, int2[], int4[]}'::regtype[])
            AND attname <> 'id' AND NOT involved ? (attrelid || '.' || attnum) OFFSET 0) a
    CROSS JOIN LATERAL (  -- a single number with a plural name is a count
        SELECT a.name ~ '(^|_)ids$' OR snowflake_private.is_named_for(a.name, key_names)
               AND (a.name !~ '[^su]s$' OR a.atttypid = ANY ('{int2[], int4[]}'::regtype[]))
        OFFSET 0) AS guess (is_likely)
    CROSS JOIN LATERAL (
        SELECT FROM pg_class t
        WHERE (is_likely OR a.name ~ '_id$') AND t.oid = a.attrelid AND t.relkind IN ('r', 'p', 'f', 'c')
          AND NOT EXISTS (SELECT FROM pg_constraint
                          WHERE conrelid = t.oid AND contype = 'f' AND a.attnum = ANY (conkey))
          AND (is_likely OR t.relnamespace = whole_schema OR EXISTS (
                   -- A polymorphic reference has a second column that names the table.
                   SELECT FROM pg_attribute s, snowflake_private.snake_case(s.attname) AS sibling
                   WHERE s.attrelid = t.oid AND s.attnum <> a.attnum
                     AND (sibling = 'content_type_id' AND a.name = 'object_id'
                          OR starts_with(sibling, left(a.name, -2))
                             AND sibling ~ '_(type|kind|table|class|model)(_id|_name)?$')))
        OFFSET 0) t
    ORDER BY 1;
END
$$;
COMMENT ON FUNCTION
    snowflake_private.suspect_columns(snowflake_private.involved_column[], regnamespace) IS
    'the narrow columns and arrays that seem to hold the keys';

CREATE OR REPLACE FUNCTION snowflake_private.suspect_functions(columns snowflake_private.involved_column[])
RETURNS SETOF text
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
DECLARE
    narrow_types CONSTANT oid[] := '{int2, int4, int2[], int4[]}'::regtype[];
    key_names CONSTANT jsonb := snowflake_private.key_names(columns);
    tables CONSTANT jsonb := (SELECT jsonb_object_agg(lower(relname), true)
                              FROM unnest(columns) JOIN pg_class ON oid = rel);
    triggers CONSTANT jsonb := (SELECT jsonb_object_agg(tgfoid, true)
                                FROM unnest(columns) JOIN pg_trigger ON tgrelid = rel);
    sequences CONSTANT jsonb := (SELECT jsonb_object_agg(lower(relname), true)
                                 FROM snowflake_private.old_sequences(columns)
                                 JOIN pg_class ON oid = seq);
BEGIN
    RETURN QUERY
    SELECT format('Function %s %s.', p.oid::regprocedure, string_agg(reason, ', and '))
    FROM pg_proc p
    CROSS JOIN lower(coalesce(pg_get_function_sqlbody(p.oid), prosrc)) AS body
    CROSS JOIN LATERAL (
        SELECT ARRAY(SELECT coalesce(word[1], word[2])
                     FROM regexp_matches(body, '"([^"]+)"|(\w+)', 'g') word) OFFSET 0) AS w (words)
    CROSS JOIN LATERAL (
        SELECT tables ?| words OR triggers ? p.oid::text,
               coalesce(proallargtypes, proargtypes::oid[]) || prorettype OFFSET 0
    ) AS facts (uses_tables, types)
    CROSS JOIN LATERAL (VALUES
        (uses_tables AND (types && narrow_types OR words && '{int, int2, int4, integer, smallint}')
             OR EXISTS (SELECT FROM unnest(proargnames, types) AS argument (name, type)
                        WHERE type = ANY (narrow_types)
                          AND snowflake_private.is_named_for(name, key_names)),
         'may take, keep or return these IDs as integer or smallint'),
        (sequences ?| words, 'names the old sequence'),
        (uses_tables AND words && '{currval, pg_get_serial_sequence}',
         'looks for a key''s sequence, where it should use RETURNING'),
        (body ~ '\msnowflake"?\."?\w+"?\s*\(', 'calls pgEdge''s functions')
    ) AS rule (applies, reason)
    WHERE p.oid >= 16384 AND applies
      AND NOT EXISTS (SELECT FROM pg_depend d
                      WHERE (d.classid, d.objid, d.deptype) = (p.tableoid, p.oid, 'e') OFFSET 0)
    GROUP BY p.oid
    ORDER BY 1;
END
$$;
COMMENT ON FUNCTION snowflake_private.suspect_functions(snowflake_private.involved_column[]) IS
    'the functions that seem to rely on the keys'' old type or sequence';

CREATE OR REPLACE FUNCTION snowflake_private.publication_notes(columns snowflake_private.involved_column[])
RETURNS SETOF text
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
    SELECT format('Publication %I carries %s. Convert its subscribers first: replication stalls on '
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
    ORDER BY p.pubname
$$;
COMMENT ON FUNCTION snowflake_private.publication_notes(snowflake_private.involved_column[]) IS
    'the publications whose subscribers must be able to store the new IDs';

-- Converting, part 6: the statements. Each row's undo reverses that row alone.

CREATE OR REPLACE FUNCTION snowflake_private.release_sequence(seq regclass)
RETURNS void AS 'MODULE_PATHNAME', 'snowflake_release_sequence'
LANGUAGE C VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_private.release_sequence(regclass) IS
    'makes a sequence that is left over from an identity column an ordinary owned one';

CREATE OR REPLACE FUNCTION snowflake_private.sequence_text(seq regclass, OUT options text, OUT state text)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    SELECT format('INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s %s', seqincrement, seqmin,
                  seqmax, seqstart, seqcache, CASE WHEN seqcycle THEN 'CYCLE' ELSE 'NO CYCLE' END),
           concat((SELECT format(' SELECT pg_catalog.setval(%L, %s);', seq, last_value)
                   FROM pg_sequence_last_value(seq) AS last_value WHERE last_value IS NOT NULL),
                  snowflake_private.grants_text(relacl, relowner, 'SEQUENCE ' || seq, ''),
                  snowflake_private.comments_text(c.tableoid, c.oid))
    INTO options, state
    FROM pg_sequence JOIN pg_class c ON oid = seqrelid
    WHERE seqrelid = seq;
END
$$;
COMMENT ON FUNCTION snowflake_private.sequence_text(regclass) IS
    'the options of a sequence, and the statements that restore its value, grants and comment';

CREATE OR REPLACE FUNCTION snowflake_private.conversion(
    columns snowflake_private.involved_column[], dependents snowflake_private.dependent[],
    epoch_ms bigint)
RETURNS TABLE (statement text, undo text, note text)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
AS $$
DECLARE
    generator CONSTANT text := concat(rtrim('@extschema@.snowflake_id()'::regprocedure::text, ')'),
                                      nullif(epoch_ms, 1672531200000), ')');
    populated CONSTANT regclass[] := ARRAY(
        SELECT objid FROM unnest(dependents) WITH ORDINALITY d
        JOIN pg_class c ON (c.tableoid, c.oid) = (classid, objid)
        WHERE relkind = 'm' AND relispopulated ORDER BY ordinality);
BEGIN
    RETURN QUERY
    SELECT NULL, format('REFRESH MATERIALIZED VIEW %s;', rel),
           format('Materialized view %s is refreshed, so its rows become current.', rel)
    FROM unnest(populated) WITH ORDINALITY AS p (rel, place) ORDER BY place DESC;

    RETURN QUERY
    SELECT remove, restore, format('Sets %s aside.', label)
    FROM unnest(dependents) WITH ORDINALITY WHERE restore <> '' OR remove IS NOT NULL
    ORDER BY ordinality DESC;

    RETURN QUERY
    SELECT format('ALTER TABLE %s ALTER COLUMN %I DROP IDENTITY;', s.owner_rel, s.owner_column),
           format('ALTER TABLE %s ALTER COLUMN %I ADD GENERATED %s AS IDENTITY (SEQUENCE NAME %s %s);%s',
                  s.owner_rel, s.owner_column,
                  CASE s.identity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, s.seq, t.options,
                  t.state),
           format('Drops sequence %s.%s', s.seq, CASE s.identity WHEN 'a' THEN
                  ' GENERATED ALWAYS is gone: an INSERT or UPDATE can now give its own ID.' END)
    FROM snowflake_private.old_sequences(columns) s, snowflake_private.sequence_text(s.seq) t
    WHERE s.identity IS NOT NULL;

    RETURN QUERY
    SELECT format('ALTER TABLE %s %s;', c.rel,
                  string_agg(format('ALTER COLUMN %I TYPE bigint', c.attname), ', ' ORDER BY attnum)),
           format('ALTER TABLE %s %s;', c.rel,
                  string_agg(format('ALTER COLUMN %I TYPE %s', c.attname, c.type), ', ' ORDER BY attnum)),
           format('Rewrites %s, any tables that inherit from it, and their indexes. They stay locked '
                  '(ACCESS EXCLUSIVE) until commit, and so do the tables at the other ends of their '
                  'foreign keys. The undo works only while no new ID is stored.', c.rel)
    FROM unnest(columns) WITH ORDINALITY c
    WHERE c.is_narrow AND c.is_root
    GROUP BY c.rel
    ORDER BY min(c.ordinality);

    -- One statement sets the children's defaults too, but they may have had their own.
    RETURN QUERY
    SELECT format('ALTER TABLE %s ALTER COLUMN %I SET DEFAULT %s;', c.target, c.attname,
                  coalesce(min(c.default_text) FILTER (WHERE c.is_target AND c.is_converted), generator)),
           string_agg(format('ALTER TABLE ONLY %s ALTER COLUMN %I %s;', c.rel, c.attname,
                             coalesce('SET DEFAULT ' || c.default_text, 'DROP DEFAULT')), ' '
                      ORDER BY c.ordinality),
           format('Locks %s (ACCESS EXCLUSIVE) until commit, without a rewrite.', c.target)
    FROM unnest(columns) WITH ORDINALITY c
    WHERE c.is_key
    GROUP BY c.target, c.attname
    HAVING NOT bool_and(c.is_converted)
    ORDER BY min(c.ordinality);

    RETURN QUERY
    SELECT step.statement, step.undo, step.note
    FROM snowflake_private.old_sequences(columns) WITH ORDINALITY s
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
               (SELECT format('CREATE %sSEQUENCE %s AS %s %s;%s%s',
                              CASE c.relpersistence WHEN 'u' THEN 'UNLOGGED ' END, s.seq,
                              q.seqtypid::regtype, t.options,
                              snowflake_private.access_text('SEQUENCE', s.seq::text, c.relowner, NULL),
                              concat(' ' || x.attach, t.state))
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
    SELECT restore, remove, format('Puts %s back.', label)
    FROM unnest(dependents) WITH ORDINALITY WHERE restore <> '' ORDER BY ordinality;

    RETURN QUERY
    SELECT format('REFRESH MATERIALIZED VIEW %s; ANALYZE %1$s;', rel), NULL, 'It had rows before.'
    FROM unnest(populated) rel;

    RETURN QUERY
    SELECT format('ANALYZE %s (%s);', c.rel, string_agg(quote_ident(c.attname), ', ' ORDER BY attnum)),
           NULL, 'A change of type discards the column''s statistics.'
    FROM unnest(columns) c
    WHERE c.is_narrow AND c.is_root
    GROUP BY c.rel
    ORDER BY c.rel::text;
END
$$;
COMMENT ON FUNCTION snowflake_private.conversion(
    snowflake_private.involved_column[], snowflake_private.dependent[], bigint) IS
    'the statements that convert columns which nothing blocks';

-- Converting, part 7: the two functions that users call, and the steps that they share.

-- Definitions were printed for the pinned search_path. What only rewrites or reads rows runs users'
-- functions, which may rely on their session's.
CREATE OR REPLACE FUNCTION snowflake_private.run(statement text, user_path text)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp SET check_function_bodies = off SET default_tablespace = ''
AS $$
DECLARE
    pinned CONSTANT text := current_setting('search_path');
BEGIN
    IF statement ~ '^(REFRESH|ANALYZE|ALTER TABLE .* TYPE bigint;$)' THEN
        PERFORM set_config('search_path', user_path, true);
    END IF;
    EXECUTE statement;
    PERFORM pg_catalog.set_config('search_path', pinned, true);
END
$$;
COMMENT ON FUNCTION snowflake_private.run(text, text) IS 'runs one row of a conversion';

CREATE OR REPLACE FUNCTION snowflake_private.convert(
    tables regclass[], names name[], whole_schema regnamespace, dry_run boolean, epoch_ms bigint,
    session_path text)
RETURNS TABLE (statement text, undo text, note text)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
-- Constants are printed and read again, so the formats must lose nothing.
SET extra_float_digits = 3 SET datestyle = 'ISO' SET intervalstyle = 'postgres'
AS $$
DECLARE
    user_path CONSTANT text := concat_ws(', ', 'pg_catalog', nullif(btrim(session_path), ''));
    columns snowflake_private.involved_column[];
    dependents snowflake_private.dependent[];
    blockers text;
    notes text[];
    locked boolean := false;
BEGIN
    -- The survey runs once without locks, so that a refusal or a repeated call blocks nobody.
    LOOP
        columns := snowflake_private.involved_columns(tables, names);
        IF NOT EXISTS (SELECT FROM unnest(columns)
                       WHERE is_key AND NOT is_converted OR base_type <> 'bigint'::regtype) THEN
            RETURN;
        END IF;
        dependents := snowflake_private.dependents(columns);

        SELECT string_agg(DISTINCT message, E'\n') FILTER (WHERE blocks),
               array_agg(message ORDER BY message) FILTER (WHERE NOT blocks)
        INTO blockers, notes
        FROM (SELECT * FROM snowflake_private.value_findings(columns, epoch_ms)
              UNION ALL SELECT * FROM snowflake_private.definition_findings(columns, dependents)
              UNION ALL SELECT true, snowflake_private.column_blockers(columns, epoch_ms)
              UNION ALL SELECT true, snowflake_private.storage_blockers(columns)
              UNION ALL SELECT true, snowflake_private.dependent_blockers(dependents)
              UNION ALL SELECT true, snowflake_private.insert_blockers(columns, epoch_ms, user_path)
        ) found;
        IF blockers IS NOT NULL THEN
            RAISE object_not_in_prerequisite_state
                USING MESSAGE = coalesce('cannot convert schema ' || whole_schema,
                                         format('cannot convert column %s.%I', tables[1], names[1])),
                      DETAIL = blockers, HINT = 'Nothing was changed.';
        END IF;

        EXIT WHEN dry_run OR locked;
        EXECUTE format('LOCK TABLE %s IN ACCESS EXCLUSIVE MODE', (
            SELECT string_agg(rel::text, ', ') FROM unnest(columns)
            WHERE is_root AND (is_key OR is_narrow)));
        locked := true;
    END LOOP;

    notes := notes || ARRAY(
        SELECT snowflake_private.suspect_columns(columns, whole_schema)
        UNION ALL SELECT snowflake_private.suspect_functions(columns)
        UNION ALL SELECT snowflake_private.publication_notes(columns)
        UNION ALL SELECT 'Applications need 64 bits for these IDs. Statements that were prepared '
                         'before the conversion must be prepared again, so reconnect them.');

    FOR statement, undo, note IN
        SELECT * FROM snowflake_private.conversion(columns, dependents, epoch_ms)
    LOOP
        IF locked THEN
            PERFORM snowflake_private.run(statement, user_path);
        END IF;
        RETURN NEXT;
    END LOOP;
    RETURN QUERY SELECT NULL, NULL, unnest(notes);
END
$$;
COMMENT ON FUNCTION snowflake_private.convert(regclass[], name[], regnamespace, boolean, bigint, text)
    IS 'converts these columns together';

CREATE OR REPLACE FUNCTION snowflake_private.column_named(tbl regclass, col name)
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

-- These two pin no search_path, so that they can pass on the caller's. Their bodies are bound to
-- their objects now.
CREATE OR REPLACE FUNCTION @extschema@.snowflake_convert(
    tbl regclass, col name, dry_run boolean DEFAULT false, epoch_ms bigint DEFAULT 1672531200000)
RETURNS TABLE (statement text, undo text, note text)
VOLATILE STRICT PARALLEL UNSAFE
BEGIN ATOMIC
    SELECT * FROM snowflake_private.convert(
        ARRAY[tbl], ARRAY[snowflake_private.column_named(tbl, col)], NULL, dry_run, epoch_ms,
        current_setting('search_path'));
END;
COMMENT ON FUNCTION @extschema@.snowflake_convert(regclass, name, boolean, bigint) IS
    'makes a column default to snowflake IDs, widening it and all that refer to it';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_convert_schema(schema regnamespace, dry_run boolean DEFAULT false)
RETURNS TABLE (statement text, undo text, note text)
VOLATILE STRICT PARALLEL UNSAFE
BEGIN ATOMIC
    WITH fed AS MATERIALIZED (
        SELECT coalesce(array_agg(rel) FILTER (WHERE reason_to_leave IS NULL), '{}') AS tables,
               coalesce(array_agg(attname) FILTER (WHERE reason_to_leave IS NULL), '{}') AS names,
               array_agg(format('Column %s takes its values from a sequence, and is left alone: %s.',
                                (pg_identify_object('pg_class'::regclass, rel, 0)).identity || '.'
                                    || quote_ident(attname), reason_to_leave))
                   FILTER (WHERE reason_to_leave IS NOT NULL) AS notes
        FROM snowflake_private.sequence_fed_columns(schema))
    SELECT steps.*
    FROM fed, snowflake_private.convert(tables, names, schema, dry_run, 1672531200000,
                                        current_setting('search_path')) steps
    UNION ALL
    SELECT NULL, NULL, unnest(notes) FROM fed;
END;
COMMENT ON FUNCTION @extschema@.snowflake_convert_schema(regnamespace, boolean) IS
    'converts every key of the schema that takes its values from a sequence';

-- Partitions by time.

CREATE OR REPLACE FUNCTION snowflake_private.partition_ranges(tbl regclass)
RETURNS TABLE (partition regclass, low numeric, high numeric)
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT c.oid, replace(bound[1], 'MINVALUE', '-Infinity')::numeric,
           replace(bound[2], 'MAXVALUE', 'Infinity')::numeric
    FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid,
         regexp_match(pg_get_expr(relpartbound, c.oid),
                      'FROM \(''?([^'')]+)''?\) TO \(''?([^'')]+)') bound
    WHERE inhparent = tbl AND bound IS NOT NULL
$$;
COMMENT ON FUNCTION snowflake_private.partition_ranges(regclass) IS
    'the bounds of the partitions of a table that is partitioned by range on an integer';

-- The periods are counted from fixed points in UTC, so every call agrees on them.
CREATE OR REPLACE FUNCTION snowflake_private.period_start(t timestamptz, step interval)
RETURNS timestamptz
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp SET timezone = 'UTC'
AS $$
DECLARE
    months CONSTANT integer := extract(year FROM step) * 12 + extract(month FROM step);
BEGIN
    IF step < interval '1 minute' OR months <> 0 AND step <> make_interval(months => months) THEN
        RAISE invalid_parameter_value USING MESSAGE = format('invalid step: %s', step),
            DETAIL = 'A step is a number of whole months, or a fixed length of a minute or more.';
    ELSIF months = 0 THEN
        RETURN date_bin(step, t, '2001-01-01');  -- a Monday
    END IF;
    RETURN date_trunc('month', t) - make_interval(
        months => (extract(year FROM t) * 12 + extract(month FROM t) - 1)::integer % months);
END
$$;
COMMENT ON FUNCTION snowflake_private.period_start(timestamptz, interval) IS
    'the start of the period of that length that holds the time';

CREATE OR REPLACE FUNCTION snowflake_private.partition_key(
    tbl regclass, OUT key name, OUT epoch_ms bigint, OUT default_partition regclass)
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    argument text;
BEGIN
    SELECT attname, nullif(partdefid, 0),
           substring(pg_get_expr(adbin, adrelid) FROM 'snowflake_(?:id|nextval)\(([^)].*)')
    INTO key, default_partition, argument
    FROM pg_partitioned_table
    JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0])
    LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE partrelid = tbl AND partstrat = 'r' AND partnatts = 1
      AND snowflake_private.base_type(atttypid) = 'bigint'::regtype;
    IF NOT FOUND THEN
        RAISE wrong_object_type
            USING MESSAGE = format('%s is not partitioned by range on one bigint column', tbl);
    END IF;

    epoch_ms := CASE WHEN argument IS NULL THEN 1672531200000 ELSE coalesce(
        substring(argument FROM '^''(\d+)''::bigint\)')::bigint,
        @extschema@.snowflake_epoch(substring(argument FROM 'snowflake_epoch\(''([^'']*)'))) END;
    IF epoch_ms IS NULL THEN
        RAISE feature_not_supported
            USING MESSAGE = format('cannot tell the epoch of %s.%I from its default', tbl, key),
                  HINT = 'Give it there as a number, or as a call of snowflake_epoch().';
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_private.partition_key(regclass) IS
    'the column that a table is partitioned by, and the epoch of its default';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_create_partitions(tbl regclass, step interval, through timestamptz)
RETURNS SETOF regclass
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET row_security = off
AS $$
DECLARE
    most CONSTANT integer := 1000;
    parent CONSTANT pg_class := (SELECT c FROM pg_class c WHERE oid = tbl);
    layout CONSTANT record := snowflake_private.partition_key(tbl);
    first CONSTANT timestamptz := snowflake_private.period_start(now(), step);
    missing int8range[];
    gap int8range;
    starts timestamptz;
    suffix text;
    child name;
    waiting bigint;
    locked boolean := false;
BEGIN
    IF through >= first + step * most THEN
        RAISE program_limit_exceeded
            USING MESSAGE = format('cannot look more than %s steps ahead, to %s', most, through);
    END IF;

    -- A call with nothing to do takes no lock. Two that have the same to do take turns.
    LOOP
        missing := ARRAY(
            SELECT int8range(lower(free)::bigint, upper(free)::bigint)
            FROM (SELECT coalesce(range_agg(numrange(low, high)), '{}')
                  FROM snowflake_private.partition_ranges(tbl)) AS existing (taken),
                 generate_series(first, through, step) AS t,
                 unnest(nummultirange(numrange(@extschema@.snowflake_min_id(t, layout.epoch_ms),
                                               @extschema@.snowflake_min_id(t + step, layout.epoch_ms)))
                        - taken) AS free
            ORDER BY 1);
        EXIT WHEN locked OR missing = '{}';
        EXECUTE format('LOCK TABLE ONLY %s IN ACCESS EXCLUSIVE MODE', tbl);
        locked := true;
    END LOOP;

    FOREACH gap IN ARRAY missing LOOP
        starts := @extschema@.snowflake_timestamp(lower(gap), layout.epoch_ms);
        IF layout.default_partition IS NOT NULL THEN
            EXECUTE format('SELECT count(*) FROM %s WHERE %I >= $1 AND %2$I < $2',
                           layout.default_partition, layout.key)
            INTO waiting USING lower(gap), upper(gap);
        END IF;
        -- One period that cannot be added must not cost a scheduled call all the later ones.
        IF waiting > 0 THEN
            RAISE WARNING USING
                MESSAGE = format('skipping the partition of %s from %s: %s of its rows are in default '
                                 'partition %s', tbl, starts, waiting, layout.default_partition),
                DETAIL = format('They are those with %I >= %s AND %1$I < %3$s.', layout.key, lower(gap),
                                upper(gap)),
                HINT = 'Detach the default partition, call this function again, insert its rows into '
                       'the table, and attach it again once it is empty.';
            CONTINUE;
        END IF;

        suffix := to_char(starts, CASE
            WHEN starts = date_trunc('month', starts) AND date_trunc('month', step) = step
                THEN '"_"YYYY"_"MM'
            WHEN starts = date_trunc('day', starts) AND step >= interval '1 day' THEN '"_"YYYY"_"MM"_"DD'
            ELSE '"_"YYYY"_"MM"_"DD"_"HH24MI' END);
        child := parent.relname;
        WHILE octet_length(child::text || suffix) > 63 LOOP
            child := left(child, -1);
        END LOOP;
        child := child || suffix;
        EXECUTE format('CREATE TABLE %s.%I PARTITION OF %s FOR VALUES FROM (%s) TO (%s); '
                       'ALTER TABLE %1$s.%2$I OWNER TO %6$s', parent.relnamespace::regnamespace, child,
                       tbl, lower(gap), upper(gap), parent.relowner::regrole);
        RETURN NEXT format('%s.%I', parent.relnamespace::regnamespace, child)::regclass;
    END LOOP;
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_create_partitions(regclass, interval, timestamptz) IS
    'adds the partitions that are missing from now through that time';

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

-- From 1.0.0: a function that stands for an old one may be called by those who could call that.
DO $$
DECLARE
    change text;
BEGIN
    FOR change IN
        WITH pair (old, new) AS (VALUES
            ('snowflake_private.old_status()'::regprocedure,
             'snowflake_private.status()'::regprocedure),
            ('snowflake_private.snowflake_convert(regclass, name, boolean)',
             '@extschema@.snowflake_convert(regclass, name, boolean, bigint)'),
            ('snowflake_private.snowflake_convert(regclass, name, boolean)',
             '@extschema@.snowflake_convert_schema(regnamespace, boolean)'),
            ('@extschema@.snowflake_nextval()', '@extschema@.snowflake_id()'),
            ('@extschema@.snowflake_nextval(bigint)', '@extschema@.snowflake_id(bigint)'))
        SELECT format(CASE WHEN bool_or(p.oid = old) THEN 'GRANT EXECUTE ON FUNCTION %s TO %s %s'
                           ELSE 'REVOKE EXECUTE ON FUNCTION %s FROM %s' END,
                      new, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'),
                      CASE WHEN bool_or(is_grantable) THEN 'WITH GRANT OPTION' END)
        FROM pair JOIN pg_proc p ON p.oid IN (old, new)
        CROSS JOIN aclexplode(coalesce(p.proacl, acldefault('f', p.proowner)))
        GROUP BY new, grantee
        HAVING count(DISTINCT p.oid) = 1
    LOOP
        EXECUTE change;
    END LOOP;
END
$$;

DROP FUNCTION snowflake_private.old_status, snowflake_private.snowflake_convert;
