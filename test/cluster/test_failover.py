"""An old and a new primary that share their node IDs repeat no ID, at any rate."""
import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.cluster import HOUR, assert_true_time
from harness.copies import FULL, HALF, copied, halves_used, place_of, promoted
from harness.process import wait_for

NOTICES = "this server may have a standby", "this server is a copy"


def copy_rows(server):
    with server.open() as session:
        session.execute("CREATE TABLE loaded (id bigint DEFAULT snowflake_id(), n int)")
        with session.cursor().copy("COPY loaded (n) FROM STDIN") as stream:
            stream.write(b"1\n" * 100_000)
        return session.value("SELECT array_agg(id) FROM loaded")


@pytest.mark.every_version
@pytest.mark.parametrize("nodes", [(1, 1), (4, 6)], ids=str)
def test_a_split_brain_with_both_sides_saturated(start, keep, nodes):
    old = start(snowflake_node_id="%d-%d" % nodes)
    new = keep(promoted(old))
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(halves_used, [old, new], [nodes] * 2)) == ["lower", "upper"]
        ours, theirs = pool.map(copy_rows, [old, new])
    assert max(place_of(id, nodes) for id in ours) < 0.5 <= min(place_of(id, nodes) for id in theirs)
    assert [[server.log().count(notice) for notice in NOTICES] for server in (old, new)] == [[1, 0], [0, 1]]
    assert (old.status("problem"), new.status("problem")) == (None, None)
    assert_true_time(new.connect())

    assert halves_used(old.restart(immediate=True), nodes) == "lower"
    assert halves_used(new.restart(immediate=True), nodes) == "upper"


def test_a_synchronous_standby_that_was_down_and_has_a_slower_clock(server, keep):
    standby = keep(server.backup("-R"))
    server.reload(synchronous_standby_names="*")
    runs = server.restart().sql("SELECT * FROM snowflake_ranges(100000)")
    server.stop(immediate=True)
    standby.stop_clock_at(((runs[0][0] >> 22) + 1_672_531_200_000) * 10 ** 6)
    standby.start().promote()
    later = standby.sql("SELECT * FROM snowflake_ranges(100000)")
    assert later[0][0] < runs[-1][1]  # it did stamp the same milliseconds
    assert all(one[1] < other[0] for one, other in itertools.pairwise(sorted(runs + later)))


def wait_until_streaming(server):
    wait_for(lambda: server.value("SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'"))


def streamed(server, keep):
    """Makes a standby with no slot and no base backup. Returns it once it streams."""
    standby = keep(copied(server, primary_conninfo=server.dsn()))
    (standby.data / "standby.signal").touch()
    standby.start()
    wait_until_streaming(server)
    return standby


def without_senders(server):
    wait_for(lambda: not server.value("SELECT count(*) FROM pg_stat_replication"))
    return server


def sent_wal(server, keep):
    streamed(server, keep).stop()
    without_senders(server)


def took_a_backup_and_restarted(server, keep):
    keep(server.backup("-R"))
    server.restart()


def with_setting(**settings):
    def give(server, keep):
        server.configure(**settings)
        server.restart()
        return lambda: server.configure(**dict.fromkeys(settings)) or server.restart()
    return give


def has_a_slot(server, keep):
    server.sql("SELECT pg_create_physical_replication_slot('s')")
    return lambda: server.sql("SELECT pg_drop_replication_slot('s')")


# Each gives the server one sign. One that lasts returns the way to remove it.
SIGNS = dict(sent_wal=sent_wal, backup=took_a_backup_and_restarted, slot=has_a_slot,
             streaming=lambda server, keep: streamed(server, keep).stop,
             archive=with_setting(archive_mode="on"),
             synchronous=with_setting(synchronous_standby_names="*"))


@pytest.mark.every_version
@pytest.mark.parametrize("sign", SIGNS)
def test_each_sign_of_a_standby_counts_until_it_is_gone_and_the_server_claims(server, keep, sign):
    remove = SIGNS[sign](server, keep)
    assert halves_used(server) == "lower"
    if remove:
        server.sql("SELECT snowflake_claim()")
        assert halves_used(server) == "lower"
        remove()
    assert without_senders(server).status("capacity_per_second") == HALF
    server.sql("SELECT snowflake_claim()")
    assert halves_used(server) == "both"


@pytest.mark.parametrize("noticed_by", ["SELECT snowflake_id()", "TABLE snowflake_status"])
def test_a_standby_is_remembered_after_a_restart(server, keep, noticed_by):
    sent_wal(server, keep)
    server.sql(noticed_by)
    assert halves_used(server.restart(immediate=True)) == "lower"


def test_the_generator_halves_as_soon_as_the_status_says_so(server):
    server.set_clock(frozen=True)  # so that the mark never passes
    db = server.connect()
    db.next_id()
    has_a_slot(server, None)
    assert server.status("capacity_per_second") == HALF
    assert max(place_of(id) for id in db.value("SELECT snowflake_batch(10000)")) < 0.5


