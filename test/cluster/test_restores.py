"""A restore in another place refuses to use its source's node IDs. Nothing else is taken for one."""
import re

import pytest

from harness.cluster import Cluster, Refused, node_of
from harness.copies import archive_all, copied, halves_used, promoted, recover
from harness.process import TOOLS, UNPRIVILEGED, give_away, need, run, wait_for

RECOVERY = dict(plain=None, to_the_end=dict(restore_command="false"),
                to_a_target=dict(restore_command="false", recovery_target="immediate",
                                 recovery_target_action="promote"))


def start_restored(server, kind):
    server.configure(**RECOVERY[kind] or {})
    return recover(server) if RECOVERY[kind] else server.start()


def assert_refuses(server):
    with pytest.raises(Refused, match="restored from a backup") as error:
        server.next_id()
    assert "restored from a backup" in server.status("problem")
    return error.value.diag.message_hint


def assert_goes_on(server, half="upper"):
    assert server.status("problem") is None
    assert halves_used(server) == half


@pytest.mark.every_version
@pytest.mark.parametrize("kind", RECOVERY)
def test_it_refuses_elsewhere_and_goes_on_in_place(server, keep, kind):
    server.next_id()
    backup = keep(server.backup())
    server.restore(backup)
    assert_refuses(start_restored(backup, kind))
    assert_refuses(backup.restart(immediate=True))
    assert_goes_on(start_restored(server, kind))


@pytest.mark.parametrize("noticed_by", ["SELECT snowflake_id()", "TABLE snowflake_status"])
def test_either_a_call_or_a_look_makes_the_refusal_outlast_a_restart(server, keep, noticed_by):
    restore = start_restored(keep(server.backup()), "to_the_end")
    restore.tool("psql", "-c", noticed_by, check=False)
    assert_refuses(restore.restart())


def test_a_recovery_target_shows_while_paused_and_after_a_restart_that_came_first(server, keep):
    restore = keep(server.backup(restore_command="false", recovery_target="immediate"))
    (restore.data / "recovery.signal").touch()
    restore.start()
    wait_for(lambda: restore.value("SELECT pg_is_wal_replay_paused()"))
    assert "restored from a backup" in restore.status("problem")
    restore.promote()
    assert_refuses(restore.restart())


@pytest.mark.parametrize("other", ["host", "port", "directory"])
def test_what_makes_another_place(server, keep, other):
    backup = keep(server.backup(port=server.port))
    restore = backup if other == "directory" else server.restore(backup)
    if other == "host":
        restore.set_host_name("elsewhere")
    if other == "port":
        restore.configure(port=server.port + 1000)
    assert_refuses(restore.start())


def test_after_a_failover_two_restores_refuse_and_each_takes_one_way_on(server, keep):
    server.next_id()
    restores = [keep(server.backup()), keep(server.backup())]
    assert_goes_on(keep(promoted(server)))
    for way, restore in enumerate(restores):
        hint = assert_refuses(start_restored(restore, "to_the_end"))
        ways = re.findall(r":\n((?:.*;\n?)+)", hint)
        assert len(ways) == 2
        for statement in ways[way].splitlines():
            restore.sql(statement)
        id = wait_for(restore.next_id, ignoring=Refused)
        assert (node_of(id) == 1) == ("claim" in ways[way])
        assert restore.restart().next_id() > id and not restore.status("is_copy")

    restores[0].sql("ALTER SYSTEM RESET ALL")
    assert_refuses(restores[0].restart())


def set_node_id_locally(server, node_id):
    server.psql(f"LOAD 'snowflake'; ALTER SYSTEM SET snowflake.node_id = {node_id}")
    server.reload()


@pytest.mark.every_version
@pytest.mark.parametrize("sequence", ["refused_first", "renumbered_first", "then_claimed"])
@pytest.mark.parametrize("setting", ["40", "'testhost=40'"])
def test_a_standby_that_keeps_the_origins_node_id_is_refused(server, keep, sequence, setting):
    restore = keep(server.backup()).start()
    standby = keep(restore.backup("-R")).start()
    if sequence != "renumbered_first":
        assert_refuses(restore)
    set_node_id_locally(restore, setting)
    assert node_of(restore.next_id()) == 40
    if sequence == "then_claimed":
        wait_for(lambda: restore.value("SELECT count(*) FROM pg_stat_replication"))
        output = run(restore.bin / "psql", "-Xc", "SELECT snowflake_claim()", restore.dsn())
        assert "node IDs 1 of the origin server stay refused" in output.stderr

    standby.wait_for_replay(restore)
    assert "restored from a backup" in standby.status("problem")
    standby.promote()
    assert_refuses(standby)
    for member in restore, standby:
        set_node_id_locally(member, 40)
    restore.sql("SELECT pg_create_physical_replication_slot('s')")
    assert {halves_used(restore, (40, 40)), halves_used(standby, (40, 40))} == {"lower", "upper"}


