
-- Converting: what may break although no catalog records that it depends on the keys. All that is
-- narrow gets a note, and guesses from names pick out the suspects. Each reads its catalog once.

CREATE FUNCTION snowflake_private.snake_case(name text)
RETURNS text IMMUTABLE STRICT PARALLEL SAFE
RETURN lower(regexp_replace(name, '([a-z0-9])([A-Z])', '\1_\2', 'g'));
COMMENT ON FUNCTION snowflake_private.snake_case(text) IS 'customer_id for CustomerId';

CREATE FUNCTION snowflake_private.key_names(keys snowflake_private.chosen_column[])
RETURNS jsonb
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
@catalog_settings@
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
@catalog_settings@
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
@catalog_settings@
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
@catalog_settings@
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
@catalog_settings@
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
