
-- Converting: which locks it needs.

CREATE FUNCTION snowflake_private.needed_locks(
    columns snowflake_private.involved_column[], sequences snowflake_private.old_sequence[],
    objects snowflake_private.reached[])
RETURNS snowflake_private.lock[]
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
@catalog_settings@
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
@catalog_settings@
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
