"""One value of snowflake.node_id gives each server its own node IDs."""
import re

import psycopg
import pytest

from harness.cluster import node_of
from harness.copies import copied, halves_used, promoted, recover
from harness.manual import examples
from harness.process import ROOT


def test_one_host_list_serves_every_server(start, keep):
    primary = start(host="db1", snowflake_node_id=" DB1 = 1, db2=2 ,db2:7001=3:4-7,")
    for settings, nodes in [(dict(host="Db2"), "2"), (dict(host="db2", port=7001), "100-103")]:
        copy = keep(promoted(primary, **settings))
        assert copy.sql("SELECT node_ids, capacity_per_second / node_count, is_copy, snowflake_id() > 0 "
                        "FROM snowflake_status") == [(nodes, 4_096_000, False, True)]
    assert halves_used(primary) == "both"


def test_a_pattern_covers_a_new_pod_and_never_wraps(start, keep):
    primary = start(host="orders-1", snowflake_node_id="orders-*=0-7")
    assert halves_used(keep(promoted(primary, host="orders-4")), (4, 4)) == "both"

    stranger = keep(primary.backup("-R", host="orders-8")).start()
    assert f'"orders-8:{stranger.port}"' in stranger.status("problem")
    stranger.promote()
    with pytest.raises(psycopg.errors.ConfigFileError, match="does not list this server"):
        stranger.next_id()
    stranger.reload(snowflake_node_id="orders-*=0-63")
    assert node_of(stranger.next_id()) == 8


@pytest.mark.every_version
@pytest.mark.parametrize("preload", ["", "snowflake"])
def test_a_renamed_host_keeps_its_node_id_until_a_restart(start, preload):
    server = start(host="db1", snowflake_node_id="db*=0-63", shared_preload_libraries=preload)
    session = server.connect()
    session.next_id()
    for name in "unlisted", "db2":
        server.set_host_name(name)
        assert node_of(server.next_id()) == node_of(session.next_id()) == 1
        server.reload()
        assert node_of(server.next_id()) == node_of(session.next_id()) == 1
    server.kill(session.info.backend_pid)
    assert node_of(server.next_id()) == 1
    assert node_of(server.restart().next_id()) == 2


def test_a_host_list_works_if_the_host_name_cannot_be_stored(start):
    server = start(host="db1", snowflake_node_id="db*=0-63")
    server.stop()
    (server.data / "pg_stat_tmp").chmod(0o500)
    assert node_of(server.start().next_id()) == 1 and "could not write file" in server.log()
    (server.data / "pg_stat_tmp").chmod(0o700)


def get_cloudnativepg_settings():
    (manifest,) = examples("docs/containers.md", "yaml")
    return dict(snowflake_node_id=re.search(r'snowflake.node_id: "(.*)"', manifest)[1],
                shared_preload_libraries="snowflake")


def test_the_cloudnativepg_host_list_covers_the_initdb_job_and_a_reused_instance_number(start, keep):
    first = start(host="orders-1-initdb", **get_cloudnativepg_settings())
    ids = [first.next_id()]
    first.set_host_name("orders-1")
    ids.append(first.restart().next_id())
    second = keep(promoted(first, host="orders-2"))
    first.stop()
    ids.append(second.next_id())
    replacement = keep(promoted(second, host="orders-1"))
    ids.append(replacement.next_id())
    assert ids == sorted(ids) and [node_of(id) for id in ids] == [63, 1, 2, 1]
    assert halves_used(replacement) == "both"


def test_one_claim_covers_every_instance_after_a_cloudnativepg_recovery_job(start, keep):
    origin = start(host="orders-2", **get_cloudnativepg_settings())
    restore = recover(keep(origin.backup(host="orders-1-full-recovery", restore_command="false")))
    restore.set_host_name("orders-1")
    assert node_of(restore.restart().next_id()) == 1

    standby = keep(restore.backup("-R", host="orders-2")).start()
    assert "restored from a backup" in standby.status("problem")
    restore.sql("SELECT snowflake_claim()")
    standby.wait_for_replay(restore)
    assert standby.status("problem") is None
    standby.promote()
    assert node_of(standby.next_id()) == 2


def test_a_wrong_pattern_is_refused_with_its_entry(start):
    db = start(host="db12").connect()
    db.execute("LOAD 'snowflake'")
    for value, words in [("db*=7", '"db\\*=7": A pattern needs a range'),
                         ("db*=0-19, db1*=20-29", '"db1\\*=20-29": An earlier pattern also matches')]:
        with pytest.raises(psycopg.errors.InvalidParameterValue, match=words):
            db.execute(f"ALTER SYSTEM SET snowflake.node_id = '{value}'")


def test_the_manuals_patterns(server, keep):
    rows = re.findall(r"\| `'([^`]*\*[^`]*)'` \| `([^`]*)` gets (\d+)(?: to (\d+))? \|",
                      (ROOT / "docs/install.md").read_text())
    assert len(rows) == 3
    for value, host, first, last in rows:
        member = keep(copied(server, host=host, snowflake_node_id=value)).start()
        assert member.status("node_ids") == (f"{first}-{last}" if last else first)
