\echo Use "CREATE EXTENSION snowflake" to load this file. \quit

-- This script runs as a superuser on behalf of anyone who may create a trusted extension, in a
-- schema where they may have put anything. So no name is looked up there.
SET LOCAL search_path = pg_catalog, pg_temp;

CREATE SCHEMA snowflake_private;
COMMENT ON SCHEMA snowflake_private IS 'the snowflake extension''s own objects';

CREATE SEQUENCE snowflake_private.mark;
COMMENT ON SEQUENCE snowflake_private.mark IS
    'a time, in nanoseconds since 1970, that no ID of this database is stamped after';
SELECT pg_extension_config_dump('snowflake_private.mark', '');

-- Generating. Parallel workers would return IDs out of order, hence PARALLEL RESTRICTED.

CREATE FUNCTION @extschema@.snowflake_nextval()
RETURNS bigint AS 'MODULE_PATHNAME', 'snowflake_next_id'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION @extschema@.snowflake_nextval() IS 'a new ID';

CREATE FUNCTION @extschema@.snowflake_nextval(epoch_ms bigint)
RETURNS bigint AS 'MODULE_PATHNAME', 'snowflake_next_id'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION @extschema@.snowflake_nextval(bigint) IS 'a new ID in a custom epoch';

CREATE FUNCTION @extschema@.snowflake_lastval()
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION @extschema@.snowflake_lastval() IS 'the last ID generated in this session';

CREATE FUNCTION @extschema@.snowflake_batch(n integer, epoch_ms bigint DEFAULT 1672531200000)
RETURNS bigint[] AS 'MODULE_PATHNAME'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION @extschema@.snowflake_batch(integer, bigint) IS 'an array of n new IDs';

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

CREATE FUNCTION @extschema@.snowflake_advance(id bigint, epoch_ms bigint DEFAULT 1672531200000)
RETURNS void AS 'MODULE_PATHNAME'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION @extschema@.snowflake_advance(bigint, bigint) IS
    'from now on, issue only IDs above this one';

CREATE FUNCTION @extschema@.snowflake_reset()
RETURNS void AS 'MODULE_PATHNAME'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION @extschema@.snowflake_reset() IS
    'return to the clock after IDs were stamped far ahead of it';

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

-- From an ID to its fields and back.

CREATE FUNCTION snowflake_private.timestamp_support(internal)
RETURNS internal AS 'MODULE_PATHNAME', 'snowflake_timestamp_support'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_private.timestamp_support(internal) IS
    'marks snowflake_timestamp for the planner';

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
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_node(bigint) IS 'the node that made the ID';

CREATE FUNCTION @extschema@.snowflake_sequence(id bigint)
RETURNS integer AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_sequence(bigint) IS
    'the ID''s number within its node and millisecond';

CREATE FUNCTION @extschema@.snowflake_datacenter(id bigint, datacenter_bits integer DEFAULT 5)
RETURNS integer AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_datacenter(bigint, integer) IS
    'the upper bits of the ID''s node';

CREATE FUNCTION @extschema@.snowflake_machine(id bigint, datacenter_bits integer DEFAULT 5)
RETURNS integer AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_machine(bigint, integer) IS
    'the lower bits of the ID''s node';

CREATE FUNCTION @extschema@.snowflake_parts(
    id bigint, epoch_ms bigint DEFAULT 1672531200000, OUT created_at timestamptz,
    OUT node integer, OUT datacenter integer, OUT machine integer, OUT sequence integer)
AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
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
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_min_id(timestamptz, bigint) IS
    'the first ID of t''s millisecond';

CREATE FUNCTION @extschema@.snowflake_max_id(t timestamptz, epoch_ms bigint DEFAULT 1672531200000)
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_max_id(timestamptz, bigint) IS
    'the last ID of t''s millisecond';