def test_a_standby_with_the_origins_node_id_is_still_refused_after_another_is_promoted(server, keep):
    restore = keep(server.backup(snowflake_node_id=40)).start()
    restore.next_id()
    successor = keep(promoted(restore))
    assert node_of(successor.next_id()) == 40 and successor.status("is_copy")
    assert_refuses(keep(promoted(successor, snowflake_node_id=1)))


def test_a_claim_without_a_standby_lets_a_renumbered_restore_take_the_origins_node_id(server, keep):
    restore = keep(server.backup(snowflake_node_id=2)).start()
    restore.sql("SELECT snowflake_claim()")
    restore.reload(snowflake_node_id="0-3")
    assert halves_used(restore, (0, 3)) == "both"


def test_a_restore_with_a_host_list_can_fail_over_to_the_origins_host(start, keep):
    server = start(host="db1", snowflake_node_id="db*=0-63")
    restore = keep(server.backup(host="db2")).start()
    restore.next_id()
    assert node_of(keep(promoted(restore, host="db1")).next_id()) == 1


@pytest.mark.every_version
@pytest.mark.parametrize("kind", ["plain", "to_the_end"])
def test_a_preloaded_restore_that_restarts_before_its_first_call_is_refused(start, keep, kind):
    restore = keep(start(shared_preload_libraries="snowflake").backup())
    start_restored(restore, kind)
    assert_refuses(restore.restart())


def test_a_preloaded_restore_that_is_stopped_the_moment_recovery_ends_is_refused(start, keep):
    restore = keep(start(shared_preload_libraries="snowflake").backup(
        restore_command="false", recovery_end_command="until [ -e ../resume ]; do sleep 0.02; done"))
    (restore.data / "recovery.signal").touch()
    session = restore.start().connect()
    (restore.home / "resume").touch()
    while session.value("SELECT pg_is_in_recovery()"):
        pass
    assert_refuses(restore.restart())


def test_the_startup_worker_runs_even_if_a_backend_crashed_during_recovery(start, keep):
    standby = keep(start(shared_preload_libraries="snowflake").backup("-R")).start()
    standby.kill(standby.connect().info.backend_pid)
    standby.promote()
    wait_for(lambda: "this server is a copy" in standby.log())


def test_the_startup_worker_logs_a_damaged_page_and_is_not_restarted(start):
    server = start(shared_preload_libraries="snowflake")
    server.stop()
    (server.data / "global/16383").write_bytes(b"x" * 8192)
    server.start().stop()
    assert "could not record the server's identity: invalid page" in server.log()
    assert '"snowflake startup"' not in server.log()  # as in the message for a failed worker


def test_a_preloaded_server_without_the_extension_gets_no_high_water_mark(keep):
    server = keep(Cluster(shared_preload_libraries="snowflake", snowflake_node_id=1)).start()
    server.stop()
    assert not (server.data / "global/16383").exists() and "ERROR" not in server.log()


def test_a_restore_in_place_to_before_a_switchover_needs_a_claim(start, keep):
    archive = keep(Cluster()).home
    old = start(archive_mode="on", archive_command=f"cp %p {archive}/%f",
                restore_command=f"cp {archive}/%f %p")
    backup = keep(old.backup())
    id = old.next_id()
    old.sql("SELECT pg_create_restore_point('before_switchover')")
    archive_all(old)
    new = keep(promoted(old))
    old.stop()
    new.next_id()

    new.restore(backup).configure(recovery_target_name="before_switchover", recovery_target_action="promote")
    assert_refuses(recover(new))
    new.sql("SELECT snowflake_claim()")
    assert new.next_id() > id


def test_single_user_mode(server, keep):
    restore = keep(server.backup())
    output = run(*UNPRIVILEGED, restore.bin / "postgres", "--single", "-D", restore.data, "postgres",
                 input="SELECT snowflake_id()", cwd=restore.home)
    assert "restored from a backup" in output.stderr
    assert_refuses(restore.start())


def test_a_backup_of_a_new_primary_that_has_made_no_id(server, keep):
    assert_refuses(keep(keep(promoted(server)).backup()).start())


def test_a_look_at_a_new_primary_records_its_place(server, keep):
    server.sql("SELECT pg_create_physical_replication_slot('s'), snowflake_id()")
    new = keep(promoted(server))
    new.status("problem")
    assert new.restore(keep(new.backup())).start().next_id() > 0


