
-- Converting: whether new IDs can follow the old ones.

CREATE FUNCTION snowflake_private.high_water(layout bigint)
RETURNS bigint AS 'MODULE_PATHNAME', 'snowflake_high_water'
LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_private.high_water(bigint) IS
    'an ID that new ones exceed, found without generating any';

CREATE FUNCTION snowflake_private.value_range(owner oid, rel regclass, col name, search_path text)
RETURNS text AS 'MODULE_PATHNAME', 'snowflake_value_range'
LANGUAGE C VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_private.value_range(oid, regclass, name, text) IS
    'the least and the greatest value in the table itself, which is read as its owner';

CREATE FUNCTION snowflake_private.value_findings(
    columns snowflake_private.involved_column[], wanted bigint, user_path text)
RETURNS SETOF snowflake_private.finding
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp SET row_security = off
AS $$
DECLARE
    is_53_bit CONSTANT boolean := snowflake_private.bits_of(wanted) = 53;
    key record;
    high_water bigint;
    least_id bigint;
    greatest_id bigint;
    reads_as timestamptz;
    early timestamptz;  -- an epoch that leaves the old generator a month to go on
BEGIN
    FOR key IN
        SELECT target AS rel, format('%s.%I', target, attname) AS label, attname,
               bool_or(is_narrow) AS is_narrow,
               array_agg(rel) AS tables, array_agg(owner) AS owners,
               bool_or(pg_relation_size(rel) > 0) AS has_rows
        FROM unnest(columns) WHERE is_key GROUP BY target, attname
        HAVING bool_or(is_target AND NOT is_converted) AND bool_and(snowflake_private.acts_for(owner))
           AND bool_and(base_type = ANY ('{smallint, integer, bigint}'::regtype[]))
    LOOP
        high_water := coalesce(high_water, snowflake_private.high_water(wanted));
        SELECT 1, 1 INTO least_id, greatest_id WHERE key.has_rows;  -- any narrow ID will do
        IF NOT key.is_narrow THEN
            BEGIN
                SELECT min(ids[1]), max(ids[2]) INTO least_id, greatest_id
                FROM unnest(key.tables, key.owners) AS t (rel, owner),
                     CAST(snowflake_private.value_range(owner, rel, key.attname, user_path) AS bigint[]) ids;
            EXCEPTION WHEN insufficient_privilege THEN
                RETURN NEXT ('blocker'::text, key.label,
                             format('The greatest ID cannot be read: %s.', SQLERRM));
                CONTINUE;
            END;
        END IF;

        IF is_53_bit AND (greatest_id >= 1::bigint << 53 OR least_id <= -(1::bigint << 53)) THEN
            RETURN NEXT ('blocker'::text, key.label, format(
                'The IDs in %s, from %s to %s, do not fit in 53 bits. Convert to 64 bits, or renumber '
                'the rows.', key.rel, least_id, greatest_id));
            CONTINUE;
        END IF;

        reads_as := snowflake_private.time_of(greatest_id, wanted);
        early := date_trunc('month', now() - interval '744 hours'
                            - interval '1 ms' * (greatest_id >> 22), 'UTC');
        IF greatest_id > high_water THEN
            RETURN NEXT ('blocker'::text, key.label, concat(
                format('The greatest ID in %s, %s, is above the next one: it reads as %s. If that '
                       'time is near, have a superuser run snowflake_advance(%s). Otherwise ',
                       key.rel, greatest_id, reads_as,
                       CASE WHEN is_53_bit THEN format('snowflake53_expand(%s)', greatest_id)
                            ELSE concat_ws(', ', greatest_id, nullif(wanted, @default_epoch@)) END),
                CASE WHEN is_53_bit THEN 'convert to 64 bits, or renumber the rows.'
                     WHEN early < '1971-01-01 UTC' THEN 'renumber the rows.'
                     ELSE format('pass epoch_ms => %s to snowflake_convert, whose IDs last until %s.',
                                 (extract(epoch FROM early) * 1000)::bigint,
                                 extract(year FROM early + interval '1 ms' * 2 ^ 41)) END));
        ELSIF greatest_id > 2 ^ 40 THEN  -- beyond what a sequence reaches
            RETURN NEXT ('advice'::text, key.label, format(
                'The greatest ID in %s, %s, reads as %s. If it was not made then, the old IDs have another '
                'layout or epoch, and their times will be wrong.', key.rel, greatest_id, reads_as));
        END IF;
        IF least_id <= 2 ^ 40 THEN
            RETURN NEXT ('advice'::text, key.rel::text, format(
                'The old IDs in %s hold no time. They read as %s, so a DELETE by the time in the ID would '
                'remove them all. To keep rows for 90 days, start such deletes 90 days after the conversion.',
                key.rel, (snowflake_private.time_of(0, wanted) AT TIME ZONE 'UTC')::date));
        END IF;
    END LOOP;
EXCEPTION WHEN object_not_in_prerequisite_state OR config_file_error OR read_only_sql_transaction THEN
    RETURN NEXT ('blocker'::text, NULL::text, format('Inserts would fail: %s.', SQLERRM));
END
$$;
COMMENT ON FUNCTION snowflake_private.value_findings(snowflake_private.involved_column[], bigint, text) IS
    'whether this server can generate IDs above those in the keys, and what those read as';
