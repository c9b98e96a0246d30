"""A conversion among other sessions: it keeps what they commit, and none of them fails."""
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness.process import wait_for
from harness.shop import NEW, Shop

SCHEMA = """
    CREATE TABLE t (id serial PRIMARY KEY); CREATE TABLE r (id int REFERENCES t);
    CREATE POLICY pol ON t USING (id > 0);
    CREATE VIEW v AS TABLE t; GRANT SELECT ON v TO clerk; CREATE MATERIALIZED VIEW m AS TABLE v;
    CREATE FUNCTION f() RETURNS bigint RETURN (SELECT max(id) FROM t);
    CREATE STATISTICS s ON (id + 1) FROM t"""
CHANGES = {
    "ALTER POLICY pol ON t USING (id > 5)": "SELECT qual = '(id > 5)' FROM pg_policies",
    "REVOKE SELECT ON v FROM clerk": "SELECT NOT has_table_privilege('clerk', 'v', 'SELECT')",
    "GRANT UPDATE (id) ON v TO clerk": "SELECT has_column_privilege('clerk', 'v', 'id', 'UPDATE')",
    "REVOKE USAGE ON TYPE v FROM PUBLIC": "SELECT NOT has_type_privilege('clerk', 'v', 'USAGE')",
    "ALTER FUNCTION f SECURITY DEFINER": "SELECT prosecdef FROM pg_proc WHERE proname = 'f'",
    "ALTER STATISTICS s SET STATISTICS 7": "SELECT stxstattarget = 7 FROM pg_statistic_ext",
    "CREATE VIEW late AS TABLE v": "SELECT pg_typeof(max(id)) = 'bigint'::regtype FROM late",
    "CREATE TABLE late (id int REFERENCES t)": "SELECT pg_typeof(max(id)) = 'bigint'::regtype FROM late"}


@pytest.fixture
def pool():
    pool = ThreadPoolExecutor(17)
    yield pool
    pool.shutdown(wait=False)


@pytest.fixture
def shop(shop):
    shop.db.execute(SCHEMA)
    shop.other = shop.server.connect("shop", "owner")
    return shop


def until_it_waits(server, session):
    pid = session.info.backend_pid
    with server.open() as watcher:
        wait_for(lambda: watcher.value("SELECT count(*) FROM pg_locks WHERE pid = %s AND NOT granted", pid))


@pytest.mark.every_version
def test_what_commits_while_it_waits_is_kept(shop, pool):
    holder = shop.server.connect("shop", "owner")
    holder.execute("BEGIN; TABLE m")
    conversion = pool.submit(shop.plan, dry_run=False)
    until_it_waits(shop.server, shop.db)
    for change in list(CHANGES)[:-1]:
        shop.other.execute(change)
    holder.execute("COMMIT")
    conversion.result()
    assert all(shop.db.value(check) for check in CHANGES.values()) and shop.insert() > NEW


@pytest.mark.parametrize("change", CHANGES)
def test_so_is_a_change_that_was_open_when_it_began(shop, pool, change):
    shop.other.execute("BEGIN;" + change)
    conversion = pool.submit(shop.plan, dry_run=False)
    until_it_waits(shop.server, shop.db)
    shop.other.execute("COMMIT")
    conversion.result()
    assert shop.db.value(CHANGES[change]) and shop.insert() > NEW


@pytest.mark.parametrize("change", list(CHANGES)[1:6])
def test_a_change_between_the_survey_and_the_steps_is_not_reverted(shop, pool, change):
    shop.db.execute("""CREATE FUNCTION pause(bigint) RETURNS boolean LANGUAGE plpgsql SET lock_timeout = 0
                           AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN true; END';
                       ALTER TABLE t ADD CHECK (pause(id))""")
    holder = shop.server.connect("shop")
    holder.execute("SELECT pg_advisory_lock(1)")
    conversion = pool.submit(shop.plan, dry_run=False)
    until_it_waits(shop.server, shop.db)
    shop.other.execute("SET lock_timeout = 50")
    with pytest.raises(psycopg.errors.LockNotAvailable):
        shop.other.execute(change)
    holder.close()
    conversion.result()


@pytest.mark.parametrize("level", ["REPEATABLE READ", "SERIALIZABLE"])
def test_an_older_snapshot_is_refused(shop, level):
    shop.db.execute(f"SET default_transaction_isolation = '{level}'")
    assert "READ COMMITTED" in shop.refusal()


def test_lock_timeout_ends_it_and_a_refusal_does_not_wait(shop):
    shop.other.execute("BEGIN; INSERT INTO r VALUES (NULL)")
    shop.db.execute("SET lock_timeout = 200")
    with pytest.raises(psycopg.errors.LockNotAvailable, match="lock timeout") as error:
        shop.plan(dry_run=False)
    assert "table public.r" in error.value.diag.message_detail
    shop.db.execute("RESET lock_timeout; CREATE TABLE stores (whole t)")
    assert "stores its row type" in shop.refusal()


def test_it_gives_way_to_a_session_that_waits_for_its_transaction(shop, pool):
    shop.db.execute("CREATE TABLE earlier ()")
    shop.other.execute("BEGIN; TABLE r")
    with pytest.raises(psycopg.errors.LockNotAvailable, match="other sessions wait"):
        with shop.db.transaction():
            shop.db.execute("LOCK earlier")
            reader = pool.submit(shop.other.execute, "TABLE earlier")
            until_it_waits(shop.server, shop.other)
            shop.plan(dry_run=False)
    reader.result()


