"""deploy/haproxy.cfg, unchanged, in front of three replicas that reload, stop and die."""

import itertools
import json
import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from loadtest.service import (
    HOST,
    PATIENCE_SECONDS,
    Client,
    free_port,
    json_tensor,
    wait_until,
    wait_until_ready,
)
from tests.interop.client import Gemmd, to_array
from tests.interop.directories import revisions
from tests.interop.programs import ROOT

RETRIED_BYTES = 1 << 20
WEIGHTS = np.random.default_rng(0).integers(-9, 10, (512, 2)).astype(np.float32)
CLIENTS = 6


def ask(port, *request):
    with closing(Gemmd(port)) as client:
        return client.call(*request)


class Server:
    """A process on a port of its own, which may be killed and started again."""

    def __init__(self, command_for):
        self.port = free_port()
        self.command = command_for(f"{HOST}:{self.port}")

    def start(self):
        self.process = subprocess.Popen(self.command)
        wait_until_ready(self.process, self.port)

    def stop(self, how=signal.SIGKILL):
        self.process.send_signal(how)
        return self.process.wait(PATIENCE_SECONDS)

    def jobs_answered(self):
        with closing(Client(self.port)) as client:
            return client.metric("gemmd_batch_rows_count")

    def holds_unread(self, size):
        """Whether one of its connections has that many bytes waiting."""
        sockets = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
        return any(
            local.endswith(f":{self.port:04X}") and int(queues.split(":")[1], 16) >= size
            for _, local, _, _, queues, *_ in sockets
        )


@pytest.fixture
def start_fleet(binary):
    """`start_fleet(*flags)` gives the proxy's port and the replicas."""

    def start(command_for):
        server = Server(command_for)
        servers.callback(server.stop)
        server.start()
        return server

    def start_fleet(*flags):
        replicas = [start(lambda address: [binary, "--listen", address, *flags]) for _ in range(3)]
        variables = [f"REPLICA_{i}={HOST}:{each.port}" for i, each in enumerate(replicas, 1)]
        variables.append(f"LD_LIBRARY_PATH={os.environ['HAPROXY_LIBRARIES']}")
        haproxy = ["haproxy", "-f", ROOT / "deploy/haproxy.cfg"]
        proxy = start(lambda address: ["env", f"PROXY_LISTEN={address}", *variables, *haproxy])
        return proxy.port, replicas

    with ExitStack() as servers:
        yield start_fleet


@pytest.fixture
def fleet(serve, start_fleet, tmp_path):
    """Replicas that share a directory with the model "m"."""
    with serve("--data-dir", str(tmp_path)) as writer:
        steps = [{"op": "matmul", "b": writer.store("w", WEIGHTS)}]
        writer.call("PUT", "/v1/models/m", {"steps": steps})
    return start_fleet("--data-dir", tmp_path, "--read-only")


def check_job(client, seed, rows, size=0):
    """Sends rows of its own, padded to `size`, by one of three routes, and checks the product."""
    x = np.random.default_rng(seed).integers(-9, 10, (rows, len(WEIGHTS))).astype(np.float32)
    path, job = [
        ("/v1/matmul", {"a": x, "b": {"ref": "w"}}),
        ("/v1/run", {"x": x, "model": "m"}),
        ("/v2/models/m/infer", {"inputs": [{"name": "input", "datatype": "FP32"}]}),
    ][seed % 3]
    for tensor in job.get("inputs", []):
        tensor |= {"shape": x.shape, "data": x.astype(int).tolist()}
    body = json.dumps(job, default=json_tensor).encode().ljust(size)
    answer = client.send("POST", path, body).json()
    result = answer.get("result") or answer["outputs"][0] | {"dtype": "fp32"}
    np.testing.assert_array_equal(to_array(result), x @ WEIGHTS)


@contextmanager
def load(port, check=check_job):
    """Clients that never retry send jobs of 3 to 700 kB for the length of the block."""
    finished = threading.Event()

    def keep_sending(first_seed):
        with closing(Client(port)) as client:
            for seed, rows in enumerate(itertools.cycle([1, 4, 100, 1, 256]), first_seed):
                if finished.is_set():
                    return
                check(client, seed, rows)

    def wait_for(condition):
        wait_until(lambda: any(client.done() for client in clients) or condition(), "jobs")

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(keep_sending, i * 1_000_000) for i in range(CLIENTS)]
        try:
            yield wait_for
        finally:
            finished.set()
    for client in clients:
        client.result()