-- The planner puts these in place of comparisons on snowflake_timestamp.
CREATE FUNCTION snowflake_private.bound(t timestamptz, inclusive boolean, epoch_ms bigint)
RETURNS bigint AS 'MODULE_PATHNAME', 'snowflake_bound_timestamptz'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_private.bound(timestamptz, boolean, bigint) IS
    'the greatest ID before, or at, t';

CREATE FUNCTION snowflake_private.bound(t timestamp, inclusive boolean, epoch_ms bigint)
RETURNS bigint AS 'MODULE_PATHNAME', 'snowflake_bound_timestamp'
LANGUAGE C STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_private.bound(timestamp, boolean, bigint) IS
    'the greatest ID before, or at, t';

CREATE FUNCTION snowflake_private.bound(t date, inclusive boolean, epoch_ms bigint)
RETURNS bigint AS 'MODULE_PATHNAME', 'snowflake_bound_date'
LANGUAGE C STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_private.bound(date, boolean, bigint) IS
    'the greatest ID before, or at, t';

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
    OUT lease_seconds_left float8, OUT registry_error text)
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

-- Converting a column, part 1: what is involved.
--
-- All parts run with the caller's rights. Their search_path makes every name that they print
-- qualified. They reach the catalogs only through indexes, starting from the table, and the
-- planner is held to that by settings and OFFSET 0, so that the rest of the schema costs nothing.

CREATE TYPE snowflake_private.involved_column AS (
    rel regclass,
    attnum smallint,
    attname name,
    type regtype,
    base_type regtype,     -- without domains
    is_key boolean,        -- the converted column, or an inherited copy of it
    is_root boolean,       -- not inherited
    default_oid oid,
    default_text text,
    is_converted boolean   -- its default calls snowflake_nextval
);
COMMENT ON TYPE snowflake_private.involved_column IS 'a column that must hold the new IDs';

CREATE FUNCTION snowflake_private.involved_columns(tbl regclass, col name)
RETURNS snowflake_private.involved_column[]
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off SET jit = off
AS $$
    WITH RECURSIVE reached (rel, attname, is_key) AS (
        SELECT tbl::oid, col, true
        UNION
        SELECT next.*
        FROM reached r
        JOIN pg_attribute a ON (a.attrelid, a.attname) = (r.rel, r.attname)
        CROSS JOIN LATERAL (
            SELECT inhrelid, r.attname, r.is_key FROM pg_inherits WHERE inhparent = r.rel
            UNION ALL  -- an inherited column changes only together with its parent's
            SELECT inhparent, r.attname, false FROM pg_inherits WHERE inhrelid = r.rel
            UNION ALL
            SELECT f.attrelid, f.attname, false
            FROM pg_depend d
            JOIN pg_constraint c ON (c.tableoid, c.oid, c.confrelid) = (d.classid, d.objid, r.rel)
            CROSS JOIN unnest(c.conkey, c.confkey) AS pair (referring, referred)
            JOIN pg_attribute f ON (f.attrelid, f.attnum) = (c.conrelid, pair.referring)
            WHERE (d.refclassid, d.refobjid, d.refobjsubid) = ('pg_class'::regclass, r.rel, a.attnum)
              AND pair.referred = a.attnum
        ) next
    )
    SELECT array_agg(
        (r.rel, a.attnum, a.attname, a.atttypid,
         (WITH RECURSIVE base (type) AS (
              SELECT a.atttypid
              UNION ALL
              SELECT typbasetype FROM base JOIN pg_type t ON t.oid = type WHERE typtype = 'd')
          SELECT type FROM base JOIN pg_type t ON t.oid = type WHERE typtype <> 'd'),
         r.is_key, a.attinhcount = 0, f.oid, pg_get_expr(f.adbin, f.adrelid),
         EXISTS (SELECT FROM pg_depend d
                 WHERE (d.classid, d.objid, d.refclassid) = (f.tableoid, f.oid, 'pg_proc'::regclass)
                   AND d.refobjid IN ('@extschema@.snowflake_nextval()'::regprocedure,
                                      '@extschema@.snowflake_nextval(bigint)'::regprocedure))
        )::snowflake_private.involved_column
        ORDER BY (r.rel, r.attname) <> (tbl::oid, col), r.rel::regclass::text, a.attnum)
    FROM (SELECT rel, attname, bool_or(is_key) AS is_key FROM reached GROUP BY 1, 2) r
    JOIN pg_attribute a ON (a.attrelid, a.attname) = (r.rel, r.attname)
    LEFT JOIN pg_attrdef f ON (f.adrelid, f.adnum) = (a.attrelid, a.attnum)