def test_autovacuum_yields(start):
    shop = Shop(start(autovacuum="on", autovacuum_naptime=1, deadlock_timeout=100))
    shop.db.execute("""CREATE TABLE t (id serial) WITH (autovacuum_vacuum_cost_delay = 100,
                                                        autovacuum_vacuum_cost_limit = 1);
                       INSERT INTO t SELECT generate_series(1, 300000)""")
    wait_for(lambda: shop.db.value("SELECT count(*) FROM pg_locks WHERE relation = 't'::regclass"))
    shop.db.execute("SET lock_timeout = '60s'")
    shop.plan(dry_run=False)
    assert "canceling autovacuum task" in shop.server.log()


@pytest.mark.every_version
def test_sixteen_readers_and_writers_meet_no_error(shop, pool):
    work = ["TABLE v", "SELECT FROM v, r LIMIT 1", "TABLE m", "SELECT FROM r, v LIMIT 1", "TABLE v",
            "TABLE r", "INSERT INTO v DEFAULT VALUES",
            "INSERT INTO t DEFAULT VALUES; INSERT INTO r VALUES (lastval())"]
    stop, counts = threading.Event(), [0] * 16

    def client(n):
        with shop.server.open("shop", "owner", prepare_threshold=None) as session:
            while not stop.is_set():
                session.execute(work[n % len(work)])
                counts[n] += 1

    def all_go_on():
        before = list(counts)
        wait_for(lambda: all(now > was or c.done() for now, was, c in zip(counts, before, clients)))

    clients = [pool.submit(client, n) for n in range(16)]
    try:
        all_go_on()
        shop.plan(dry_run=False)
        all_go_on()
    finally:
        stop.set()
    for each in clients:
        each.result()
    assert shop.db.value("SELECT max(id) FROM r") > NEW


def test_the_other_side_of_a_deadlock_is_not_its_victim(shop, pool):
    """The other session closes the cycle, so its check would be the one to find it."""
    shop.other.execute("BEGIN; TABLE r")
    conversion = pool.submit(shop.plan, dry_run=False)
    until_it_waits(shop.server, shop.db)
    shop.other.execute("SELECT pg_sleep(1.2); TABLE v; TABLE t; COMMIT")
    conversion.result()
    assert shop.server.value("SELECT sum(deadlocks) FROM pg_stat_database") == 0


def test_nor_is_a_session_that_was_waiting_already(shop, pool):
    """It waits for a row whose holder comes to wait for the conversion, which waits for it."""
    shop.server.reload(deadlock_timeout="6s")
    shop.db.execute("CREATE TABLE hot AS SELECT 1 AS n")
    holder, waiter = shop.other, shop.server.connect("shop", "owner")
    holder.execute("BEGIN; UPDATE hot SET n = 2")
    waiter.execute("BEGIN; TABLE r")
    waiting = pool.submit(waiter.execute, "UPDATE hot SET n = 3; COMMIT")
    until_it_waits(shop.server, waiter)
    locks = shop.db.value("""SELECT array_agg(('pg_class'::regclass, rel, 0, true)::snowflake_private.lock)
                             FROM unnest('{t, r}'::regclass[]) rel""")
    shop.db.execute("SELECT pg_sleep_until(waitstart + '4.5 s') FROM pg_locks WHERE NOT granted")
    # This attempt would wait for three seconds.
    attempt = pool.submit(shop.db.execute, "SELECT snowflake_private.take_locks(%s, 5, false, NULL)", [locks])
    holder.execute("SELECT pg_sleep(0.3); TABLE t; COMMIT")
    attempt.result()
    waiting.result()


def test_it_gets_in_between_long_transactions_that_overlap(start, pool):
    shop = Shop(start(deadlock_timeout=100))
    shop.db.execute("CREATE TABLE t (id serial); SET lock_timeout = '60s'")
    stop = threading.Event()

    def reader(n):
        with shop.server.open("shop") as session:
            session.execute("SELECT pg_sleep(%s)", [n / 10])
            while not stop.is_set():
                session.execute("BEGIN; TABLE t; SELECT pg_sleep(0.3); COMMIT")

    readers = [pool.submit(reader, n) for n in range(3)]
    try:
        wait_for(lambda: shop.db.value("SELECT count(*) FROM pg_locks WHERE relation = 't'::regclass") == 3)
        shop.plan(dry_run=False)
    finally:
        stop.set()
    for each in readers:
        each.result()


@pytest.mark.every_version
def test_a_shortage_of_locks_is_foreseen(start):
    shop = Shop(start(max_locks_per_transaction=10, max_connections=10))
    for n in range(20):
        shop.db.execute(f"""CREATE TABLE t{n} (id serial PRIMARY KEY, up int REFERENCES t{n // 2}, s text);
                            CREATE VIEW v{n} AS TABLE t{n}; CREATE INDEX ON t{n} (s)""")
    needed, setting = map(int, re.search(r"about (\d+) locks.* to (\d+)",
                                         shop.refusal("public", None)).groups())
    shop.server.configure(max_locks_per_transaction=setting)
    shop.db = shop.server.restart().connect("shop", "owner")
    with shop.db.transaction():
        shop.plan("public", None, dry_run=False)
        taken = shop.db.value("""SELECT count(DISTINCT (relation, classid, objid)) FROM pg_locks
                                 WHERE pid = pg_backend_pid()""")
    assert needed * 0.7 < taken <= needed
