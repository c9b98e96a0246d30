
-- Converting: the two functions that users call, and the procedure that they share.

CREATE FUNCTION snowflake_private.run_steps(
    statements text[], roles oid[], search_paths text[], classes oid[], objects oid[],
    widened jsonb, keys jsonb)
RETURNS text AS 'MODULE_PATHNAME', 'snowflake_run_steps'
LANGUAGE C VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_private.run_steps(text[], oid[], text[], oid[], oid[], jsonb, jsonb) IS
    'runs each statement as its role, and tells how the objects then differ from what was planned';

CREATE FUNCTION snowflake_private.refuse(subject text, reasons text)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RAISE object_not_in_prerequisite_state
        USING MESSAGE = 'cannot convert ' || subject, DETAIL = reasons, HINT = 'Nothing was changed.';
END
$$;
COMMENT ON FUNCTION snowflake_private.refuse(text, text) IS 'raises the error, unless the reasons are NULL';

CREATE FUNCTION snowflake_private.survey(
    columns snowflake_private.involved_column[], sequences snowflake_private.old_sequence[],
    dependents snowflake_private.dependent[], locks snowflake_private.lock[], wanted bigint,
    user_path text)
RETURNS SETOF snowflake_private.finding
LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp SET constraint_exclusion = off
AS $$
    SELECT * FROM snowflake_private.value_findings(columns, wanted, user_path)
    UNION ALL SELECT * FROM snowflake_private.definition_findings(columns, dependents, user_path)
    UNION ALL SELECT * FROM snowflake_private.decoder_findings(columns, wanted)
    UNION ALL SELECT 'blocker', NULL, snowflake_private.column_blockers(columns, wanted)
    UNION ALL SELECT 'blocker', NULL, snowflake_private.relation_blockers(locks)
    UNION ALL SELECT 'blocker', NULL, snowflake_private.storage_blockers(columns, sequences)
    UNION ALL SELECT 'blocker', NULL, snowflake_private.dependent_blockers(dependents)
    UNION ALL SELECT 'blocker', NULL, snowflake_private.insert_blockers(columns, sequences, wanted, user_path)
$$;
COMMENT ON FUNCTION snowflake_private.survey IS
    'what every check and trial finds';

CREATE FUNCTION snowflake_private.convert(
    schema regnamespace, tbl regclass, col name, exclude regclass[], widen text[], dry_run boolean,
    wanted bigint, session_path text, timeout text)
RETURNS TABLE (statement text, undo text, note text, kind text, object text)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp SET lock_timeout = 0 SET jit = off
-- Definitions are printed and read again, so no setting may change what either means.
SET extra_float_digits = 3 SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET array_nulls = on
SET xmloption = content SET transform_null_equals = off SET quote_all_identifiers = off
SET standard_conforming_strings = on SET check_function_bodies = off SET default_tablespace = ''
@citus_settings@
AS $$
DECLARE
    whole CONSTANT text := coalesce(schema::text,
                                    tbl || '.' || quote_ident(snowflake_private.column_named(tbl, col)));
    subject CONSTANT text := CASE WHEN schema IS NULL THEN 'column ' ELSE 'schema ' END || whole;
    user_path CONSTANT text := concat_ws(', ', 'pg_catalog', nullif(btrim(session_path), ''), 'pg_temp');
    deadline CONSTANT timestamptz := clock_timestamp() + nullif(timeout::interval, '0');
    choice record;
    columns snowflake_private.involved_column[];
    sequences snowflake_private.old_sequence[];
    objects snowflake_private.reached[];
    dependents snowflake_private.dependent[];
    notes snowflake_private.finding[];
    findings snowflake_private.finding[];
    steps snowflake_private.step[];
    needed snowflake_private.lock[];
    locks snowflake_private.lock[] := '{}';
    busy snowflake_private.lock;
    failures integer := 0;
    runs integer := 0;  -- of the statements
    starts_again boolean;
    is_in_the_way boolean;
    only_looks boolean := dry_run;
