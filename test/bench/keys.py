"""snowflake_nextval() against other ways to make a key: alone, and in inserts."""
import re
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bench.report import race, timed

OURS, SERIAL, CACHED = "`snowflake_nextval()`", "`bigserial`", "`bigserial`, CACHE 1000"
UUID4, UUID7, RECIPE = "`gen_random_uuid()`", "`uuidv7()`", "PL/pgSQL recipe"
READY, STAMPED = "ready-made keys", "`bigserial` and an indexed `created_at`"

SCHEMA = """
    CREATE SEQUENCE plain; CREATE SEQUENCE cached CACHE 1000; CREATE SEQUENCE counter;
    CREATE FUNCTION recipe() RETURNS bigint LANGUAGE plpgsql AS $$
    DECLARE
        ms bigint := floor(extract(epoch FROM clock_timestamp()) * 1000) - 1672531200000;
    BEGIN
        RETURN ms << 22 | (1 << 12) | nextval('counter') % 4096;
    END $$"""


def generators(db, expressions):
    found = {OURS: "snowflake_nextval()", SERIAL: "nextval('plain')", CACHED: "nextval('cached')",
             UUID4: "gen_random_uuid()", UUID7: "uuidv7()", RECIPE: "recipe()"}
    if db.info.server_version < 180000:
        del found[UUID7]
    return found | {f"`{expression}`": expression for expression in expressions}


def rows(count):
    return f"(SELECT generate_series(1, {count}) n) g"


def make_tables(db, keys):
    tables = {name: f"keyed{n}" for n, name in enumerate(keys)}
    for name, table in tables.items():
        type = db.value(f"SELECT pg_typeof({keys[name]})::text")
        db.execute(f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} "
                   f"(id {type} PRIMARY KEY DEFAULT {keys[name]}, n int)")
    return tables


def copy_rows(db, table, data):
    with db.cursor().copy(f"COPY {table} (n) FROM STDIN") as stream:
        stream.write(data)


def calls(server, report, keys):
    db, other = server.connect(), server.connect()

    def nanoseconds(name, count, sessions=(db,), repeats=1):
        count //= 10 if name in (UUID4, UUID7, RECIPE) and repeats == 1 else 1
        query = f"SELECT count({keys[name]}) FROM {rows(count)}"
        with ThreadPoolExecutor() as pool:
            seconds = timed(lambda: list(pool.map(
                lambda session: [session.execute(query) for _ in range(repeats)], sessions)))
        return seconds * 1e9 / (count * len(sessions) * repeats)

    def column(*arguments):
        return race({name: partial(nanoseconds, name, *arguments) for name in keys})

    small, one, two = column(1000, [db], 100), column(2_000_000), column(2_000_000, [db, other])
    report.table("calls", {"1,000 rows": small, "2,000,000 rows": one, "two sessions": two},
                 "ns an ID")
    report.panels["Million IDs a second, one session"] = {n: 1000 / ns for n, ns in one.items()}
    report.target("A call: times faster than `nextval()`", one[SERIAL] / one[OURS], 3)
    report.target("A call: times faster than CACHE 1000", one[CACHED] / one[OURS], 1)
    report.target("Two sessions: times faster than `nextval()`", two[SERIAL] / two[OURS], 4)

    server.reload(snowflake_node_id=1)
    ceiling = race({OURS: partial(nanoseconds, OURS, 2_000_000)})[OURS]
    report.add("one-node", f"On one node ID, the same 2,000,000 calls take {ceiling:.0f} ns each.")
    report.target("Calls on one node ID: % of the ceiling", 1e11 / ceiling / 4_096_000, 95)


