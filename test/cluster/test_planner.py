"""The key serves what an index on a stored time would, and no plan is taken away."""
import re
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness.cluster import Cluster, data_directory_with
from harness.process import wait_for

pytestmark = [pytest.mark.every_version, pytest.mark.sanitized]

# One ID a minute from 1 January 2024, for two months.
SCHEMA = """
    CREATE TABLE t (id bigint PRIMARY KEY, tenant int DEFAULT 1);
    INSERT INTO t SELECT snowflake_compose('2024-01-01'::timestamptz + n * interval '1 min', 1, 0)
        FROM generate_series(0, 86399) n;
    CREATE TABLE p (LIKE t INCLUDING ALL) PARTITION BY RANGE (id);
    CREATE TABLE jan PARTITION OF p FOR VALUES FROM (MINVALUE) TO (snowflake_min_id('2024-02-01'));
    CREATE TABLE feb PARTITION OF p FOR VALUES FROM (snowflake_min_id('2024-02-01')) TO (MAXVALUE);
    INSERT INTO p TABLE t;
    CREATE VIEW plain AS SELECT *, snowflake_timestamp(id) AS created_at FROM t;
    CREATE VIEW barrier WITH (security_barrier) AS SELECT * FROM t WHERE tenant = 1;
    CREATE VIEW both_tables AS TABLE t UNION ALL TABLE p;
    CREATE VIEW both_filtered AS SELECT * FROM t WHERE tenant = 1 UNION ALL TABLE p;
    CREATE VIEW both_named AS SELECT snowflake_timestamp(id) AS at FROM t
                              UNION ALL SELECT snowflake_timestamp(id) FROM p;
    CREATE TABLE sales (starts timestamptz, ends timestamptz);
    INSERT INTO sales VALUES ('2024-01-10', '2024-01-10 01:00'), ('2024-02-10', '2024-02-10 01:00');
    ANALYZE"""
T = "snowflake_timestamp(id)"
LAST_HOUR = "snowflake_timestamp(id) >= '2024-02-29 23:00'"


@pytest.fixture(scope="module")
def filled():
    with data_directory_with(f"CREATE EXTENSION snowflake; {SCHEMA}") as data:
        yield data


@pytest.fixture
def server(keep, filled):
    """Its sessions have not loaded the library."""
    return keep(Cluster(copy_of=filled, snowflake_node_id=1)).start()


def assert_ranged(db, query):
    text = db.plan(query)
    assert re.search(r"Index Cond: .*\bid [<>]", text), text
    assert not re.search(r"Seq Scan|(Filter|Cond): .*snowflake_timestamp", text), text


def rows_read(db, query):
    """How many rows the scans of the large tables handled, kept or not."""
    def count(node):
        own = node["Actual Rows"] + node.get("Rows Removed by Filter", 0)
        scans = node.get("Relation Name", "sales") != "sales"
        return own * node["Actual Loops"] * scans + sum(map(count, node.get("Plans", [])))
    return count(db.value(f"EXPLAIN (ANALYZE, FORMAT JSON) {query}")[0]["Plan"])


def test_every_form_uses_the_primary_key(db):
    for query in [
        f"SELECT * FROM t WHERE {LAST_HOUR}",
        "SELECT * FROM t WHERE '2024-01-01 01:00' > snowflake_timestamp(id)",
        "SELECT * FROM t WHERE snowflake_timestamp(id) = date '2024-02-02'",
        "SELECT * FROM t WHERE snowflake_timestamp(id) <= timestamp '2024-01-01 02:00'",
        "SELECT * FROM t WHERE snowflake_timestamp(id) BETWEEN '2024-02-02' AND '2024-02-03'",
        "SELECT * FROM t WHERE snowflake_timestamp(id) > now() - interval '1 day'",
        "SELECT * FROM t WHERE snowflake_timestamp(id, snowflake_epoch('discord')) > '2016-03-01'",
        "SELECT * FROM t WHERE NOT snowflake_timestamp(id) < '2024-02-29 23:00'",
        f"SELECT * FROM t JOIN feb USING (id) WHERE {LAST_HOUR}",
        f"SELECT * FROM (VALUES (1), (2)) v (n) LEFT JOIN t ON tenant = n AND {LAST_HOUR}",
        f"UPDATE t SET tenant = 2 WHERE {LAST_HOUR}",
        f"DELETE FROM p WHERE {LAST_HOUR}",
        "SELECT * FROM plain WHERE created_at > '2024-02-29 23:00'",
        f"SELECT * FROM barrier WHERE {LAST_HOUR}",
        f"SELECT * FROM both_tables WHERE {LAST_HOUR}",
        f"SELECT * FROM both_filtered WHERE {LAST_HOUR}",
        "SELECT * FROM both_tables WHERE snowflake_timestamp(id) = '2024-02-02'",
        "SELECT * FROM both_named WHERE at > '2024-02-29 23:00'",
    ]:
        assert_ranged(db, query)


