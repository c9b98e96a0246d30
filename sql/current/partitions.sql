
-- Partitions by time: listing and adding them.

CREATE FUNCTION snowflake_private.partition_ranges(tbl regclass)
RETURNS TABLE (partition regclass, low bigint, high bigint) AS 'MODULE_PATHNAME', 'snowflake_partition_ranges'
LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_private.partition_ranges(regclass) IS
    'the bounds of a table''s range partitions, with NULL for MINVALUE and MAXVALUE';

-- The periods are counted from fixed points in UTC, so every call agrees on them.
CREATE FUNCTION snowflake_private.period_start(t timestamptz, step interval)
RETURNS timestamptz
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp SET timezone = 'UTC'
AS $$
DECLARE
    months CONSTANT integer := extract(year FROM step) * 12 + extract(month FROM step);
BEGIN
    IF step NOT BETWEEN '1 minute' AND '100 years'
       OR months <> 0 AND step <> make_interval(months => months) THEN
        RAISE invalid_parameter_value USING MESSAGE = format('invalid step: %s', step),
            DETAIL = 'A step is a number of whole months, or a fixed length, from a minute to a century.';
    ELSIF months = 0 THEN
        RETURN date_bin(step, t, '2001-01-01');  -- a Monday
    END IF;
    RETURN date_trunc('month', t) - make_interval(
        months => (extract(year FROM t) * 12 + extract(month FROM t) - 1)::integer % months);
END
$$;
COMMENT ON FUNCTION snowflake_private.period_start(timestamptz, interval) IS
    'the start of the period of that length that holds the time';

-- A column without a default gets its values from its parent, from its partitions, or from the keys
-- that it refers to.
CREATE FUNCTION snowflake_private.find_source_columns(tbl regclass, col name)
RETURNS TABLE (rel regclass, attnum integer) AS 'MODULE_PATHNAME', 'snowflake_find_source_columns'
LANGUAGE C STABLE STRICT PARALLEL RESTRICTED ROWS 1;
COMMENT ON FUNCTION snowflake_private.find_source_columns(regclass, name) IS
    'the columns whose defaults generate a column''s values';

CREATE FUNCTION snowflake_private.source_layouts(tbl regclass, col name)
RETURNS TABLE (label text, layout bigint)
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
    SELECT min(format('%s.%I', rel, attname)), layout
    FROM snowflake_private.find_source_columns(tbl, col) source
    JOIN pg_attribute a ON (a.attrelid, a.attnum) = (rel, source.attnum)
    CROSS JOIN snowflake_private.column_layout(rel, a.attnum)
    GROUP BY layout
$$;
COMMENT ON FUNCTION snowflake_private.source_layouts(regclass, name) IS
    'each layout in which defaults make a column''s values, or NULL, and one column with such a default';

CREATE FUNCTION snowflake_private.partition_key(
    tbl regclass, OUT name name, OUT layout bigint, OUT is_assumed boolean, OUT default_partition regclass)
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    is_told boolean;
    sources text;
    misfit regclass;
BEGIN
    SELECT attname, nullif(partdefid, 0) INTO name, default_partition
    FROM pg_partitioned_table
    JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0])
    JOIN pg_opclass c ON c.oid = partclass[0]
    WHERE partrelid = tbl AND partstrat = 'r' AND partnatts = 1
      AND opcdefault AND opcintype = 'bigint'::regtype
      AND snowflake_private.base_type(atttypid) = 'bigint'::regtype;
    IF NOT FOUND THEN
        RAISE wrong_object_type
            USING MESSAGE = format('%s is not partitioned by range on one bigint column', tbl),
                  DETAIL = 'The key must be the column itself, with its default operator class.';
    END IF;

    SELECT coalesce(min(s.layout), @default_epoch@), string_agg(label, ' and ' ORDER BY label),
           count(s.layout) = count(*) AND count(*) <= 1, count(*) = 0
    INTO layout, sources, is_told, is_assumed FROM snowflake_private.source_layouts(tbl, name) s;
    IF NOT is_told THEN
        RAISE feature_not_supported USING
            MESSAGE = format('cannot tell the epoch and layout of %s.%I', tbl, name),
            DETAIL = format('Its values come from the default of %s, which must call one generator and '
                            'store the ID unchanged. An epoch must be a number or a call of '
                            'snowflake_epoch().', sources),
            HINT = 'Make the default snowflake_id(), snowflake_id(epoch_ms) or snowflake53_id(). To keep a '
                   'function of your own, put that call after it: coalesce(my_id(), snowflake53_id()).';
    END IF;

    -- Such a partition would take every new row, whatever time its name and bounds were meant for.
    SELECT partition INTO misfit FROM snowflake_private.partition_ranges(tbl)
    WHERE snowflake_private.bits_of(layout) = 53
      AND greatest(low, nullif(high, 9223372036854775807)) > 1::bigint << 53;
    IF FOUND THEN
        RAISE invalid_table_definition
            USING MESSAGE = format('%s gets 53-bit IDs, but partition %s has a 64-bit bound', tbl, misfit),
                  HINT = 'Detach it, and write its bounds with snowflake53_min_id().';
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_private.partition_key(regclass) IS
    'the column that a table is partitioned by, and the layout of its IDs';