def bulk_inserts(server, report, keys):
    db, count = server.connect(), 1_000_000
    tables = make_tables(db, {**keys, STAMPED: keys[SERIAL], READY: "0::bigint"})
    db.execute(f"""ALTER TABLE {tables[STAMPED]} ADD created_at timestamptz NOT NULL DEFAULT now();
                   CREATE INDEX ON {tables[STAMPED]} (created_at)""")
    data = "".join(f"{n}\n" for n in range(count)).encode()
    sizes, wal = {}, {}

    def insert(name, count):
        columns, values = ("id, n", "n, n") if name == READY else ("n", "n")
        db.execute(f"INSERT INTO {tables[name]} ({columns}) SELECT {values} FROM {rows(count)}")

    def copy(name):
        copy_rows(db, tables[name], data)

    def large(action, name):
        db.execute(f"TRUNCATE {tables[name]}; CHECKPOINT")
        lsn = db.value("SELECT pg_current_wal_insert_lsn()::text")
        return timed(action, name) * 1e9 / count, lsn

    def large_insert(name):
        nanoseconds, lsn = large(partial(insert, count=count), name)
        wal[name] = float(db.value("SELECT pg_current_wal_insert_lsn() - %s::pg_lsn", lsn)) / count
        sizes[name] = db.value("SELECT pg_total_relation_size(%s)", tables[name]) / count
        return nanoseconds

    def small_insert(name):
        db.execute(f"TRUNCATE {tables[name]}")
        return timed(insert, name, 1000) * 1e6

    inserts = race({name: partial(large_insert, name) for name in tables})
    copies = race({name: lambda name=name: large(copy, name)[0] for name in [*keys, STAMPED]})
    report.table("bulk-inserts", {
        "INSERT 1,000 (ns a row)": race({name: partial(small_insert, name) for name in tables}, 51),
        "INSERT 1,000,000": inserts,
        "COPY 1,000,000": copies,
        "stored (bytes a row)": sizes, "WAL (bytes a row)": wal})
    report.panels["Million rows a second, COPY"] = {n: 1000 / ns for n, ns in copies.items()}
    for rival, least in [(SERIAL, 1.15), (STAMPED, 2)]:
        report.target(f"COPY: times faster than {rival}", copies[rival] / copies[OURS], least)
    for rival, least in [(SERIAL, 1), (STAMPED, 1.75), (UUID4, 2), (UUID7, 1.5)]:
        if rival in inserts:
            report.target(f"Bulk insert: times faster than {rival}", inserts[rival] / inserts[OURS],
                          least)
    report.target("Bulk insert: time against ready-made keys", inserts[OURS] / inserts[READY],
                  most=1.07)


def replicated(server, report, keys):
    db, count = server.connect(), 1_000_000
    db.execute("SELECT pg_create_physical_replication_slot('standby')")
    tables = make_tables(db, {name: keys[name] for name in (OURS, SERIAL)})
    data = "".join(f"{n}\n" for n in range(count)).encode()

    def copy(name):
        db.execute(f"TRUNCATE {tables[name]}; CHECKPOINT")
        return timed(copy_rows, db, tables[name], data) * 1e9 / count

    ratios = []
    for nodes, title in (1, "one node ID"), (2, "two node IDs"):
        server.reload(snowflake_node_id=f"1-{nodes}")
        assert server.status("capacity_per_second") == nodes * 2_048_000
        times = race({name: partial(copy, name) for name in tables}, 15)
        ratios.append(times[SERIAL] / times[OURS])
        report.target(f"COPY in half of {title}: times faster than `bigserial`", ratios[-1], 1)
    report.add("replicated", "It is {:.2f} times as fast as with `bigserial` on one node ID, and {:.2f} "
               "times on two.".format(*ratios))


def large_index(server, report, keys):
    server.configure(shared_buffers="16MB")
    db, count = server.restart().connect(), 200_000
    tables = make_tables(db, keys)
    for name, table in tables.items():
        db.execute(f"""ALTER TABLE {table} DROP CONSTRAINT {table}_pkey;
                       INSERT INTO {table} (n) SELECT n FROM {rows(7_600_000)};
                       ALTER TABLE {table} ADD PRIMARY KEY (id)""")
        assert db.value("SELECT pg_indexes_size(%s)", table) > 160 * 2 ** 20
    wal = {}

    def insert(name):
        db.execute("CHECKPOINT")
        lsn = db.value("SELECT pg_current_wal_insert_lsn()::text")
        seconds = timed(db.execute, f"INSERT INTO {tables[name]} (n) SELECT n FROM {rows(count)}")
        wal[name] = float(db.value("SELECT pg_current_wal_insert_lsn() - %s::pg_lsn", lsn)) / count
        return seconds * 1e9 / count

    report.table("large-index", {"ns a row": race({n: partial(insert, n) for n in keys}, 5),
                                 "WAL (bytes a row)": wal})