def test_each_arm_of_an_or_uses_an_index(db):
    db.execute("""UPDATE t SET tenant = 2 WHERE id = (SELECT min(id) FROM t);
                  CREATE INDEX ON t (tenant); ANALYZE t""")
    for condition, count in [(f"{LAST_HOUR} OR {T} < '2024-01-01 01:00'", 120),
                             (f"{LAST_HOUR} OR tenant = 2", 61),
                             (f"{T} IN ('2024-02-02', '2024-01-03', NULL)", 2),
                             (f"{T} = ANY ('{{2024-02-02}}')", 1)]:
        query = f"SELECT * FROM t WHERE {condition}"
        assert rows_read(db, query) == len(db.rows(query)) == count, db.plan(query)


def test_a_range_without_a_lower_end_leaves_out_negative_ids(db):
    db.execute("INSERT INTO t VALUES (-1); INSERT INTO p VALUES (-1); SET enable_bitmapscan = off")
    for table in ["t", "p"]:
        for limit in ["'2024-01-02'", "first - interval '8 days'"]:
            query = f"SELECT * FROM (SELECT min(starts) AS first FROM sales) s, {table} WHERE {T} < {limit}"
            assert "Index Cond" in db.plan(query) and len(db.rows(query)) == 1440


def test_a_domain_and_a_recreated_extension(db):
    db.execute("CREATE DOMAIN key AS bigint; CREATE TABLE d (id key PRIMARY KEY);"
               "INSERT INTO d SELECT id FROM t; ANALYZE d")
    for schema in ["public", "elsewhere"]:
        db.execute(f"DROP EXTENSION snowflake CASCADE; CREATE SCHEMA IF NOT EXISTS {schema};"
                   f"CREATE EXTENSION snowflake SCHEMA {schema}")
        assert "Index Cond" in db.plan(f"SELECT * FROM d WHERE {schema}.{LAST_HOUR}")


def test_estimates_are_true(db):
    def estimate(query):
        return int(re.search(r"rows=(\d+)", db.plan(query, "COSTS"))[1])

    assert estimate("SELECT * FROM t WHERE snowflake_timestamp(id) "
                    "BETWEEN '2024-01-10' AND '2024-01-13'") == pytest.approx(4321, rel=0.2)
    assert estimate("SELECT * FROM t WHERE snowflake_timestamp(id) < '2024-01-31'"
                    ) == pytest.approx(43200, rel=0.1)
    for source in ["t", "p", "t JOIN generate_series(1, 1) n ON n = tenant"]:
        for condition in [f"{T}::date = '2024-01-10'", f"{T} >= '2024-02-29'"]:
            assert estimate(f"SELECT * FROM {source} WHERE {condition}") == pytest.approx(1440, rel=0.2)
    assert estimate("SELECT snowflake_series(123456)") == 123456


def test_partitions_are_pruned_when_planning_and_when_running(db):
    for verb in ["SELECT * FROM p", "UPDATE p SET tenant = 2", "DELETE FROM p"]:
        for condition in [LAST_HOUR, f"{T} >= '2024-02-01'"]:
            assert "jan" not in db.plan(f"{verb} WHERE {condition}")
    db.execute("SET plan_cache_mode = force_generic_plan")
    for type in ["timestamptz", "timestamp", "date"]:
        db.execute(f"PREPARE q_{type} ({type}) AS SELECT count(*) FROM p "
                   "WHERE snowflake_timestamp(id) >= $1")
        text = db.plan(f"EXECUTE q_{type} ('2024-02-29')")
        assert "Subplans Removed: 1" in text and "$1" in text
        assert db.value(f"EXECUTE q_{type} ('2024-02-29')") == 1440


def test_row_level_security(db):
    db.execute(f"""CREATE ROLE reader; GRANT SELECT ON t, p TO reader;
                   ALTER TABLE t ENABLE ROW LEVEL SECURITY; ALTER TABLE p ENABLE ROW LEVEL SECURITY;
                   CREATE POLICY own ON t USING (tenant = 1);
                   CREATE POLICY recent ON p USING ({LAST_HOUR});
                   UPDATE t SET tenant = 2 WHERE id = (SELECT max(id) FROM t); SET ROLE reader""")
    for query, count in [(f"FROM t WHERE {LAST_HOUR}", 59), ("FROM p", 60)]:
        assert_ranged(db, "SELECT * " + query)
        assert db.value("SELECT count(*) " + query) == count


@pytest.mark.parametrize("definition, table", [
    ("t (snowflake_timestamp(id))", "t"),
    ("t (created_at(id))", "t"),
    (f"t (tenant) WHERE {LAST_HOUR}", "t"),
    ("feb (snowflake_timestamp(id))", "p"),
    ("feb (snowflake_timestamp(id))", "both_tables"),
    ("t (snowflake_timestamp(id))", "both_filtered"),
])
def test_an_expression_index_is_not_lost(db, definition, table):
    db.execute(f"""CREATE FUNCTION created_at(id bigint) RETURNS timestamptz IMMUTABLE
                       RETURN snowflake_timestamp(id);
                   ALTER TABLE t DROP CONSTRAINT t_pkey; ALTER TABLE p DROP CONSTRAINT p_pkey;
                   CREATE INDEX by_time ON {definition}; ANALYZE""")
    assert "by_time" in db.plan(f"SELECT * FROM {table} WHERE {LAST_HOUR}")