-- A bound within a millisecond is rounded outwards, so every row's time is before the end.
CREATE FUNCTION snowflake_private.partition_times(tbl regclass, layout bigint)
RETURNS TABLE (partition regclass, low bigint, high bigint, starts timestamptz, ends timestamptz)
STABLE PARALLEL RESTRICTED
BEGIN ATOMIC
    SELECT r.*,
           CASE WHEN low >= 0 THEN snowflake_private.time_of(least(low, last_id), layout)
                ELSE '-infinity' END,
           CASE WHEN high > 0 THEN snowflake_private.time_of(least(high - 1, last_id), layout) + '1 ms'
                WHEN high IS NULL THEN 'infinity' ELSE '-infinity' END
    FROM snowflake_private.partition_ranges(tbl) r, snowflake_private.min_id('infinity', layout) AS last_id;
END;
COMMENT ON FUNCTION snowflake_private.partition_times(regclass, bigint) IS
    'the bounds of a table''s range partitions, as IDs and as times';

CREATE FUNCTION @extschema@.snowflake_partitions(tbl regclass)
RETURNS TABLE (partition regclass, starts timestamptz, ends timestamptz)
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    key CONSTANT record := snowflake_private.partition_key(tbl);
BEGIN
    RETURN QUERY SELECT p.partition, p.starts, p.ends
                 FROM snowflake_private.partition_times(tbl, key.layout) p ORDER BY high;
    RETURN QUERY SELECT key.default_partition, NULL::timestamptz, NULL::timestamptz
                 WHERE key.default_partition IS NOT NULL;
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_partitions(regclass) IS
    'the partitions of a table, and the times that each holds';

CREATE FUNCTION snowflake_private.partition_name(parent pg_class, starts timestamptz, step interval)
RETURNS text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp SET timezone = 'UTC'
AS $$
DECLARE
    period CONSTANT text := to_char(starts, CASE
        WHEN starts = date_trunc('month', starts) AND date_trunc('month', step) = step THEN '"_"YYYY"_"MM'
        WHEN starts = date_trunc('day', starts) AND step >= interval '1 day' THEN '"_"YYYY"_"MM"_"DD'
        ELSE '"_"YYYY"_"MM"_"DD"_"HH24MI' END);
    stem text := parent.relname;
    suffix text := period;
    qualified text;
    attempts integer := 0;
BEGIN
    -- A name that is too long or taken gets a tag, which comes from the whole of the table's name.
    LOOP
        qualified := format('%s.%I', parent.relnamespace::regnamespace, stem || suffix);
        EXIT WHEN octet_length(stem || suffix) <= 63
              AND to_regclass(qualified) IS NULL AND to_regtype(qualified) IS NULL;
        attempts := attempts + 1;
        suffix := '_' || lpad(to_hex(hashtext(parent.relname::text || attempts)), 8, '0') || period;
        WHILE octet_length(stem || suffix) > 63 LOOP
            stem := left(stem, -1);
        END LOOP;
    END LOOP;
    RETURN qualified;
END
$$;
COMMENT ON FUNCTION snowflake_private.partition_name(pg_class, timestamptz, interval) IS
    'a free name, qualified and quoted, for the partition that starts at that time';

CREATE FUNCTION snowflake_private.missing_partitions(
    tbl regclass, col name, default_partition regclass, periods int8range[],
    OUT missing int8range[], OUT blocked int8range[], OUT waiting bigint[])
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp SET row_security = off
@citus_settings@
AS $$
DECLARE
    gap int8range;
    found_rows bigint;
BEGIN
    SELECT '{}', '{}', '{}' INTO missing, blocked, waiting;
    FOR gap IN
        SELECT free
        FROM (SELECT coalesce(range_agg(int8range(low, high)), '{}')
              FROM snowflake_private.partition_ranges(tbl)) AS existing (taken),
             unnest(periods) AS period, unnest(int8multirange(period) - taken) AS free
        ORDER BY 1
    LOOP
        IF default_partition IS NOT NULL THEN
            EXECUTE format('SELECT count(*) FROM %s WHERE %I >= $1 AND %2$I < $2', default_partition, col)
            INTO found_rows USING lower(gap), upper(gap);
        END IF;
        IF found_rows > 0 THEN
            blocked := blocked || gap;
            waiting := waiting || found_rows;
        ELSE
            missing := missing || gap;
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_private.missing_partitions(regclass, name, regclass, int8range[]) IS
    'the parts of the periods that lack a partition: those to add, and those with rows in the default one';

