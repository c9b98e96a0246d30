"""Adding and listing partitions, and the manual's recipes for partitions."""
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone

import psycopg
import pytest

from harness.cluster import extension_folder
from harness.manual import examples
from harness.process import WORK, need, run

TABLE = 'CREATE TABLE {} (id bigint PRIMARY KEY DEFAULT snowflake_id({}), n int) PARTITION BY RANGE (id)'


def travel(server, *date):
    server.set_clock((datetime(*date, tzinfo=timezone.utc) - datetime.now(timezone.utc)).total_seconds())


@pytest.fixture
def server(start):
    server = start(timezone="Asia/Tokyo")
    travel(server, 2031, 1, 31, 20)  # February in Tokyo
    return server.restart()


def create(db, step, through, table="t"):
    return db.column("SELECT snowflake_create_partitions(%s, %s, %s)::text", table, step, through)


@pytest.mark.every_version
@pytest.mark.parametrize("step, through, names", [
    ("1 month", "2031-03-01Z", ["2031_01", "2031_02", "2031_03"]),
    ("3 months", "2031-04-01Z", ["2031_01", "2031_04"]),
    ("1 year", "2031-12-31Z", ["2031_01"]),
    ("1 week", "2031-02-03Z", ["2031_01_27", "2031_02_03"]),
    ("1 day", "2031-02-01 12:00Z", ["2031_01_31", "2031_02_01"]),
    ("6 hours", "2031-02-01Z", ["2031_01_31_1800", "2031_02_01_0000"])])
@pytest.mark.parametrize("epoch", ["", "1420070400000", "snowflake_epoch('twitter')"])
def test_periods_are_in_utc_and_a_second_call_does_nothing(db, step, through, names, epoch):
    db.execute(TABLE.format("t", epoch))
    assert create(db, step, through) == ["t_" + name for name in names]
    assert create(db, step, through) == []
    assert db.value("INSERT INTO t DEFAULT VALUES RETURNING tableoid::regclass::text") == "t_" + names[0]
    last = f"snowflake_min_id('{through}'{epoch and ', ' + epoch})"
    assert db.value(f"INSERT INTO t VALUES ({last}) RETURNING tableoid::regclass::text") == "t_" + names[-1]


def test_it_fills_only_the_gaps_between_other_partitions(db):
    name = '"' + "Long näme " * 5 + 'and more"'
    db.execute(TABLE.format(name, "") + f""";
        CREATE TABLE old PARTITION OF {name}
            FOR VALUES FROM (MINVALUE) TO (snowflake_min_id('2031-02-10Z'))""")
    made = create(db, "1 month", "2031-03-05Z", name)
    assert made[0].endswith('_2031_02_10"') and made[1].endswith('_2031_03"')
    db.execute(f"INSERT INTO {name} SELECT snowflake_min_id(t) "
               "FROM generate_series(timestamptz '2031-01-01Z', '2031-03-31Z', '1 hour') t")


def test_rows_in_the_default_partition_hold_up_only_their_own_period(server, db):
    db.execute(TABLE.format("events", "") + """;
        ALTER TABLE events RENAME n TO payload;
        CREATE TABLE events_default (payload int, id bigint NOT NULL);
        ALTER TABLE events ATTACH PARTITION events_default DEFAULT;
        INSERT INTO events (payload) VALUES (1), (2); INSERT INTO events VALUES (5, 3)""")
    warnings = []
    db.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    assert create(db, "1 month", "2031-02-01Z", "events") == ["events_2031_02"]
    assert len(warnings) == 1 and "2 of its rows are in default partition" in warnings[0]
    with server.open() as reader:
        reader.execute("BEGIN; TABLE events")
        db.execute("SET lock_timeout = '5s'")
        assert create(db, "1 month", "2031-02-01Z", "events") == []

    db.execute(examples("docs/partitions.md", "sql", "Rows in a default partition")[-1])
    assert db.column("SELECT tableoid::regclass::text FROM events ORDER BY payload") == [
        "events_2031_01", "events_2031_01", "events_default"]


def test_calls_at_once_under_writes(server, db):
    db.execute(TABLE.format("t", ""))
    create(db, "1 day", "2031-01-31 23:00Z")

    def work(session):
        made = []
        for day in range(1, 15):
            session.execute("INSERT INTO t DEFAULT VALUES")
            made += create(session, "1 day", f"2031-02-{day}Z")
        return made

    with ThreadPoolExecutor() as pool:
        made = sum(pool.map(work, [server.connect() for _ in range(3)]), [])
    assert sorted(made) == [f"t_2031_02_{day:02}" for day in range(1, 15)]


