"""Decoders, text forms, the backfill and the converter."""
from functools import partial

from bench.keys import rows
from bench.report import race, timed

KEY = r"'\x000102030405060708090a0b0c0d0e0f'"
EXPRESSIONS = [
    "int8up(id)", "snowflake_timestamp(id)", "snowflake_timestamp(id, 1420070400000)",
    "snowflake_node(id)", "snowflake_sequence(id)", "snowflake_datacenter(id)",
    "snowflake_machine(id)", "snowflake_parts(id)", "snowflake_compose(t, 1, 2)",
    "snowflake_min_id(t)", "snowflake_max_id(t)", "snowflake_epoch(name)", "snowflake_lastval()",
    "id::text", "snowflake_encode(id)", "snowflake_encode(id, 'base62')", "decimal::bigint",
    "snowflake_decode(base32)", "snowflake_decode(base62, 'base62')", "snowflake_encrypt(id, key)",
    "snowflake_decrypt(token, key)"]


def functions(server, report, keys):
    db = server.connect()
    db.execute(f"""
        CREATE TABLE large AS
        SELECT id, snowflake_timestamp(id) t, 'discord'::text AS name, id::text AS decimal,
               snowflake_encode(id) base32, snowflake_encode(id, 'base62') base62,
               snowflake_encrypt(id, {KEY}) token
        FROM (SELECT snowflake_nextval() - (random() * 1e17)::bigint id FROM {rows(1_000_000)}) ids
        ORDER BY id;
        CREATE TABLE small AS TABLE large LIMIT 100; CREATE INDEX ON large (t)""")
    db.execute("VACUUM ANALYZE")

    def query(expression, table):
        source = f"(SELECT {expression} FROM {table}) s (v)"
        return f"SELECT count(v) FROM {source}".replace("key)", f"{KEY})")

    def nanoseconds(expression, table, count, repeats):
        text = query(expression, table)
        return timed(lambda: [db.execute(text) for _ in range(repeats)]) * 1e9 / count / repeats

    windows = ["row_number() OVER (ORDER BY t)", "snowflake_backfill(t, 1023) OVER (ORDER BY t)"]
    small, large = (race({f"`{e}`": partial(nanoseconds, e, *size) for e in EXPRESSIONS + windows}, 11)
                    for size in [("small", 100, 300), ("large", 1_000_000, 1)])
    report.table("functions", {"100 rows": small, "1,000,000 rows": large}, "ns a row")

    def cost(expression):
        return large[f"`{expression}`"]

    report.target("`snowflake_timestamp`: ns over an empty function",
                  cost("snowflake_timestamp(id)") - cost("int8up(id)"), most=5)
    report.target("`snowflake_encode`, the slower format: time against `id::text`",
                  max(cost(e) for e in EXPRESSIONS if "encode" in e) / cost("id::text"), most=1)
    report.target("`snowflake_decode`, the slower format: time against `::bigint`",
                  max(cost(e) for e in EXPRESSIONS if "decode" in e) / cost("decimal::bigint"), most=1)
    report.target("`snowflake_encrypt`: ns a row", cost("snowflake_encrypt(id, key)"), most=150)
    report.target("`snowflake_backfill`: time against `row_number()`",
                  cost(windows[1]) / cost(windows[0]), most=1.5)


def convert(server, report, keys):
    server.configure(max_locks_per_transaction=1024)
    server.restart()
    sessions = {}
    for count in (2, 500, 2000):
        sessions[count] = db = server.add_database(f"schema{count}")
        for n in range(count):
            db.execute(f"CREATE TABLE t{n} (id serial PRIMARY KEY, up int REFERENCES t{n // 2 * 2});"
                       f"CREATE VIEW v{n} AS TABLE t{n}")
        db.execute("VACUUM ANALYZE")

    def milliseconds(db, statements):
        with db.transaction(force_rollback=True):
            elapsed = timed(db.execute, statements) * 1000
        db.execute("VACUUM")
        return elapsed

    def contenders(db):
        steps = db.column("SELECT statement FROM snowflake_convert_schema('public', true)")
        return {name: partial(milliseconds, db, statements) for name, statements in [
            ("one key, dry run", "SELECT snowflake_convert('t0', 'id', true)"),
            ("one key", "SELECT snowflake_convert('t0', 'id')"),
            ("the schema, dry run", "SELECT snowflake_convert_schema('public', true)"),
            ("the schema", "SELECT snowflake_convert_schema('public')"),
            ("its statements alone", "".join(filter(None, steps)))]}

    columns = {f"{count:,} tables": race(contenders(db), 3) for count, db in sessions.items()}
    report.table("convert", columns, "ms")
    some, many = (columns[size]["the schema"] for size in ["500 tables", "2,000 tables"])
    report.target("Converting 500 tables and views: s", some / 1000, most=2)
    report.target("Converting four times as many: times as long", many / some, most=5)