BEGIN
    -- Each round takes the locks that the one before found, and reads the catalogs afresh. Leaving the
    -- block by an error lets go of them, and undoes all that the round did.
    LOOP
        starts_again := false;
        BEGIN
            IF NOT only_looks THEN
                busy := snowflake_private.take_locks(locks, failures, is_in_the_way, deadline);
                IF busy IS NOT NULL THEN
                    locks := busy || array_remove(locks, busy);
                    RAISE lock_not_available;
                END IF;
            END IF;
            PERFORM snowflake_private.limit_waits(
                least(current_setting('deadlock_timeout')::interval / 10, nullif(timeout::interval, '0')));

            choice := snowflake_private.choose(schema, tbl, col, exclude, widen,
                                               snowflake_private.bits_of(wanted));
            columns := snowflake_private.involved_columns(choice.chosen);
            IF NOT EXISTS (SELECT FROM unnest(columns) c
                           WHERE is_key AND NOT is_converted OR snowflake_private.has_other_layout(c, wanted)
                              OR base_type <> ALL ('{bigint, bigint[]}'::regtype[])) THEN
                RETURN QUERY SELECT NULL, NULL, f.note, f.kind, f.object FROM unnest(choice.skipped) f;
                RETURN;
            ELSIF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
                PERFORM snowflake_private.refuse(subject, 'This transaction would not see what others commit '
                    'before it gets its locks. Start it with BEGIN ISOLATION LEVEL READ COMMITTED.');
            END IF;
            PERFORM snowflake_private.check_citus_tables(subject, columns);
            sequences := ARRAY(SELECT snowflake_private.old_sequences(columns));
            objects := snowflake_private.reached_objects(columns);
            needed := snowflake_private.needed_locks(columns, sequences, objects);

            -- The notes take time in a large database, and need no lock.
            IF notes IS NULL OR EXISTS (SELECT unnest(needed) EXCEPT SELECT unnest(locks)) THEN
                PERFORM snowflake_private.refuse(subject,
                                                 snowflake_private.lock_shortage(columns, objects, needed));
                notes := coalesce(notes, ARRAY(SELECT snowflake_private.notes(
                    columns, sequences, snowflake_private.key_names(choice.keys), schema)));
                locks := needed;
                starts_again := NOT only_looks;
                IF starts_again THEN
                    RAISE SQLSTATE 'SF001';
                END IF;
            END IF;

            dependents := snowflake_private.dependents(objects);
            findings := ARRAY(
                SELECT snowflake_private.survey(columns, sequences, dependents, needed, wanted, user_path));
            PERFORM snowflake_private.refuse(subject, string_agg(DISTINCT f.note, E'\n'))
            FROM unnest(findings) f WHERE f.kind = 'blocker';
            IF only_looks AND NOT dry_run THEN
                only_looks := false;
                starts_again := true;
                RAISE SQLSTATE 'SF001';
            END IF;

            runs := runs + 1;
            steps := ARRAY(SELECT snowflake_private.steps(columns, sequences, dependents, wanted));
            PERFORM snowflake_private.refuse(subject, snowflake_private.run_steps(
                array_agg(part.text), array_agg(part.role), array_agg(part.path),
                ARRAY(SELECT classid FROM unnest(needed) WHERE is_checked),
                ARRAY(SELECT objid FROM unnest(needed) WHERE is_checked),
                snowflake_private.column_types(columns, narrow => true, keys => false),
                snowflake_private.column_types(columns, narrow => false, keys => true)))
            FROM (SELECT part.* FROM unnest(steps) WITH ORDINALITY s, LATERAL (VALUES
                      (1, s.statement, s.actor, CASE WHEN s.reads_rows THEN user_path ELSE '' END),
                      (2, s.afterwards, 0, '')) AS part (place, text, role, path)
                  WHERE part.text <> '' AND NOT dry_run ORDER BY s.ordinality, part.place) part;
            EXIT;
        EXCEPTION
            WHEN SQLSTATE 'SF001' THEN
                IF NOT starts_again THEN  -- a user's function raised it
                    RAISE;
                END IF;
            WHEN lock_not_available OR deadlock_detected THEN
                IF runs = 5 THEN  -- each may have rewritten every table
                    RAISE;
                END IF;
                is_in_the_way := snowflake_private.back_off(failures, deadline, busy);
                -- Before it makes others wait again, it makes sure that nothing else blocks it.
                only_looks := only_looks OR failures = 0;
                failures := failures + 1;
        END;
    END LOOP;

    RETURN QUERY
    SELECT NULL, NULL, 'New IDs will have 64 bits. JavaScript, jq and pandas can round such numbers '
                       'without an error, and then name the wrong row. Send them as text, also in JSON '
                       'that a library builds, or convert with bits => 53, whose IDs stay exact.',
           'advice', whole
    WHERE snowflake_private.bits_of(wanted) = 64;

    RETURN QUERY
    SELECT text, s.undo, s.note, CASE WHEN num_nonnulls(text, s.undo) > 0 THEN 'step' ELSE 'advice' END,
           coalesce(s.object, whole)
    FROM unnest(steps) WITH ORDINALITY s, nullif(ltrim(concat(s.statement, s.afterwards)), '') AS text
    ORDER BY s.ordinality;

    RETURN QUERY
    SELECT NULL, NULL, f.note, f.kind, f.object
    FROM unnest(notes || findings || choice.skipped || ('advice', whole,
                'Applications need 64-bit integers for these IDs. Statements that were prepared before the '
                'conversion must be prepared again, so reconnect them.')::snowflake_private.finding) f
    ORDER BY array_position('{suspect, advice, skipped, narrow}', f.kind), f.note COLLATE "C";
