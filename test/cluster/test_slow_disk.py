"""Slow WAL flushes fail no insert, and do not delay the first insert after a restart or promotion."""
import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness.cluster import time_of
from harness.process import wait_for

pytestmark = [pytest.mark.every_version, pytest.mark.sanitized]
LOCK_COUNT = "SELECT count(*) FROM pg_locks WHERE locktype = 'extend' AND granted = %s"
LONG_WAITER_COUNT = """SELECT count(*) FROM pg_locks
                       WHERE locktype = 'extend' AND waitstart < clock_timestamp() - interval '300 ms'"""


@contextlib.contextmanager
def block_flush(server):
    """Yields a thread pool, while a call holds the high-water mark's lock and cannot finish its flush."""
    monitor, holder = server.connect(), server.connect()
    monitor.value(LOCK_COUNT, True)
    server.set_clock(10, flush_seconds=-1)
    with ThreadPoolExecutor() as pool:
        try:
            pool.submit(holder.next_id)
            wait_for(lambda: monitor.value(LOCK_COUNT, True))
            yield pool
        finally:
            server.set_clock(10)


def assert_lock_timeout_applies(server, session):
    server.connect().execute("SELECT pg_advisory_lock(1)")
    with pytest.raises(psycopg.errors.LockNotAvailable):
        session.execute("SET statement_timeout = '30s'; SELECT pg_advisory_lock(1)")


def test_lock_timeout_does_not_apply_to_the_high_water_mark(start):
    server = start(fsync="on", synchronous_commit="off", lock_timeout="50ms")
    session, monitor = server.connect(), server.connect()
    session.execute("CREATE TABLE t (id bigint DEFAULT snowflake_id())")
    with block_flush(server) as pool:
        insert = pool.submit(session.value, "INSERT INTO t DEFAULT VALUES RETURNING id")
        wait_for(lambda: insert.done() or monitor.value(LONG_WAITER_COUNT))
        assert not insert.done()
    assert insert.result() > 0
    assert_lock_timeout_applies(server, session)


def test_a_wait_for_the_high_water_mark_can_be_cancelled_and_restores_lock_timeout(start):
    server = start(fsync="on", lock_timeout="50ms")
    session, monitor = server.connect(), server.connect()
    with block_flush(server) as pool:
        call = pool.submit(session.next_id)
        wait_for(lambda: monitor.value(LOCK_COUNT, False))
        session.cancel()
        assert isinstance(call.exception(), psycopg.errors.QueryCanceled)
    assert_lock_timeout_applies(server, session)


@pytest.fixture(params=["restart", "promotion"])
def recovered(request, server, keep):
    """A server that has just recovered a high-water mark that a slow flush set 4 s ahead."""
    standby = keep(server.backup("-R")).start()
    server.reload(fsync="on")
    server.set_clock(10, flush_seconds=1.5)
    server.next_id()
    server.set_clock(300)
    server.next_id()
    if request.param == "restart":
        return server.restart()
    standby.wait_for_replay(server)
    standby.promote()
    return standby


def test_the_first_call_after_slow_flushes_runs_ahead_without_waiting(recovered):
    session, monitor = recovered.connect(), recovered.connect()
    mark = monitor.status("mark")
    recovered.stop_clock_at(int((mark.timestamp() - 3.9) * 1e9))
    assert monitor.status("problem") is None and monitor.status("clock_lead_seconds") > 3
    with ThreadPoolExecutor() as pool:
        call = pool.submit(session.next_id)
        while not call.done():
            assert not monitor.value("SELECT count(*) FROM pg_stat_activity "
                                     "WHERE wait_event_type = 'Extension'")
    assert time_of(call.result()) > mark


def test_the_first_call_after_slow_flushes_waits_if_max_clock_lead_forbids_running_ahead(recovered):
    recovered.reload(snowflake_max_clock_lead="1s")
    session = recovered.connect()
    mark = session.status("mark")
    recovered.set_clock(mark.timestamp() - 3 - time.time())
    assert session.status("problem") is None
    id, clock = session.rows("SELECT snowflake_id(), clock_timestamp()")[0]
    assert mark < time_of(id) <= clock
