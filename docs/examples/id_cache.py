"""Hands out snowflake IDs from memory, and fetches more in the background.

    with IdCache(["host=db1 dbname=shop", "host=db2 dbname=shop"]) as ids:
        order_id = ids.next_id()

An ID carries the time of its fetch, not of its use.
"""
import itertools
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Sequence

import psycopg

SMALLEST_BATCH = 16
LARGEST_BATCH = 1_000_000


class IdCache:
    def __init__(self, servers: Sequence[str], interval: float = 0.1, timeout: float = 10) -> None:
        """A batch is sized to last `interval` seconds. `timeout` bounds the wait for an ID."""
        if not servers:
            raise ValueError("at least one server is needed")
        self._servers = list(servers)
        self._interval = interval
        self._timeout = timeout
        self._closed = False
        self._reset()
        _caches.add(self)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._runs: deque[range] = deque()
        self._next = self._end = 0  # the run in use
        self._stock = 0
        self._batch = SMALLEST_BATCH
        self._error: psycopg.Error | None = None
        self._thread: threading.Thread | None = None

    def next_id(self) -> int:
        with self._lock:
            if self._next == self._end:
                self._open_run()
            self._next += 1
            self._stock -= 1
            if self._stock == self._batch // 2:
                self._changed.notify_all()
            return self._next - 1

    def _open_run(self) -> None:
        if self._thread is None:
            self._thread = threading.Thread(target=self._refill, daemon=True)
            self._thread.start()
        self._changed.wait_for(lambda: self._stock > 0 or self._closed, self._timeout)
        if self._stock == 0:
            raise TimeoutError("the cache is closed, or no server gave IDs") from self._error
        if self._next == self._end:  # unless another thread opened one while this one waited
            run = self._runs.popleft()
            self._next, self._end = run.start, run.stop

    def _refill(self) -> None:
        for server in itertools.cycle(self._servers):
            if self._closed:
                return
            try:
                with psycopg.connect(server, autocommit=True, connect_timeout=2, keepalives_idle=1,
                                     tcp_user_timeout=2000) as connection:
                    self._refill_from(connection)
            except psycopg.Error as error:
                self._error = error
                time.sleep(self._interval)

    def _refill_from(self, connection: psycopg.Connection[tuple[int, ...]]) -> None:
        while not self._closed:
            began = time.monotonic()
            runs = connection.execute("SELECT * FROM snowflake_ranges(%s)", [self._batch]).fetchall()
            with self._lock:
                self._runs.extend(range(first, last + 1) for first, last in runs)
                self._stock += self._batch
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._stock <= self._batch // 2 or self._closed)
                wanted = int(self._batch * self._interval / (time.monotonic() - began))
                self._batch = max(SMALLEST_BATCH, min(wanted, 4 * self._batch, LARGEST_BATCH))

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._changed.notify_all()

    def __enter__(self) -> "IdCache":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _forget_after_fork() -> None:
    """The cached IDs, the thread and the connection all stay with the parent."""
    for cache in _caches:
        cache._reset()


_caches: "weakref.WeakSet[IdCache]" = weakref.WeakSet()
os.register_at_fork(after_in_child=_forget_after_fork)