END
$$;
COMMENT ON FUNCTION snowflake_private.convert(
    regnamespace, regclass, name, regclass[], text[], boolean, bigint, text, text) IS
    'converts a schema, or else a column';

-- These two pin no setting, so that they can pass on the caller's. Their bodies are bound to their
-- objects now.
CREATE FUNCTION @extschema@.snowflake_convert(
    tbl regclass, col name, dry_run boolean DEFAULT false, epoch_ms bigint DEFAULT @default_epoch@,
    bits integer DEFAULT 64, widen text[] DEFAULT '{}')
RETURNS TABLE (statement text, undo text, note text, kind text, object text)
VOLATILE STRICT PARALLEL UNSAFE
BEGIN ATOMIC
    SELECT * FROM snowflake_private.convert(
        NULL, tbl, col, '{}', widen, dry_run, snowflake_private.wanted_layout(bits, epoch_ms),
        current_setting('search_path'), current_setting('lock_timeout'));
END;
COMMENT ON FUNCTION @extschema@.snowflake_convert(regclass, name, boolean, bigint, integer, text[]) IS
    'makes a column default to snowflake IDs, widening it and all that refer to it';

CREATE FUNCTION @extschema@.snowflake_convert_schema(
    schema regnamespace, dry_run boolean DEFAULT false, bits integer DEFAULT 64,
    exclude regclass[] DEFAULT '{}', widen text[] DEFAULT '{}')
RETURNS TABLE (statement text, undo text, note text, kind text, object text)
VOLATILE STRICT PARALLEL UNSAFE
BEGIN ATOMIC
    SELECT * FROM snowflake_private.convert(
        schema, NULL, NULL, exclude, widen, dry_run,
        snowflake_private.wanted_layout(bits, @default_epoch@), current_setting('search_path'),
        current_setting('lock_timeout'));
END;
COMMENT ON FUNCTION
    @extschema@.snowflake_convert_schema(regnamespace, boolean, integer, regclass[], text[]) IS
    'converts every key of the schema that takes its values from a sequence';
