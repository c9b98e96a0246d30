"""A function that reads IDs of one layout is refused on a column that gets those of the other."""
import psycopg
import pytest

pytestmark = [pytest.mark.every_version, pytest.mark.sanitized]

SCHEMA = """
    CREATE DOMAIN key AS bigint DEFAULT {generator}();
    CREATE TABLE t (n int DEFAULT 1, id bigint PRIMARY KEY DEFAULT {generator}());
    CREATE TABLE d (id key); CREATE TABLE plain (id bigint, n int);
    CREATE TABLE p (LIKE t INCLUDING ALL) PARTITION BY HASH (id);
    CREATE TABLE p1 PARTITION OF p FOR VALUES WITH (MODULUS 1, REMAINDER 0);
    CREATE VIEW v AS SELECT id AS renamed FROM t;
    CREATE VIEW barrier WITH (security_barrier) AS SELECT * FROM v;
    INSERT INTO t DEFAULT VALUES; INSERT INTO plain (n) VALUES (1)"""

QUERIES = [
    "DELETE FROM t WHERE {f}(id) < now() - interval '90 days'", "SELECT {f}(id => id) FROM t",
    "SELECT {f}(id) FROM d", "SELECT FROM p ORDER BY {f}(id)", "SELECT {f}(id) FROM p1",
    "SELECT {f}(renamed) FROM v", "SELECT {f}(renamed) FROM barrier", "SELECT min({f}(id)) FROM t",
    "SELECT {f}(max(id)) FROM t", "SELECT {f}((SELECT min(id) FROM t))", "SELECT {f}(id) FROM t GROUP BY id",
    "SELECT {f}(id) FROM (SELECT id FROM t GROUP BY id LIMIT 1) s",
    "SELECT {f}(id) FROM (SELECT id FROM t JOIN t u USING (id) LIMIT 1) s",
    "SELECT {f}(id) FROM (SELECT id FROM plain UNION ALL SELECT id FROM t) s",
    "SELECT {f}(id) FROM (SELECT id FROM plain UNION SELECT id FROM t) s",
    "SELECT {f}(id) FROM plain UNION ALL SELECT {f}(id) FROM t",
    "SELECT {f}(t.id) FROM plain LEFT JOIN t USING (n)",
    "SELECT at FROM plain LEFT JOIN (SELECT coalesce({f}(id), now()) at FROM t) s ON true",
    "SELECT (SELECT {f}(t.id) FROM plain) FROM t", "SELECT * FROM t, {f}(id)",
    "SELECT * FROM t, LATERAL (SELECT {f}(t.id) FROM plain LIMIT 1) s",
    "SELECT {f}(x) FROM t, LATERAL (SELECT t.id x FROM plain LIMIT 1) s",
    "SELECT {f}(x) FROM t LEFT JOIN LATERAL (SELECT t.id x FROM plain) s ON true",
    "SELECT FROM plain WHERE EXISTS (SELECT FROM t WHERE {f}(id) < now() AND t.n = plain.n) OR n = 2",
    "WITH w AS MATERIALIZED (TABLE t) SELECT (SELECT {f}(id) FROM w LIMIT 1)",
    "WITH w AS (INSERT INTO t DEFAULT VALUES RETURNING id) SELECT {f}(id) FROM w",
    "WITH RECURSIVE w AS (SELECT id FROM t UNION SELECT id FROM w) SELECT {f}(id) FROM w",
    "INSERT INTO t DEFAULT VALUES RETURNING {f}(id)",
    "INSERT INTO t DEFAULT VALUES ON CONFLICT (id) DO UPDATE SET n = 2 WHERE {f}(excluded.id) < now()",
    "MERGE INTO t USING plain ON false WHEN MATCHED AND {f}(t.id) < now() THEN DELETE",
    "SELECT {f}(id) FROM plain FULL JOIN t USING (id)",
    "SELECT {f}((SELECT max(id) FROM t WHERE n = plain.n)) FROM plain", "SELECT inlined_{f}(id) FROM t",
]


def hint_for(db, query):
    try:
        db.execute(query)
    except psycopg.errors.DatatypeMismatch as error:
        return error.diag.message_hint


@pytest.mark.parametrize("right, wrong", [("snowflake53", "snowflake"), ("snowflake", "snowflake53")])
def test_the_time_decoder_wherever_the_column_is_reached(server, right, wrong):
    server.sql(SCHEMA.format(generator=right + "_id"))
    for f in right + "_timestamp", wrong + "_timestamp":
        server.sql(f"CREATE FUNCTION inlined_{f}(id bigint) RETURNS timestamptz IMMUTABLE RETURN {f}(id)")
    for rewrite in "on", "off":
        db = server.connect(options=f"-c snowflake.enable_time_rewrite={rewrite}")
        for query in QUERIES:
            assert hint_for(db, query.format(f=wrong + "_timestamp")) == f"Use {right}_timestamp().", query
            db.execute(query.format(f=right + "_timestamp"))


