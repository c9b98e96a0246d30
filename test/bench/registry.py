"""What leases cost: at start, on each call, and under a rising load."""
import contextlib
import time
from functools import partial
from pathlib import Path

from bench.keys import rows
from bench.report import race, timed
from harness.cluster import Cluster
from harness.stores import Etcd, ZooKeeper, registry_settings


def first_id_after_start(server):
    server.next_id()
    time.sleep(1)  # the mark of a server that was just used is waited out, registry or not
    server.stop()
    return timed(lambda: server.start().next_id())


def first_id_after_promotion(server):
    standby = server.backup("-R", real_clock=True)
    try:
        standby.start()
        time.sleep(1)
        return timed(lambda: (standby.promote(), standby.next_id()))
    finally:
        standby.stop()
        standby.destroy()


def processor_time(db):
    """Not the elapsed time, which on one node ID is mostly waiting."""
    def used():
        return int(Path(f"/proc/{db.info.backend_pid}/schedstat").read_text().split()[0])

    before = used()
    db.execute(f"SELECT count(snowflake_nextval()) FROM {rows(1_000_000)}")
    return used() - before


def seconds_to_ten_million(server):
    db, began = server.restart().connect(), time.perf_counter()
    while time.perf_counter() - began < 30 and timed(db.execute, "SELECT count(*) FROM "
                                                     "snowflake_ranges(1000000)") > 0.1:
        pass
    return time.perf_counter() - began


def registry(static, report, keys):
    static.reload(snowflake_node_id=1)
    columns = {}
    for kind, name in [(Etcd, "etcd"), (ZooKeeper, "ZooKeeper")]:
        with contextlib.ExitStack() as stack:
            store = kind()
            stack.callback(store.destroy)
            server = Cluster(real_clock=True, **registry_settings(store.start().url("/bench")))
            stack.callback(server.destroy)
            server.start().sql("CREATE EXTENSION snowflake")
            columns[name] = race({
                "first ID after start (s)": partial(first_id_after_start, server),
                "first ID after promotion (s)": partial(first_id_after_promotion, server)}, 3)
            columns[name] |= race({"from 4 to over 10 million a second (s)":
                                   partial(seconds_to_ten_million, server)}, 3)
            server.reload(snowflake_registry_max_nodes=1)
            leased, fixed = race({s: partial(processor_time, s.connect()) for s in (server, static)},
                                 15).values()
            columns[name]["processor time of a call against a static node ID"] = leased / fixed
    report.table("registry", columns)
    for row, most in zip(columns["etcd"], [1, 1, 5, 1.05]):
        report.target(f"Registry, the slower store: {row}", max(c[row] for c in columns.values()),
                      most=most)
