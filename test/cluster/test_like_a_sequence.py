"""lastval() knows of the IDs, and COPY inserts in batches."""
import random

import psycopg
import pytest

pytestmark = [pytest.mark.every_version, pytest.mark.sanitized]
TABLES = """CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_id(), n int);
            CREATE TABLE s (id serial, n int);
            CREATE ROLE app LOGIN; GRANT ALL ON t, s, s_id_seq TO app"""


def copy(session, table="t", rows=3):
    with session.cursor().copy(f"COPY {table} (n) FROM STDIN") as stream:
        stream.write("".join(f"{n}\n" for n in range(rows)))


@pytest.mark.parametrize("in_transaction", [False, True])
def test_lastval_is_the_newer_of_the_two(any_server, in_transaction):
    any_server.sql(TABLES)
    for write in ["INSERT INTO t DEFAULT VALUES", "INSERT INTO t (n) SELECT generate_series(1, 5)",
                  "INSERT INTO t SELECT unnest(snowflake_batch(5))",
                  "INSERT INTO t SELECT snowflake_series(5)",
                  "DO 'BEGIN INSERT INTO t VALUES (snowflake_id()), (snowflake_id()); END'", None]:
        with any_server.open(user="app") as session:
            session.execute("BEGIN" if in_transaction else "SELECT")
            for _ in range(2):  # the first time, the library has yet to be loaded
                serial = session.value("INSERT INTO s DEFAULT VALUES RETURNING id")
                assert session.value("SELECT lastval()") == serial
                session.execute(write) if write else copy(session)
                assert session.value("SELECT lastval()") == session.value("SELECT max(id) FROM t")


def test_lastval_within_a_function_and_beside_a_trigger(db):
    db.execute(TABLES + """;
        CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO s DEFAULT VALUES; RETURN NULL; END';
        DO $$BEGIN FOR i IN 1..3 LOOP
            INSERT INTO t (n) VALUES (1), (2);
            ASSERT lastval() = (SELECT max(id) FROM t);
        END LOOP; END$$;
        CREATE TRIGGER audit AFTER INSERT ON t EXECUTE FUNCTION audit()""")
    for count in (1, 2):
        db.execute(f"INSERT INTO t (n) SELECT generate_series(1, {count})")
        assert db.value("SELECT lastval()") == count


def test_the_sequence_behind_lastval_is_not_used_for_each_row_of_a_large_statement(db):
    db.execute(TABLES + """;
        CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN new; END';
        CREATE TRIGGER look BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION look()""")
    for write in [lambda: db.execute("INSERT INTO t (n) SELECT generate_series(1, 1000)"),
                  lambda: db.execute("SELECT snowflake_series(1000)"), lambda: copy(db, rows=1000)]:
        with db.transaction():
            uses = "SELECT pg_stat_get_xact_blocks_fetched('snowflake_private.last_id'::regclass)"
            before = db.value(uses)
            write()
            assert 33 <= db.value(uses) - before <= 2 * 33


# Each runs in PL/pgSQL, once with a sequence for {next} and once with snowflake_id(). "wide" takes a
# serial after its own value, and "audited" has a trigger do so.
STEPS = [
    "a := {next}", "a := {next}; b := {next}", "FOR i IN 1..100 LOOP a := {next}; END LOOP",
    "b := nextval('s_id_seq')", "INSERT INTO s DEFAULT VALUES", "PERFORM {next} FROM generate_series(1, 32)",
    "INSERT INTO t (n) SELECT generate_series(1, 100)", "INSERT INTO wide (n) VALUES (1), (2)",
    "INSERT INTO wide (n) SELECT generate_series(1, 32)",
    "INSERT INTO audited (n) SELECT generate_series(1, 100)",
    "WITH i AS (INSERT INTO t (n) VALUES (1), (2), (3)) SELECT 1 INTO a",
    "WITH i AS (INSERT INTO t (n) SELECT generate_series(1, 100)) SELECT 1 INTO a",
    "BEGIN INSERT INTO t (n) SELECT 1 / (3 - g) FROM generate_series(1, 5) g; "
    "EXCEPTION WHEN division_by_zero THEN END",
    "BEGIN INSERT INTO t (n) SELECT 1 / (90 - g) FROM generate_series(1, 99) g; "
    "EXCEPTION WHEN division_by_zero THEN PERFORM FROM s; END",
    "FOR a IN SELECT {next} FROM generate_series(1, 70) LOOP b := {next}; END LOOP",
    "COPY t (n) FROM PROGRAM 'seq 100'", "COPY wide (n) FROM PROGRAM 'seq 3'", "COMMIT",
    "PERFORM draw(50) FROM generate_series(1, 2)"]