@pytest.mark.parametrize("right, wrong", [("snowflake53", "snowflake"), ("snowflake", "snowflake53")])
def test_bounds_and_generated_columns(server, right, wrong):
    server.sql(SCHEMA.format(generator=right + "_id"))
    for query, function in [
        ("DELETE FROM t WHERE id < {f}(now() - interval '90 days')", "min_id"),
        ("DELETE FROM t WHERE id < (SELECT {f}(now() - interval '90 days'))", "min_id"),
        ("DELETE FROM t WHERE (id, n) < ({f}(now() - interval '90 days'), 0)", "min_id"),
        ("CREATE TABLE m (id key, at timestamptz GENERATED ALWAYS AS ({f}(id)) STORED);"
         "MERGE INTO m USING t ON false WHEN NOT MATCHED THEN INSERT DEFAULT VALUES", "timestamp"),
        ("CREATE TABLE r (id key) PARTITION BY RANGE ({f}(id)); CREATE TABLE r1 PARTITION OF r DEFAULT;"
         "INSERT INTO r DEFAULT VALUES", "timestamp"),
        ("SELECT FROM v WHERE {f}(now()) >= renamed", "max_id"),
        ("CREATE TABLE g (id key, at timestamptz GENERATED ALWAYS AS ({f}(id => id)) STORED);"
         "CREATE VIEW h AS TABLE g; INSERT INTO h DEFAULT VALUES", "timestamp"),
    ]:
        with pytest.raises(psycopg.errors.DatatypeMismatch, match=f"Use {right}_{function}"):
            server.sql(query.format(f=f"{wrong}_{function}"))
        server.sql(query.format(f=f"{right}_{function}"))
    assert server.value("SELECT count(*) FROM t") == 1


@pytest.mark.parametrize("plan_cache_mode", ["force_custom_plan", "force_generic_plan"])
@pytest.mark.parametrize("right, wrong", [("snowflake53", "snowflake"), ("snowflake", "snowflake53")])
def test_a_bound_that_is_folded_to_a_constant_is_checked(server, right, wrong, plan_cache_mode):
    server.sql(SCHEMA.format(generator=right + "_id"))
    for query in ["PREPARE q AS DELETE FROM t WHERE id < {f}($1); EXECUTE q ('2026-01-01')",
                  "SELECT FROM v WHERE renamed BETWEEN 0 AND {f}('2026-01-01')",
                  "SELECT FROM p WHERE id < (SELECT {f}('2026-01-01'))",
                  "SELECT FROM t WHERE id <= {f}('2026-01-01') - 1",
                  "WITH b AS MATERIALIZED (SELECT {f}('2026-01-01') n) SELECT FROM t, b WHERE id < b.n",
                  "DO $$DECLARE x timestamptz = '2026-01-01'; BEGIN DELETE FROM t WHERE id < {f}(x); END$$"]:
        for prefix, hint in (wrong, f"Use {right}_min_id()."), (right, None):
            with server.open(options=f"-c plan_cache_mode={plan_cache_mode}") as session:
                assert hint_for(session, query.format(f=prefix + "_min_id")) == hint, query
    assert server.value("SELECT count(*) FROM t") == 1


def test_a_column_without_a_default_has_the_layout_of_the_key_that_it_references(server):
    server.sql(SCHEMA.format(generator="snowflake53_id") + """;
        CREATE UNIQUE INDEX ON t (n, id);
        CREATE TABLE child (id bigint PRIMARY KEY REFERENCES t REFERENCES child);
        CREATE TABLE grandchild (id bigint REFERENCES child) PARTITION BY RANGE (id);
        CREATE TABLE part PARTITION OF grandchild DEFAULT;
        CREATE TABLE pair (id bigint, n int, FOREIGN KEY (n, id) REFERENCES t (n, id))""")
    server.connect().execute("BEGIN; LOCK t")  # the check takes no lock on the referenced table
    for table in "child", "grandchild", "part", "pair":
        session = server.connect(options="-c lock_timeout=10s")
        with pytest.raises(psycopg.errors.DatatypeMismatch, match="gets its values from t.id"):
            session.execute(f"SELECT FROM {table} WHERE snowflake_timestamp(id) < now()")
        session.execute(f"SELECT FROM {table} WHERE snowflake53_timestamp(id) < now()")


