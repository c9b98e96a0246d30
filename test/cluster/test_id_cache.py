"""The example in docs/examples/id_cache.py."""
import itertools
import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from id_cache import SMALLEST_BATCH, IdCache

from harness.cluster import node_of
from harness.process import wait_for


def take(cache, count):
    return [cache.next_id() for _ in range(count)]


def test_threads_never_share_an_id(server):
    with IdCache([server.dsn()]) as cache, ThreadPoolExecutor(8) as pool:
        taken = list(pool.map(take, [cache] * 8, [50_000] * 8))
    assert all(ids == sorted(ids) for ids in taken)
    assert len(set(itertools.chain(*taken))) == 400_000


def test_it_refills_before_it_runs_out(server, db):
    with IdCache([server.dsn()]) as cache:
        take(cache, SMALLEST_BATCH - 1)
        assert wait_for(lambda: db.status("ids_issued") > SMALLEST_BATCH)


def test_the_batch_follows_consumption(server, db):
    with IdCache([server.dsn()]) as cache:
        take(cache, 200_000)
        busy = cache._batch
        assert busy > 10 * SMALLEST_BATCH
        time.sleep(2)
        wait_for(lambda: take(cache, busy // 20) and cache._batch < busy / 4)


def test_a_forked_child_does_not_repeat_its_parent(server):
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    with IdCache([server.dsn()]) as cache:
        ids = take(cache, 3)
        with cache._lock:  # as when another thread is inside at that moment
            child = context.Process(target=lambda: results.put(take(cache, 1000)))
            child.start()
        ids += results.get() + take(cache, 1000)
        child.join()
    assert len(set(ids)) == 2003


def test_it_moves_on_when_a_server_goes_and_says_so_when_all_have(start):
    servers = [start(snowflake_node_id=node) for node in (None, 1, 2)]
    with IdCache([server.dsn() for server in servers], timeout=3) as cache:
        assert node_of(cache.next_id()) == 1
        servers[1].stop(immediate=True)
        wait_for(lambda: node_of(take(cache, 100)[-1]) == 2)
        servers[2].stop(immediate=True)
        with pytest.raises(TimeoutError) as error:
            take(cache, 10 ** 7)
        assert error.value.__cause__ is not None
