"""snowflake_reset() never guesses which node IDs stamped ahead."""
import pytest

from harness.cluster import HOUR, Refused, RestoredAhead, WrongClock, assert_true_time, node_of

pytestmark = [pytest.mark.every_version, pytest.mark.sanitized]
MONTH = 30 * 24 * HOUR


@pytest.mark.parametrize("restart", [False, True])
def test_it_returns_the_whole_server_to_the_clock_on_other_node_ids(server, restart):
    server.add_database("other")
    server.set_clock(MONTH)
    future = server.next_id("other")
    server.set_clock(MONTH + 60)
    assert server.next_id() > future
    server.set_clock()
    if restart:
        server.restart()
    session = server.connect()
    with pytest.raises(WrongClock, match="snowflake_reset"):
        session.next_id()
    with pytest.raises(Refused, match="same node IDs"):
        session.execute("SELECT snowflake_reset()")

    server.reload(snowflake_node_id=2)
    session.execute("SELECT snowflake_reset()")
    server.sql("SELECT snowflake_reset()", dbname="other")
    assert_true_time(session)
    assert_true_time(server.connect("other"))
    assert_true_time(server.restart(immediate=True).connect())


def test_other_databases_need_no_reset_of_their_own(server):
    other = server.add_database("other")
    server.set_clock(MONTH)
    other.next_id()
    server.set_clock(MONTH + 60)
    server.next_id()
    server.set_clock()
    server.reload(snowflake_node_id=2)
    server.sql("SELECT snowflake_reset()")
    assert_true_time(other)


def test_only_the_nodes_that_stamped_ahead_retire_and_only_until_their_time(start):
    server = start(snowflake_node_id="0-1023")
    server.next_id()
    server.set_clock(MONTH)
    for node in (0, 1023):
        server.reload(snowflake_node_id=node)
        server.next_id()
    server.set_clock()
    server.reload(snowflake_node_id=500)
    server.sql("SELECT snowflake_reset()")
    assert_true_time(server.connect())

    for restart in (False, True):
        server.reload(snowflake_node_id="1020-1023")
        if restart:
            server.restart(immediate=True)
        with pytest.raises(Refused, match="retired node IDs 1023"):
            server.next_id()
        assert "retired" in server.status("problem")
    server.set_clock(MONTH + 60)
    assert node_of(server.next_id()) == 1020


@pytest.mark.parametrize("advanced", [False, True])
def test_after_a_restore_the_operator_must_name_the_nodes(start, advanced):
    source, target = start(snowflake_node_id=1), start(snowflake_node_id=2)
    source.set_clock(HOUR)
    source.sql("CREATE TABLE t AS SELECT snowflake_nextval() id")
    target.psql(source.dump())
    if advanced:
        target.sql("SELECT snowflake_advance(id) FROM t")
    for node in (1, 2):
        target.reload(snowflake_node_id=node)
        with pytest.raises(Refused, match="cannot tell which node IDs"):
            target.sql("SELECT snowflake_reset()")

    target.sql("SELECT snowflake_reset(' 1, 7-9 ')")
    assert_true_time(target.connect())
    target.reload(snowflake_node_id=1)
    with pytest.raises(Refused, match="retired"):
        target.next_id()


def test_a_dump_from_elsewhere_is_not_taken_for_an_abandoned_mark(start):
    source, server = start(snowflake_node_id=3), start()
    server.set_clock(MONTH)
    server.next_id()
    server.set_clock()
    server.reload(snowflake_node_id=3)
    server.sql("SELECT snowflake_reset()")

    source.set_clock(HOUR)
    source.next_id()
    server.psql(source.dump())
    with pytest.raises(RestoredAhead):
        server.next_id()
    with pytest.raises(Refused, match="cannot tell"):
        server.sql("SELECT snowflake_reset()")


def test_a_reset_that_is_not_needed_changes_nothing(server, db):
    id = db.next_id()
    db.execute("SELECT snowflake_reset()")
    assert db.next_id() > id
    assert_true_time(db)