def kill_with_a_request_inside(replica, port, send):
    """Calls send(client, number) until a request is stuck in the replica. Returns the failures."""

    def attempt(number):
        with closing(Client(port)) as client:
            send(client, number)

    replica.process.send_signal(signal.SIGSTOP)
    os.waitpid(replica.process.pid, os.WUNTRACED)
    attempts = []
    with ThreadPoolExecutor() as pool:
        try:
            # A health check is shorter than this.
            while not replica.holds_unread(1000):
                assert len(attempts) < 100, "the proxy sends nothing to this replica"
                attempts.append(pool.submit(attempt, len(attempts)))
                wait_until(lambda: attempts[-1].done() or replica.holds_unread(1000), "a request")
        finally:
            replica.stop()
    return [each.exception() for each in attempts if each.exception()], len(attempts)


def test_rolling_restart_and_kills_under_load_lose_nothing(fleet):
    port, replicas = fleet
    with load(port) as wait_for:
        for how, replica in itertools.product([signal.SIGTERM, signal.SIGKILL], replicas):
            wait_for(lambda: all(each.jobs_answered() >= 10 for each in replicas))
            assert replica.stop(how) == (0 if how == signal.SIGTERM else -how)
            replica.start()
        wait_for(lambda: replica.jobs_answered() >= 10)


def test_a_rollout_and_a_rollback_under_load_fail_and_mix_nothing(serve, start_fleet, tmp_path):
    """As docs/fleet.md has them. Release N multiplies by N twice, and adds N."""
    releases, link = {}, tmp_path / "current"
    for number in (1, 2, 3):
        with serve("--data-dir", tmp_path / f"release-{number}") as writer:
            first, second = WEIGHTS * number, np.eye(2, dtype=np.float32) * number
            steps = [
                {"op": "matmul", "b": writer.store("first", first)},
                {"op": "matmul", "b": writer.store("second", second), "c": number},
            ]
            releases[number] = writer.call("PUT", "/v1/models/m", {"steps": steps})["revision"]
    (tmp_path / "release-3/second.safetensors").write_bytes(b"")
    link.symlink_to("release-1")
    port, replicas = start_fleet("--data-dir", link, "--read-only")
    answered = []

    def check(client, seed, rows):
        x = np.random.default_rng(seed).integers(-9, 10, (rows, len(WEIGHTS))).astype(np.float32)
        body = json.dumps({"x": x, "model": "m"}, default=json_tensor).encode()
        answer = client.send("POST", "/v1/run", body).json()
        (number,) = (key for key, revision in releases.items() if revision == answer["revision"])
        np.testing.assert_array_equal(to_array(answer["result"]), x @ WEIGHTS * number**2 + number)
        answered.append(number)

    def serves(replica, number, damaged):
        with closing(Gemmd(replica.port)) as client:
            found = revisions(client)["/v1/models/m"], client.metric("gemmd_damaged_names") > 0
        return found == (releases[number], damaged)

    with load(port, check) as wait_for:
        for linked, served in [(2, 2), (3, 2), (1, 1)]:
            (tmp_path / "next").symlink_to(f"release-{linked}")
            (tmp_path / "next").rename(link)
            for replica in replicas:
                replica.process.send_signal(signal.SIGHUP)
                wait_for(partial(serves, replica, served, linked != served))
            answered.clear()
            wait_for(lambda: len(answered) > 60)
            assert answered[:60].count(served) >= 60 - CLIENTS  # each may have had one under way


@pytest.mark.parametrize("route", range(3))
@pytest.mark.parametrize("size", [0, RETRIED_BYTES])
def test_job_inside_a_killed_replica_is_repeated(fleet, route, size):
    port, (replica, *_) = fleet
    failures, _ = kill_with_a_request_inside(
        replica, port, lambda client, number: check_job(client, 3 * number + route, 2, size)
    )
    assert failures == []


def test_job_over_the_limit_is_served_but_not_repeated(fleet):
    port, (replica, *_) = fleet

    def send(client, number):
        check_job(client, number, 2, RETRIED_BYTES * 5 // 4)

    (failure,), _ = kill_with_a_request_inside(replica, port, send)
    assert isinstance(failure, RuntimeError | ConnectionError)
    with closing(Client(port)) as client:
        send(client, 0)


def test_append_is_not_repeated(start_fleet):
    port, replicas = start_fleet()
    for replica in replicas:
        ask(replica.port, "PUT", "/v1/tensors/log", np.zeros((0, 1), np.float32))
    (failure,), sent = kill_with_a_request_inside(
        replicas[0],
        port,
        lambda client, _: client.send("POST", "/v1/tensors/log/rows", b"[[1]]".ljust(2000)),
    )
    assert "gave 502" in str(failure)
    rows = [ask(each.port, "GET", "/v1/tensors/log")["shape"][0] for each in replicas[1:]]
    assert sum(rows) == sent - 1
