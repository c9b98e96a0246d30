"""The registry while the store, the name server or the server itself is in trouble."""
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness.cluster import HOUR, NoLease, assert_true_time, node_of
from harness.fleet import FREE, WORKER
from harness.process import free_port, wait_for
from harness.stores import registry_settings


def test_a_lease_outlives_a_crash_restart_and_nothing_else(fleet):
    server = fleet.add().start()
    nodes = fleet.draw(server)
    copy = fleet.keep(server.backup())
    with fleet.store.stopped():
        for victim in [lambda: server.connect().info.backend_pid, lambda: server.value(WORKER)]:
            server.kill(victim())
            assert fleet.draw(server) == nodes
        assert server.status("lease_seconds_left") > 400
        for other in [copy.start(), server.restart(immediate=True)]:
            with pytest.raises(NoLease):
                fleet.draw(other)


def test_a_lease_that_was_given_back_does_not_return_with_a_crash(fleet):
    server = fleet.add(snowflake_registry_pool=5).start()
    fleet.draw(server)
    server.reload(snowflake_registry_pool=6)
    wait_for(lambda: fleet.record(5)["holder"] == "0")
    with fleet.store.stopped():
        server.kill(server.connect().info.backend_pid)
        assert fleet.draw(server) == {6}


def test_a_node_given_back_after_a_crash_covers_the_ids_from_before_it(fleet):
    server = fleet.add(snowflake_registry_pool=5).start()
    fleet.draw(server)
    server.kill(server.connect().info.backend_pid)
    wait_for(lambda: server.status("node_count") == 1)
    server.stop()
    record = fleet.record(5)
    assert record["holder"] == "0" and record["horizon"] >= 1672531200000 + (fleet.runs[-1][1] >> 22)


def test_a_server_that_stays_up_after_its_postmaster_died_soon_has_a_full_lease(fleet):
    server = fleet.add().start()
    fleet.draw(server)
    fleet.draw(server.restart(immediate=True))
    wait_for(lambda: server.status("lease_seconds_left") > 500, timeout=90)


def test_a_static_node_id_is_the_way_out_and_back(fleet):
    server = fleet.add().start()
    leased = fleet.draw(server)
    with fleet.store.stopped():
        server.set_clock(HOUR)
        fleet.draw_until_refused(server, "could not use the registry")
        server.reload(snowflake_node_id=63)
        with pytest.raises(psycopg.errors.ConfigFileError, match="overlaps"):
            fleet.draw(server)
        server.reload(snowflake_node_id=100)
        assert fleet.draw(server) == {100} and server.status("problem") is None
    wait_for(lambda: server.status("lease_seconds_left") > 0)
    server.reload(snowflake_node_id=None)
    assert fleet.draw(server) == leased


def test_the_move_from_static_node_ids_fails_no_insert_but_for_the_restart(fleet, start):
    server = start(snowflake_node_id=100)
    server.sql("CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval())")

    def while_inserting(step):
        done = threading.Event()

        def insert():
            with server.open() as session:
                while not done.is_set():
                    session.execute("INSERT INTO t DEFAULT VALUES")

        with ThreadPoolExecutor() as pool:
            inserts = pool.submit(insert)
            try:
                step()
                count = server.value("SELECT count(*) FROM t")
                wait_for(lambda: inserts.done() or server.value("SELECT count(*) FROM t") > count + 20)
            finally:
                done.set()
            inserts.result()
        return server.value("SELECT snowflake_node(max(id)) FROM t")

    settings = registry_settings(fleet.store.url(fleet.prefix), snowflake_node_id=100)
    assert while_inserting(lambda: server.reload(**settings)) == 100
    server.restart()
    assert while_inserting(lambda: wait_for(lambda: server.status("lease_seconds_left") > 0)) == 100
    assert while_inserting(lambda: server.reload(snowflake_node_id=None)) < 64


def test_a_standby_tells_what_would_stop_it(fleet):
    primary = fleet.add(snowflake_registry_pool=5).start()
    fleet.draw(primary)
    wrong = fleet.store.url(fleet.prefix, [free_port()])
    lost = fleet.keep(primary.backup("-R", snowflake_registry=wrong)).start()
    assert "could not use the registry" in wait_for(lambda: lost.status("problem"))

    standby = fleet.keep(primary.backup("-R")).start()
    assert "is taken" in wait_for(lambda: standby.status("problem"))
    primary.stop()
    standby.promote()
    assert fleet.draw(standby) == {5}


