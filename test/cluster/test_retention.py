"""snowflake_drop_partitions(), and the recipes for expiring, importing and visiting rows."""
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness.cluster import HOUR
from harness.manual import examples
from harness.process import run, wait_for

PAGE = "docs/retention.md"
DAY = 24 * HOUR
both_sizes = pytest.mark.parametrize("prefix", ["snowflake", "snowflake53"])


def fill(db, prefix="snowflake", more="", since="2026-01-01"):
    """Monthly partitions through April 2026, with a row on the 15th of each month of that year."""
    db.execute(f"""
        CREATE TABLE t (id bigint PRIMARY KEY DEFAULT {prefix}_id() {more}) PARTITION BY RANGE (id);
        SELECT snowflake_create_partitions('t', '1 month', '2026-04-01', '{since}');
        INSERT INTO t SELECT {prefix}_min_id(make_date(2026, n, 15)) FROM generate_series(1, 4) n""")


def drop(db, before, table="t"):
    return [name.removeprefix("public.")
            for name in db.column("SELECT snowflake_drop_partitions(%s, %s)", table, before)]


def rows(db):
    return db.value("SELECT count(*) FROM t")


@pytest.mark.every_version
@pytest.mark.sanitized
@both_sizes
def test_a_partition_goes_when_its_end_has_passed(db, prefix):
    fill(db, prefix)
    db.execute(f"""CREATE TABLE rest PARTITION OF t DEFAULT; INSERT INTO t VALUES (1);
                   CREATE TABLE "Odd" PARTITION OF t
                       FOR VALUES FROM ({prefix}_min_id('2026-05-01')) TO ({prefix}_min_id('2026-06-01') + 1)
                       PARTITION BY HASH (id);
                   CREATE TABLE open PARTITION OF t
                       FOR VALUES FROM ({prefix}_min_id('2026-08-01')) TO (MAXVALUE)""")
    assert drop(db, "-infinity") == drop(db, "2026-01-31 23:59:59.999999") == []
    assert drop(db, "2026-03-01") == ["t_2026_01", "t_2026_02"] and rows(db) == 3
    assert drop(db, "2026-06-01") == ["t_2026_03", "t_2026_04"]
    assert drop(db, "now") == ['"Odd"'] and rows(db) == 1
    assert db.column("SELECT partition::text FROM snowflake_partitions('t')") == ["open", "rest"]


def test_a_foreign_table_goes_too(db):
    db.execute("""CREATE TABLE t (id bigint DEFAULT snowflake_id()) PARTITION BY RANGE (id);
                  CREATE FOREIGN DATA WRAPPER none; CREATE SERVER archive FOREIGN DATA WRAPPER none;
                  CREATE FOREIGN TABLE far PARTITION OF t
                      FOR VALUES FROM (MINVALUE) TO (snowflake_min_id('2026-01-01')) SERVER archive;
                  SELECT snowflake_create_partitions('t', '1 month', '2026-01-01', '2026-01-01')""")
    assert drop(db, "now") == ["far", "t_2026_01"] and db.rows("SELECT snowflake_partitions('t')") == []


@pytest.mark.parametrize("setup, before, message", [
    ("", "tomorrow", "in the future"), ("", "infinity", "in the future"),
    ("CREATE VIEW v AS TABLE t_2026_02", "now", "other objects depend"),
    ("CREATE TABLE c (t bigint REFERENCES t_2026_02)", "now", "other objects depend"),
    ("CREATE ROLE app; GRANT ALL ON t TO app; SET ROLE app", "now", "must be owner"),
    ("ALTER TABLE t ALTER id SET DEFAULT snowflake53_id()", "now", "64-bit bound"),
    ("ALTER TABLE t ALTER id DROP DEFAULT", "now", "every partition of public.t seems")])
def test_a_refusal_drops_nothing(db, setup, before, message):
    fill(db)
    db.execute(setup)
    with pytest.raises(psycopg.Error, match=message):
        drop(db, before)
    assert rows(db) == 4


@pytest.mark.every_version
def test_a_foreign_key_holds_only_the_rows_that_it_refers_to(db):
    fill(db, more=", previous bigint REFERENCES t")
    db.execute("""UPDATE t SET previous = (SELECT max(id) FROM t older WHERE id < t.id);
                  CREATE TABLE c (t bigint REFERENCES t ON DELETE CASCADE);
                  INSERT INTO c SELECT id FROM t_2026_02""")
    for before, table in [("now", "c"), ("2026-02-01", "t")]:
        with pytest.raises(psycopg.errors.ForeignKeyViolation, match=f'referenced from table "{table}"'):
            drop(db, before)
    assert rows(db) == 4
    db.execute("DELETE FROM c; UPDATE t_2026_04 SET previous = NULL")
    assert drop(db, "2026-04-01") == ["t_2026_01", "t_2026_02", "t_2026_03"] and rows(db) == 1
    assert db.value("SELECT to_regclass('t_2026_01')") is None


