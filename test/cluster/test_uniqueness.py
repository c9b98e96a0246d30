"""Promises 1, 3 and 6: unique and ordered, true time, even low bits."""
import collections
import contextlib
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness.cluster import HOUR, node_of, time_of
from harness.process import run, wait_for

pytestmark = pytest.mark.every_version


def test_sixteen_sessions_in_two_databases_while_the_node_ids_change(any_server):
    server = any_server
    server.add_database("other")
    sessions = [server.connect(name) for name in ["postgres", "other"] * 8]
    greatest = [0] * len(sessions)
    calls = ["SELECT array_agg(snowflake_nextval()) FROM generate_series(1, 5000)",
             "SELECT snowflake_batch(5000)",
             "SELECT array_agg(id) FROM snowflake_series(5000) id"]
    reloaded = threading.Event()

    def work(number):
        ids = []
        while len(ids) < 130_000 or not reloaded.is_set():
            returned_before = max(greatest)
            (new,) = sessions[number].execute(calls[number % 3], binary=True).fetchone()
            assert new[0] > returned_before and new == sorted(new)
            greatest[number] = new[-1]
            ids += new
        return ids

    with ThreadPoolExecutor(len(sessions)) as pool:
        results = pool.map(work, range(len(sessions)))
        try:
            for nodes in ["900-903", "3", "3:7", "0-15"] * 2:
                server.reload(snowflake_node_id=nodes)
        finally:
            reloaded.set()
        ids = list(itertools.chain(*results))
    assert len(set(ids)) == len(ids) > 2_000_000
    assert len({node_of(id) for id in ids[::500]}) > 2


def test_ids_rise_when_the_node_id_falls_within_a_millisecond(start):
    server = start(snowflake_node_id=5)
    session = server.connect()
    server.set_clock(frozen=True)
    first = session.next_id()
    server.reload(snowflake_node_id=3)
    second = session.next_id()
    assert (node_of(first), node_of(second)) == (5, 3) and second > first


def test_a_session_that_missed_a_reload_does_not_bring_back_the_old_node(server):
    late, gate = server.connect(), server.connect()
    gate.execute("SELECT pg_advisory_lock(1)")
    with ThreadPoolExecutor() as pool:
        call = pool.submit(late.value, "SELECT snowflake_nextval() FROM pg_advisory_lock(1)")
        wait_for(lambda: gate.value("SELECT count(*) FROM pg_locks WHERE NOT granted"))
        server.reload(snowflake_node_id=2)
        assert node_of(server.next_id()) == 2
        gate.execute("SELECT pg_advisory_unlock(1)")
        assert node_of(call.result()) == 2


@pytest.mark.every_version
@pytest.mark.parametrize("safety", ["RESTRICTED", "SAFE"], ids=["in_the_leader", "in_a_worker"])
def test_the_settings_hold_if_the_library_loads_in_a_parallel_query(server, safety):
    server.reload(snowflake_max_clock_lead="1h")
    server.sql(f"""CREATE TABLE t AS SELECT generate_series(1, 1000) n; ANALYZE t;
                   CREATE FUNCTION draw() RETURNS text PARALLEL {safety} LANGUAGE plpgsql AS $$BEGIN
                       RETURN snowflake_node(snowflake_id()) || current_setting('snowflake.max_clock_lead') ||
                              current_setting('snowflake.enable_time_rewrite'); END$$""")
    db = server.restart().connect()
    db.execute("""SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
                  SET min_parallel_table_scan_size = 0; SET parallel_leader_participation = off;
                  SET snowflake.enable_time_rewrite = off""")
    assert "Gather" in db.plan("SELECT DISTINCT draw() FROM t WHERE n > 0")
    assert db.column("SELECT DISTINCT draw() FROM t WHERE n > 0") == ["11hoff"]
    assert db.value("SELECT draw()") == "11hoff"


def test_the_parallel_workers_of_an_older_statement_do_not_bring_it_back_either(any_server):
    server = any_server
    late, gate = server.connect(), server.connect()
    late.execute("""CREATE TABLE t AS SELECT generate_series(1, 100000) n; ANALYZE t;
                    CREATE FUNCTION anywhere() RETURNS bigint PARALLEL SAFE LANGUAGE plpgsql
                        AS 'BEGIN RETURN snowflake_nextval(); END';
                    SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0;
                    SET parallel_leader_participation = off; SELECT snowflake_nextval()""")
    query = "SELECT max(snowflake_node(anywhere())), min(snowflake_node(anywhere())) FROM t"
    assert "Partial Aggregate" in late.plan(query)
    gate.execute("SELECT pg_advisory_lock(1)")
    with ThreadPoolExecutor() as pool:
        call = pool.submit(late.execute, f"DO $$BEGIN PERFORM pg_advisory_lock(1); "
                                         f"EXECUTE 'CREATE TABLE seen (high, low) AS {query}'; END$$")
        wait_for(lambda: gate.value("SELECT count(*) FROM pg_locks WHERE NOT granted"))
        server.reload(snowflake_node_id=2)
        assert node_of(server.next_id()) == 2
        gate.execute("SELECT pg_advisory_unlock(1)")
        call.result()
    assert gate.rows("TABLE seen") == [(2, 2)]


