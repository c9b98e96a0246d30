"""Servers that lease from one store, and a check that no two shared a node ID and a millisecond."""
import itertools
import json
from concurrent.futures import ThreadPoolExecutor

from harness.cluster import Cluster, NoLease, node_of
from harness.process import wait_for
from harness.stores import registry_settings

WORKER = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'snowflake registry'"
FREE = dict(format=1, holder="0", since=0, horizon=1, written_at=1, load=0, cluster_name="", host="",
            port=1)
prefixes = (f"/test/fleet{n}" for n in itertools.count())


class Fleet:
    def __init__(self, store, keep, seed):
        self.store, self.keep, self.seed = store, keep, seed
        self.prefix = next(prefixes)
        self.runs = []  # (first ID, last ID, server)

    def add(self, clock=0, store_host="127.0.0.1", **settings):
        settings = registry_settings(self.store.url(self.prefix, host=store_host), **settings)
        server = self.keep(Cluster(copy_of=self.seed, **settings))
        server.set_clock(clock)
        return server

    def draw(self, server, count=40_000):
        """Fills some milliseconds, and returns the node IDs used."""
        runs = server.sql("SELECT * FROM snowflake_ranges(%s)", count)
        self.runs += [(*run, server) for run in runs]
        return {node_of(id) for run in runs for id in run}

    def draw_when_able(self, server):
        return wait_for(lambda: self.draw(server), ignoring=NoLease)

    def draw_together(self, *servers):
        """Returns the node IDs of each, which must differ."""
        with ThreadPoolExecutor(len(servers)) as pool:
            nodes = list(pool.map(self.draw_when_able, servers))
        assert len(set().union(*nodes)) == sum(map(len, nodes))
        return nodes

    def draw_until_refused(self, server, reason):
        def refused():
            try:
                self.draw(server)
            except NoLease as error:
                return reason in str(error)
        wait_for(refused)

    def record(self, node):
        return json.loads(self.store.get(f"{self.prefix}/{node}"))

    def check(self):
        users = {}
        for first, last, server in self.runs:
            for node_and_ms in range(first >> 12, (last >> 12) + 1):
                assert users.setdefault(node_and_ms, server) is server
        for before, after in itertools.pairwise(sorted(run[:2] for run in self.runs)):
            assert before[1] < after[0]
