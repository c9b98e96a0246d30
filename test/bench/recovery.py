"""The first insert after a restart or a promotion."""
import contextlib
import statistics
import time

from bench.keys import OURS, SERIAL, make_tables
from bench.report import timed
from harness.cluster import Cluster

SLOW_FLUSH_SECONDS = 5


def time_first_inserts(keys, event, flush_seconds):
    """Returns each key's milliseconds. The flush before the last high-water mark takes flush_seconds."""
    with contextlib.ExitStack() as stack:
        primary = Cluster(snowflake_node_id=1, fsync="on")
        stack.callback(primary.destroy)
        session = primary.start().connect()
        session.execute("CREATE EXTENSION snowflake; CREATE SEQUENCE plain")
        tables = make_tables(session, {name: keys[name] for name in (SERIAL, OURS)})
        standby = primary.backup("-R")
        stack.callback(standby.destroy)
        standby.start()

        for seconds in flush_seconds, 0:
            time.sleep(max(0, session.status("mark").timestamp() - time.time()) + 0.01)
            primary.set_clock(flush_seconds=seconds)
            session.next_id()
        assert session.status("mark").timestamp() - time.time() > 2 * flush_seconds
        standby.wait_for_replay(primary)
        if event == "promotion":
            standby.promote()
        session = (standby if event == "promotion" else primary.restart(immediate=True)).connect()
        return {name: timed(session.execute, f"INSERT INTO {table} (n) VALUES (1)") * 1000
                for name, table in tables.items()}


def recovery(server, report, keys):
    columns = {}
    for flush_seconds, title in (0, "fast flushes"), (SLOW_FLUSH_SECONDS, "slow flushes"):
        for event in "crash", "promotion":
            runs = [time_first_inserts(keys, event, flush_seconds) for _ in range(3)]
            columns[f"{event}, {title}"] = {name: statistics.median(run[name] for run in runs)
                                            for name in (OURS, SERIAL)}
    report.table("recovery", columns, "ms")
    report.target("First insert after a restart or promotion: seconds, worst of the four",
                  max(column[OURS] for column in columns.values()) / 1000, most=1.5)
