"""Promises 4 and 5: a bad clock blocks nobody, and poisons nothing."""
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness.cluster import HOUR, YEAR, WrongClock, assert_true_time
from harness.process import wait_for

pytestmark = [pytest.mark.every_version, pytest.mark.sanitized]


@pytest.mark.parametrize("step", [5, HOUR])
def test_ids_go_on_when_the_clock_steps_back(any_server, step):
    session = any_server.connect()
    first = session.next_id()
    any_server.set_clock(-step)
    ids = session.column("SELECT snowflake_nextval() FROM generate_series(1, 20000)")
    assert [first] + ids == sorted({first, *ids})
    assert 0 < session.status("clock_lead_seconds") < step + 1
    assert any_server.log().count("ahead of the system clock") == 1

    any_server.set_clock()
    wait_for(lambda: session.status("clock_lead_seconds") == 0)
    assert_true_time(session)


def test_ids_go_on_while_the_clock_stands_still(any_server):
    session = any_server.connect()
    any_server.set_clock(frozen=True)
    ids = session.column("SELECT snowflake_nextval() FROM generate_series(1, 30000)")
    ids += session.value("SELECT snowflake_batch(30000)")
    assert ids == sorted(set(ids))
    assert session.status("clock_lead_seconds") > 0.01


def test_a_lead_past_the_limit_is_refused_until_the_limit_is_raised(server, db):
    first = db.next_id()
    server.set_clock(-25 * HOUR)
    with pytest.raises(WrongClock, match="max_clock_lead"):
        db.next_id()
    server.reload(snowflake_max_clock_lead="2d")
    assert db.next_id() > first


@pytest.mark.parametrize("used_before", [True, False])
@pytest.mark.parametrize("offset, message", [(30 * YEAR, "leapt"), (-30 * YEAR, "after the system"),
                                             (100 * YEAR, "past the end")])
def test_a_wild_clock_is_refused_and_changes_nothing(any_server, offset, message, used_before):
    session = any_server.connect()
    if used_before:
        session.next_id()
    mark = session.status("mark")
    any_server.set_clock(offset)
    for call in ["snowflake_nextval()", "snowflake_batch(5)", "snowflake_series(5)"]:
        with pytest.raises(psycopg.Error, match=message):
            session.execute("SELECT " + call)
    any_server.set_clock()
    assert session.status("mark") == mark
    assert_true_time(session)


def test_a_leap_that_is_corrected_during_the_call_changes_nothing(server, db):
    caller = server.connect()
    with ThreadPoolExecutor() as pool:
        db.execute("BEGIN; ALTER SEQUENCE snowflake_private.mark OWNER TO postgres")  # locks it
        server.set_clock(30 * YEAR)
        call = pool.submit(caller.next_id)
        wait_for(lambda: db.value("SELECT count(*) FROM pg_locks WHERE NOT granted"))
        server.set_clock()
        db.execute("COMMIT")
        assert isinstance(call.exception(), WrongClock)
    assert_true_time(server.restart().connect())


def test_a_server_that_starts_in_1970_works_once_the_clock_is_set(server):
    server.stop()
    server.set_clock(-50 * YEAR)
    session = server.start().connect()
    with pytest.raises(psycopg.Error, match="after the system clock"):
        session.next_id()
    server.set_clock()
    assert_true_time(session)


def test_advance_is_durable_and_bounded(server, db):
    target = db.value("SELECT snowflake_compose(now() + '1 hour', 1023, 4095)")
    with pytest.raises(WrongClock, match="max_clock_lead"):
        db.execute("SELECT snowflake_advance(snowflake_min_id(now() + '2 days'))")
    assert_true_time(db)
    db.execute("SELECT snowflake_advance(%s)", [target])
    assert server.restart(immediate=True).next_id() > target


def test_skips_cause_no_waits_while_ids_are_ahead(server, db):
    db.next_id()
    server.set_clock(-60)
    db.execute("SELECT pg_sleep(0.003)")
    db.execute("SELECT snowflake_nextval(), pg_sleep(0.0015) FROM generate_series(1, 500)")
    assert db.status("waits") == 0
