"""Runs PostgreSQL's regression suite, and then tries the converter on the database that it leaves."""
import argparse
import subprocess
import sys

from convert_oracle import check_database
from harness.cluster import Cluster
from harness.process import UNPRIVILEGED

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("suite", help="the folder src/test/regress of PostgreSQL's source, built")
parser.add_argument("--columns", type=int, help="converts only a sample of this many columns")
parser.add_argument("--seed", type=int, default=1, help="chooses the sample")
options = parser.parse_args()

suite = options.suite
server = Cluster(real_clock=True, shared_preload_libraries="snowflake", snowflake_node_id=1,
                 max_connections=100, max_prepared_transactions=2, shared_buffers=None, autovacuum=None,
                 wal_writer_delay=None, jit=None)
try:
    result = subprocess.run(
        [*UNPRIVILEGED, f"{suite}/pg_regress", f"--bindir={server.bin}", f"--inputdir={suite}",
         f"--dlpath={suite}", f"--schedule={suite}/parallel_schedule"],
        cwd=server.start().home, env=server.client_environment())
    if result.returncode:
        print((server.home / "regression.diffs").read_text())
    sys.exit(result.returncode or check_database(server, "regression", options.columns, options.seed) > 0)
finally:
    server.destroy()