$$;
COMMENT ON FUNCTION snowflake_private.involved_columns(regclass, name) IS
    'the column, then all that inherit from it or refer to it';

CREATE FUNCTION snowflake_private.old_sequences(columns snowflake_private.involved_column[])
RETURNS TABLE (seq regclass, owner_rel regclass, is_identity boolean, other_users text)
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off SET jit = off
AS $$
    WITH key AS (SELECT * FROM unnest(columns) WHERE is_key AND NOT is_converted),
    link (seq, owner_rel, is_identity) AS (
        SELECT d.objid, k.rel, d.deptype = 'i'
        FROM key k JOIN pg_depend d
          ON (d.refclassid, d.refobjid, d.refobjsubid) = ('pg_class'::regclass, k.rel, k.attnum)
        WHERE d.classid = 'pg_class'::regclass
        UNION ALL
        SELECT d.refobjid, NULL, false
        FROM key k CROSS JOIN LATERAL (
            SELECT refobjid FROM pg_depend
            WHERE (classid, objid) IN (('pg_attrdef'::regclass, k.default_oid),
                                       ('pg_type'::regclass, k.type))  -- a domain's default
              AND refclassid = 'pg_class'::regclass
            OFFSET 0) d
    )
    SELECT seq, max(owner_rel::oid), bool_or(is_identity), (
        SELECT string_agg(description, ', ' ORDER BY description) FROM (
            SELECT pg_describe_object(classid, objid, objsubid)
            FROM pg_depend
            WHERE (refclassid, refobjid) = ('pg_class'::regclass, seq)
              AND (classid <> 'pg_attrdef'::regclass
                   OR objid NOT IN (SELECT default_oid FROM key WHERE default_oid IS NOT NULL))
            UNION  -- the column or the extension that owns it
            SELECT pg_describe_object(refclassid, refobjid, refobjsubid)
            FROM pg_depend
            WHERE (classid, objid) = ('pg_class'::regclass, seq) AND deptype <> 'n'
              AND (refobjid, refobjsubid) NOT IN (SELECT rel, attnum FROM key)
        ) AS other (description))
    FROM link JOIN pg_sequence ON seqrelid = seq
    GROUP BY seq
    ORDER BY seq::regclass::text
$$;
COMMENT ON FUNCTION snowflake_private.old_sequences(snowflake_private.involved_column[]) IS
    'the sequences that feed the column or belong to it, and what else uses them';

-- Converting a column, part 2: what stands in the way.

CREATE FUNCTION snowflake_private.high_water()
RETURNS bigint AS 'MODULE_PATHNAME', 'snowflake_high_water'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_private.high_water() IS
    'an ID that new ones exceed, found without generating any';

CREATE FUNCTION snowflake_private.objection(
    rel regclass, columns snowflake_private.involved_column[], expression text, must_hold boolean)