def test_a_session_cannot_choose_its_node(any_server):
    try:
        id = any_server.connect(options="-c snowflake.node_id=9").next_id()
    except psycopg.Error as error:
        assert "snowflake.node_id" in str(error)
    else:
        assert node_of(id) == 1
    session = any_server.connect()
    assert node_of(session.next_id()) == 1
    with contextlib.suppress(psycopg.OperationalError):  # a preloaded server turns it away
        assert node_of(any_server.connect(options="-c snowflake.node_id=").next_id()) == 1
    assert node_of(session.next_id()) == 1
    with pytest.raises(psycopg.errors.CantChangeRuntimeParam):
        session.execute("SET snowflake.node_id = 9")


def test_the_hint_for_an_unset_node_id_works_as_typed(start):
    server = start(snowflake_node_id=None)
    session = server.connect()
    assert session.value("SELECT snowflake_node(1541815603606036480)") == 378
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="not set") as error:
        session.next_id()
    run("sh", "-c", error.value.diag.message_hint.split(": ")[1], env=server.client_environment())
    assert node_of(wait_for(session.next_id, ignoring=psycopg.Error)) == 1


@pytest.mark.parametrize("call", ["snowflake_nextval() FROM (SELECT generate_series(1, 3000000)) g",
                                  "snowflake_series(10000000)",
                                  "unnest(snowflake_batch(3000000))"])
def test_stamps_stay_true_at_the_ceiling(db, call):
    began, first, last, ended = db.rows(
        f"""SELECT date_trunc('ms', statement_timestamp()), min(id), max(id), clock_timestamp()
            FROM (SELECT {call}) ids (id)""")[0]
    assert began <= time_of(first) <= time_of(last) <= ended
    assert db.status("clock_lead_seconds") == 0


@pytest.mark.parametrize("offset", [0, -HOUR], ids=["on_time", "ahead"])
def test_low_bits_are_even_for_tables_that_take_turns(server, db, offset):
    db.next_id()
    server.set_clock(offset)
    ids = db.column("SELECT snowflake_nextval(), pg_sleep(0.001) FROM generate_series(1, 1200)")
    for table, shards in itertools.product([ids[0::2], ids[1::2]], [2, 3, 16, 100, 1024]):
        counts = collections.Counter(id % shards for id in table)
        mean = len(table) / shards
        chi_squared = sum((counts[shard] - mean) ** 2 / mean for shard in range(shards))
        assert chi_squared < shards + 8 * (2 * shards) ** 0.5 + 25


def test_parallel_plans_generate_in_the_leader(db):
    db.execute("""CREATE TABLE t AS SELECT generate_series(1, 200000) n; ANALYZE t;
                  SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
                  SET min_parallel_table_scan_size = 0""")
    query = "SELECT snowflake_nextval() FROM t WHERE n % 2 = 0"
    assert "Gather" in str(db.rows("EXPLAIN " + query))
    ids = db.column(query)
    assert ids == sorted(set(ids)) and len(ids) == 100_000


def test_a_prepared_transaction_blocks_nobody(start):
    server = start(max_prepared_transactions=1)
    session = server.connect()
    session.execute("BEGIN")
    first = session.next_id()
    session.execute("PREPARE TRANSACTION 'p'")
    assert session.value("SELECT count(*) FROM pg_locks WHERE pid IS NULL "
                         "AND relation = 'snowflake_private.mark'::regclass") == 0
    server.set_clock(-HOUR)
    assert server.restart(immediate=True).next_id() > first
    server.sql("COMMIT PREPARED 'p'")


@pytest.mark.parametrize("call", ["count(*) FROM (SELECT snowflake_series(1000000000)) s",
                                  "count(*) FROM snowflake_ranges(1000000000)",
                                  "cardinality(snowflake_batch(10000000))"])
def test_a_wait_can_be_cancelled(server, db, call):
    waiter = server.connect()
    server.set_clock(frozen=True)
    with ThreadPoolExecutor() as pool:
        result = pool.submit(waiter.value, "SELECT " + call)
        wait_for(lambda: db.status("waits"))
        waiter.cancel()
        with pytest.raises(psycopg.errors.QueryCanceled):
            result.result()
    assert waiter.next_id() < db.next_id()


def test_a_bulk_call_leaves_room_in_every_millisecond(db):
    runs = db.rows("SELECT * FROM snowflake_ranges(200000)")
    assert sum(last - first + 1 for first, last in runs) == 200_000
    assert max(last & 4095 for _, last in runs) == 4095 - 32


def test_single_callers_are_served_beside_a_saturating_batch(server, db):
    hog = server.connect()
    with ThreadPoolExecutor() as pool:
        result = pool.submit(hog.value, "SELECT count(*) FROM snowflake_ranges(1000000000)")
        wait_for(lambda: db.status("waits"))
        for _ in range(200):
            db.next_id()
            time.sleep(0.001)
        hog.cancel()
        assert isinstance(result.exception(), psycopg.errors.QueryCanceled)
    assert db.rows("SELECT ids_issued, waits FROM snowflake_backends "
                   "WHERE pid = pg_backend_pid()") == [(200, 0)]
