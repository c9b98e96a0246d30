
-- Taking several locks without a deadlock, for the converter and the partitions.
--
-- A session that waits for a lock looks for a deadlock once, after deadlock_timeout, and is the
-- victim if it finds one. So a call that holds a lock stops waiting before any session
-- can look. Then it lets go of all, pauses, and starts again with the lock that it did not get.

CREATE TYPE snowflake_private.lock AS (
    classid oid,
    objid oid,
    foreign_key oid,    -- what entitles the caller to it, or 0 if they own it
    is_checked boolean  -- a conversion compares it before and after, with its parts
);
COMMENT ON TYPE snowflake_private.lock IS 'an object to lock';

CREATE FUNCTION snowflake_private.lock_object(classid oid, objid oid, foreign_key oid, with_rows boolean)
RETURNS void AS 'MODULE_PATHNAME', 'snowflake_lock_object'
LANGUAGE C VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_private.lock_object(oid, oid, oid, boolean) IS
    'locks an object that the caller could lock by altering it, and perhaps its rows in the catalogs';

CREATE FUNCTION snowflake_private.limit_waits(longest interval)
RETURNS text VOLATILE PARALLEL UNSAFE
RETURN set_config('lock_timeout',
                  least(greatest(date_part('epoch', longest) * 1000, 1), 2 ^ 30)::integer::text, true);
COMMENT ON FUNCTION snowflake_private.limit_waits(interval) IS 'sets lock_timeout, and never to 0';

-- Short waits stall the others least, and long ones outlast their transactions, so it tries both.
CREATE FUNCTION snowflake_private.patience(failures integer)
RETURNS interval STABLE STRICT PARALLEL SAFE
RETURN current_setting('deadlock_timeout')::interval / 2 ^ (6 - failures % 6);
COMMENT ON FUNCTION snowflake_private.patience(integer) IS 'how long the next attempt waits';

CREATE FUNCTION snowflake_private.take_locks(
    locks snowflake_private.lock[], failures integer, is_in_the_way boolean, deadline timestamptz)
RETURNS snowflake_private.lock
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp SET lock_timeout = 0
AS $$
DECLARE
    wanted snowflake_private.lock := locks[1];
    check_after CONSTANT interval := current_setting('deadlock_timeout');
    margin CONSTANT interval := check_after / 20;
BEGIN
    -- It holds nothing while it waits for the first lock, so now and then it waits long. That outlasts
    -- transactions that overlap, and autovacuum yields only after deadlock_timeout.
    IF failures > 0 AND failures % 6 = 0 AND NOT is_in_the_way AND cardinality(locks) > 0 THEN
        PERFORM snowflake_private.limit_waits(least(check_after * least(failures / 4.0, 10),
                                                    deadline - clock_timestamp())),
                snowflake_private.lock_object(wanted.classid, wanted.objid, wanted.foreign_key, false);
    END IF;

    deadline := least(deadline, clock_timestamp() + snowflake_private.patience(failures),
                      (SELECT min(waitstart) + check_after - margin FROM pg_locks
                       WHERE waitstart + check_after + margin > clock_timestamp()));
    FOREACH wanted IN ARRAY locks LOOP
        PERFORM snowflake_private.limit_waits(deadline - clock_timestamp()),
                snowflake_private.lock_object(wanted.classid, wanted.objid, wanted.foreign_key, true);
    END LOOP;
    RETURN NULL;
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
    RETURN wanted;
END
$$;
COMMENT ON FUNCTION snowflake_private.take_locks(snowflake_private.lock[], integer, boolean, timestamptz) IS
    'takes them all, or else none and returns the one that it did not get';

CREATE FUNCTION snowflake_private.back_off(
    failures integer, deadline timestamptz, busy snowflake_private.lock, OUT is_in_the_way boolean)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    detail CONSTANT text := concat('It last waited for ', coalesce(
        pg_describe_object(busy.classid, busy.objid, 0), 'something that it reads'), '.');
    since timestamptz;
BEGIN
    PERFORM pg_sleep_for(least(snowflake_private.patience(failures), deadline - clock_timestamp()));
    IF clock_timestamp() >= deadline THEN
        RAISE lock_not_available USING MESSAGE = 'canceling statement due to lock timeout',
            DETAIL = detail, HINT = 'Nothing was changed.';
    END IF;

    -- The locks of the transaction's earlier statements cannot be let go.
    since := (SELECT min(coalesce(waitstart, clock_timestamp())) FROM pg_locks
              WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid)));
    IF clock_timestamp() - since > current_setting('deadlock_timeout')::interval / 4 THEN
        RAISE lock_not_available
            USING MESSAGE = 'canceling statement because other sessions wait for this transaction',
                  DETAIL = detail, HINT = 'Nothing was changed. Run it in a transaction of its own.';
    END IF;
    is_in_the_way := since IS NOT NULL;
END
$$;
COMMENT ON FUNCTION snowflake_private.back_off(integer, timestamptz, snowflake_private.lock) IS
    'pauses after a failed attempt or gives up, and tells whether others still wait for this session';

-- Adding or dropping a partition also locks the tables that foreign keys tie to its parent, and
-- applications write to those in either order.
CREATE FUNCTION snowflake_private.lock_tied_tables(tbl regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    deadline CONSTANT timestamptz :=
        clock_timestamp() + nullif(current_setting('lock_timeout')::interval, '0');
    locks snowflake_private.lock[] := ARRAY(
        SELECT ('pg_class'::regclass, other, min(oid), false)::snowflake_private.lock
        FROM pg_constraint, unnest(ARRAY[conrelid, confrelid]) AS other
        WHERE contype = 'f' AND tbl IN (conrelid, confrelid) AND other <> tbl AND conparentid = 0
        GROUP BY other);
    busy snowflake_private.lock := ('pg_class'::regclass, tbl, 0, false);
    failures integer := 0;
    is_in_the_way boolean;
BEGIN
    WHILE locks <> '{}' LOOP
        locks := busy || array_remove(locks, busy);
        busy := snowflake_private.take_locks(locks, failures, is_in_the_way, deadline);
        EXIT WHEN busy IS NULL;
        is_in_the_way := snowflake_private.back_off(failures, deadline, busy);
        failures := failures + 1;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_private.lock_tied_tables(regclass) IS
    'locks a table together with those that foreign keys tie to it, if there are any';
