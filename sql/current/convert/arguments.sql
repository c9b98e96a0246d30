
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
    ELSIF epoch_ms <> @default_epoch@ THEN
        RAISE invalid_parameter_value USING MESSAGE = '53-bit IDs cannot have a custom epoch',
            DETAIL = 'They always count from 2023-01-01.', HINT = 'Leave out epoch_ms or bits.';
    END IF;
    RETURN @layout53@;
END
$$;
COMMENT ON FUNCTION snowflake_private.wanted_layout(integer, bigint) IS
    'the layout that a converter''s arguments ask for';

CREATE FUNCTION snowflake_private.schema_keys(schema regnamespace, exclude regclass[], bits integer)
RETURNS TABLE (rel regclass, attname name, is_converted boolean, reason_to_leave text)
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
@catalog_settings@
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
