"""Far more clients than --max-queue has room for. Nothing is timed: the flood lasts until the test
has seen what it waits for."""

import itertools
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import numpy as np
import pytest

from loadtest.service import json_body, wait_until
from tests.interop.client import Gemmd, to_array

QUEUE, CLIENTS = 4, 24
# A job fills a batch, so jobs end one by one and others are always waiting.
ROWS, DEPTH, COLUMNS = 256, 8192, 32


class Crowd:
    """Clients that check every answer, and count them by (priority, status)."""

    def __init__(self, gemmd):
        self.gemmd = gemmd
        self.counts = Counter()
        self._lock = threading.Lock()
        self._numbers = itertools.count(1)
        random = np.random.default_rng(0)
        a = random.integers(-1, 2, (ROWS, DEPTH)).astype(np.float32)
        b = random.integers(-1, 2, (DEPTH, COLUMNS)).astype(np.float32)
        self._job = {"a": gemmd.store("a", a), "b": gemmd.store("b", b), "encoding": "base64"}
        self._product = a @ b

    def _ask(self, client, priority):
        """Each request has a result and an id of its own, so a stray answer cannot pass."""
        number = next(self._numbers)
        body = json_body({**self._job, "c": [number], "priority": priority})
        answer = client.send("POST", "/v1/matmul", body, None, {"X-Request-Id": str(number)})
        assert answer.headers["X-Request-Id"] == str(number)
        if answer.status == 200:
            assert np.array_equal(to_array(answer.json()["result"]), self._product + number)
        else:
            assert (answer.status, answer.json()["code"]) == (503, "queue_full")
            assert int(answer.headers["Retry-After"]) > 0
        return answer.status

    def _keep_asking(self, priority, stop):
        with closing(Gemmd(self.gemmd.port)) as client:
            while not stop.is_set():
                status = self._ask(client, priority)
                with self._lock:
                    self.counts[priority, status] += 1
                time.sleep(0.005)

    @contextmanager
    def asking(self, priorities):
        """A client for each of `priorities`, for the length of the block."""
        stop = threading.Event()
        with ThreadPoolExecutor(len(priorities)) as pool:
            clients = [pool.submit(self._keep_asking, priority, stop) for priority in priorities]
            try:
                yield
            finally:
                stop.set()
                for client in clients:
                    client.result()

    def total(self, status):
        return sum(self.counts[priority, status] for priority in (1, 2, 3))

    def wait_until(self, condition):
        wait_until(condition, self.counts)


@pytest.fixture
def crowd(start):
    return Crowd(start("--max-queue", str(QUEUE), "--threads", "1"))


def test_every_request_gets_one_answer_and_is_counted(crowd):
    with crowd.asking([1, 2, 3] * (CLIENTS // 3)):
        crowd.wait_until(lambda: crowd.total(200) >= 40 and crowd.total(503) >= 200)

    metric = crowd.gemmd.metric
    for status in (200, 503):
        series = f'gemmd_requests_total{{route="/v1/matmul",status="{status}"}}'
        assert metric(series) == crowd.total(status)
    assert metric('gemmd_refusals_total{reason="queue_full"}') == crowd.total(503)
    assert metric("gemmd_queue_depth") == 0


def test_probes_answer_while_the_queue_is_full(crowd):
    def probe_finds_it_full():
        crowd.gemmd.send("GET", "/healthz")
        depth = crowd.gemmd.metric("gemmd_queue_depth")
        assert depth <= QUEUE
        return depth == QUEUE

    with crowd.asking([2] * CLIENTS):
        for _ in range(5):
            crowd.wait_until(probe_finds_it_full)


def test_low_priority_is_served_while_high_priority_saturates(crowd):
    with crowd.asking([1] * CLIENTS):
        crowd.wait_until(lambda: crowd.counts[1, 503])
        refused = crowd.counts[1, 503]
        with crowd.asking([3, 3]):
            crowd.wait_until(lambda: crowd.counts[3, 200] >= 3 and crowd.counts[1, 503] > refused)