def pgbench(server, statement, *options, **arguments):
    script = server.home / "script.sql"
    script.write_text(statement)
    output = server.tool("pgbench", "-n", "-Mprepared", "-f", script, *options, **arguments)
    return float(re.search(r"tps = ([\d.]+)", output)[1])


def time_alternately(server, contenders, rounds=7, **arguments):
    """Returns the median milliseconds of each contender, which is a list of commands whose last is timed.

    One connection runs them in turn, so that a change of the machine's speed affects all alike."""
    def run_round(names, repeats):
        script = server.home / "script.sql"
        script.write_text("".join(f"{command};\n" for name in names for command in contenders[name]))
        output = server.tool("pgbench", "-nr", "-Msimple", "-f", script, f"-t{repeats}", **arguments)
        latencies = iter(re.findall(r"(?m)^ +([\d.]+) +0 ", output.split("statement latencies")[1]))
        return {name: [float(next(latencies)) for _ in contenders[name]][-1] for name in names}

    names = list(contenders)
    repeats = max(1, int(200 / sum(run_round(names, 2).values())))
    results = [run_round(names[index % len(names):] + names[:index % len(names)], repeats)
               for index in range(rounds)]
    return {name: statistics.median(result[name] for result in results) for name in names}


def single_insert_rates(server, db, tables):
    """Returns the rates as a table's columns."""
    def rate(name, clients, count):
        db.execute(f"TRUNCATE {tables[name]}")
        return pgbench(server, f"INSERT INTO {tables[name]} (n) VALUES (1)", f"-c{clients}",
                       f"-t{count // clients}") / 1000

    columns = {}
    for commit, count in [("on", 1600), ("off", 8000)]:
        server.reload(synchronous_commit=commit)
        for clients in (1, 2, 16):
            columns[f"{clients}, {commit}"] = race(
                {name: partial(rate, name, clients, count) for name in tables}, 21)
    return columns


def single_inserts(server, report, keys):
    server.configure(shared_preload_libraries="snowflake")  # first_inserts() times the loading
    db = server.restart().connect()
    columns = single_insert_rates(server, db, make_tables(db, keys))
    report.table("single-inserts", columns, "clients, `synchronous_commit`")
    report.target("Single-row inserts: rate against `bigserial`, mean of the six",
                  statistics.geometric_mean(c[OURS] / c[SERIAL] for c in columns.values()), 1)


def lastval(server, report, keys):
    """The extension's first SQL lacks the sequence behind lastval(), and so skips that work."""
    server.configure(shared_preload_libraries="snowflake", synchronous_commit="off")
    server.restart().sql("CREATE DATABASE plain")
    server.sql("CREATE EXTENSION snowflake VERSION '1.0.0'", dbname="plain")

    def rate(dbname):
        server.sql("DROP TABLE IF EXISTS t; CREATE TABLE t (id bigint PRIMARY KEY "
                   "DEFAULT snowflake_nextval(), n int)", dbname=dbname)
        return pgbench(server, "INSERT INTO t (n) VALUES (1)", "-c2", "-t4000", dbname=dbname)

    rates = race({dbname: partial(rate, dbname) for dbname in ["postgres", "plain"]}, 61)
    report.target("Single-row inserts: % lost to `lastval()`", 100 - 100 * rates["postgres"] / rates["plain"],
                  most=3)


def rare_inserts(server, report, keys):
    db = server.connect()
    tables = make_tables(db, keys)

    def latency(name):
        time.sleep(2 / len(keys))
        return timed(db.execute, f"INSERT INTO {tables[name]} (n) VALUES (1)") * 1e6

    results = {name: [] for name in keys}
    for _ in range(31):  # always in the same order, so that each has its 2 s
        for name in keys:
            results[name].append(latency(name))
    report.table("rare-inserts", {"µs": {n: statistics.median(v) for n, v in results.items()}})


def first_inserts(server, report, keys):
    tables = make_tables(server.connect(), keys)

    def latency(name):
        with server.open() as db:
            return timed(db.execute, f"INSERT INTO {tables[name]} (n) VALUES (1)") * 1e6

    columns = {}
    for title, libraries in [("loaded on demand", ""), ("preloaded", "snowflake")]:
        server.configure(shared_preload_libraries=libraries)
        server.restart()
        columns[title] = race({name: partial(latency, name) for name in keys}, 101)
    report.table("first-inserts", columns, "µs")
