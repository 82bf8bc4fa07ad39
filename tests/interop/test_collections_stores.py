"""Collections outlast crashes, damage and failovers, and replicas come to agree."""

import http.client
import os
import signal
import sqlite3
import subprocess
import threading
from contextlib import closing, contextmanager, suppress

import pytest

from loadtest.postgres import PASSWORD, running_postgres, url_of
from loadtest.service import HOST, free_port, json_body, wait_until, wait_until_ready
from tests.interop.client import Gemmd
from tests.interop.searching import POINTS, create, everything, ids, refusal, upsert

GROUP = 40  # points in a write
LAG = "gemmd_database_lag_seconds"


@contextmanager
def doomed(binary, *flags, probe="/readyz", log=None):
    """A server that ends by kill -9. Yields a client and the process."""
    port = free_port()
    with subprocess.Popen([binary, "--listen", f"{HOST}:{port}", *flags], stderr=log) as process:
        try:
            wait_until_ready(process, port, probe)
            with closing(Gemmd(port)) as client:
                yield client, process
        finally:
            process.kill()


class Writes:
    """Sends groups of points without a pause, and notes those that were acknowledged."""

    def __init__(self):
        self.acknowledged, self.numbers = [], iter(range(10**6))

    def _send(self, port, stop):
        with closing(Gemmd(port)) as client, suppress(OSError, http.client.HTTPException):
            while not stop.is_set():
                group = next(self.numbers)
                batch = {
                    "ids": [group * GROUP + n for n in range(GROUP)],
                    "vectors": [[1, 2]] * GROUP,
                }
                if client.send("PUT", POINTS, json_body({"batch": batch}), None).status == 200:
                    self.acknowledged.append(group)
                else:
                    stop.wait(0.02)

    def await_more(self):
        wanted = len(self.acknowledged) + 10
        wait_until(lambda: len(self.acknowledged) >= wanted, "acknowledged writes")

    @contextmanager
    def going_to(self, *servers):
        stop = threading.Event()
        threads = [threading.Thread(target=self._send, args=(s.port, stop)) for s in servers]
        for thread in threads:
            thread.start()
        try:
            self.await_more()
            yield
        finally:
            stop.set()
            for thread in threads:
                thread.join()

    def check(self, gemmd):
        """Each is there, and any other write is whole or absent."""
        found = ids(gemmd)
        groups = sorted({each // GROUP for each in found})
        assert set(groups) >= set(self.acknowledged)
        assert found == [group * GROUP + n for group in groups for n in range(GROUP)]


def await_agreement(*replicas):
    """Makes one more write, and compares the replicas as of that."""
    body = b'{"filter": {"must": {"has_id": []}}}'
    for replica in replicas:
        wait_until(
            lambda r=replica: r.send("POST", f"{POINTS}/delete", body, None).status == 200,
            "a write",
        )
    operation = replicas[0].send("POST", f"{POINTS}/delete", body).json()["result"]["operation_id"]
    first, *others = (everything(each, f"?min_operation={operation}") for each in replicas)
    assert all(other == first for other in others)


def test_killing_gemmd_loses_no_acknowledged_write(binary, store):
    writes = Writes()
    for life in range(5):
        with doomed(binary, *store) as (gemmd, process):
            if life == 0:
                create(gemmd)
            writes.check(gemmd)
            with writes.going_to(gemmd, gemmd):
                process.kill()


def test_replicas_follow_unasked(start, database):
    writer, follower = start(*database), start(*database, "--read-only")
    create(writer)
    assert ids(follower) == []
    upsert(writer, 1, 2)
    wait_until(lambda: ids(follower) == [1, 2], "the points")
    follower.call("POST", f"{POINTS}/delete", {"points": [1]})
    wait_until(lambda: ids(writer) == [2], "the deletion")
    writer.call("DELETE", "/collections/c")
    create(writer, distance="Euclid")
    assert ids(follower, f"?min_operation={upsert(writer, 3)}") == [3]
    assert "Euclid" in follower.send("GET", "/collections/c").body.decode()
    writer.call("DELETE", "/collections/c")
    wait_until(
        lambda: not follower.call("GET", "/collections")["result"]["collections"], "the drop"
    )


def test_a_replica_that_slept_past_the_log_loads_anew(binary, start, postgres, database):
    writer = start(*database)
    create(writer)
    upsert(writer, 1, 2)
    with doomed(binary, *database) as (sleeper, process):
        process.send_signal(signal.SIGSTOP)
        writer.call("POST", f"{POINTS}/delete", {"points": [1]})
        postgres.sql("DELETE FROM gemmd_operations", database[1].rpartition("/")[2])
        operation = upsert(writer, 3)
        process.send_signal(signal.SIGCONT)
        assert ids(sleeper, f"?min_operation={operation}") == [2, 3]


def test_killing_postgresql(binary, serve, tmp_path):
    with (
        running_postgres() as postgres,
        (tmp_path / "log").open("w") as log,
        doomed(binary, "--database", url_of(postgres), log=log) as (first, _),
        serve("--database", url_of(postgres)) as second,
    ):
        create(first)
        writes = Writes()
        with writes.going_to(first, second):
            postgres.kill()
            message = refusal(first, "POST", f"{POINTS}/delete", {"points": [0]}, 503)
            assert "database is unavailable" in message
            assert first.call("POST", f"{POINTS}/query", {"query": [1, 0]})["result"]["points"]
            first.call("GET", "/readyz")
            wait_until(lambda: first.metric(LAG) > 1.5, "the lag")
            postgres.start()
            writes.await_more()
        await_agreement(first, second)
        writes.check(first)
        wait_until(lambda: first.metric(LAG) < 1.5, "the lag to end")
    logged = (tmp_path / "log").read_text()
    assert "database_failed" in logged and "database_back" in logged and PASSWORD not in logged


def test_promoting_a_synchronous_standby(serve):
    with running_postgres() as primary, running_postgres(primary) as standby:
        primary.require_standby()
        flags = "--database", url_of(primary, standby)
        with serve(*flags) as first, serve(*flags) as second:
            create(first)
            writes = Writes()
            with writes.going_to(first, second):
                primary.kill()
                standby.promote()
                writes.await_more()
            await_agreement(first, second)
            writes.check(first)


def test_replicas_forget_what_a_failover_lost(serve):
    with running_postgres() as primary, running_postgres(primary) as standby:
        flags = "--database", url_of(primary, standby)
        with serve(*flags) as first, serve(*flags) as second:
            create(first)
            upsert(first, 1, 2)
            written = primary.sql("SELECT pg_current_wal_lsn()")
            caught_up = f"SELECT pg_last_wal_replay_lsn() >= '{written}'"
            wait_until(lambda: standby.sql(caught_up) == "t", "the standby")
            standby.stop()
            first.call("POST", f"{POINTS}/delete", {"points": [1]})
            assert ids(second, f"?min_operation={upsert(first, 3)}") == [2, 3]
            primary.kill()
            standby.start()
            standby.promote()
            wait_until(lambda: ids(first) == ids(second) == [1, 2], "the promoted state")
            await_agreement(first, second)


def test_a_replica_is_not_ready_until_it_has_read_the_database(binary, database, tmp_path):
    wrong = database[1].replace(PASSWORD, "a-wrong-password")
    with (
        (tmp_path / "log").open("w") as log,
        doomed(binary, "--database", wrong, probe="/healthz", log=log) as (gemmd, _),
    ):
        wait_until(
            lambda: b"unavailable" in gemmd.send("GET", "/collections", None, 503).body, "it"
        )
        gemmd.send("GET", "/readyz", expect=503)
    logged = (tmp_path / "log").read_text()
    assert "password authentication failed" in logged and "a-wrong-password" not in logged


@pytest.mark.parametrize(
    "url", ["postgresql://u:hid@den@{}/d", "postgresql://u:hid/den@{}/d", "mysql://u:hidden@{}/d"]
)
def test_a_bad_url_is_not_quoted(binary, url):
    place = f"{HOST}:{free_port()}"
    command = [binary, "--listen", place, "--database", url.format(place)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode != 0 and "--database" in done.stderr and "hid" not in done.stderr


def test_a_replica_of_a_data_directory_follows_at_sighup(binary, start, tmp_path):
    writer = start("--data-dir", str(tmp_path))
    with doomed(binary, "--data-dir", tmp_path, "--read-only") as (replica, process):
        create(writer)
        upsert(writer, 1)
        process.send_signal(signal.SIGHUP)
        wait_until(lambda: replica.call("GET", "/collections/c/exists")["result"]["exists"], "it")
        assert ids(replica, f"?min_operation={upsert(writer, 2)}") == [1, 2]


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE gemmd_points SET vector = zeroblob(8) WHERE rowid = 1",
        "UPDATE gemmd_points SET payload = '{\"a' WHERE rowid = 1",
        "DELETE FROM gemmd_points WHERE rowid = 1",
    ],
)
def test_a_damaged_collection_answers_nothing(binary, serve, tmp_path, damage):
    verify = [binary, "--verify", "--data-dir", tmp_path]
    with serve("--data-dir", str(tmp_path)) as gemmd:
        create(gemmd)
        create(gemmd, name="other")
        upsert(gemmd, 1, 2)
    assert subprocess.call(verify) == 0
    with closing(sqlite3.connect(tmp_path / "collections.sqlite")) as file, file:
        file.execute(damage)
    assert subprocess.call(verify) == 1
    with doomed(binary, "--data-dir", tmp_path, probe="/collections/other") as (gemmd, _):
        assert "could not be loaded" in refusal(gemmd, "POST", f"{POINTS}/count", {}, 503)
        gemmd.send("GET", "/readyz", expect=503)
        assert gemmd.metric("gemmd_damaged_names") == 1
        gemmd.call("DELETE", "/collections/c")
        gemmd.send("GET", "/readyz")


@pytest.mark.parametrize("size", [0, 100, 20_000])
def test_a_file_that_was_cut_short_is_not_taken_for_no_collections(binary, serve, tmp_path, size):
    with serve("--data-dir", str(tmp_path)) as gemmd:
        create(gemmd)
        upsert(gemmd, *range(1000))
    os.truncate(tmp_path / "collections.sqlite", size)
    with doomed(binary, "--data-dir", tmp_path, probe="/v1/tensors") as (gemmd, _):
        wait_until(lambda: gemmd.metric("gemmd_damaged_names") == 1, "the damage")
        assert "collections.sqlite" in refusal(gemmd, "GET", "/collections", None, 503)