def test_a_clean_restart_onto_a_slower_clock_goes_on_from_the_mark(fleet):
    server = fleet.add(snowflake_registry_pool=5).start()
    fleet.draw(server)
    server.stop()
    server.set_clock(-HOUR)
    server.start()
    wait_for(lambda: server.sql("TABLE snowflake_cluster"))
    assert fleet.draw(server) == {5}


def test_a_reset_gives_back_the_node_that_stamped_ahead(fleet):
    server = fleet.add().start()
    fleet.draw(server)
    server.set_clock(30 * 24 * HOUR)
    (ahead,) = fleet.draw(server)
    last = fleet.runs[-1][1]
    server.set_clock()
    server.sql("SELECT snowflake_reset()")
    assert_true_time(server.connect())
    assert node_of(server.next_id()) != ahead
    wait_for(lambda: fleet.record(ahead)["holder"] == "0")
    assert 0 <= fleet.record(ahead)["horizon"] - 1672531200000 - (last >> 22) <= 60_000


@pytest.mark.parametrize("restored", [False, True])
def test_no_lease_is_taken_at_a_mark_beyond_the_allowed_lead(fleet, keep, start, restored):
    server = start()
    server.set_clock(HOUR)
    server.next_id()
    if restored:
        server = keep(server.backup()).start()
        assert "restored from a backup" in server.status("problem")
    server.stop()
    server.set_clock()
    server.configure(**registry_settings(fleet.store.url(fleet.prefix), snowflake_registry_pool=5,
                                         snowflake_max_clock_lead="1min"))
    server.start()
    assert wait_for(lambda: fleet.record(5), ignoring=Exception)["horizon"] < (time.time() + HOUR / 2) * 1000


def test_a_server_returns_to_the_node_id_of_its_name(fleet):
    names = ["orders", "users", "search"]
    servers = [fleet.add(cluster_name=name).start() for name in names]
    nodes = fleet.draw_together(*servers)
    for server in servers[1:]:
        server.stop()
    servers[0].reload()
    expected = sorted((*node, name) for node, name in zip(nodes[1:], names[1:]))
    wait_for(lambda: expected == servers[0].sql(
        "SELECT node, cluster_name FROM snowflake_cluster WHERE state = 'free'"))

    servers[0].stop()
    assert fleet.draw_together(*[fleet.add(cluster_name=name, host="new").start() for name in names]) == nodes


def test_a_slow_or_dead_name_server_stops_nothing(fleet):
    fleet.store.put_all({f"{fleet.prefix}/{node}": json.dumps(FREE) for node in range(64, 320)})
    server = fleet.add(store_host="store.test")
    server.set_lookups(0.01)
    fleet.draw(server.start())
    assert server.lookups() == 1
    for hours, seconds in enumerate([None, 30], 1):
        server.set_lookups(seconds)
        for minutes in (0, 30):
            server.reload()  # closes the connection
            server.set_clock(hours * HOUR + minutes * 60)  # past the lease
            fleet.draw(server)


def test_a_name_with_a_dead_and_a_live_address(fleet):
    server = fleet.add(store_host="twice.test")
    for _ in range(4):
        fleet.draw(server.restart())


def test_a_hung_lookup_is_given_up_on_and_holds_up_no_shutdown(fleet):
    server = fleet.add(store_host="store.test")
    server.set_lookups(3000)
    server.start()
    assert "lookup of its name timed out" in wait_for(lambda: server.status("registry_error"))
    server.stop()
    assert "database system is shut down" in server.log() and "abnormal" not in server.log()


def test_barriers_are_served_while_endpoints_hang(fleet):
    # Trying each of these endpoints in turn takes minutes.
    server = fleet.add(snowflake_registry=fleet.store.url(fleet.prefix, fleet.store.ports * 100))
    fleet.draw(server.start())
    server.sql("CREATE DATABASE doomed")
    with fleet.store.hung():
        server.reload()
        time.sleep(0.3)
        server.connect(options="-c statement_timeout=60s").execute("DROP DATABASE doomed")
        assert server.status("registry_error") is None  # the round has yet to end
