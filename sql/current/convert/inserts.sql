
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
@catalog_settings@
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
@catalog_settings@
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
@catalog_settings@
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
