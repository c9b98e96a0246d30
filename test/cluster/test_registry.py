"""One suite for every store. Each test ends by checking that no two servers shared a (node, ms)."""
import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.cluster import HOUR, YEAR, NoLease, time_of
from harness.fleet import FREE, WORKER
from harness.process import wait_for
from harness.relay import Relay


@pytest.mark.every_version
def test_eight_clones_started_at_once_share_out_a_pool_of_eight(fleet):
    servers = [fleet.add(snowflake_registry_pool="3:0-7", snowflake_registry_max_nodes=1,
                         cluster_name=f"shard{n}") for n in range(8)]
    for server in servers:
        server.launch()
    nodes = fleet.draw_together(*[server.wait_until_up() for server in servers])
    assert set().union(*nodes) == set(range(96, 104))

    with pytest.raises(NoLease, match="is taken"):
        fleet.draw(fleet.add(snowflake_registry_pool="3:0-7").start())

    servers[0].reload()
    expected = sorted((*node, "held", n == 0, f"shard{n}", False) for n, node in enumerate(nodes))
    wait_for(lambda: expected == servers[0].sql(
        "SELECT node, state, is_local, cluster_name, clock_is_off FROM snowflake_cluster"))
    assert 300 < servers[0].status("lease_seconds_left") <= 600


def test_a_standby_leases_nothing_until_promoted_beside_its_primary(fleet):
    primary = fleet.add().start()
    fleet.draw(primary)
    standby = fleet.keep(primary.backup("-R")).start()
    wait_for(lambda: standby.sql("SELECT state FROM snowflake_cluster") == [("held",)])
    assert standby.status("node_count") == 0 and standby.status("problem") is None
    standby.promote()
    fleet.draw(standby)
    fleet.draw_together(primary, standby)


def test_a_copy_of_a_running_server_gets_another_node(fleet):
    original = fleet.add().start()
    fleet.draw(original)
    fleet.draw_together(original, fleet.keep(original.backup()).start())


def test_clocks_an_hour_apart_are_safe_and_flagged(fleet):
    servers = [fleet.add(clock, snowflake_registry_lease="3s", cluster_name=name).start()
               for clock, name in [(0, "true"), (HOUR, "fast"), (-HOUR, "slow")]]
    fleet.draw_together(*servers)
    wait_for(lambda: servers[0].sql(
        """SELECT cluster_name, clock_is_off, round(clock_offset_seconds / 3600)
           FROM snowflake_cluster WHERE state = 'held' ORDER BY 3"""
    ) == [("slow", True, -1), ("true", False, 0), ("fast", True, 1)])
    fleet.draw_together(*servers)


def test_a_fast_clock_takes_over_only_beyond_the_horizon(fleet):
    settings = dict(snowflake_registry_pool=5, snowflake_registry_lease="2s")
    slow = fleet.add(**settings).start()
    fleet.draw(slow)
    fast = fleet.add(3, **settings).start()
    fleet.draw_when_able(fast)
    since = fleet.record(5)["since"]
    fleet.draw_until_refused(slow, "is taken")
    assert max(time_of(last).timestamp() for _, last, by in fleet.runs if by is slow) <= since / 1000


def test_a_node_given_back_by_a_fast_clock_is_not_reused_early(fleet):
    fast, slow = fleet.add(3, snowflake_registry_pool=5), fleet.add(snowflake_registry_pool=5)
    fleet.draw(fast.start())
    fast.stop()
    last = fleet.runs[-1][1]
    fleet.draw_when_able(slow.start())
    assert min(first for first, _, by in fleet.runs if by is slow) > last


def test_a_paused_server_wakes_to_find_its_node_taken(fleet):
    settings = dict(snowflake_registry_pool=5, snowflake_registry_lease="2s")
    sleeper = fleet.add(**settings).start()
    fleet.draw(sleeper)
    sleeper.signal_all(signal.SIGSTOP)
    successor = fleet.add(**settings).start()
    fleet.draw_when_able(successor)
    sleeper.signal_all(signal.SIGCONT)
    with pytest.raises(NoLease, match="is taken"):
        fleet.draw(sleeper)
    successor.stop()
    assert fleet.draw_when_able(sleeper) == {5}