CREATE FUNCTION @extschema@.snowflake_create_partitions(
    tbl regclass, step interval, through timestamptz, since timestamptz DEFAULT now())
RETURNS SETOF regclass
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET jit = off
AS $$
DECLARE
    most CONSTANT integer := 1000;
    parent CONSTANT pg_class := (SELECT c FROM pg_class c WHERE oid = tbl);
    key CONSTANT record := snowflake_private.partition_key(tbl);
    epoch CONSTANT timestamptz := snowflake_private.time_of(0, key.layout);
    last_time CONSTANT timestamptz :=
        snowflake_private.time_of(snowflake_private.min_id('infinity', key.layout), key.layout);
    first CONSTANT timestamptz :=
        snowflake_private.period_start(least(greatest(since, epoch), last_time), step);
    periods int8range[];
    gaps record;
    gap int8range;
    child text;
    waiting bigint;
BEGIN
    IF since > through THEN
        RAISE invalid_parameter_value
            USING MESSAGE = format('since (%s) is after through (%s)', since, through),
                  HINT = 'It defaults to now(). To add partitions for the past, pass an earlier since.';
    ELSIF through < epoch OR since > last_time THEN
        RAISE datetime_field_overflow
            USING MESSAGE = format('no ID of %s can have a time from %s through %s', tbl, since, through),
                  DETAIL = format('Its IDs run from %s through %s.', epoch, last_time);
    ELSIF through >= first + step * most THEN
        RAISE program_limit_exceeded
            USING MESSAGE = format('cannot cover more than %s steps, from %s through %s', most, first,
                                   through),
                  HINT = 'Use a longer step, or several calls.';
    END IF;
    periods := ARRAY(SELECT int8range(snowflake_private.min_id(t, key.layout),
                                      snowflake_private.min_id(t + step, key.layout))
                     FROM generate_series(first, through, step) AS t);

    -- Leaving this block by an error lets go of its locks, so a call with nothing to do keeps none.
    BEGIN
        EXECUTE format('LOCK TABLE ONLY %s IN ACCESS SHARE MODE', tbl);
        gaps := snowflake_private.missing_partitions(tbl, key.name, key.default_partition, periods);
        RAISE SQLSTATE 'SF001';
    EXCEPTION WHEN SQLSTATE 'SF001' THEN
    END;
    IF gaps.missing <> '{}' THEN
        PERFORM snowflake_private.lock_tied_tables(tbl);
        EXECUTE format('LOCK TABLE ONLY %s IN ACCESS EXCLUSIVE MODE', tbl);
        gaps := snowflake_private.missing_partitions(tbl, key.name, key.default_partition, periods);
    END IF;

    -- One period that cannot be added must not cost a scheduled call all the later ones.
    FOR gap, waiting IN SELECT * FROM unnest(gaps.blocked, gaps.waiting) LOOP
        RAISE WARNING USING
            MESSAGE = format('skipping the partition of %s from %s: %s of its rows are in default '
                             'partition %s', tbl, snowflake_private.time_of(lower(gap), key.layout),
                             waiting, key.default_partition),
            DETAIL = format('They are those with %I >= %s AND %1$I < %3$s.', key.name, lower(gap),
                            upper(gap)),
            HINT = 'Detach the default partition, call this function again, insert its rows into '
                   'the table, and attach it again once it is empty.';
    END LOOP;

    -- Citus sends the text of an EXECUTE to its workers, so each has one statement.
    FOREACH gap IN ARRAY gaps.missing LOOP
        child := snowflake_private.partition_name(parent, snowflake_private.time_of(lower(gap), key.layout),
                                                  step);
        EXECUTE format('CREATE TABLE %s PARTITION OF %s FOR VALUES FROM (%s) TO (%s)', child, tbl,
                       lower(gap), upper(gap));
        IF pg_get_userbyid(parent.relowner) <> current_user THEN
            EXECUTE format('ALTER TABLE %s OWNER TO %s', child, parent.relowner::regrole);
        END IF;
        RETURN NEXT child::regclass;
    END LOOP;
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_create_partitions(regclass, interval, timestamptz, timestamptz) IS
    'adds the partitions that are missing from one time through another';