def test_a_server_that_was_never_replicated_keeps_everything(server):
    assert halves_used(server) == halves_used(server.restart()) == "both"
    assert halves_used(server.restart(immediate=True)) == "both"
    assert not any(notice in server.log() for notice in NOTICES)


@pytest.mark.parametrize("between", ["SELECT snowflake_id()", "SELECT", "SELECT snowflake_advance(1)"])
def test_the_halves_alternate_even_if_a_primary_made_no_id(server, keep, between):
    second = keep(promoted(server))
    second.sql(between)
    third = keep(promoted(second))
    assert (halves_used(second), halves_used(third)) == ("upper", "lower")


@pytest.mark.parametrize("change", ["claim", "renumber", "widen"])
def test_a_standby_that_missed_a_change_still_takes_the_other_half(server, keep, change):
    old = keep(promoted(server))
    old.next_id()
    nodes = dict(claim=(1, 1), renumber=(5, 5), widen=(0, 2))[change]
    new = keep(old.backup("-R", snowflake_node_id="%d-%d" % nodes))
    old.reload(snowflake_node_id="%d-%d" % nodes)
    if change == "claim":
        old.sql("SELECT pg_create_physical_replication_slot('s'), snowflake_claim()")
        assert not old.status("is_copy")
    assert halves_used(old, nodes) == "upper"
    old.stop()
    new.set_clock(-HOUR)
    new.start().promote()
    assert halves_used(new, nodes) == "lower"


def test_a_claim_leaves_a_new_primary_in_its_half_while_a_standby_streams(server, keep):
    new = keep(promoted(server))
    keep(new.backup("-R")).start()
    wait_until_streaming(new)
    new.sql("SELECT snowflake_claim()")
    assert (halves_used(new), new.status("is_copy")) == ("upper", False)


def test_servers_that_have_no_mark_yet_as_after_pg_upgrade(server, keep):
    server.stop()
    (server.data / "global/16383").unlink()
    new = keep(promoted(server.start()))
    assert (halves_used(server), halves_used(new)) == ("lower", "upper")


def test_a_promoted_server_that_is_left_alone_can_claim_everything(server, keep):
    new = keep(promoted(server, snowflake_node_id=2))
    assert (halves_used(new, (2, 2)), new.status("is_copy")) == ("upper", False)
    new.sql("SELECT snowflake_claim()")
    assert halves_used(new, (2, 2)) == halves_used(new.restart(), (2, 2)) == "both"


def test_alter_system_and_pg_rewind_leave_both_with_one_node_id_and_no_repeat(start, keep):
    old = start(snowflake_node_id=None)
    new = keep(old.backup("-R")).start()
    for server, node in [(old, 11), (new, 12)]:
        server.psql(f"LOAD 'snowflake'; ALTER SYSTEM SET snowflake.node_id = {node}")
        server.reload()
    old.next_id()
    new.wait_for_replay(old)
    new.promote()
    old.sql("CREATE TABLE t AS SELECT snowflake_id()")
    old.stop()
    new.next_id()
    old.rewind_to_follow(new).promote()
    assert (halves_used(new, (12, 12)), halves_used(old, (12, 12))) == ("upper", "lower")


@pytest.mark.parametrize("setting", ["1", "db*=0-63"])
def test_a_second_promotion_of_the_same_server_is_separated_only_by_a_host_list(start, keep, setting):
    """Patroni restarts a crashed primary as a standby, and promotes it."""
    old = start(host="db1", snowflake_node_id=setting)
    new = keep(promoted(old, host="db2"))
    new.next_id()
    new.stop(immediate=True)
    (new.data / "standby.signal").touch()
    (new.data / "postgresql.auto.conf").write_text("")
    new.start().promote()
    if setting == "1":
        assert halves_used(old) == halves_used(new) == "lower"
    else:
        assert halves_used(old) == halves_used(new, (2, 2)) == "both"


def test_a_host_list_frees_a_primary_at_once(server, keep):
    keep(server.backup("-R", snowflake_node_id=2)).start()
    assert halves_used(server) == "lower"
    server.reload(snowflake_node_id="testhost=1")
    assert halves_used(server) == "both"
    server.reload(snowflake_node_id=1)
    assert halves_used(server) == "lower"


def test_a_listed_server_that_promotes_itself_is_no_copy_but_its_namesake_is(start, keep):
    server = start(snowflake_node_id="testhost=1")
    backup = keep(server.backup("-R"))
    server.stop()
    (server.data / "standby.signal").touch()
    (server.data / "PG_VERSION").chmod(0o400)
    server.start().promote()
    assert (server.status("capacity_per_second"), server.status("is_copy")) == (FULL, False)

    server.restore(backup).start().promote()
    assert (halves_used(server), server.status("is_copy")) == ("upper", True)