def test_lastval_is_what_a_sequence_would_make_it(any_server):
    rng = random.Random(1)
    programs = [[step] for step in STEPS] + [rng.choices(STEPS, k=3) for _ in range(60)]
    sources = []
    for schema, next, last in [("theirs", "nextval('plain')", "currval('plain')"),
                               ("ours", "snowflake_id()", "snowflake_lastval()")]:
        db = any_server.connect()
        db.execute(f"""
            CREATE SCHEMA {schema}; SET search_path = {schema}, public; CREATE SEQUENCE plain START 1000000;
            CREATE TABLE t (id bigint DEFAULT {next}, n int); CREATE TABLE s (id serial);
            CREATE TABLE wide (ref bigint DEFAULT {next}, id int DEFAULT nextval('s_id_seq'), n int);
            CREATE TABLE audited (LIKE t INCLUDING ALL);
            CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql
                AS 'BEGIN INSERT INTO s DEFAULT VALUES; RETURN NULL; END';
            CREATE TRIGGER audit AFTER INSERT ON audited EXECUTE FUNCTION audit();
            CREATE FUNCTION draw(n int) RETURNS bigint LANGUAGE plpgsql AS $$DECLARE a bigint; BEGIN
                FOR i IN 1..n LOOP a := {next}; END LOOP; ASSERT lastval() = a; RETURN a; END$$;
            SELECT {next}, nextval('s_id_seq')""")
        source = f"""CASE lastval() WHEN {last} THEN 'own' WHEN currval('s_id_seq') THEN 'serial'
                     ELSE 'stale' END"""
        found = []
        db.add_notice_handler(lambda notice, found=found: found.append(notice.message_primary))
        for program in programs:
            body = "".join(f"{step.format(next=next)}; RAISE NOTICE '%', {source};" for step in program)
            db.execute(f"DO $$DECLARE a bigint; b bigint; BEGIN {body} END$$")
            found.append(db.value("SELECT " + source))
        sources.append(found)
    assert sources[1] == sources[0] and set(sources[0]) == {"own", "serial"}


def test_lastval_after_a_statement_that_fails_or_whose_with_query_is_not_read(db):
    db.execute(TABLES)
    for count in (3, 100):
        db.execute(f"WITH i AS (INSERT INTO t (n) SELECT generate_series(1, {count})) SELECT 1")
        assert db.value("SELECT lastval() = max(id) FROM t")
        with pytest.raises(psycopg.errors.DivisionByZero):
            db.execute(f"SELECT snowflake_id(), 1 / ({count} - n) FROM generate_series(1, {count}) n")
        assert db.value("SELECT lastval() = snowflake_lastval()")


def test_lastval_after_the_extension_is_created_again(server, db):
    for session in db, server.connect():
        db.next_id()
        session.execute("DROP EXTENSION snowflake; CREATE EXTENSION snowflake")
        assert db.next_id() == db.value("SELECT lastval()")


def test_lastval_after_an_error_in_read_only_and_after_discard(db):
    with pytest.raises(psycopg.errors.DivisionByZero):
        db.execute("SELECT snowflake_id(), 1 / (3 - n) FROM generate_series(1, 3) n")
    id = db.next_id()
    assert db.value("SELECT lastval()") == id
    with db.transaction():
        db.execute("SET TRANSACTION READ ONLY")
        assert db.next_id() > id == db.value("SELECT lastval()")
    db.execute("DISCARD ALL")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState):
        db.execute("SELECT lastval()")


@pytest.mark.parametrize("default", ["snowflake_id()", "snowflake_nextval()",
                                     "snowflake_id(snowflake_epoch('discord'))"])
def test_copy_inserts_in_batches_from_a_sessions_first_statement(any_server, default):
    any_server.sql(f"CREATE TABLE t (id bigint DEFAULT {default}, n int)")
    first = any_server.flushed_lsn()
    copy(any_server.connect(), rows=5000)
    records = any_server.wal_since(first)
    assert 0 < records.count("MULTI_INSERT") < 100 and "desc: INSERT" not in records
    ids = [id for id, in any_server.sql("SELECT id FROM t ORDER BY n")]
    assert ids == sorted(set(ids)) and len(ids) == 5000


@pytest.mark.parametrize("change", [
    "ALTER TABLE u ADD id bigint DEFAULT snowflake_id()",
    "ALTER TABLE u ADD id bigint NOT NULL DEFAULT snowflake_nextval(1420070400000) + 0",
    "CREATE DOMAIN key AS bigint DEFAULT snowflake_id(); ALTER TABLE u ADD id key",
    "ALTER TABLE u ADD id int; ALTER TABLE u ALTER id TYPE bigint USING snowflake_id()"])
def test_a_new_column_still_gives_each_row_its_own_id(db, change):
    db.execute(f"CREATE TABLE u AS SELECT generate_series(1, 100) n; {change}")
    assert db.value("SELECT count(DISTINCT id) FROM u") == 100


@pytest.mark.parametrize("statement", [
    "CREATE INDEX ON t ((n + snowflake_id()))", "CREATE INDEX ON t (n) WHERE id < snowflake_id()",
    "ALTER TABLE t ADD g bigint GENERATED ALWAYS AS (snowflake_id()) STORED"])
def test_it_never_passes_for_immutable(db, statement):
    db.execute(TABLES)
    with pytest.raises(psycopg.Error, match="(?i)immutable"):
        db.execute(statement)


def test_a_revoked_execute_counts_in_copy(server, db):
    db.execute(TABLES + "; REVOKE EXECUTE ON FUNCTION snowflake_id() FROM PUBLIC")
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="snowflake_id"):
        copy(server.connect(user="app"))
    for generator, message in [("snowflake_id()", "permission denied"), ("now()", "not a generator")]:
        with pytest.raises(psycopg.Error, match=message):
            server.connect(user="app").execute(
                f"SELECT snowflake_private.copy_id('{generator}', snowflake_epoch('default'), true)")
