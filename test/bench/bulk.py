"""The bulk functions, in the server and over the wire."""
import array
import itertools
import statistics
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psycopg
from id_cache import IdCache

from bench.keys import pgbench
from bench.report import race, timed
from harness.process import free_port, wait_for

QUERIES = {
    "`snowflake_batch`": "cardinality(snowflake_batch({}))",
    "`snowflake_ranges`": "(SELECT count(*) FROM snowflake_ranges({}))",
    "`snowflake_series`": "(SELECT count(*) FROM (SELECT snowflake_series({})) s)",
    "`generate_series`": "(SELECT count(*) FROM (SELECT generate_series(1, {}::bigint)) s)",
}


def bulk(server, report, keys):
    db = server.connect()

    def millions(name, size, total):
        # A reference to the outer row keeps the call from being made only once.
        query = (f"SELECT sum({QUERIES[name].format(f'{size} + n * 0')}) "
                 f"FROM generate_series(1, {total // size}) n")
        return total / timed(db.execute, query) / 1e6

    server.reload(snowflake_node_id="0-63")
    columns = {f"{size:,}": race({name: partial(millions, name, size, 20_000_000) for name in QUERIES})
               for size in (100, 100_000, 10_000_000)}
    server.reload(snowflake_node_id=1)
    columns["100,000, one node ID"] = single = race(
        {name: partial(millions, name, 100_000, 2_000_000) for name in list(QUERIES)[:3]}, 3)
    report.table("bulk", columns, "IDs a call")

    large = columns["10,000,000"]
    report.target("`snowflake_batch(100000)`, 64 node IDs: million a second",
                  columns["100,000"]["`snowflake_batch`"], 200)
    report.target("The same on one node ID: % of the ceiling", single["`snowflake_batch`"] / 0.04096, 97)
    report.target("`snowflake_series`: time against `generate_series`",
                  large["`generate_series`"] / large["`snowflake_series`"], most=1.2)


def wire(server, report, keys):
    port = free_port()
    server.configure(listen_addresses="127.0.0.1", port=port, snowflake_node_id="0-63")
    server.restart()
    dsn = f"host=127.0.0.1 port={port} user=postgres"
    db = psycopg.connect(dsn, autocommit=True)

    def ranges(size):
        runs = db.execute("SELECT * FROM snowflake_ranges(%s)", [size])
        return list(itertools.chain.from_iterable(range(first, last + 1) for first, last in runs))

    def batch_bytes(size):
        result = db.execute("SELECT snowflake_batch(%s)", [size], binary=True).pgresult
        words = array.array("I", result.get_value(0, 0))
        del words[:5], words[::3]  # the array's header, and each element's length
        ids = array.array("q", words.tobytes())
        ids.byteswap()
        return ids

    def batch_list(size):
        return db.execute("SELECT snowflake_batch(%s)", [size], binary=True).fetchone()[0]

    def millions(fetch, size):
        repeats = 200 if size < 1000 else 5
        assert 0 < fetch(size)[0] < fetch(size)[size - 1]
        return size * repeats / timed(lambda: [len(fetch(size)) for _ in range(repeats)]) / 1e6

    with db, IdCache([dsn]) as cache:
        ways = {"`snowflake_ranges`, expanded into a list": ranges,
                "`snowflake_batch`, binary, into an `array`": batch_bytes,
                "`snowflake_batch`, into a list by psycopg": batch_list,
                "the example cache, one ID a call": lambda n: [cache.next_id() for _ in range(n)]}
        columns = {f"{size:,}": race({name: partial(millions, way, size) for name, way in ways.items()}, 5)
                   for size in (100, 100_000)}
    report.table("wire", columns, "IDs a call")
    report.target("Delivered to Python: million a second", max(columns["100,000"].values()), 20)


def fairness(server, report, keys):
    server.reload(snowflake_node_id=1)
    hog = server.connect()
    with ThreadPoolExecutor() as pool:
        pool.submit(hog.execute, "SELECT sum(cardinality(snowflake_batch(100000))) "
                                 "FROM generate_series(1, 100000)")
        try:
            wait_for(lambda: server.value("SELECT waits FROM snowflake_status"))
            pgbench(server, "SELECT snowflake_nextval()", "-T5", "--rate=2000", "--log", cwd=server.home)
        finally:
            hog.cancel()
    (log,) = server.home.glob("pgbench_log.*")
    # Each line has the time since the call was due, and how late pgbench was in sending it.
    latencies = [(int(fields[2]) - int(fields[6])) / 1000
                 for fields in map(str.split, log.read_text().splitlines())]
    report.target("A call beside a saturating batch: p99 in ms",
                  statistics.quantiles(latencies, n=100)[98], most=2)
