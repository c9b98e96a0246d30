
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
@catalog_settings@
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
