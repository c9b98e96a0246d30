"""Other extensions and other servers can read, copy, print and evaluate whatever we give them."""
import re

import pytest

from harness.process import ROOT, run

pytestmark = [pytest.mark.every_version, pytest.mark.sanitized]

T = "snowflake_timestamp(id)"
TABLE = """CREATE TABLE t (id bigint PRIMARY KEY, n int);
           INSERT INTO t SELECT snowflake_compose('2024-01-01'::timestamptz + n * interval '1 min', 1, 0), n
           FROM generate_series(0, 14399) n; ANALYZE t"""
CONDITIONS = [f"{T} > '2024-01-10'", f"{T} < date '2024-01-02'", f"{T}::date = '2024-01-05'",
              f"now() - {T} < now() - '2024-01-10'", f"{T} <@ tstzrange('2024-01-03', '2024-01-04')",
              f"date_trunc('day', {T}, 'Asia/Tokyo') = '2024-01-04 15:00'"]


@pytest.fixture
def library(server):
    path = server.home / "other_extension.so"
    run(server.tool("pg_config", "--cc").strip(), "-shared", "-fPIC", "-o", path, "-I",
        server.tool("pg_config", "--includedir-server").strip(), ROOT / "test/cluster/other_extension.c",
        env=server.client_environment())
    return path


@pytest.mark.parametrize("order", ["{}, snowflake", "snowflake, {}"])
def test_another_extension_sees_the_query_as_it_was_written(server, library, order):
    server.configure(shared_preload_libraries=order.format(library))
    server.restart().sql(TABLE)

    def seen(query, rewrite):
        db, notices = server.connect(), []
        db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        db.execute(f"SET snowflake.enable_time_rewrite = {rewrite}")
        assert bool(re.search(r"Index Cond: .*id [<>]", db.plan(query))) == (rewrite == "on")
        return notices

    for query in [*(f"SELECT * FROM t WHERE {condition}" for condition in CONDITIONS),
                  f"SELECT * FROM (VALUES (now()), (now())) v (at) JOIN t ON {T} BETWEEN at AND at"]:
        notices = seen(query, "on")
        assert "saw t" in notices and notices == seen(query, "off")


@pytest.mark.parametrize("default", ["snowflake_id()", "snowflake_nextval(1420070400000)"])
def test_each_part_of_a_default_can_be_evaluated_or_sent_elsewhere(server, library, default):
    db, elsewhere = server.connect(), server.add_database("elsewhere")
    db.execute(f"""CREATE TABLE t (id bigint DEFAULT {default});
                   CREATE FUNCTION parts(pg_node_tree, OUT sql text, OUT is_volatile boolean, OUT value text)
                   RETURNS SETOF record LANGUAGE C AS '{library}'""")
    before = db.value(f"SELECT {default}")
    (whole, is_volatile, id), *parts = db.rows("SELECT p.* FROM pg_attrdef, parts(adbin) p")
    assert is_volatile
    assert before < int(id) < elsewhere.value(f"SELECT {whole}") < db.value(f"SELECT {default}")
    assert parts and all((elsewhere.value(f"SELECT format('%s', {sql})") or None) == value
                         for sql, _, value in parts)


def test_the_conditions_of_a_plan_select_the_same_rows_as_sql(db):
    db.execute(TABLE)
    for condition in CONDITIONS:
        db.execute("RESET snowflake.enable_time_rewrite")
        plan = db.value(f"EXPLAIN (VERBOSE, FORMAT JSON) SELECT n FROM t WHERE {condition}")[0]["Plan"]
        db.execute("SET snowflake.enable_time_rewrite = off")
        expected = db.rows(f"SELECT n FROM t WHERE {condition} ORDER BY 1")
        for printed in [plan["Index Cond"]] + ([plan["Filter"]] if "Filter" in plan else []):
            assert expected and db.rows(f"SELECT n FROM t WHERE {printed} ORDER BY 1") == expected


@pytest.fixture
def front(server):
    """Has a foreign table on a database with the extension's oldest SQL, alone and as a partition."""
    server.psql("CREATE DATABASE shard")
    server.psql("CREATE EXTENSION snowflake VERSION '1.0.0';" + TABLE, dbname="shard")
    server.psql(f"""
        CREATE EXTENSION postgres_fdw;
        CREATE SERVER shard FOREIGN DATA WRAPPER postgres_fdw
            OPTIONS (host '{server.home}', port '{server.port}', dbname 'shard', extensions 'snowflake');
        CREATE USER MAPPING FOR postgres SERVER shard OPTIONS (user 'postgres');
        CREATE TABLE p (id bigint, n int) PARTITION BY RANGE (id);
        CREATE FOREIGN TABLE t PARTITION OF p DEFAULT SERVER shard; ANALYZE t""")
    return server.connect()


@pytest.mark.parametrize("table", ["t", "p"])
def test_a_foreign_server_gets_a_range_and_no_private_function(front, table):
    for condition in [*CONDITIONS, f"{T} - '2024-01-09Z' > interval '1 day'",
                      f"{T} > (SELECT timestamptz '2024-01-10') OR {T}::date = '2024-01-02'"]:
        query = f"SELECT count(*), sum(n) FROM {table} WHERE {condition}"
        front.execute("RESET snowflake.enable_time_rewrite")
        answer, text = front.rows(query), front.plan(query, "VERBOSE, ANALYZE")
        assert re.search(r"Remote SQL: .*\(id [<>]", text) and "Rows Removed" not in text, text
        assert not re.search(r"Remote SQL: .*snowflake_private", text), text
        front.execute("SET snowflake.enable_time_rewrite = off")
        assert answer == front.rows(query)


def test_a_long_list_is_not_sent(front):
    dates = ", ".join(f"date '2024-01-01' + {n}" for n in range(20))
    assert "InitPlan" not in front.plan(f"SELECT * FROM t WHERE {T}::date IN ({dates})")


def test_an_aggregate_is_sent_with_an_exact_range(front):
    text = front.plan(f"SELECT count(*) FROM t WHERE {T} <= now()", "VERBOSE")
    assert "Remote SQL: SELECT count(*)" in text


@pytest.mark.parametrize("table", ["t", "p"])
def test_extremes_of_a_foreign_table(front, table):
    front.execute("ALTER SERVER shard OPTIONS (ADD use_remote_estimate 'on')")
    for aggregate, expected in [("max(id)", "2024-01-10 23:59"), ("min(id)", "2024-01-01")]:
        for query in [f"SELECT {aggregate} FROM {table} WHERE {T} <= now()",
                      f"SELECT (SELECT {aggregate} FROM {table} WHERE {T} <= at) FROM now() at"]:
            assert front.value(query) == front.value(f"SELECT snowflake_compose('{expected}', 1, 0)")