RETURNS text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    holds boolean;
BEGIN
    EXECUTE format(
        CASE WHEN must_hold THEN 'SELECT %s FROM (SELECT %s) AS %I'
             ELSE 'SELECT NULL FROM (SELECT %2$s OFFSET 0) AS %3$I WHERE (%1$s) IS NULL LIMIT 0' END,
        expression,
        (SELECT string_agg(format('%s::%s AS %I',
                                  CASE WHEN c.attnum IS NULL THEN 'NULL'
                                       ELSE @extschema@.snowflake_min_id(now())::text END,
                                  CASE WHEN c.attnum IS NULL THEN a.atttypid::regtype
                                       ELSE 'bigint'::regtype END, a.attname), ', ')
         FROM pg_attribute a
         LEFT JOIN unnest(columns) c ON (c.rel, c.attnum) = (a.attrelid, a.attnum)
         WHERE a.attrelid = objection.rel AND a.attnum > 0 AND NOT a.attisdropped
           AND (c.attnum IS NOT NULL OR NOT must_hold)),
        (SELECT relname FROM pg_class WHERE oid = objection.rel))
    INTO holds;
    RETURN CASE WHEN NOT holds THEN 'it is false for them' END;
EXCEPTION WHEN syntax_error_or_access_rule_violation OR data_exception OR check_violation THEN
    RETURN SQLERRM;
END
$$;
COMMENT ON FUNCTION
    snowflake_private.objection(regclass, snowflake_private.involved_column[], text, boolean) IS
    'why an expression on the table fails with a new ID in a bigint column, or NULL';