@pytest.mark.parametrize("table, step, through, message", [
    ("plain", "1 day", "2031-02-01", "not partitioned by range"),
    ("t", "1 month 1 day", "2031-02-01", "invalid step"), ("t", "-1 day", "2031-02-01", "invalid step"),
    ("t", "1 second", "2031-02-01", "invalid step"), ("t", "1 hour", "2032-01-01", "1000 steps"),
    ("t", "100000 years", "2031-02-01", "invalid step"),
    ("t", "1 month", "2031-01-30", "is after through"),
    ("t", "1 day", "infinity", "1000 steps"), ("odd", "1 day", "2031-02-01", "cannot tell the epoch")])
def test_bad_arguments(db, table, step, through, message):
    db.execute(TABLE.format("t", "") + "; CREATE TABLE plain (id bigint);"
               + TABLE.format("odd", "1420070400000 + 1"))
    with pytest.raises(psycopg.Error, match=message):
        create(db, step, through, table)


@pytest.mark.every_version
@pytest.mark.parametrize("prefix", ["snowflake", "snowflake53"])
def test_partitions_for_the_past_are_listed_with_those_of_others(db, prefix):
    db.execute(f"""
        SET timezone = 'UTC'; CREATE TABLE t (id bigint DEFAULT {prefix}_id()) PARTITION BY RANGE (id);
        CREATE TABLE rest PARTITION OF t DEFAULT;
        CREATE TABLE late PARTITION OF t FOR VALUES FROM ({prefix}_min_id('2040-01-01') + 5) TO (MAXVALUE);
        CREATE TABLE negative PARTITION OF t FOR VALUES FROM (MINVALUE) TO (-5);
        CREATE TABLE early PARTITION OF t FOR VALUES FROM (-5) TO ({prefix}_min_id('2024-01-01') + 1)""")
    assert db.column("SELECT snowflake_create_partitions('t', '1 month', '2030-02-01', '2030-01-31')::text"
                     ) == ["t_2030_01", "t_2030_02"]
    assert db.column("SELECT concat_ws(' to ', partition, starts, ends) FROM snowflake_partitions('t')") == [
        "negative to -infinity to -infinity", "early to -infinity to 2024-01-01 00:00:00.001+00",
        "t_2030_01 to 2030-01-01 00:00:00+00 to 2030-02-01 00:00:00+00",
        "t_2030_02 to 2030-02-01 00:00:00+00 to 2030-03-01 00:00:00+00",
        "late to 2040-01-01 00:00:00+00 to infinity", "rest"]


def test_since_stops_at_the_epoch_and_must_fit_the_other_limits(db):
    db.execute(TABLE.format("t", ""))
    call = "SELECT snowflake_create_partitions('t', %s, %s, %s)::text"
    assert db.column(call, "1 month", "2023-02-01Z", "-infinity") == ["t_2023_01", "t_2023_02"]
    for through, since, message in [
            ("2030-01-01", "2030-01-02", "is after through"), ("2022-01-01", "2021-01-01", "no ID of"),
            ("infinity", "infinity", "no ID of"), ("2027-09-28Z", "2025-01-01Z", "1000 steps")]:
        with pytest.raises(psycopg.Error, match=message):
            db.column(call, "1 day", through, since)


def test_names_that_are_too_long_or_taken_get_a_tag(db):
    def make(name):
        db.execute(TABLE.format(name, ""))
        (partition,) = create(db, "1 month", "2031-01-31 23:00Z", name)
        db.execute(f"INSERT INTO {name} DEFAULT VALUES")
        return partition.strip('"')

    names = [make("é" * 31 + end) for end in "ab"]
    for n in range(3):
        names.append(make("t"))
        db.execute(f"ALTER TABLE t RENAME TO old{n}")
    assert len(set(names)) == 5 and all(name.endswith("_2031_01") for name in names)
    assert names[2] == "t_2031_01"
    db.execute("CREATE DOMAIN u_2031_01 AS int")
    assert make("u") != "u_2031_01"


def test_a_partition_gets_the_tables_owner(db):
    db.execute(TABLE.format("t", "") + "; CREATE ROLE app; ALTER TABLE t OWNER TO app")
    create(db, "1 year", "2031-02-01Z")
    assert db.value("SELECT tableowner FROM pg_tables WHERE tablename = 't_2031_01'") == "app"


SOURCES = """
    CREATE FUNCTION my_id() RETURNS bigint RETURN snowflake53_id();
    CREATE DOMAIN wrapped AS bigint DEFAULT my_id();
    CREATE TABLE small (id bigint PRIMARY KEY DEFAULT snowflake53_id());
    CREATE TABLE recent (id bigint PRIMARY KEY DEFAULT snowflake_id(1767225600000));
    CREATE TABLE link (n int, id bigint REFERENCES small, UNIQUE (n, id));
    CREATE TABLE counted (id bigserial PRIMARY KEY);"""


@pytest.mark.parametrize("key, generator", [
    ("bigint", "snowflake_id()"), ("bigint REFERENCES recent", "snowflake_id(1767225600000)"),
    ("bigint, n int, FOREIGN KEY (id, n) REFERENCES link (id, n)", "snowflake53_id()"),
    ("bigint DEFAULT coalesce(my_id(), snowflake53_id())", "my_id()"),
    ("bigint DEFAULT CASE WHEN false THEN snowflake53_id() END", "snowflake53_id()")])
