
-- Retention: the error for a row whose ID holds no time, and dropping expired partitions.

CREATE FUNCTION snowflake_private.get_min_timestamped_id(layout bigint)
RETURNS bigint AS 'MODULE_PATHNAME', 'snowflake_get_min_timestamped_id'
LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_private.get_min_timestamped_id(bigint) IS
    'the least ID that is assumed to hold a time, and not to come from a sequence or another layout';

-- The planner puts this call into DELETE, UPDATE and MERGE. The value is the row's ID, or its time if a
-- subquery returned only that. The reference is how the statement names the value. Unless the statement
-- read the table as the current user, the row may be one that this user's policies hide. That argument is
-- NULL if the ID may have come from another column, and the layout is NULL if its epoch is not known.
CREATE FUNCTION snowflake_private.raise_missing_timestamp(
    value anyelement, layout bigint, tbl regclass, col text, reference text, is_read_as_user boolean)
RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE COST 1
SET search_path = pg_catalog, pg_temp SET datestyle = ISO SET timezone = 'UTC'
AS $$
DECLARE
    min_id CONSTANT bigint := snowflake_private.get_min_timestamped_id(layout);
    is_id CONSTANT boolean := pg_typeof(value) = 'bigint'::regtype;
    shows_id CONSTANT boolean := is_id AND is_read_as_user IS NOT NULL
                                 AND has_column_privilege(tbl, col, 'SELECT')
                                 AND (is_read_as_user OR NOT row_security_active(tbl));
    time_expression CONSTANT text := format(CASE
        WHEN NOT is_id OR layout IS NULL THEN '%2$s'
        WHEN layout = @layout53@ THEN '%s.snowflake53_timestamp(%s)'
        WHEN layout = @default_epoch@ THEN '%s.snowflake_timestamp(%s)'
        ELSE '%s.snowflake_timestamp(%s, %s)' END, '@extschema@', reference, layout);
BEGIN
    RAISE data_exception USING
        MESSAGE = format('a time condition selects %s in column %s.%I, which holds no time',
                         CASE WHEN shows_id THEN 'ID ' || value ELSE 'an ID' END, tbl, col),
        DETAIL = format('An ID below %s comes from a sequence or from another layout, so its row may be '
                        'newer than it appears.', min_id),
        HINT = format(E'To keep such rows, add this beside the time comparison:\nAND %s >= %L\n'
                      'To remove them once they have all expired, use their IDs:\n'
                      'DELETE FROM %s WHERE %I < %s;',
                      time_expression, coalesce(snowflake_private.time_of(min_id, layout)::text, min_id::text),
                      tbl, col, min_id);
END
$$;
COMMENT ON FUNCTION snowflake_private.raise_missing_timestamp(anyelement, bigint, regclass, text, text, boolean)
    IS 'rejects a row that a time condition selected, although its ID holds no time';

CREATE FUNCTION snowflake_private.expired_partitions(
    tbl regclass, col name, layout bigint, before timestamptz, OUT expired regclass[], OUT kept regclass[])
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp SET row_security = off
@citus_settings@
AS $$
DECLARE
    first_dated CONSTANT bigint := snowflake_private.get_min_timestamped_id(layout);
    has_known_layout CONSTANT boolean := EXISTS (SELECT FROM snowflake_private.find_source_columns(tbl, col));
    child regclass;
    is_undated boolean;
BEGIN
    expired := '{}';
    kept := '{}';
    -- Whoever made a partition from MINVALUE to a time has said that all its rows are older. But if no
    -- default gives the layout, new rows may have 53-bit IDs, which all fall into that partition.
    FOR child, is_undated IN
        SELECT partition, coalesce(low < first_dated, high <= first_dated OR NOT has_known_layout)
        FROM snowflake_private.partition_times(tbl, layout) WHERE ends <= before ORDER BY high
    LOOP
        -- An older snapshot could miss such a row, so there the bounds alone decide.
        IF is_undated AND current_setting('transaction_isolation') = 'read committed' THEN
            EXECUTE format('SELECT true FROM %s WHERE %I < %s LIMIT 1', child, col, first_dated)
            INTO is_undated;
        END IF;
        IF is_undated THEN
            kept := kept || child;
        ELSE
            expired := expired || child;
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_private.expired_partitions(regclass, name, bigint, timestamptz) IS
    'the partitions that end by that time, oldest first: those to drop, and those whose IDs may hold no time';

CREATE FUNCTION @extschema@.snowflake_drop_partitions(tbl regclass, before timestamptz)
RETURNS SETOF text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp SET row_security = off SET jit = off
AS $$
DECLARE
    key CONSTANT record := snowflake_private.partition_key(tbl);
    old record;
    child regclass;
    command text;
BEGIN
    IF before > clock_timestamp() THEN
        RAISE invalid_parameter_value
            USING MESSAGE = format('cannot drop partitions up to %s, which is in the future', before);
    END IF;

    -- Leaving this block by an error lets go of its locks, so a call with nothing to do keeps none.
    BEGIN
        EXECUTE format('LOCK TABLE ONLY %s IN ACCESS SHARE MODE', tbl);
        old := snowflake_private.expired_partitions(tbl, key.name, key.layout, before);
        RAISE SQLSTATE 'SF001';
    EXCEPTION WHEN SQLSTATE 'SF001' THEN
    END;
    IF old.expired <> '{}' THEN
        PERFORM snowflake_private.lock_tied_tables(tbl);
        -- The partitions are locked too, since others can write to one, or rename it, without its parent.
        EXECUTE format('LOCK TABLE %s IN ACCESS EXCLUSIVE MODE', tbl);
        old := snowflake_private.expired_partitions(tbl, key.name, key.layout, before);
    END IF;

    -- That is how a table in use looks if its IDs have 53 bits, or a later epoch.
    IF key.is_assumed AND old.expired <> '{}' AND cardinality(old.expired || old.kept)
                          = (SELECT count(*) FROM snowflake_private.partition_ranges(tbl)) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('every partition of %s seems to have expired', tbl),
            DETAIL = format('Column %I has no default, so its IDs were taken for 64-bit ones of the default '
                            'epoch.', key.name),
            HINT = 'State its IDs with a default such as CASE WHEN false THEN snowflake_id() END.';
    END IF;
    FOREACH child IN ARRAY old.kept LOOP
        RAISE WARNING USING
            MESSAGE = format('keeping partition %s, whose rows may be newer than their IDs say', child),
            DETAIL = 'IDs from before a conversion, which hold no time, fall within its bounds.',
            HINT = 'Drop it yourself once those rows have expired.';
    END LOOP;
    RETURN QUERY SELECT unnest(old.expired)::text;

    -- DROP refuses any partition of a table that a foreign key refers to, but DETACH only one whose rows
    -- are still referred to. The newest goes first, as its rows may refer to older ones.
    IF old.expired <> '{}' AND EXISTS (SELECT FROM pg_constraint WHERE confrelid = tbl) THEN
        FOR i IN REVERSE cardinality(old.expired) .. 1 LOOP
            EXECUTE format('ALTER TABLE %s DETACH PARTITION %s', tbl, old.expired[i]);
            EXECUTE format('DROP TABLE %s', old.expired[i]);
        END LOOP;
        RETURN;
    END IF;
    FOR command IN
        SELECT format('DROP %s %s', type, string_agg(rel::text, ', '))
        FROM unnest(old.expired) rel, pg_identify_object('pg_class'::regclass, rel, 0) GROUP BY type
    LOOP
        EXECUTE command;
    END LOOP;
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_drop_partitions(regclass, timestamptz) IS
    'drops the partitions that end at or before that time';