@pytest.mark.parametrize("prefix, old_id", [
    ("snowflake", "7"), ("snowflake53", "7"), ("snowflake", "snowflake53_id()")])
def test_rows_whose_ids_hold_no_time_are_kept(db, prefix, old_id):
    fill(db, prefix, since="2023-01-01")
    db.execute(f"INSERT INTO t VALUES ({old_id})")
    warnings = []
    db.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    assert len(drop(db, "now")) == 39 and rows(db) == 1
    assert len(warnings) == 1 and "keeping partition public.t_2023_01" in warnings[0]
    db.execute("DELETE FROM t")
    assert drop(db, "now") == ["t_2023_01"]


@pytest.mark.parametrize("key, bound, id", [
    ("bigint DEFAULT snowflake_id()", "1000000", "7"),
    ("bigint", "snowflake53_min_id(now() + '1 day')", "snowflake53_id()"),
    ("bigint", "snowflake_min_id(now() - interval '100 days')", "snowflake53_id()")])
def test_so_they_are_under_a_bound_that_holds_none(db, key, bound, id):
    db.execute(f"""CREATE TABLE t (id {key}) PARTITION BY RANGE (id);
                   CREATE TABLE old PARTITION OF t FOR VALUES FROM (MINVALUE) TO ({bound});
                   INSERT INTO t VALUES ({id})""")
    assert drop(db, "now") == [] and rows(db) == 1


def test_a_table_that_was_detached_meanwhile_stays(server, db):
    fill(db)
    reader = server.connect()
    db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    server.sql("ALTER TABLE t DETACH PARTITION t_2026_01")
    reader.execute("BEGIN; TABLE t")
    with pytest.raises(psycopg.errors.LockNotAvailable):  # which leaves it half detached
        server.connect(options="-clock_timeout=50").execute(
            "ALTER TABLE t DETACH PARTITION t_2026_02 CONCURRENTLY")
    reader.execute("COMMIT")
    assert drop(db, "2026-04-01") == ["t_2026_03"]


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ"])
@pytest.mark.parametrize("first, then, survivor", [
    ("TABLE t", "ALTER TABLE t DETACH PARTITION t_2026_01", "t_2026_01"),
    ("INSERT INTO t_old VALUES (7)", "", "t_old"),
    ("TABLE t_2026_01", "ALTER TABLE t_2026_01 RENAME TO x; CREATE TABLE t_2026_01 AS SELECT 1",
     "t_2026_01")])
def test_what_others_commit_while_it_waits_counts(server, db, isolation, first, then, survivor):
    fill(db)
    db.execute("CREATE TABLE t_old PARTITION OF t FOR VALUES FROM (0) TO (9)")
    other = server.connect()
    other.execute("INSERT INTO t_old VALUES (1); DELETE FROM t_old")  # the next one need not lock the parent
    other.execute("BEGIN;" + first)
    db.execute(f"SET default_transaction_isolation = '{isolation}'")
    with ThreadPoolExecutor() as pool:
        dropping = pool.submit(drop, db, "2026-03-01")
        wait_for(lambda: server.value("SELECT count(*) FROM pg_locks WHERE NOT granted"))
        other.execute(then + "; COMMIT")
    assert "t_2026_02" in dropping.result() and db.value(f"SELECT count(*) FROM {survivor}") == 1


@pytest.mark.parametrize("call", [
    "drop_partitions('t', '2026-02-01')", "create_partitions('t', '1 day', '2026-05-01', '2026-05-01')"])
@pytest.mark.parametrize("order", [("child", "t"), ("t", "child"), ("parent", "t")], ids="_then_".join)
def test_a_writer_of_tied_tables_is_no_victim_in_either_order(server, db, call, order):
    db.execute("CREATE TABLE parent (id bigint PRIMARY KEY)")
    fill(db, more=", parent bigint REFERENCES parent")
    db.execute("CREATE TABLE child (t bigint REFERENCES t)")
    writer = server.connect()
    first, second = (f"DELETE FROM {table} WHERE false" for table in order)
    writer.execute("BEGIN;" + first)
    with ThreadPoolExecutor() as pool:
        changing = pool.submit(db.column, "SELECT snowflake_" + call)
        wait_for(lambda: server.value("SELECT count(*) FROM pg_locks WHERE NOT granted"))
        writer.execute(second + "; COMMIT")
    assert len(changing.result()) == 1


def test_a_call_with_nothing_to_do_blocks_nobody(server, db):
    fill(db)
    db.execute("CREATE TABLE t_old PARTITION OF t FOR VALUES FROM (0) TO (9); INSERT INTO t VALUES (1)")
    writer = server.connect()
    writer.execute("BEGIN; DELETE FROM t")
    db.execute("BEGIN; SET lock_timeout = '5s'")
    assert drop(db, "2026-01-20") == []
    assert db.rows("SELECT snowflake_create_partitions('t', '1 month', '2026-04-01', '2026-01-01')") == []
    assert db.value("SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid() "
                    "AND relation::regclass::text ~ '^t(_|$)'") == 0


