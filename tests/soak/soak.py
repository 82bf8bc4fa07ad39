"""A soak: the mix of requests, and what must be the same before and after it."""

import random
import time
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from loadtest.process import anonymous_bytes
from loadtest.service import Client, running_gemmd
from tests.soak import bad, inline, stored
from tests.soak.cases import Timeline
from tests.soak.driver import Driver, SoakError

CONNECTIONS = 32
# gemmd gives back its spare memory a second after the last request.
QUIET_SECONDS = 1.2
SETTLING_ATTEMPTS = 10
# The C library's heap keeps pages that are partly free, and two models keep KServe statistics for
# up to 256 batch sizes. A thread stays for each errand that was under way at once. Nothing else may
# grow.
SLACK = {
    "anonymous memory": 2 << 20,
    "threads": CONNECTIONS,
    "other mappings": 8,
    "gemmd_memory_bytes": 2 * (16 << 10),
}
MAPPINGS_OF_A_THREAD = 2  # its stack, and the guard


class Mix:
    """Groups of cases, each with its share of the requests in percent."""

    def __init__(self, seed):
        values = np.random.default_rng(seed)
        self.timelines = [Timeline() for _ in range(6)]
        half, byte, wide, network, search, passing = self.timelines
        small_stored = [
            *stored.weights(values, half, "half", (48, 40), "float16"),
            *stored.weights(values, byte, "byte", (70, 33), "int8"),
            *stored.network(values, network),
            *stored.search(values, search),
            *stored.passing(values, passing),
        ]
        large_stored = list(stored.weights(values, wide, "wide", (700, 300), "float32"))
        self.stored = small_stored + large_stored
        self.groups = [
            (40, list(inline.small(values))),
            (47, small_stored),
            (0.3, list(inline.large(values))),
            (0.7, large_stored),
            (1, list(inline.reports())),
            (0.95, [half, byte, network, search, passing]),
            (0.05, [wide]),
            (8.98, list(bad.refusals(values))),
            (0.02, list(bad.oversized())),
            (1, list(bad.hang_ups(values))),
        ]
        self.items = [item for _, group in self.groups for item in group]
        self.order = random.Random(seed)

    def draw(self, driver, count):
        """Items until the driver has sent `count` more requests."""
        weights = [share / len(group) for share, group in self.groups for _ in group]
        goal = driver.counts.total() + count
        while (left := goal - driver.counts.total()) > 0:
            yield from self.order.choices(self.items, weights, k=min(left, 10_000))

    def rewind(self):
        """Takes every timeline to its first state, and uses all that is stored there."""
        for timeline in self.timelines:
            for _ in range(-timeline.done % len(timeline.changes)):
                yield timeline
        yield from self.stored


class Server:
    def __init__(self, pid, port, directory):
        self.pid, self.port, self.directory = pid, port, directory
        self.process = Path(f"/proc/{pid}")

    def levels(self):
        time.sleep(QUIET_SECONDS)
        threads = len(list((self.process / "task").iterdir()))
        mappings = (self.process / "maps").read_text().count("\n")
        levels = {
            "anonymous memory": anonymous_bytes(self.pid),
            "threads": threads,
            "other mappings": mappings - MAPPINGS_OF_A_THREAD * threads,
            "descriptors": len(list((self.process / "fd").iterdir())),
            "files": len(list(self.directory.iterdir())),
        }
        with closing(Client(self.port)) as client:
            for name in ["gemmd_memory_bytes", "gemmd_stored_bytes", "gemmd_queue_depth"]:
                levels[name] = int(client.metric(name))
        return levels

    def return_to(self, before):
        for _ in range(SETTLING_ATTEMPTS):
            after = self.levels()
            if all(after[name] <= before[name] + SLACK.get(name, 0) for name in before):
                return after
        raise SoakError(f"gemmd began with {before}\nand was left with {after}")


@contextmanager
def serve(binary, scratch):
    """The log has a line for each change, so it goes to a file."""
    directory, launcher = scratch / "data", ["sh", "-c", 'exec "$@" 2>>"$0"', scratch / "log"]
    flags = [f"--data-dir={directory}", f"--max-body={bad.MAX_BODY}"]
    with running_gemmd(binary, *flags, launcher=launcher) as (port, pid):
        yield Server(pid, port, directory)


def soak(binary, scratch, mix, requests, seconds):
    """Prints a report, or raises SoakError. `seconds` bounds each phase."""
    with serve(binary, scratch) as server:
        warming, driver = Driver(server.port), Driver(server.port)
        warming.run([*mix.rewind(), *mix.items], 1, seconds)
        # Each thread that a crowd brings has a heap, which keeps up to 1 MiB of free pages.
        warming.run(mix.draw(warming, requests // 4), CONNECTIONS, seconds)
        warming.run(mix.rewind(), 1, seconds)
        before = server.levels()

        start = time.monotonic()
        driver.run(mix.draw(driver, requests), CONNECTIONS, seconds)
        elapsed = time.monotonic() - start
        for name, count in driver.counts.most_common():
            print(f"{count:>10,}  {name}")
        print(f"{driver.counts.total():>10,}  requests in {elapsed:.1f} s, every answer right")
        print(f"{driver.overlaps:>10,}  of them open while what they used was changed")

        warming.run(mix.rewind(), 1, seconds)
        for name, after in server.return_to(before).items():
            print(f"{name}: {before[name]:,} before, {after:,} after")
    with serve(binary, scratch) as restarted:
        Driver(restarted.port).run(mix.stored, 1, seconds)
    print("After a restart, the data directory gives the same answers.")
