"""Debian's PostgreSQL on loopback, for the benchmarks and the interop tests."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from loadtest.service import HOST, PATIENCE_SECONDS, free_port, wait_until

PASSWORD = "s3cret-of-the-tests"
OWNER = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root


def program(name: str) -> Path:
    return max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))


def url_of(*servers: "Postgres", database: str = "postgres") -> str:
    hosts = ",".join(f"{HOST}:{server.port}" for server in servers)
    return f"postgresql://gemmd:{PASSWORD}@{hosts}/{database}"


class Postgres:
    """One server, with its files in `folder`."""

    def __init__(self, folder: Path, primary: "Postgres | None") -> None:
        self.folder, self.port = folder, free_port()
        if primary:
            self._run("pg_basebackup", "-d", url_of(primary), "-D", "data", "-NR", "-c", "fast")
        else:
            (folder / "password").write_text(PASSWORD)
            self._run("initdb", "-NU", "gemmd", "-A", "password", "--pwfile=password", "data")
        self.start()

    def _run(self, name: str, *arguments: str) -> str:
        command = [str(program(name)), *arguments]
        done = subprocess.run(command, cwd=self.folder, user=OWNER, capture_output=True, text=True)
        if done.returncode != 0:
            raise RuntimeError(f"{name} failed: {done.stderr}")
        return done.stdout.strip()

    def sql(self, statement: str, database: str = "postgres") -> str:
        return self._run("psql", "-XAtc", statement, url_of(self, database=database))

    def new_database(self) -> str:
        """Returns its name."""
        name = f"d{uuid.uuid4().hex}"
        self.sql(f"CREATE DATABASE {name}")
        return name

    def _answers(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"PostgreSQL did not start: {(self.folder / 'log').read_text()}")
        with suppress(RuntimeError):
            return self.sql("SELECT 1") == "1"
        return False

    def start(self) -> None:
        command = [
            str(program("postgres")),
            "-D",
            "data",
            "-h",
            HOST,
            "-p",
            str(self.port),
            "-k",
            "",
        ]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, user=OWNER, stderr=log)
        wait_until(self._answers, "PostgreSQL")

    def stop(self) -> None:
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait(PATIENCE_SECONDS)

    def kill(self) -> None:
        """Ends the server and its workers with kill -9."""
        pid = self.process.pid
        self.process.send_signal(signal.SIGSTOP)  # so that it starts no more
        for worker in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            with suppress(ProcessLookupError):
                os.kill(int(worker), signal.SIGKILL)
        self.process.kill()
        self.process.wait()

    def require_standby(self) -> None:
        """From now on a commit waits until a standby has it."""
        self.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
        self.sql("SELECT pg_reload_conf()")
        state = "SELECT sync_state FROM pg_stat_replication"
        wait_until(lambda: self.sql(state) == "sync", "a synchronous standby")

    def promote(self) -> None:
        self.sql("SELECT pg_promote()")


@contextmanager
def running_postgres(primary: Postgres | None = None) -> Iterator[Postgres]:
    """A new server for the block, or a standby of `primary`."""
    with tempfile.TemporaryDirectory(prefix="gemmd-postgres-") as folder:
        if OWNER:
            shutil.chown(folder, OWNER)
        server = Postgres(Path(folder), primary)
        try:
            yield server
        finally:
            server.stop()