def test_where_the_layout_comes_from(db, key, generator):
    db.execute(SOURCES + f"""CREATE TABLE t (id {key}) PARTITION BY RANGE (id);
                             SET session_replication_role = replica""")
    create(db, "1 day", "2031-02-01Z")
    db.execute(f"INSERT INTO t_2031_01_31 VALUES ({generator})")
    assert db.value("SELECT count(*) FROM t") == 1


def test_or_from_the_parent_of_an_attached_table(db):
    db.execute("""CREATE TABLE top (id bigint DEFAULT snowflake53_id(), n int) PARTITION BY LIST (n);
                  CREATE TABLE t (LIKE top) PARTITION BY RANGE (id);
                  ALTER TABLE top ATTACH PARTITION t DEFAULT""")
    create(db, "1 day", "2031-02-01Z")
    assert db.value("INSERT INTO top DEFAULT VALUES RETURNING tableoid::regclass::text") == "t_2031_01_31"


def test_or_from_its_partitions(db):
    db.execute("""CREATE TABLE t (id bigint) PARTITION BY RANGE (id);
                  CREATE TABLE rest PARTITION OF t (id DEFAULT snowflake53_id()) DEFAULT""")
    create(db, "1 day", "2031-02-01Z")
    assert db.value("INSERT INTO t VALUES (snowflake53_id()) RETURNING tableoid::regclass::text") != "rest"


def test_it_is_never_guessed(db):
    db.execute(SOURCES)
    for key in ["bigint DEFAULT my_id()", "wrapped", "bigserial", "bigint GENERATED ALWAYS AS IDENTITY",
                "bigint REFERENCES counted", "bigint REFERENCES small REFERENCES recent"]:
        db.execute(f"DROP TABLE IF EXISTS t; CREATE TABLE t (id {key}) PARTITION BY RANGE (id)")
        for call in ["create_partitions('t', '1 day', now())", "partitions('t')",
                     "drop_partitions('t', now())"]:
            with pytest.raises(psycopg.errors.FeatureNotSupported, match="(?s)cannot tell.*coalesce"):
                db.execute("SELECT snowflake_" + call)


def test_a_key_in_descending_order_is_refused(db):
    db.execute("""CREATE FUNCTION backwards(a bigint, b bigint) RETURNS int IMMUTABLE RETURN btint8cmp(b, a);
                  CREATE OPERATOR CLASS down FOR TYPE bigint USING btree AS
                      OPERATOR 1 >, OPERATOR 3 =, OPERATOR 5 <, FUNCTION 1 backwards;
                  CREATE TABLE t (id bigint) PARTITION BY RANGE (id down)""")
    with pytest.raises(psycopg.errors.WrongObjectType, match="operator class"):
        db.execute("SELECT snowflake_drop_partitions('t', now())")


@pytest.mark.sanitized
def test_bounds_of_another_type_are_not_read(db):
    db.execute("""CREATE TABLE t (id text) PARTITION BY RANGE (id);
                  CREATE TABLE a PARTITION OF t FOR VALUES FROM ('a') TO ('b');
                  CREATE TABLE list (id bigint PRIMARY KEY) PARTITION BY LIST (id);
                  CREATE TABLE b PARTITION OF list FOR VALUES IN (1);
                  CREATE TABLE parent (); CREATE TABLE child () INHERITS (parent)""")
    with pytest.raises(psycopg.errors.WrongObjectType):
        db.execute("SELECT snowflake_private.partition_ranges('t')")
    assert db.rows("""SELECT snowflake_private.partition_ranges(rel)
                      FROM unnest('{list, list_pkey, parent, 0}'::regclass[]) rel""") == []


def test_the_recipe_for_pg_partman(start):
    need("partman")
    run("cp", "-t", extension_folder(), *WORK.glob("partman/usr/share/postgresql/*/extension/*"))
    server = start()
    db = server.connect()
    db.execute(examples("docs/partitions.md", "pgsql", "With pg_partman")[0])
    for day in range(8):
        server.set_clock(day * 86400)
        table = db.value("INSERT INTO clicks DEFAULT VALUES RETURNING tableoid::regclass::text")
        assert table != "clicks_default"
        db.execute("SELECT partman.run_maintenance()")
    assert db.rows("""SELECT count(DISTINCT tableoid),
                             count(DISTINCT (tableoid, snowflake_timestamp(id)::date))
                      FROM clicks""") == [(8, 8)]
    assert db.value(r"""
        SELECT bool_and(snowflake_timestamp(first_id::bigint)::time = '00:00')
        FROM pg_inherits, substring(inhrelid::regclass::text FROM '\d+$') AS first_id
        WHERE inhparent = 'clicks'::regclass""")