@pytest.mark.parametrize("epoch", ["1420070400000", "snowflake_epoch('discord')"])
def test_a_constant_epoch_must_be_that_of_the_default(server, epoch):
    server.sql(f"""CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_id({epoch}));
                   CREATE TABLE child (id bigint REFERENCES t); INSERT INTO t DEFAULT VALUES""")
    for query in ["DELETE FROM t WHERE snowflake_timestamp(id{}) < now() - interval '90 days'",
                  "DELETE FROM t WHERE id < snowflake_min_id(now() - interval '90 days'{})",
                  "DELETE FROM t WHERE id < snowflake_max_id('2026-01-01'{})",
                  "SELECT snowflake_parts(id{}) FROM child", "SELECT snowflake_advance(max(id){}) FROM t"]:
        for argument, hint in [("", "Pass 1420070400000 as epoch_ms."),
                               (", snowflake_epoch('twitter')", "Pass 1420070400000 as epoch_ms."),
                               (f", epoch_ms => {epoch}", None), (f", (SELECT {epoch})", None)]:
            with server.open() as session:
                assert hint_for(session, query.format(argument)) == hint, query
    assert server.sql("SELECT snowflake_node(id), snowflake_machine(id, 3) FROM t") == [(1, 1)]


def test_the_other_functions_that_read_a_64_bit_id(server):
    server.sql(SCHEMA.format(generator="snowflake53_id"))
    for name in "node", "sequence", "datacenter", "machine", "parts", "advance":
        with pytest.raises(psycopg.errors.DatatypeMismatch, match=r"Pass it snowflake53_expand\(id\)"):
            server.sql(f"SELECT snowflake_{name}(max(id)) FROM t")
        server.sql(f"SELECT snowflake_{name}(snowflake53_expand(max(id))) FROM t")


def test_one_column_is_not_taken_for_another(db):
    db.execute("""
        CREATE TABLE small (id bigint DEFAULT snowflake53_id());
        CREATE TABLE large (id bigint DEFAULT snowflake_id() CHECK (snowflake_timestamp(id) > '2024-01-01'));
        CREATE TABLE expanded (id bigint DEFAULT snowflake53_expand(snowflake53_id()));
        CREATE FUNCTION any_row(anyelement, bigint) RETURNS boolean
            LANGUAGE plpgsql AS 'BEGIN RETURN true; END';
        CREATE OPERATOR ### (FUNCTION = any_row, LEFTARG = anyelement, RIGHTARG = bigint);
        CREATE TABLE counted (id bigint GENERATED ALWAYS AS IDENTITY);
        INSERT INTO small DEFAULT VALUES; INSERT INTO large DEFAULT VALUES; SET constraint_exclusion = on""")
    for query in [
        "FROM small, large WHERE large.id > 0", "snowflake_timestamp(id + 0) FROM small",
        "FROM small WHERE EXISTS (SELECT FROM large WHERE snowflake_timestamp(id) < now() AND id > small.id)",
        "FROM small WHERE NOT EXISTS (SELECT FROM large WHERE snowflake_node(id) = small.id) OR id = 1",
        "snowflake_timestamp(id) FROM (TABLE large EXCEPT TABLE small) s",
        "FROM (SELECT j FROM (small CROSS JOIN (SELECT 1 n) x) j LIMIT 1) s "
        "WHERE j ### snowflake_min_id(now())",
        "(SELECT snowflake53_timestamp(small.id) FROM large) FROM small",
        "(SELECT p.node FROM large, LATERAL (SELECT * FROM snowflake_parts(large.id)) p) FROM small",
        "snowflake_timestamp(e.id), snowflake_timestamp(c.id) FROM small LEFT JOIN expanded e ON true "
        "LEFT JOIN counted c ON true",
    ]:
        assert db.execute(f"SELECT {query}").rowcount == 1


def test_a_with_query_is_followed_once(db):
    steps = "".join(f", w{n + 1} AS (TABLE w{n} UNION TABLE w{n})" for n in range(21))
    db.execute("CREATE TABLE t (id bigint DEFAULT snowflake_id()); SELECT snowflake_id()")
    before = db.peak_kb()
    db.execute(f"WITH w0 AS (TABLE t) {steps} SELECT snowflake_node(id) FROM w21")
    assert db.peak_kb() - before < 100_000


def test_a_prepared_statement_notices_a_new_default(db):
    db.execute("CREATE TABLE t (id bigint); PREPARE q AS SELECT snowflake_timestamp(id) FROM t; EXECUTE q")
    db.execute("ALTER TABLE t ALTER id SET DEFAULT snowflake53_id()")
    with pytest.raises(psycopg.errors.DatatypeMismatch):
        db.execute("EXECUTE q")
