"""installed.py DIRECTORY VERSION: checks an install, on the data that an earlier one left there."""
import sys
from pathlib import Path

from harness.cluster import Cluster
from harness.process import run
from harness.stores import Etcd, registry_settings

data, version = Path(sys.argv[1]), sys.argv[2]
store = Etcd().start()
server = Cluster(copy_of=data if data.exists() else None, **registry_settings(store.url("/ids")))
try:
    server.start().psql("""CREATE EXTENSION IF NOT EXISTS snowflake; ALTER EXTENSION snowflake UPDATE;
                           CREATE TABLE IF NOT EXISTS t (id bigint DEFAULT snowflake_nextval())""")
    assert server.value("SELECT extversion FROM pg_extension WHERE extname = 'snowflake'") == version
    assert server.value("INSERT INTO t DEFAULT VALUES RETURNING id > ALL (TABLE t)")
    assert server.value("SELECT count(*) FROM t") == 1 + data.exists()
    server.stop()
    run("cp", "-aT", server.data, data)
    print(f"{version}, installed by dpkg, leases a node ID and generates.")
finally:
    server.destroy()
    store.destroy()