def test_a_partial_index_still_serves_an_index_only_scan(db):
    db.execute(f"ALTER TABLE t DROP CONSTRAINT t_pkey; CREATE INDEX ON t (tenant) WHERE {LAST_HOUR}")
    db.execute("VACUUM ANALYZE t")
    query = f"SELECT sum(tenant) FROM t WHERE {LAST_HOUR}"
    assert "Index Only Scan" in db.plan(query) and db.value(query) == 60


@pytest.mark.parametrize("index", ["snowflake_timestamp(tenant)", f"(({T} AT TIME ZONE 'UTC')::date)"])
def test_an_index_on_something_else_does_not_get_in_the_way(db, index):
    db.execute(f"CREATE INDEX ON t ({index})")
    assert_ranged(db, f"SELECT * FROM t WHERE {LAST_HOUR}")


def test_a_check_on_the_function_still_excludes_a_child(db):
    db.execute(f"""CREATE TABLE e (id bigint);
                   CREATE TABLE old (CHECK ({T} < '2024-01-01')) INHERITS (e)""")
    assert "old" not in db.plan(f"SELECT * FROM e WHERE {LAST_HOUR}")


def test_a_partition_key_on_the_function_still_prunes(db):
    db.execute("""CREATE TABLE e (id bigint) PARTITION BY RANGE (snowflake_timestamp(id));
                  CREATE TABLE old PARTITION OF e FOR VALUES FROM (MINVALUE) TO ('2024-01-01');
                  CREATE TABLE new PARTITION OF e FOR VALUES FROM ('2024-01-01') TO (MAXVALUE)""")
    assert "old" not in db.plan(f"SELECT * FROM e WHERE {LAST_HOUR}")


def test_what_differs_from_row_to_row_is_left_alone(db):
    db.execute("CREATE FUNCTION lookalike(bigint) RETURNS timestamptz IMMUTABLE LANGUAGE plpgsql "
               "AS 'BEGIN RETURN to_timestamp(0); END'")
    for condition in [f"{T} + tenant * interval '1 day' > now()",
                      "snowflake_timestamp(id) > clock_timestamp()",
                      "snowflake_timestamp(id) > to_timestamp(tenant)",
                      "snowflake_timestamp(id, tenant) > now()",
                      "snowflake_timestamp(id) <> now()",
                      "snowflake_timestamp(id, 5) > now()",
                      "lookalike(id) > now() AND snowflake_timestamp(id) IS NULL"]:
        assert "Seq Scan" in db.plan(f"SELECT * FROM t WHERE {condition}"), condition


@pytest.mark.parametrize("table", ["t", "p", "plain", "both_tables"])
def test_orders_and_extremes_read_a_few_rows(db, table):
    for query in [f"SELECT * FROM {table} ORDER BY {T} DESC LIMIT 10",
                  f"SELECT * FROM {table} ORDER BY {T} LIMIT 10",
                  f"SELECT * FROM {table} ORDER BY {T} DESC NULLS LAST, id DESC LIMIT 10",
                  f"SELECT * FROM {table} WHERE {T} < '2024-01-20' ORDER BY {T} DESC, id DESC LIMIT 10",
                  f"SELECT * FROM {table} WHERE ({T}, id) < ('2024-01-20', 0) ORDER BY {T} DESC LIMIT 10",
                  f"SELECT min({T}), max({T}) FROM {table}"]:
        assert rows_read(db, query) < 30, db.plan(query)
        assert not re.search(r"Sort$", db.plan(query), re.MULTILINE)


def test_an_order_after_equality_on_leading_columns(db):
    db.execute("""UPDATE t SET tenant = (id >> 22) / 60000 % 100; ALTER TABLE t DROP CONSTRAINT t_pkey;
                  CREATE INDEX ON t (tenant, id DESC); ANALYZE t""")
    for query in [f"SELECT * FROM t WHERE tenant = 7 ORDER BY {T} DESC LIMIT 10",
                  f"SELECT max({T}) FROM t WHERE tenant = 7",
                  f"SELECT * FROM generate_series(1, 2) n, LATERAL "
                  f"(SELECT id FROM t WHERE tenant = n ORDER BY {T} LIMIT 5) first"]:
        assert rows_read(db, query) <= 10, db.plan(query)
    assert "Sort" in db.plan(f"SELECT * FROM t WHERE tenant IN (7, 8) ORDER BY {T} LIMIT 10")


@pytest.mark.parametrize("source", ["s", "both_tables", "(TABLE t UNION ALL TABLE s) u"])
def test_a_sub_partition_or_a_branch_is_pruned_too(db, source):
    db.execute("""CREATE TABLE s (LIKE t) PARTITION BY LIST (tenant); ALTER TABLE p DROP CONSTRAINT p_pkey;
                  CREATE TABLE s0 PARTITION OF s FOR VALUES IN (0);
                  ALTER TABLE s ATTACH PARTITION p DEFAULT""")
    query = f"SELECT * FROM {source} WHERE "
    assert "jan" not in db.plan(query + LAST_HOUR)
    text = db.plan(query + f"{T}::date = '2024-02-10'")
    assert "jan" not in text and "Subplans Removed" in text


