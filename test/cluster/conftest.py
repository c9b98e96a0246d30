import contextlib

import pytest

from harness.cluster import Cluster, data_directory_with
from harness.fleet import Fleet
from harness.process import LEFT_OUT
from harness.shop import Shop
from harness.stores import Etcd, Etcd35, ZooKeeper


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.get_closest_marker("slow"))


def pytest_runtest_logreport(report):
    if report.skipped:
        reason = report.longrepr[2]
        report.longrepr = (report.location[0], None, reason)  # the summary then has a line for each file
        if "needs to fetch" in reason:
            with open(LEFT_OUT, "a") as names:
                print(report.nodeid.split("[")[0], file=names)


@pytest.fixture
def keep():
    """Takes anything with a destroy(), and calls that after the test."""
    with contextlib.ExitStack() as stack:
        def register(thing):
            stack.callback(thing.destroy)
            return thing
        yield register


@pytest.fixture
def start(keep):
    """Starts a server with the extension in its first database."""
    def start_server(**settings):
        server = keep(Cluster(**{"snowflake_node_id": 1, **settings})).start()
        server.sql("CREATE EXTENSION snowflake")
        return server
    return start_server


@pytest.fixture
def server(start):
    return start()


@pytest.fixture
def db(server):
    return server.connect()


@pytest.fixture(params=["", "snowflake"], ids=["on_demand", "preloaded"])
def any_server(request, start):
    return start(shared_preload_libraries=request.param)


@pytest.fixture(scope="session")
def seed():
    """A data directory that every server is a clone of."""
    with data_directory_with("CREATE EXTENSION snowflake") as data:
        yield data


@pytest.fixture(scope="module", params=[Etcd, Etcd35, ZooKeeper])
def store(request):
    store = request.param().start()
    yield store
    store.destroy()


@pytest.fixture
def fleet(store, keep, seed):
    fleet = Fleet(store, keep, seed)
    yield fleet
    fleet.check()


@pytest.fixture
def shop(server):
    return Shop(server)
