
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
@catalog_settings@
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
@catalog_settings@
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
@catalog_settings@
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
@catalog_settings@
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
