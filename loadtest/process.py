"""What Linux says that a process has used."""

import ctypes
import re
import time
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    """From the process's own clock, as /proc counts only in hundredths of a second."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise RuntimeError(f"process {pid} has ended")
    return time.clock_gettime(clock.value)


def _status_bytes(pid: int, field: str) -> int:
    (kilobytes,) = re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kilobytes) * 1024


def anonymous_bytes(pid: int) -> int:
    """Resident memory that no file stands behind."""
    return _status_bytes(pid, "RssAnon")


def resident_bytes(pid: int) -> int:
    return _status_bytes(pid, "VmRSS")


def peak_resident_bytes(pid: int) -> int:
    return _status_bytes(pid, "VmHWM")
