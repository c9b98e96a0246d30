"""Memory stays flat, and shared memory is neither lost nor run out of."""
from pathlib import Path

import psycopg
import pytest

from harness.process import wait_for


@pytest.mark.parametrize("query, count", [
    ("SELECT count(snowflake_nextval()) FROM (SELECT generate_series(1, {})) g", 100_000_000),
    ("SELECT count(*) FROM (SELECT snowflake_series({})) s", 100_000_000),
    ("""DO $$BEGIN FOR n IN 1..{} LOOP BEGIN
            EXECUTE 'SELECT snowflake_encrypt(id, sha256(''''::bytea)) FROM unnest($1) id'
            USING ARRAY[1, -1]::bigint[];
        EXCEPTION WHEN invalid_parameter_value THEN END; END LOOP; END$$""", 30_000),
], ids=["nextval", "series", "failing_encrypt"])
def test_memory_is_flat(start, query, count):
    session = start(snowflake_node_id="0-63", real_clock=True).connect()
    session.execute(query.format(1000))
    before = session.peak_kb()
    session.execute(query.format(count))
    assert session.peak_kb() - before < 4096


@pytest.mark.slow
def test_no_entry_is_lost_after_ten_thousand_connections(server, db):
    script = server.home / "script.sql"
    script.write_text("SELECT snowflake_nextval()")
    server.tool("pgbench", "-n", "--connect", "-c2", "-j2", "-t5000", "-f", script)
    assert db.status("ids_issued") == 10_000
    wait_for(lambda: db.rows("TABLE snowflake_backends") == [])
    sessions = [server.connect() for _ in range(30)]
    ids = {(session.info.backend_pid, session.next_id()) for session in sessions}
    assert set(db.rows("SELECT pid, last_id FROM snowflake_backends")) == ids


@pytest.mark.every_version
@pytest.mark.parametrize("preload", ["", "snowflake"])
def test_five_thousand_connections_take_little_shared_memory(start, preload):
    session = start(max_connections=5000, shared_preload_libraries=preload).connect()

    def segments():
        lines = Path(f"/proc/{session.info.backend_pid}/maps").read_text().splitlines()
        return {Path(line.split()[-1]) for line in lines if "/PostgreSQL." in line}

    before = segments()
    assert session.next_id() > 0
    (segment,) = segments() - before
    assert segment.stat().st_size <= 128 * 5000


@pytest.mark.every_version
def test_the_first_id_after_the_lock_table_overflowed(server):
    with pytest.raises(psycopg.errors.OutOfMemory):
        server.sql("SELECT count(pg_advisory_xact_lock(n)) FROM generate_series(1, 1000000) n")
    assert server.next_id() > 0
