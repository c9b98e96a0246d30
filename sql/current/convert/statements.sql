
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
@catalog_settings@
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
@catalog_settings@
AS $$
DECLARE
    generator CONSTANT text := CASE snowflake_private.bits_of(wanted)
        WHEN 53 THEN '@extschema@.snowflake53_id()'::regprocedure::text
        ELSE concat(rtrim('@extschema@.snowflake_id()'::regprocedure::text, ')'),
                    nullif(wanted, @default_epoch@), ')') END;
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