def test_a_key_of_two_columns_prunes(db):
    db.execute("""CREATE TABLE s (LIKE t) PARTITION BY RANGE (tenant, id);
                  CREATE TABLE old PARTITION OF s
                      FOR VALUES FROM (7, 0) TO (7, snowflake_min_id('2024-02-01'));
                  CREATE TABLE new PARTITION OF s
                      FOR VALUES FROM (7, snowflake_min_id('2024-02-01')) TO (8, 0)""")
    for condition in [LAST_HOUR, f"{T} > now()"]:
        assert "old" not in db.plan(f"SELECT * FROM s WHERE tenant = 7 AND {condition}")


def test_the_default_partition_is_not_lost_to_a_test_for_null(db):
    db.execute("ALTER TABLE p DETACH PARTITION feb; ALTER TABLE p ATTACH PARTITION feb DEFAULT;"
               "ALTER TABLE p DROP CONSTRAINT p_pkey; ALTER TABLE p ALTER id DROP NOT NULL")
    for type in ["timestamptz", "timestamp"]:
        last_hour = f"{T} >= {type} '2024-02-29 23:00'"
        for condition in [f"id IS NOT NULL AND ({last_hour} OR {T} > '2030-01-01')",
                          f"{last_hour} AND (id IS NOT NULL OR id = 3)"]:
            assert db.value(f"SELECT count(*) FROM p WHERE {condition}") == 60


def test_a_cursor_on_an_index_of_the_time_can_be_updated(db):
    db.execute(f"CREATE INDEX ON t ({T}) WITH (fillfactor = 10); ANALYZE t")  # costs more than the key
    for direction, first in [("", "min"), ("DESC", "max")]:
        with db.transaction():
            db.execute(f"DECLARE c CURSOR FOR SELECT * FROM t ORDER BY {T} {direction}; MOVE c")
            id = db.value("UPDATE t SET tenant = 2 WHERE CURRENT OF c RETURNING id")
            assert id == db.value(f"SELECT {first}(id) FROM t")


def test_where_current_of_beside_a_policy_on_the_time(db):
    # An index that costs nothing to read, and a range that seems empty, undercut the TID scan.
    db.execute("SET allow_in_place_tablespaces = on")
    db.execute("CREATE TABLESPACE free LOCATION '' WITH (random_page_cost = 0)")
    db.execute(f"""ALTER INDEX t_pkey SET TABLESPACE free; CREATE ROLE writer; GRANT ALL ON t TO writer;
                   ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY seen ON t FOR SELECT USING (true);
                   CREATE POLICY future ON t FOR UPDATE USING ({T} >= '2030-01-01'); SET ROLE writer;
                   BEGIN; DECLARE c CURSOR FOR TABLE t; MOVE c; SET enable_seqscan = off""")
    assert "Tid Scan" in db.plan("UPDATE t SET tenant = 2 WHERE CURRENT OF c")


def test_a_row_that_changes_while_it_is_awaited_is_not_skipped(server, db):
    newest = db.value("SELECT max(id) FROM t")
    with ThreadPoolExecutor() as pool, db.transaction():
        db.execute("UPDATE t SET tenant = 2 WHERE id = %s", [newest])
        waiter = pool.submit(server.sql, f"SELECT * FROM t ORDER BY {T} DESC LIMIT 1 FOR UPDATE")
        wait_for(lambda: server.value("SELECT count(*) FROM pg_locks WHERE NOT granted"))
    assert waiter.result() == [(newest, 2)]


@pytest.mark.parametrize("table", ["t", "p"])
def test_joins_and_correlated_subqueries(db, table):
    for query in [f"SELECT * FROM sales JOIN {table} ON {T} BETWEEN starts AND ends",
                  f"SELECT * FROM sales LEFT JOIN {table} ON {T} >= starts AND {T} < ends",
                  f"SELECT * FROM sales JOIN {table} ON {T} = starts",
                  f"SELECT * FROM sales JOIN {table} ON {T} <@ tstzrange(starts, ends)",
                  f"SELECT * FROM sales WHERE EXISTS (SELECT FROM {table} WHERE {T} > starts AND {T} < ends)",
                  f"SELECT (SELECT count(*) FROM {table} WHERE {T} BETWEEN starts AND ends) FROM sales"]:
        assert rows_read(db, query) <= 124, db.plan(query)


def test_a_join_skips_the_partitions_outside_its_bounds(db):
    db.execute("DELETE FROM sales WHERE starts < '2024-02-01'")
    text = db.plan(f"SELECT * FROM sales JOIN p ON {T} BETWEEN starts AND ends", "ANALYZE")
    assert re.search(r"on jan .*never executed", text), text


