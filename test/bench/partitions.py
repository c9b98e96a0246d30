"""Adding and dropping partitions, beside the plain DDL."""
from functools import partial

from bench.report import race, timed


def partitions(server, report, keys):
    server.configure(max_locks_per_transaction=1024)
    db = server.restart().connect()
    db.execute("CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_id(), n int) PARTITION BY RANGE (id)")

    def milliseconds(setup, statements):
        db.execute(setup)
        elapsed = timed(db.execute, statements) * 1000
        db.execute("SELECT snowflake_drop_partitions('t', now())")
        db.execute("VACUUM")
        return elapsed

    def contenders(count):
        create = (f"SELECT snowflake_create_partitions('t', '1 day', date '2024-01-01' + {count - 1}, "
                  "'2024-01-01')")
        with db.transaction(force_rollback=True):
            db.execute(create)
            made = db.rows("""SELECT relname, pg_get_expr(relpartbound, oid)
                              FROM snowflake_partitions('t') JOIN pg_class ON oid = partition""")
        plain_create = "".join(f"CREATE TABLE {name} PARTITION OF t {bounds};" for name, bounds in made)
        return {name: partial(milliseconds, *work) for name, work in {
            "`snowflake_create_partitions`": ("", create),
            "`CREATE TABLE`": ("", plain_create),
            "`snowflake_drop_partitions`": (create, "SELECT snowflake_drop_partitions('t', now())"),
            "`DROP TABLE`": (create, "DROP TABLE " + ", ".join(name for name, _ in made)),
            "`snowflake_partitions`": (create, "SELECT * FROM snowflake_partitions('t')"),
            "adding, with nothing to add": (create, create)}.items()}

    one, many = race(contenders(1), 21), race(contenders(1000), 7)
    report.table("partitions", {"1 partition": one, "1,000 partitions": many}, "ms")
    for verb in "create", "drop":
        report.target(f"`snowflake_{verb}_partitions` of 1,000: time against the plain DDL",
                      many[f"`snowflake_{verb}_partitions`"] / many[f"`{verb.upper()} TABLE`"], most=1.2)