def test_calls_at_once_drop_each_partition_once(server, db):
    db.execute("""CREATE TABLE t (id bigint DEFAULT snowflake_id()) PARTITION BY RANGE (id);
                  SELECT snowflake_create_partitions('t', '1 day', '2023-01-30', '2023-01-01')""")
    with ThreadPoolExecutor() as pool:
        dropped = pool.map(lambda session: [name for day in range(2, 32)
                                            for name in drop(session, f"2023-01-{day}")],
                           [server.connect() for _ in range(3)])
    assert sorted(sum(dropped, [])) == [f"t_2023_01_{day:02}" for day in range(1, 31)]


def recipe(section, prefix):
    return [text.replace("snowflake_timestamp", f"{prefix}_timestamp")
            .replace("snowflake_min_id", f"{prefix}_min_id")
            .replace("'logs', 'id'", f"'logs', 'id', bits => {53 if '53' in prefix else 64}")
            for text in examples(PAGE, "sql", section)]


@both_sizes
def test_expiry_spares_a_converted_tables_rows_until_they_are_old(server, db, prefix):
    convert, expire = recipe("A converted table", prefix)
    db.execute(convert)
    left = []
    for day in 30, 89, 91, 121:
        server.set_clock(day * DAY)
        db.execute(f"INSERT INTO logs (line) VALUES ('{day}');" + expire)
        left.append(db.value("SELECT line FROM logs ORDER BY id LIMIT 1"))
    assert left == ["from yesterday", "from yesterday", "30", "89"]


@both_sizes
def test_expiry_spares_new_rows_from_an_application_that_uses_its_own_sequence(server, db, prefix):
    convert, expire = recipe("A converted table", prefix)
    db.execute(convert)
    server.set_clock(91 * DAY)
    db.execute("INSERT INTO logs VALUES (2, 'new');" + expire)
    assert db.column("SELECT line FROM logs") == ["new"]


def test_the_error_in_the_manual_is_the_one_that_is_raised(server, db):
    db.execute(recipe("A converted table", "snowflake")[0])
    delete = examples(PAGE, "sql")[0].splitlines()[1].replace("sessions", "logs")
    result = run(server.bin / "psql", "-Xc", delete, server.dsn(), check=False)
    assert result.stderr.startswith(examples(PAGE, "text")[0])


@both_sizes
def test_so_does_the_partition_that_they_become(server, db, prefix):
    db.execute(recipe("A converted table", prefix)[0])
    db.execute(recipe("Partitioning a converted table", prefix)[0])
    expire = "SELECT snowflake_drop_partitions('logs', now() - interval '90 days')"
    server.set_clock(90 * DAY)
    assert db.column(expire) == []
    server.set_clock(92 * DAY)
    assert db.column(expire) == ["public.logs_old"]


def test_a_batch_job_visits_each_row_once(server, db):
    db.execute("""CREATE TABLE logs (id bigint PRIMARY KEY, line text);
                  INSERT INTO logs SELECT n, 'a' FROM generate_series(-5, 1494) n;
                  INSERT INTO logs SELECT snowflake_id(), 'a' FROM generate_series(1, 2000)""")
    server.psql(examples(PAGE, "sql", "Batch jobs")[0])
    assert db.column("SELECT count(*) FROM logs WHERE line = 'A' GROUP BY xmin::text ORDER BY min(id)") == [
        1000, 1000, 1000, 500]


@pytest.mark.parametrize("prefix, node, room", [("snowflake", 1022, 4096), ("snowflake53", 63, 128)])
def test_importers_of_single_rows_never_repeat_an_id(server, db, prefix, node, room):
    text = examples("docs/migrating.md", "sql", "Importing history row by row")[0]
    text = text.split("INSERT INTO posts")[0]
    db.execute(text.replace("snowflake_", prefix + "_").replace("1022", str(node)).replace("4096", str(room)))

    def work(microseconds):
        with server.open() as session:
            return [session.value("SELECT import_id(%s)", f"2024-05-01 00:00:00.{microseconds:06}Z")
                    for _ in range(room * 3 // 4)]

    with ThreadPoolExecutor() as pool:
        ids = sum(pool.map(work, [0, 400, 1000]), [])
    assert len(set(ids)) == len(ids)
    assert db.column(f"""SELECT DISTINCT to_char({prefix}_timestamp(id), 'YYYY-MM-DD SSSS.MS')
                         FROM unnest(%s::bigint[]) id ORDER BY 1""", ids) == [
        f"2024-05-01 0.00{n}" for n in range(3)]