@pytest.mark.parametrize("zone", ["UTC", "America/New_York"])
def test_expressions_that_keep_order_read_no_more_than_they_return(db, zone):
    db.execute(f"SET timezone = '{zone}'")
    since = "(now() - '2024-02-29 20:00Z')"
    for condition in [
        f"{T}::date = current_date - (current_date - '2024-02-02')", f"{T}::date > '2024-02-28'",
        f"{T}::date IN ('2024-01-05', '2024-02-02')", f"date_trunc('day', {T}) = '2024-02-02'",
        f"date_trunc('HOUR', {T}) = '2024-02-02 03:00'",
        f"date_trunc('week', {T}, 'Asia/Tokyo') < '2024-01-02'",
        f"{T} AT TIME ZONE 'Asia/Tokyo' >= '2024-03-01'", f"({T} AT TIME ZONE 'PST')::date = '2024-02-02'",
        f"now() - {T} < {since}", f"{T} - now() > -{since}", f"{T} + interval '1 day' > '2024-03-01 12:00'",
        f"{T} - interval '1 month 2 hours' < '2023-12-02'", f"{T} <@ tstzrange('2024-02-02', '2024-02-03')",
        f"tstzrange(now() - {since}, NULL) @> {T}", f"{T}::date <@ '[2024-02-02, 2024-02-04)'::daterange",
        f"date_bin('15 min', {T}, '2001-01-01Z') = '2024-02-02 03:15'",
        f"date_bin('7 days', {T} AT TIME ZONE 'Asia/Tokyo', '2030-01-01') < '2024-01-02'",
        "snowflake_timestamp(id, (SELECT 1672531200000)) > '2024-02-29'",
    ]:
        for table in ["t", "p"]:
            query = f"SELECT * FROM {table} WHERE {condition}"
            assert 0 < rows_read(db, query) <= len(db.rows(query)) + 1, db.plan(query)


def test_what_is_wrong_only_for_a_row_is_no_error_without_one(db):
    db.execute("CREATE TABLE empty (id bigint PRIMARY KEY); SET enable_seqscan = off")
    for condition in ["snowflake_timestamp(id, (SELECT 5)) > now()", f"{T} AT TIME ZONE 'Nowhere' > now()",
                      f"date_trunc('fortnight', {T}) = now()", f"{T} + interval '100000000 years' < now()"]:
        assert db.rows(f"SELECT * FROM empty WHERE {condition}") == []
        with pytest.raises(psycopg.Error, match="out of range|not recognized"):
            db.execute(f"SELECT * FROM t WHERE {condition}")


@pytest.mark.parametrize("table", ["t", "p"])
def test_an_outer_join_checks_its_guard_before_a_value_that_can_fail(db, table):
    db.execute("""CREATE TABLE given (text text, n int);
                  INSERT INTO given VALUES ('2024-01-02', 4), ('junk', 0); ANALYZE given""")
    for limit, count in [("text::timestamptz", 1440), ("date '2024-01-02' + interval '1 day' / n", 1800)]:
        assert db.value(f"SELECT count(id) FROM given LEFT JOIN {table} ON n <> 0 AND {T} < {limit}") == count
    assert rows_read(db, f"""SELECT * FROM sales LEFT JOIN {table}
                             ON ends > starts AND {T} BETWEEN starts AND starts + '1 hour'""") <= 124


@pytest.mark.parametrize("table", ["t", "p"])
def test_an_outer_join_with_an_outer_condition_uses_both_bounds(db, table):
    db.execute("""CREATE TABLE o AS SELECT n = 1 AS active, n AS hours, date '2024-01-10' AS day,
                                           timestamptz '2024-01-10' AS starts
                  FROM generate_series(1, 3) n; ANALYZE o""")
    for condition, end, row_count in [
            ("o.active", "starts + hours * interval '1 hour'", 61), ("o.active", "day + 1", 1441),
            ("hours NOT IN (SELECT 2 UNION SELECT hours * 0 + 3)", "starts + '1 day'", 1441)]:
        query = f"SELECT * FROM o LEFT JOIN {table} ON {condition} AND {T} BETWEEN starts AND {end}"
        assert re.search(r"Index Cond: .*id > .* AND .*id <= ", db.plan(query)), db.plan(query)
        assert len(db.rows(query)) == row_count + 2 and rows_read(db, query) <= row_count + 6


@pytest.mark.parametrize("table", ["t", "p"])
@pytest.mark.parametrize("condition", [
    f"zone <> '' AND {T} BETWEEN (local AT TIME ZONE zone) AND ts",
    f"stride > '0' AND {T} BETWEEN date_bin(stride, ts - '1 min'::interval, '2024-01-01') AND ts",
    f"unit <> '' AND {T} BETWEEN date_trunc(unit, ts - '1 min'::interval) AND ts",
    f"60 / n > 0 AND n <> 0 AND {T} BETWEEN ts - 60 / n * interval '1 min' AND ts",
    f"n > 0 AND {T} BETWEEN local AND ts AND tenant >= 1 / n",
    f"r > random() AND {T} BETWEEN (local AT TIME ZONE zone) AND ts"])