CREATE FUNCTION snowflake_private.schema_blockers(columns snowflake_private.involved_column[])
RETURNS SETOF text
LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off SET jit = off
AS $$
    WITH involved AS (
        SELECT c.*, t.relkind, t.relowner, t.reltype, t.reloftype, a.attgenerated, a.attinhcount,
               format('%s.%I', c.rel, c.attname) AS label,
               c.type IN ('smallint'::regtype, 'integer'::regtype) AS narrow
        FROM unnest(columns) c
        JOIN pg_class t ON t.oid = c.rel
        JOIN pg_attribute a ON (a.attrelid, a.attnum) = (c.rel, c.attnum)
    ), dependent AS (
        SELECT DISTINCT c.*, d.classid, d.objid
        FROM involved c JOIN pg_depend d
          ON (d.refclassid, d.refobjid, d.refobjsubid) = ('pg_class'::regclass, c.rel, c.attnum)
    )
    SELECT message FROM involved c CROSS JOIN LATERAL (VALUES
        ((narrow OR is_key AND NOT is_converted) AND NOT pg_has_role(relowner, 'USAGE'),
         format('You do not own table %s.', rel)),
        (NOT narrow AND base_type <> 'bigint'::regtype,
         CASE WHEN type = base_type
              THEN format('Column %s has type %s, not smallint, integer or bigint.', label, type)
              ELSE format('Column %s has type %s, a domain over %s, and widening it would lose the '
                          'domain''s rules. Give it a domain over bigint.', label, type, base_type)
         END),
        (is_key AND attgenerated <> '', format('Column %s is a generated column.', label)),
        (NOT is_root AND (rel, attnum) = ((columns[1]).rel, (columns[1]).attnum),
         format('Column %s is inherited. Convert the parent table.', label)),
        (narrow AND attinhcount > 1, format('Column %s is inherited from several tables.', label)),
        (narrow AND relkind = 'f', format('%s is a foreign table.', rel)),
        (narrow AND reloftype <> 0, format('%s is a typed table.', rel)),
        (narrow AND EXISTS (SELECT FROM pg_depend
                            WHERE (classid, objid, objsubid) = ('pg_class'::regclass, rel, attnum)
                              AND refobjid = rel AND deptype = 'i'),
         format('Column %s is part of a partition key, whose type cannot change.', label))
    ) AS rule (applies, message)
    WHERE applies

    UNION
    SELECT format('Column %s cannot be widened while %s depends on it.', label,
                  CASE WHEN r.rulename = '_RETURN'
                       THEN pg_describe_object('pg_class'::regclass, r.ev_class, 0)
                       WHEN f.oid IS NOT NULL
                       THEN 'generated ' || pg_describe_object('pg_class'::regclass, rel, f.adnum)
                       ELSE pg_describe_object(classid, objid, 0) END)
    FROM dependent
    LEFT JOIN pg_rewrite r ON (r.tableoid, r.oid) = (classid, objid)
    LEFT JOIN pg_attrdef f ON (f.tableoid, f.oid) = (classid, objid)
    WHERE narrow AND f.adnum IS DISTINCT FROM attnum
      AND classid NOT IN ('pg_class'::regclass, 'pg_constraint'::regclass,
                          'pg_statistic_ext'::regclass)

    UNION
    SELECT format('Table %s cannot be rewritten while %s stores its row type.', rel,
                  pg_describe_object(d.classid, d.objid, d.objsubid))
    FROM involved c
    JOIN pg_type t ON t.oid = c.reltype
    JOIN pg_depend d ON d.refclassid = 'pg_type'::regclass AND d.refobjid IN (t.oid, t.typarray)
    JOIN pg_class holder ON (holder.tableoid, holder.oid) = (d.classid, d.objid)
    WHERE narrow AND holder.relkind IN ('r', 'p', 'm', 'i')

    UNION
    SELECT format('Index %s uses operator class %I, which does not take bigint.',
                  i.indexrelid::regclass, o.opcname)
    FROM involved c
    JOIN pg_index i ON i.indrelid = c.rel
    CROSS JOIN unnest(i.indkey::smallint[], i.indclass::oid[]) AS part (attnum, class)
    JOIN pg_opclass o ON o.oid = part.class
    WHERE narrow AND part.attnum = c.attnum AND NOT o.opcdefault

    UNION
    SELECT format('New IDs do not suit %s: %s.', what, objection)
    FROM (
        -- A CHECK that also reads other columns can be tried only for its types.
        SELECT rel, pg_describe_object(classid, objid, 0), pg_get_expr(k.conbin, rel),
               is_root AND cardinality(k.conkey) = 1
        FROM dependent JOIN pg_constraint k ON (k.tableoid, k.oid) = (classid, objid)
        WHERE narrow OR NOT (columns[1]).is_converted
        UNION
        SELECT rel, pg_describe_object(classid, objid, 0), pg_get_expr(tree, rel), false
        FROM dependent JOIN pg_index i ON ('pg_class'::regclass, i.indexrelid) = (classid, objid)
        CROSS JOIN LATERAL (VALUES (i.indexprs), (i.indpred)) AS trees (tree)
        WHERE narrow
        UNION
        SELECT rel, format('domain %s', type), format('%I::%s IS NOT NULL', attname, type), true
        FROM involved
        WHERE type <> base_type AND base_type = 'bigint'::regtype AND NOT (columns[1]).is_converted
    ) AS rule (rel, what, expression, must_hold)
    CROSS JOIN snowflake_private.objection(rel, columns, expression, must_hold)
    WHERE objection IS NOT NULL

    UNION
    SELECT format('No partition of %s accepts new IDs. Add one.', rel)
    FROM involved c JOIN pg_partitioned_table p ON p.partrelid = c.rel
    WHERE is_root AND NOT narrow AND NOT (columns[1]).is_converted
      AND p.partstrat <> 'h' AND p.partnatts = 1 AND p.partattrs[0] = c.attnum
      AND NOT EXISTS (
        SELECT FROM pg_inherits WHERE inhparent = c.rel AND snowflake_private.objection(
            c.rel, columns, pg_get_partition_constraintdef(inhrelid), true) IS NULL)

    UNION
    SELECT format('Identity sequence %s would be dropped, but is also used by %s.', seq, other_users)
    FROM snowflake_private.old_sequences(columns)
    WHERE is_identity AND other_users IS NOT NULL
$$;
COMMENT ON FUNCTION snowflake_private.schema_blockers(snowflake_private.involved_column[]) IS
    'a sentence for each thing in the schema that prevents the conversion';

CREATE FUNCTION snowflake_private.value_blockers(key snowflake_private.involved_column)
RETURNS SETOF text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp SET row_security = off
AS $$
DECLARE
    high_water bigint;
    greatest_id bigint;
