"""The package is replaced under a running 1.2.0 server, and no insert fails."""
import itertools
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

from harness.cluster import INSTALL, Refused
from harness.process import WORK, need, new_directory, run, wait_for

TABLES = """CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_id(), n int);
            CREATE TABLE t53 (id bigint PRIMARY KEY DEFAULT snowflake53_id(), n int)"""


class Installation:
    """A private PostgreSQL with snowflake 1.2.0, whose files a test may replace."""

    def __init__(self):
        need("1.2.0")
        self.prefix = new_directory()
        run("cp", "-a", *(WORK / "released-1.2.0" / name for name in ("usr", "bin")), self.prefix)
        (self.library,) = self.prefix.glob("usr/lib/postgresql/*/lib/snowflake.so")

    def install(self, build=INSTALL):
        pg_config = "/" / (self.prefix / "bin").readlink() / "pg_config"
        run("make", "-C", WORK / build / "build", "install", "REGISTRY=no", f"PG_CONFIG={pg_config}",
            f"DESTDIR={self.prefix}")

    def destroy(self):
        shutil.rmtree(self.prefix)


@pytest.fixture
def installation(keep):
    return keep(Installation())


def has_replaced_library(session):
    return "snowflake.so (deleted)" in Path(f"/proc/{session.info.backend_pid}/maps").read_text()


def insert_rows(session):
    """Inserts in each way that has its own code path, and returns the IDs as 64-bit ones."""
    ids = session.column("INSERT INTO t (n) SELECT generate_series(1, 40) RETURNING id")
    ids += session.column("INSERT INTO t53 DEFAULT VALUES RETURNING snowflake53_expand(id)")
    with session.cursor().copy("COPY t (n) FROM STDIN") as stream:
        stream.write(b"1\n" * 40)
    ids += session.column("SELECT lastval()")
    return ids + session.value("SELECT snowflake_batch(5000)")


class Load:
    """Writers on long-lived connections and on new ones, which check the order of their IDs."""

    def __init__(self, server, pool, sessions):
        self.server, self.stopped, self.ids = server, threading.Event(), []
        self.greatest_id, self.lock = 0, threading.Lock()
        self.round_counts = [0] * len(sessions)
        self.writers = [pool.submit(self.write, *writer) for writer in enumerate(sessions)]

    def write(self, index, session):
        while not self.stopped.is_set():
            earlier_id = self.greatest_id
            if session:
                ids = insert_rows(session)
            else:
                with self.server.open() as new_session:
                    ids = insert_rows(new_session)
            assert all(one < other for one, other in itertools.pairwise([earlier_id, *ids]))
            with self.lock:
                self.ids += ids
                self.greatest_id = max(self.greatest_id, ids[-1])
            self.round_counts[index] += 1

    def wait_for_new_high_water_mark(self):
        """Also waits until each writer has made progress, and raises the error of any that failed."""
        counts, mark = list(self.round_counts), self.server.status("mark")

        def has_progressed():
            for writer in self.writers:
                if writer.done():
                    writer.result()
            return self.server.status("mark") != mark and all(
                now > before + 3 for now, before in zip(self.round_counts, counts))
        wait_for(has_progressed)


@pytest.mark.slow
@pytest.mark.parametrize("node_id", ["1", "testhost=4-7"])
def test_old_and_new_connections_generate_side_by_side(installation, start, node_id):
    server = start(install=installation.prefix, snowflake_node_id=node_id, lock_timeout="1s")
    server.sql(TABLES)
    old_sessions = [server.connect() for _ in range(2)]
    for session in old_sessions:
        session.next_id()

    with ThreadPoolExecutor() as pool:
        load = Load(server, pool, [*old_sessions, None, None])
        try:
            load.wait_for_new_high_water_mark()
            installation.install()
            load.wait_for_new_high_water_mark()
            server.sql("ALTER EXTENSION snowflake UPDATE")
            server.reload()
            load.wait_for_new_high_water_mark()
        finally:
            load.stopped.set()
        for writer in load.writers:
            writer.result()

    new_session = server.connect()
    assert new_session.status("problem") is old_sessions[0].status("problem") is None
    assert [has_replaced_library(session) for session in [*old_sessions, new_session]] == [True, True, False]
    assert len(set(load.ids)) == len(load.ids)
    assert min(insert_rows(server.restart().connect())) > load.greatest_id
    assert server.value("SELECT extversion FROM pg_extension WHERE extname = 'snowflake'") == "1.3.0"


def test_make_install_never_leaves_a_missing_or_partial_library(installation):
    installation.install()
    sizes = set()
    with ThreadPoolExecutor() as pool:
        installs = pool.submit(lambda: [installation.install() for _ in range(10)])
        while not installs.done():
            sizes.add(installation.library.stat().st_size)
        installs.result()
    assert len(sizes) == 1


@pytest.mark.parametrize("preload", ["", "snowflake"])
def test_an_update_with_the_old_library_fails_with_advice(installation, start, preload):
    server = start(install=installation.prefix, shared_preload_libraries=preload)
    session = server.connect()
    id = session.next_id()
    installation.install()
    with pytest.raises(Refused, match="(?s)older than 1.3.0.*new connection.*restart"):
        session.execute("ALTER EXTENSION snowflake UPDATE")
    assert id < session.next_id() < server.next_id()
    (server.restart() if preload else server).sql("ALTER EXTENSION snowflake UPDATE")


def test_a_downgrade_before_the_update_needs_no_restart(installation, start):
    server = start(install=installation.prefix)
    installation.install()
    new_session = server.restart().connect()  # the new library creates the shared memory
    ids = [new_session.next_id()]
    old_library = WORK / "released-1.2.0" / installation.library.relative_to(installation.prefix)
    Path(shutil.copy(old_library, installation.prefix)).rename(installation.library)
    ids += [server.next_id(), new_session.next_id(), server.restart().next_id()]
    assert ids == sorted(set(ids))


def test_the_status_reports_shared_memory_of_a_release_before_1_2_0(installation, start, keep):
    need("1.1.0")
    installation.install("released-1.1.0")
    primary = start(install=installation.prefix)
    standby = keep(primary.backup("-R")).start()
    assert standby.status("problem") is None
    installation.install()
    for server in primary, standby:
        assert "another version of the snowflake library" in server.status("problem")
        if server is standby:
            standby.promote()
        with pytest.raises(psycopg.Error, match="another version of the snowflake library"):
            server.next_id()
        assert server.restart().status("problem") is None
