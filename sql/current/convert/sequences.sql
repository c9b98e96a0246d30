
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
@catalog_settings@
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
