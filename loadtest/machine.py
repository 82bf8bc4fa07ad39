"""What Linux says about the CPU."""

import os
import platform
import re
import time
from functools import cache
from pathlib import Path


def _cpu_field(name: str) -> str | None:
    match = re.search(rf"^{name}\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return match[1] if match else None


def cpu_name() -> str:
    return _cpu_field("model name") or platform.machine()


def cpu_has(flag: str) -> bool:
    return flag in (_cpu_field("flags") or "").split()


@cache
def last_level_cache() -> int:
    """In bytes. A virtual machine that does not tell is taken to have 64 MiB."""
    sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    return max((int(size.read_text().rstrip("K\n")) << 10 for size in sizes), default=64 << 20)


def foreign_seconds() -> float:
    """A clock of the time that other processes take from each of our CPUs, on average."""
    cpus = {f"cpu{number}" for number in os.sched_getaffinity(0)}
    lines = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    user_nice_system = (ticks for line in lines if line[0] in cpus for ticks in line[1:4])
    busy = sum(map(int, user_nice_system)) / os.sysconf("SC_CLK_TCK")
    return (busy - time.process_time()) / len(cpus)


def beyond_cache() -> int:
    """Bytes of which the caches can hold only a small part."""
    return 4 * last_level_cache()