def test_a_restore_with_node_ids_of_its_own_is_never_refused(start, keep):
    server = start(host="db1", snowflake_node_id=None)
    server.reload(snowflake_node_id="db*=0-63")
    assert node_of(keep(server.backup(host="db2")).start().next_id()) == 2
    server.next_id()
    assert_refuses(keep(server.backup(host="db1")).start())


def test_a_failover_does_not_end_the_refusal(server, keep):
    restore = keep(server.backup()).start()
    assert_refuses(restore)
    assert_refuses(keep(promoted(restore)))


@pytest.mark.every_version
@pytest.mark.parametrize("then", ["restart", "crash", "killed_backend"])
def test_a_promotion_and_at_once_a(server, keep, then):
    # With dirty pages, the checkpoint that follows a promotion is still far from done.
    server.sql("CREATE TABLE t (n int)")
    new = keep(server.backup("-R")).start()
    server.sql("INSERT INTO t SELECT generate_series(1, 20000)")
    new.wait_for_replay(server)
    new.promote()
    if then == "killed_backend":
        new.kill(new.connect().info.backend_pid)
    else:
        new.restart(immediate=then == "crash")
    assert_goes_on(new)


def test_a_promotion_after_a_restore_in_place(server, keep):
    start_restored(server.restore(keep(server.backup())), "to_a_target")
    server.configure(recovery_target=None)
    assert_goes_on(keep(promoted(server)), "lower")


def test_a_standby_that_is_restarted_without_its_signal_file(server, keep):
    new = keep(server.backup("-R")).start()
    new.stop()
    (new.data / "standby.signal").unlink()
    assert_goes_on(new.start())


def test_a_restore_in_place_that_is_later_renamed_and_moved(server, keep):
    server.restore(keep(server.backup())).start().next_id()
    server.set_host_name("renamed")
    assert_goes_on(server.restart(immediate=True), "lower")
    assert_goes_on(keep(copied(server)).start())


@pytest.mark.every_version
def test_a_standby_that_only_the_archive_feeds(start, keep):
    old = start(archive_mode="on", archive_command="mkdir -p ../archive && cp %p ../archive")
    new = keep(old.backup("-Xnone", restore_command=f"cp {old.home}/archive/%f %p"))
    (new.data / "standby.signal").touch()
    new.start().promote()
    assert_goes_on(new)
    assert halves_used(old.restart()) == "lower"


@pytest.mark.parametrize("failovers", [1, 2])
def test_a_restore_in_place_keeps_apart_from_the_newest_primary_in_the_archive(start, keep, failovers):
    archive = keep(Cluster()).home
    server = start(archive_mode="on", archive_command=f"cp %p {archive}/%f",
                   restore_command=f"cp {archive}/%f %p")
    backup, newest = keep(server.backup()), server
    for _ in range(failovers):
        newest = keep(promoted(newest))
    wait_for((archive / f"{failovers + 1:08}.history").exists)
    server.restore(backup).configure(recovery_target_timeline="current")
    assert {halves_used(recover(server)), halves_used(newest)} == {"lower", "upper"}


def test_pgbackrest(start, keep):
    need("pgbackrest")
    server = start()
    elsewhere = keep(copied(server))
    config = server.home / "pgbackrest.conf"
    config.write_text(f"[global]\nrepo1-path={server.home}/repo\nlock-path={server.home}\n"
                      "log-level-file=off\nstart-fast=y\ncompress-type=none\nrepo1-bundle=y\n"
                      f"[shop]\npg1-path={server.data}\npg1-socket-path={server.home}\n"
                      f"pg1-port={server.port}\npg1-user=postgres\n")
    command = [TOOLS / "bin/pgbackrest", f"--config={give_away(config)}", "--stanza=shop"]

    def pgbackrest(*arguments):
        run(*UNPRIVILEGED, *command, *arguments, cwd=server.home)

    def restore(target, *options):
        target.stop()
        pgbackrest("restore", "--delta", f"--pg1-path={target.data}", *options)
        target.configure()
        target.start()
        if "--type=standby" in options:
            target.promote()
        wait_for(lambda: not target.value("SELECT pg_is_in_recovery()"))
        return target

    server.configure(archive_mode="on", archive_command=" ".join(map(str, command)) + " archive-push %p")
    server.restart()
    pgbackrest("stanza-create")
    pgbackrest("backup")
    id = server.next_id()
    archive_all(server)

    assert_refuses(restore(elsewhere))
    assert_refuses(restore(elsewhere, "--type=immediate", "--target-action=promote"))
    assert_goes_on(restore(elsewhere, "--type=standby"))
    assert restore(server).next_id() > id
    assert_goes_on(server)