def test_an_outer_condition_keeps_a_bound_from_failing_in_any_plan(db, table, condition):
    # Few distinct values in many rows make Memoize cheap.
    db.execute("""CREATE TABLE o AS SELECT n, n::float8 r, repeat('UTC', n) zone, repeat('hour', n) unit,
                      n * interval '1 hour' stride, timestamp '2024-01-10' AS local,
                      timestamptz '2024-01-10 01:00' ts
                  FROM (SELECT g % 2 n FROM generate_series(1, 20) g) s; ANALYZE o""")
    for rewrite in "off", "on":
        db.execute(f"SET snowflake.enable_time_rewrite = {rewrite}")
        assert db.value(f"SELECT count(id) FROM o LEFT JOIN {table} ON {condition}") == 10 * 61


def test_an_empty_result_for_a_row_that_fails_the_outer_condition_is_not_reused(db):
    db.execute("""CREATE TABLE o AS SELECT timestamptz '2024-01-10' + g % 2 * interval '1 min' AS ts
                  FROM generate_series(0, 999) g; ANALYZE o; SET enable_hashjoin = off""")
    assert db.value(f"""SELECT count(id) FROM o LEFT JOIN t ON ts > '2024-01-10'
                        AND {T} BETWEEN date_trunc('day', ts) AND date_trunc('hour', ts)""") == 500


def test_a_hashed_subquery_among_the_outer_conditions_is_not_copied(db):
    db.execute("CREATE TABLE o AS SELECT n, date '2024-01-10' AS day FROM generate_series(1, 3) n; ANALYZE o")
    query = f"""SELECT (SELECT count(id) FROM o LEFT JOIN t ON n NOT IN (SELECT n FROM o WHERE n <= last)
                        AND {T} BETWEEN day AND day + 0) FROM generate_series(3, 0, -1) last"""
    assert db.plan(query).count("hashed SubPlan") == 1 and db.column(query) == [0, 1, 2, 3]


def test_a_condition_in_an_arm_of_a_join_keeps_its_value_from_failing(db):
    db.execute("""CREATE TABLE o AS SELECT n, text, timestamptz '2024-01-10' ts
                  FROM (VALUES (1, '2024-01-11'), (0, 'junk')) v (n, text); ANALYZE o""")
    assert db.value(f"""SELECT count(*) FROM o JOIN t
                        ON (n = 1 AND {T} = text::timestamptz) OR (n = 0 AND {T} = ts)""") == 2


def test_a_condition_of_another_outer_join_does_not_limit_a_bound(db):
    db.execute("CREATE TABLE o AS SELECT false AS active, date '2024-01-10' AS day; ANALYZE o")
    assert db.value(f"""SELECT count(*) FROM o JOIN t ON {T} BETWEEN day AND day + 1
                        LEFT JOIN sales ON active AND starts = to_timestamp(tenant)""") == 1441


@pytest.mark.parametrize("table", ["t", "p"])
def test_equalities_lists_and_rows_in_a_join_use_the_key_with_true_estimates(db, table):
    db.execute("""CREATE TABLE o AS SELECT ts, ts + '1 day' AS other, timestamptz '2024-02-29 23:50' AS last
                  FROM generate_series(timestamptz '2024-01-10', '2024-01-10 09:00', '1 hour') ts;
                  ANALYZE o""")
    for join, row_count in [
            (f"JOIN {table} ON {T} = ts", 10), (f"LEFT JOIN {table} ON ts = {T}", 10),
            (f"JOIN {table} ON {T} IN (ts, other)", 20), (f"JOIN {table} ON {T} = ts OR {T} = other", 20)]:
        query = f"SELECT * FROM o {join}"
        assert len(db.rows(query)) == row_count and rows_read(db, query) <= 2 * row_count + 10, db.plan(query)
        assert int(re.search(r"rows=(\d+)", db.plan(query, "COSTS"))[1]) == pytest.approx(row_count, rel=0.5)
    for query, row_count in [
            (f"SELECT * FROM o JOIN {table} ON ({T}, id) > (last, 0)", 100),
            (f"SELECT * FROM o JOIN {table} ON {T} BETWEEN ts AND ts + '1 min' OR {T} = other", 30),
            (f"SELECT * FROM o JOIN {table} ON {T} = ts OR id = snowflake_compose(other, 1, 0)", 20),
            (f"SELECT * FROM {table} WHERE {T} IN (SELECT ts FROM o)", 10)]:
        assert len(db.rows(query)) == row_count and rows_read(db, query) <= 2 * row_count + 10, db.plan(query)


@pytest.mark.parametrize("sequence", ["n % 200", "0"], ids=["unique_ids", "repeated_ids"])
def test_an_equality_join_is_estimated_by_the_rows_in_a_millisecond(db, sequence):
    db.execute(f"""CREATE TABLE dense AS
                   SELECT snowflake_min_id('2024-01-01') + (n::bigint / 200 << 22) + {sequence} id
                   FROM generate_series(0, 99999) n; CREATE INDEX ON dense (id); ANALYZE dense""")
    plan = db.plan(f"SELECT * FROM sales JOIN dense ON {T} = starts", "COSTS")
    assert int(re.search(r"rows=(\d+)", plan)[1]) == pytest.approx(400, rel=0.2)