BEGIN
    high_water := snowflake_private.high_water();
    IF key.base_type = 'bigint'::regtype THEN
        EXECUTE format('SELECT max(%I) FROM %s', key.attname, key.rel) INTO greatest_id;
    END IF;
    IF greatest_id > high_water THEN
        RETURN NEXT format(
            'The greatest ID in %s, %s, is above the next one: it reads as %s. If that time is '
            'near, have a superuser run snowflake_advance(%2$s). Otherwise renumber the rows, or '
            'set the default to snowflake_nextval(epoch_ms) with an earlier epoch.',
            key.rel, greatest_id, @extschema@.snowflake_timestamp(greatest_id));
    END IF;
EXCEPTION
    WHEN object_not_in_prerequisite_state OR config_file_error OR read_only_sql_transaction THEN
        RETURN NEXT format('Inserts would fail: %s.', SQLERRM);
    WHEN insufficient_privilege THEN
        RETURN NEXT format('The greatest ID cannot be read: %s.', SQLERRM);
END
$$;
COMMENT ON FUNCTION snowflake_private.value_blockers(snowflake_private.involved_column) IS
    'a sentence if this server cannot generate IDs above those in the column';

-- Converting a column, part 3: the statements.

CREATE FUNCTION snowflake_private.sequence_text(
    seq regclass, OUT options text, OUT state text)
LANGUAGE sql VOLATILE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s %s', seqincrement, seqmin,
                  seqmax, seqstart, seqcache, CASE WHEN seqcycle THEN 'CYCLE' ELSE 'NO CYCLE' END),
           concat((SELECT format(' SELECT pg_catalog.setval(%L, %s);', seq, last_value)
                   FROM pg_sequence_last_value(seq) AS last_value WHERE last_value IS NOT NULL),
                  (SELECT string_agg(format(' GRANT %s ON SEQUENCE %s TO %s%s;', privilege_type, seq,
                                            coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'),
                                            CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END), '')
                   FROM aclexplode(relacl) WHERE grantee <> relowner))
    FROM pg_sequence JOIN pg_class ON oid = seqrelid
    WHERE seqrelid = seq
$$;
COMMENT ON FUNCTION snowflake_private.sequence_text(regclass) IS
    'the options of a sequence, and the statements that restore its value and grants';

CREATE FUNCTION snowflake_private.conversion(columns snowflake_private.involved_column[])
RETURNS TABLE (statement text, undo text, note text)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off SET jit = off
AS $$
DECLARE
    key CONSTANT snowflake_private.involved_column := columns[1];
    narrow CONSTANT snowflake_private.involved_column[] :=
        ARRAY(SELECT c FROM unnest(columns) c WHERE c.type <> 'bigint'::regtype AND c.type = c.base_type);
