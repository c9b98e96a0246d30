"""Times the extension beside its alternatives. Run it through scripts/bench."""
import argparse
import os
import re
from pathlib import Path

from bench import bits53, bulk, keys, partitions, queries, reading, recovery, registry, rewrite
from bench.report import Report
from harness.cluster import Cluster

SECTIONS = {section.__name__: section for section in [
    keys.calls, keys.bulk_inserts, keys.replicated, keys.large_index, keys.single_inserts, keys.lastval,
    keys.rare_inserts, keys.first_inserts, recovery.recovery, bulk.bulk, bulk.wire, bulk.fairness,
    bits53.bits53, reading.functions, queries.queries, queries.guarded_delete, queries.planning,
    rewrite.rewrite, reading.convert, partitions.partitions, registry.registry]}

parser = argparse.ArgumentParser(prog="scripts/bench [VERSION]", description=__doc__)
parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS), metavar="SECTION",
                    help=f"from: {', '.join(SECTIONS)}; the docs are then left as they are")
parser.add_argument("--expression", action="append", default=[], metavar="SQL",
                    help="another way to make a key; the docs are then left as they are")
parser.add_argument("--setup", metavar="SQL", default="", help="what that expression needs")
options = parser.parse_args()

report = Report()
for name in options.only:
    server = Cluster(real_clock=True, snowflake_node_id="0-15", fsync="on", shared_buffers="1GB",
                     max_wal_size="4GB", min_wal_size="1GB", wal_writer_delay=None,
                     max_parallel_workers_per_gather=0)
    try:
        # The tests' small WAL segments would make each new one's flush count.
        server.offline_tool("pg_resetwal", "--wal-segsize=16", server.data)
        db = server.start().connect()
        db.execute(f"CREATE EXTENSION snowflake; {keys.SCHEMA}; {options.setup}")
        version = db.value("SHOW server_version").split()[0]
        SECTIONS[name](server, report, keys.generators(db, options.expression))
    finally:
        server.destroy()

processor = re.search(r"model name\s*: (.*)|$", Path("/proc/cpuinfo").read_text())[1]
report.add("machine", f"PostgreSQL {version} on Linux, {os.cpu_count()} cores of {processor}.")
report.finish()
if options.only == list(SECTIONS) and not options.expression:
    report.write()