@pytest.mark.parametrize("prefix", ["snowflake", "snowflake53"])
@pytest.mark.parametrize("is_analyzed_again", [True, False])
def test_recent_rows_of_a_converted_table_are_estimated_within_ten_times(db, prefix, is_analyzed_again):
    db.execute(f"""CREATE TABLE c AS SELECT generate_series(1, 100000)::bigint id;
                   ALTER TABLE c ADD PRIMARY KEY (id); ANALYZE c;
                   INSERT INTO c SELECT {prefix}_min_id(now() - n * interval '30 s')
                   FROM generate_series(1, 700) n; {'ANALYZE c' * is_analyzed_again}""")
    for condition in ["> now() - interval '12 hours'", "BETWEEN now() - interval '1 hour' AND now()",
                      "> now() + interval '1 day'", "BETWEEN '2024-01-01' AND '2024-01-02'"]:
        query = f"SELECT * FROM c WHERE {prefix}_timestamp(id) {condition}"
        estimate = int(re.search(r"rows=(\d+)", db.plan(query, "COSTS"))[1])
        assert 0.1 <= estimate / max(len(db.rows(query)), 1) <= 10, (condition, estimate)


@pytest.mark.parametrize("expression", [f"{T} AT TIME ZONE 'MSK'", f"{T} AT TIME ZONE zone"])
def test_an_abbreviation_whose_offset_has_changed_gets_a_narrow_range(db, expression):
    db.execute("""CREATE TABLE o AS SELECT timestamp '2024-01-10' AS local, 'msk' AS zone; ANALYZE o""")
    query = f"SELECT * FROM o JOIN t ON {expression} BETWEEN local AND local + '1 hour'"
    assert len(db.rows(query)) == 61 and rows_read(db, query) <= 62, db.plan(query)


def test_a_very_deep_expression_is_left_alone(db):
    deep = T + " + interval '1 min'" * 120
    assert db.value(f"SELECT count(*) FROM t WHERE {deep} >= '2024-03-01 01:00'") == 60


def test_a_user_who_may_not_call_our_private_functions_gets_no_error(db):
    db.execute("""REVOKE ALL ON ALL FUNCTIONS IN SCHEMA snowflake_private FROM PUBLIC;
                  CREATE ROLE app; GRANT SELECT ON t, p TO app; SET ROLE app""")
    for condition in [f"{T} >= date '2024-02-29'", f"{T}::date = '2024-02-29'"]:
        for table in ["t", "p"]:
            assert db.value(f"SELECT count(*) FROM {table} WHERE {condition}") == 1440


@pytest.mark.parametrize("condition", [
    f"{T}::date = '2024-02-02' OR tenant = 7", f"date_trunc('day', {T}) >= '2024-01-02'",
    f"{T} > now() - interval '50 years'", f"{T} BETWEEN '2020-01-01' AND '2030-01-01'",
    f"{T}::date IN ({', '.join(f'current_date - {n} * 0' for n in range(100))})"], ids=range(5))
def test_a_scan_that_can_use_no_range_is_left_as_it_is(db, condition):
    db.execute("""CREATE TABLE bare AS TABLE t; CREATE INDEX ON bare (tenant); ANALYZE bare;
                  SET enable_indexscan = off; SET enable_bitmapscan = off""")

    def scans(table, options):
        text = db.plan(f"SELECT * FROM {table} WHERE {condition}", options)
        return set(re.findall(r"(?:Filter|InitPlan|Seq Scan on bare).*", text))

    ours = [scans("bare", "COSTS"), scans("t", "COSTS OFF"), scans("p", "COSTS OFF")]
    db.execute("SET snowflake.enable_time_rewrite = off")
    for mine, theirs in zip(ours, [scans("bare", "COSTS"), scans("t", "COSTS OFF"), scans("p", "COSTS OFF")]):
        assert theirs and mine <= theirs


def test_a_long_list_is_not_planned_again_for_each_partition(db):
    db.execute("CREATE TABLE days (LIKE t INCLUDING ALL) PARTITION BY RANGE (id)")
    for day in range(60):
        low, high = (f"snowflake_min_id(date '2024-01-01' + {n})" for n in (day, day + 1))
        db.execute(f"CREATE TABLE day{day} PARTITION OF days FOR VALUES FROM ({low}) TO ({high})")
    db.execute("INSERT INTO days TABLE t; ANALYZE days; SET enable_seqscan = off")
    dates = ", ".join(f"date '2024-01-01' + {n}" for n in range(0, 60, 2))
    query = f"SELECT * FROM days WHERE {T}::date IN ({dates})"
    assert "snowflake_private" not in db.plan(query) and rows_read(db, query) == 30 * 1440