BEGIN
    RETURN QUERY
    SELECT format('ALTER TABLE %s ALTER COLUMN %I DROP IDENTITY;', s.owner_rel, key.attname),
           format('ALTER TABLE %s ALTER COLUMN %I ADD GENERATED %s AS IDENTITY (SEQUENCE NAME %s %s);%s',
                  s.owner_rel, key.attname,
                  CASE WHEN always THEN 'ALWAYS' ELSE 'BY DEFAULT' END, s.seq, t.options,
                  t.state),
           format('Drops sequence %s.%s', s.seq,
                  CASE WHEN always
                  THEN ' GENERATED ALWAYS is gone: an INSERT or UPDATE can now give its own ID.' END)
    FROM snowflake_private.old_sequences(columns) s
    CROSS JOIN LATERAL (SELECT attidentity = 'a' AS always FROM pg_attribute
                        WHERE (attrelid, attname) = (s.owner_rel, key.attname) OFFSET 0) a
    CROSS JOIN snowflake_private.sequence_text(s.seq) t
    WHERE s.is_identity;

    RETURN QUERY
    SELECT format('ALTER TABLE %s %s;', c.rel,
                  string_agg(format('ALTER COLUMN %I TYPE bigint', c.attname), ', ' ORDER BY attnum)),
           format('ALTER TABLE %s %s;', c.rel,
                  string_agg(format('ALTER COLUMN %I TYPE %s', c.attname, c.type), ', ' ORDER BY attnum)),
           format('Rewrites %s, any tables that inherit from it, and their indexes, and checks their '
                  'foreign keys again. The tables at both ends stay locked (ACCESS EXCLUSIVE) until '
                  'commit. The undo works only while no new ID is stored.', c.rel)
    FROM unnest(narrow) WITH ORDINALITY c
    WHERE c.is_root
    GROUP BY c.rel
    ORDER BY min(c.ordinality);

    -- One statement sets the children's defaults too, but they may have had their own.
    RETURN QUERY
    SELECT format('ALTER TABLE %s ALTER COLUMN %I SET DEFAULT %s;', key.rel, key.attname,
                  CASE WHEN key.is_converted THEN key.default_text
                       ELSE '@extschema@.snowflake_nextval()'::regprocedure::text END),
           string_agg(format('ALTER TABLE ONLY %s ALTER COLUMN %I %s;', c.rel, c.attname,
                             coalesce('SET DEFAULT ' || c.default_text, 'DROP DEFAULT')), ' '),
           format('Locks %s (ACCESS EXCLUSIVE) until commit, without a rewrite. Code and columns '
                  'that hold its IDs without a foreign key need 64 bits too.', key.rel)
    FROM unnest(columns) c
    WHERE c.is_key
    HAVING NOT bool_and(c.is_converted);

    RETURN QUERY
    SELECT step.*
    FROM snowflake_private.old_sequences(columns) s
    JOIN pg_class c ON c.oid = s.seq
    JOIN pg_sequence q ON q.seqrelid = s.seq
    CROSS JOIN LATERAL (
        SELECT pg_has_role(c.relowner, 'USAGE') AS is_ours,
               CASE WHEN s.owner_rel IS NOT NULL THEN
                   format('ALTER SEQUENCE %s OWNED BY %s.%I;', s.seq, s.owner_rel, key.attname)
               END AS attach) x
    CROSS JOIN LATERAL (
        SELECT format('DROP SEQUENCE %s;', s.seq),
               (SELECT format('CREATE %sSEQUENCE %s AS %s %s; ALTER SEQUENCE %2$s OWNER TO %5$s;%6$s',
                              CASE c.relpersistence WHEN 'u' THEN 'UNLOGGED ' END, s.seq,
                              q.seqtypid::regtype, t.options, c.relowner::regrole,
                              concat(' ' || x.attach, t.state))
                FROM snowflake_private.sequence_text(s.seq) t),
               format('Code that still calls nextval(%L) will fail.', s.seq)
        WHERE s.other_users IS NULL AND x.is_ours
        UNION ALL
        SELECT CASE WHEN x.attach IS NOT NULL THEN format('ALTER SEQUENCE %s OWNED BY NONE;', s.seq) END,
               x.attach,
               format('Sequence %s is kept, as %s.', s.seq,
                      coalesce('it is also used by ' || s.other_users, 'you do not own it'))
        WHERE s.other_users IS NOT NULL OR NOT x.is_ours
    ) step
    WHERE NOT s.is_identity;

    RETURN QUERY
    SELECT format('ANALYZE %s (%s);', c.rel, string_agg(quote_ident(c.attname), ', ' ORDER BY attnum)),
           NULL, 'A change of type discards the column''s statistics.'
    FROM unnest(narrow) c
    WHERE c.is_root
    GROUP BY c.rel
    ORDER BY c.rel::text;

    RETURN QUERY
    SELECT NULL, NULL,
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
    WHERE NOT key.is_converted OR cardinality(narrow) > 0
    GROUP BY p.pubname
    ORDER BY p.pubname;
END
$$;
COMMENT ON FUNCTION snowflake_private.conversion(snowflake_private.involved_column[]) IS
    'the statements that convert a column which nothing blocks';