def test_a_killed_worker_backend_and_server(fleet):
    server, neighbour = fleet.add().start(), fleet.add().start()
    for fault in [lambda: server.sql(f"SELECT pg_terminate_backend(pid, 9000) FROM ({WORKER}) w"),
                  lambda: server.kill(server.value(WORKER)),
                  lambda: server.kill(server.connect().info.backend_pid),
                  lambda: server.restart(immediate=True)]:
        fleet.draw_together(server, neighbour)
        fault()
        fleet.draw(server)


def test_an_error_ends_the_worker_without_unwinding(fleet):
    server = fleet.add().start()
    fleet.draw(server)
    worker = server.value(WORKER)
    server.sql("SELECT pg_cancel_backend(%s)", worker)
    wait_for(lambda: server.sql(WORKER) not in ([], [(worker,)]))
    assert "FATAL:  canceling statement" in server.log() and "reinitializing" not in server.log()
    fleet.draw(server)


def test_a_loop_of_restarts_needs_one_node(fleet):
    server = fleet.add(snowflake_registry_pool=5)
    for _ in range(4):
        assert fleet.draw(server.restart()) == {5}
    server.stop()
    record = fleet.record(5)
    assert (record["format"], record["holder"]) == (1, "0")
    assert record["horizon"] == round(time_of(fleet.runs[-1][1]).timestamp() * 1000)


def test_a_loop_of_crashes_does_not_use_up_the_pool(fleet):
    server = fleet.add(snowflake_registry_pool="0-2")
    for crash in range(6):
        server.set_clock(crash * 30)  # well within the ten minutes of a full lease
        fleet.draw(server.restart(immediate=True))


@pytest.mark.parametrize("outage", ["stopped", "hung"])
def test_ids_flow_until_the_lease_ends_and_then_return(fleet, outage):
    server = fleet.add().start()
    fleet.draw(server)
    with getattr(fleet.store, outage)():
        server.reload()  # starts a round at once
        assert "127.0.0.1" in wait_for(lambda: server.status("registry_error"))
        server.set_clock(300)
        fleet.draw(server)
        server.set_clock(601)
        with pytest.raises(NoLease, match="could not use the registry"):
            fleet.draw(server)
    fleet.draw_when_able(server)
    wait_for(lambda: server.status("registry_error") is None)


def test_a_hung_store_does_not_hold_up_a_shutdown(fleet):
    # Trying each of these endpoints in turn would outlast stop()'s patience.
    server = fleet.add(snowflake_registry=fleet.store.url(fleet.prefix, fleet.store.ports * 40))
    fleet.draw(server.start())
    with fleet.store.hung():
        server.stop()
    assert "database system is shut down" in server.log() and "abnormal" not in server.log()


def test_losing_the_leader_or_a_hung_member(fleet, store, keep):
    fleet.store = ensemble = keep(type(store)(3)).start()
    server = fleet.add().start()
    fleet.draw_when_able(server)
    with ensemble.hung(0):
        server.set_clock(HOUR)  # past the lease
        fleet.draw_when_able(server)
    # ZooKeeper can fail to elect a leader if it loses one while a member is still rejoining.
    wait_for(lambda: ensemble.put("/written-through-member-0", "") is None, ignoring=Exception)
    ensemble.stop(ensemble.leader())
    server.set_clock(2 * HOUR)
    fleet.draw_together(server, fleet.add(2 * HOUR).start())