def test_a_bitmap_that_has_run_out_of_memory_gives_the_same_rows(db):
    db.execute("""CREATE TABLE wide WITH (fillfactor = 10) AS TABLE t; CREATE INDEX ON wide (id);
                  ANALYZE wide; SET work_mem = 64; SET enable_seqscan = off; SET enable_indexscan = off""")
    for condition, days in [(f"{T}::date >= '2024-01-11'", 50), (f"{T} >= '2024-01-11'", 50),
                            (f"{T}::date < '2024-01-31' OR {T}::date > '2024-02-09'", 50)]:
        query = f"SELECT * FROM wide WHERE {condition}"
        assert "lossy=" in db.plan(query, "ANALYZE") and len(db.rows(query)) == days * 1440


def test_an_equality_that_a_range_only_implies_is_checked_after_a_bitmap(db):
    db.execute("""CREATE TABLE ends AS SELECT timestamptz '2024-02-29 12:00' AS at; ANALYZE ends;
                  SET enable_seqscan = off; SET enable_indexscan = off; SET enable_hashjoin = off;
                  SET enable_mergejoin = off""")
    query = f"SELECT count(*) FROM ends JOIN t ON {T} + interval '1 month' = at"
    assert "Bitmap Index Scan" in db.plan(query) and db.value(query) == 3


def test_a_policy_hides_its_rows_from_the_arms_of_an_or(db):
    db.execute("""ALTER TABLE t DROP CONSTRAINT t_pkey; CREATE INDEX ON t USING brin (id); CREATE ROLE reader;
                  GRANT SELECT ON t TO reader; ALTER TABLE t ENABLE ROW LEVEL SECURITY;
                  CREATE POLICY none ON t USING (tenant = 2); SET ROLE reader; SET enable_seqscan = off""")
    query = f"SELECT * FROM t WHERE {T} + interval '100000000 years' < now() OR {LAST_HOUR}"
    assert "BitmapOr" in db.plan(query) and db.rows(query) == []


def test_a_policy_hides_its_rows_from_a_condition_that_is_repeated_in_each_arm(db):
    db.execute("""CREATE TABLE wide WITH (fillfactor = 10)
                  AS SELECT id, (id >> 22) / 60000 % 4 a, tenant FROM t;
                  CREATE INDEX ON wide (a, id); ANALYZE wide; CREATE ROLE reader;
                  GRANT SELECT ON wide TO reader;
                  ALTER TABLE wide ENABLE ROW LEVEL SECURITY; CREATE POLICY none ON wide USING (tenant = 2);
                  SET ROLE reader; SET work_mem = 64; SET enable_seqscan = off; SET enable_indexscan = off""")
    assert db.rows(f"""SELECT * FROM wide WHERE (a = 1 OR a > 2)
                       AND {T} + (SELECT interval '100000000 years') = '2024-01-01'""") == []


def test_the_shortcut_for_an_expression_follows_its_arguments_and_the_zone(db):
    db.execute(f"""CREATE TABLE days AS SELECT date '2024-02-01' + n AS day FROM generate_series(0, 3) n;
                   PREPARE counts AS SELECT (SELECT min({T}) || ' ' || count(*) FROM t WHERE {T}::date = day)
                   FROM days""")
    assert "certainly" in db.plan("EXECUTE counts")
    for zone, offset in [("UTC", "+00"), ("Asia/Tokyo", "+09")]:
        db.execute(f"SET timezone = '{zone}'")
        assert db.column("EXECUTE counts") == [f"2024-02-0{n} 00:00:00{offset} 1440" for n in range(1, 5)]

    # Anyone may call it with arguments that change from row to row.
    assert db.column("""SELECT snowflake_private.certainly('D', 3, snowflake_min_id('2024-02-02 12:00'),
                                                           snowflake_epoch('default'), day) FROM days"""
                     ) == [False, True, False, False]
    assert db.column("""SELECT snowflake_private.certainly('A', 5, snowflake_min_id('2024-02-02'),
                            snowflake_epoch('default'), timestamptz '2024-02-03', n * interval '1 day')
                        FROM generate_series(5, -5, -10) n""") == [True, False]


def test_any_user_can_switch_it_off(db):
    db.execute("CREATE ROLE app; GRANT SELECT ON t TO app; SET ROLE app;"
               "SET snowflake.enable_time_rewrite = off")
    for query in [f"SELECT * FROM t WHERE {LAST_HOUR}", f"SELECT max({T}) FROM t"]:
        assert rows_read(db, query) >= 86400


@pytest.mark.parametrize("query", [
    lambda n: "SELECT FROM t WHERE " + " AND ".join(f"{T} > to_timestamp({i})" for i in range(n * 10)),
    lambda n: "SELECT FROM (" + " UNION ALL ".join(["TABLE t"] * n) + f") u WHERE {LAST_HOUR}",
], ids=["conditions", "branches"])
def test_planning_takes_memory_in_proportion(server, db, query):
    def kilobytes(size):
        with server.open() as session:
            session.execute("EXPLAIN " + query(1))
            before = session.peak_kb()
            session.execute("EXPLAIN " + query(size))
            return session.peak_kb() - before

    assert kilobytes(400) < 6 * kilobytes(100) + 8192