CREATE FUNCTION @extschema@.snowflake_convert(tbl regclass, col name, dry_run boolean DEFAULT false)
RETURNS TABLE (statement text, undo text, note text)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    matches name[];
    columns snowflake_private.involved_column[];
    blockers text;
    locked boolean := false;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_class WHERE oid = tbl AND relkind IN ('r', 'p')) THEN
        RAISE wrong_object_type USING MESSAGE = format('%s is not a table', tbl);
    END IF;

    -- The survey runs once without locks, so that a refusal or a repeated call blocks nobody.
    LOOP
        matches := ARRAY(SELECT attname FROM pg_attribute
                         WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped
                           AND lower(btrim(col, ' "')) = lower(btrim(attname, ' "')));
        IF col <> ALL (matches) THEN
            IF cardinality(matches) <> 1 THEN
                RAISE undefined_column
                    USING MESSAGE = format('column "%s" of table %s does not exist', col, tbl);
            END IF;
            col := matches[1];
        END IF;

        columns := snowflake_private.involved_columns(tbl, col);
        SELECT string_agg(blocker, E'\n' ORDER BY blocker) INTO blockers FROM (
            SELECT * FROM snowflake_private.schema_blockers(columns)
            UNION ALL
            SELECT * FROM snowflake_private.value_blockers(columns[1])
            WHERE NOT (columns[1]).is_converted) AS found (blocker);
        IF blockers IS NOT NULL THEN
            RAISE object_not_in_prerequisite_state
                USING MESSAGE = format('cannot convert column %s.%I', tbl, col), DETAIL = blockers,
                      HINT = 'Nothing was changed.';
        END IF;

        EXIT WHEN dry_run OR locked OR NOT EXISTS (SELECT FROM snowflake_private.conversion(columns));
        EXECUTE format('LOCK TABLE %s IN ACCESS EXCLUSIVE MODE', (
            SELECT string_agg(rel::text, ', ') FROM unnest(columns)
            WHERE is_root AND (is_key OR base_type <> 'bigint'::regtype)));
        locked := true;
    END LOOP;

    FOR statement, undo, note IN SELECT * FROM snowflake_private.conversion(columns) LOOP
        IF locked AND statement IS NOT NULL THEN
            EXECUTE statement;
        END IF;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_convert(regclass, name, boolean) IS
    'makes a column default to snowflake IDs, widening it and all that refer to it';

-- Privileges. First undo whatever ALTER DEFAULT PRIVILEGES gave or took, then grant what is meant.
DO $$
DECLARE
    member record;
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
    LOOP
        EXECUTE format('REVOKE ALL ON %s %s FROM %s', member.type, member.identity,
                       concat_ws(', ', 'PUBLIC',
                                 (SELECT string_agg(grantee::regrole::text, ', ')
                                  FROM aclexplode(member.acl) WHERE grantee NOT IN (0, grantor))));
        IF member.type = 'function' THEN
            EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO PUBLIC', member.identity);
        END IF;
    END LOOP;
END
$$;

REVOKE EXECUTE ON FUNCTION
    snowflake_private.status(), snowflake_private.backends(), snowflake_private.cluster()
    FROM PUBLIC;
GRANT EXECUTE ON FUNCTION
    snowflake_private.status(), snowflake_private.backends(), snowflake_private.cluster()
    TO pg_monitor;
GRANT SELECT ON
    @extschema@.snowflake_status, @extschema@.snowflake_backends, @extschema@.snowflake_cluster
    TO pg_monitor;

-- pg_dump reads the mark, whoever runs it, and a restore by the database's owner sets it.
GRANT USAGE ON SCHEMA snowflake_private TO PUBLIC;
GRANT SELECT ON SEQUENCE snowflake_private.mark TO PUBLIC;
GRANT UPDATE ON SEQUENCE snowflake_private.mark TO pg_database_owner;