def test_a_write_whose_reply_is_lost_grants_nothing_and_strands_nothing(fleet, keep):
    relay = keep(Relay(fleet.store.ports[0], fleet.store.write_marker))
    relay.to_lose = 1000
    server = fleet.add(snowflake_registry=fleet.store.url(fleet.prefix, [relay.port]),
                       snowflake_registry_pool=5).start()
    wait_for(lambda: relay.to_lose < 999)
    holder = fleet.record(5)["holder"]
    with pytest.raises(NoLease):
        fleet.draw(server)
    relay.to_lose = 0
    assert fleet.draw_when_able(server) == {5}
    assert fleet.record(5)["holder"] == holder != "0"


@pytest.mark.parametrize("record_exists", [False, True])
def test_the_loser_of_a_race_for_a_record_gets_nothing(fleet, keep, record_exists):
    key, rival = f"{fleet.prefix}/5", {**FREE, "holder": "42", "horizon": 4 * 10 ** 12}
    if record_exists:
        fleet.store.put(key, json.dumps(FREE))
    relay = keep(Relay(fleet.store.ports[0], fleet.store.write_marker))
    relay.meanwhile.append(lambda: fleet.store.put(key, json.dumps(rival)))
    server = fleet.add(snowflake_registry=fleet.store.url(fleet.prefix, [relay.port]),
                       snowflake_registry_pool=5).start()
    with pytest.raises(NoLease):
        fleet.draw(server)
    wait_for(lambda: "is taken" in (server.status("registry_error") or ""))
    assert fleet.record(5) == rival


def test_an_unreadable_record_is_never_free(fleet):
    damaged = ["", "{", "[]", "[" * 100_000, "[" * 2000 + "]" * 2000]
    damaged += [json.dumps({**FREE, **change}) for change in [
        dict(format=2), dict(horizon="1"), dict(horizon=-1), dict(horizon=2 ** 64 - 1),
        dict(horizon=1.5), dict(holder=None), dict(since=2), dict(padding="x" * 4096)]]
    for node, text in enumerate(damaged):
        fleet.store.put(f"{fleet.prefix}/{node}", text)
    server = fleet.add(snowflake_registry_pool=f"0-{len(damaged) - 1}").start()
    with pytest.raises(NoLease, match="is taken"):
        fleet.draw(server)
    assert server.sql("SELECT state FROM snowflake_cluster") == [("unreadable",)] * len(damaged)

    fleet.store.put(f"{fleet.prefix}/3", json.dumps({**FREE, "added_later": True}))
    assert fleet.draw_when_able(server) == {3}


def test_capacity_follows_the_load(fleet):
    server = fleet.add(snowflake_registry_lease="3s").start()
    fleet.draw(server)
    done = threading.Event()

    def load():
        while not done.is_set():
            fleet.draw(server, 2_000_000)

    with ThreadPoolExecutor() as pool:
        running = pool.submit(load)
        try:
            wait_for(lambda: server.status("node_count") == 4)
            wait_for(lambda: server.value("SELECT bool_and(ids_per_second > 0 AND utilization = "
                                          "ids_per_second / 4096000::float8) FROM snowflake_cluster"))
        finally:
            done.set()
        running.result()
    while server.status("node_count") > 1:
        fleet.draw(server, 1)
        time.sleep(0.05)
    wait_for(lambda: server.value("SELECT count(*) FROM snowflake_cluster WHERE state = 'free'") == 3)
    assert fleet.runs == sorted(fleet.runs, key=lambda run: run[0])


def test_a_new_pool_takes_effect_on_reload(fleet):
    server = fleet.add(snowflake_registry_pool=9).start()
    assert fleet.draw(server) == {9}
    server.reload(snowflake_registry_pool=2)
    wait_for(lambda: fleet.draw(server) == {2})
    wait_for(lambda: fleet.record(9)["holder"] == "0")


def test_a_leap_of_the_clock_does_not_reach_the_store(fleet):
    server = fleet.add().start()
    (node,) = fleet.draw(server)
    server.set_clock(30 * YEAR)
    assert "leapt" in wait_for(lambda: server.status("registry_error"))
    server.set_clock()
    assert fleet.record(node)["horizon"] / 1000 < time.time() + HOUR
    fleet.draw(server)
