import os

import psycopg
import pytest

from harness.cluster import HOUR, Cluster
from harness.process import UNPRIVILEGED, run

OLDEST = os.environ.get("SNOWFLAKE_UPGRADE_FROM")


@pytest.mark.every_version
@pytest.mark.skipif(not OLDEST, reason="needs a second, older PostgreSQL")
def test_pg_upgrade_onto_a_slower_clock(start, keep):
    old = start(install=OLDEST)
    old.sql("CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval())")
    stored = old.value("INSERT INTO t DEFAULT VALUES RETURNING id")
    selected = old.next_id()
    old.stop()

    new = keep(Cluster(snowflake_node_id=1))
    new.set_clock(-HOUR)
    run(*UNPRIVILEGED, new.bin / "pg_upgrade", "--no-sync", "-Upostgres", "-b", old.bin, "-d",
        old.data, "-D", new.data, cwd=new.home, env=new.environment)
    db = new.start().connect()
    with pytest.raises(psycopg.Error, match="restored with a mark"):
        db.next_id()
    db.execute("SELECT snowflake_advance(max(id)) FROM t")
    assert db.value("INSERT INTO t DEFAULT VALUES RETURNING id") > selected
    assert db.value("SELECT min(id) FROM t WHERE snowflake_timestamp(id) > '2024-1-1'") == stored
