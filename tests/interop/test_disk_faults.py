"""The process is killed, or the disk fails, at each step of a change and of the migration.

A step is a call that writes, flushes, renames or removes: tests/faults/disk.c breaks it.
"""

import ctypes
import http.client
import itertools
import mmap
import shutil
from contextlib import closing, contextmanager, suppress

import numpy as np
import pytest
from safetensors.numpy import save

from loadtest.service import wait_until_ready
from tests.interop.client import Gemmd, npy
from tests.interop.directories import FIXTURES, killable, revisions, spawned, verify
from tests.interop.stored import append, load, matrix, put, times

# In the order of tests/faults/plan.h.
FAULTS = ["kill", "error", "full", "lasting error"]
FLAGS = ["--threads", "1", "--device", "cpu"]
A, B = matrix(4, 4, 1), matrix(4, 4, 2)
STEPS = [times("u"), times("v")]


class Plan(ctypes.Structure):
    _fields_ = [(name, ctypes.c_long) for name in ("allocation", "step", "fault", "failures")]


@pytest.fixture
def plan(tmp_path, monkeypatch):
    path = tmp_path / "plan"
    path.write_bytes(bytes(ctypes.sizeof(Plan)))
    monkeypatch.setenv("FAULT_PLAN", str(path))
    with path.open("r+b") as file:
        return Plan.from_buffer(mmap.mmap(file.fileno(), 0))


@pytest.fixture
def faulty(binary):
    return binary.parent / "faults/gemmd"


def arm(plan, step, fault):
    plan.step, plan.fault, plan.failures = step, FAULTS.index(fault), 0


def read(binary, directory):
    """What a replica finds. It gets ready only if nothing is damaged."""
    with killable(binary, directory, flags=[*FLAGS, "--read-only"]) as (_, replica):
        return revisions(replica)


def check_recovery(binary, directory, allowed):
    """A replica and the next writer find the same one of the allowed states."""
    found = read(binary, directory)
    assert found in allowed
    with killable(binary, directory, flags=FLAGS) as (_, writer):
        assert revisions(writer) == found
        put(writer, "later", npy(A))
    assert not [*directory.glob(".*"), *directory.glob("*@*"), *directory.glob("*.aside")]
    assert verify(binary, directory) == 0


def grow(gemmd, count):
    for _ in range(count):
        append(gemmd, "pair", save({"a": A, "b": B[0]}))


def grow_large(gemmd, count):
    for _ in range(count):
        append(gemmd, "large", npy(A))


# What is done before the faults begin, and the change that meets them.
CHANGES = {
    "load": (None, lambda gemmd: load(gemmd, "m", STEPS[::-1], {"u": npy(B), "v": npy(A)})),
    "append": (None, lambda gemmd: grow(gemmd, 1)),
    "append to two names, one placed by hand": (
        None,
        lambda gemmd: append(gemmd, "hand", save({"hand": A, "large": B})),
    ),
    "replace": (lambda gemmd: grow(gemmd, 2), lambda gemmd: put(gemmd, "pair", npy(B))),
    "delete": (
        lambda gemmd: grow(gemmd, 2),
        lambda gemmd: gemmd.call("DELETE", "/v1/tensors/pair"),
    ),
    "merge into the base": (lambda gemmd: grow(gemmd, 14), lambda gemmd: grow(gemmd, 1)),
    "merge rows": (lambda gemmd: grow_large(gemmd, 15), lambda gemmd: grow_large(gemmd, 1)),
}


@pytest.fixture(scope="module")
def original(binary, tmp_path_factory):
    directory = tmp_path_factory.mktemp("original")
    (directory / "hand.npy").write_bytes(npy(A))
    with killable(binary, directory) as (_, gemmd):
        load(gemmd, "m", STEPS, {"u": npy(A), "v": npy(B)})
        put(gemmd, "pair", save({"a": A, "b": B[0]}))
        put(gemmd, "large", npy(np.tile(A, (400, 1))))
    return directory


@contextmanager
def prepared(binary, original, directory, prepare):
    shutil.rmtree(directory, ignore_errors=True)
    shutil.copytree(original, directory)
    with killable(binary, directory, flags=FLAGS) as (_, gemmd):
        if prepare:
            prepare(gemmd)
        yield gemmd


# All changes take one way, so not each needs to meet every kind of fault.
CASES = [(name, "kill") for name in CHANGES] + [(name, "error") for name in [*CHANGES][:-1]]
CASES += [(name, fault) for name in ("load", "replace") for fault in FAULTS[2:]]


@pytest.mark.parametrize(("name", "fault"), CASES)
def test_a_change_is_made_wholly_or_not_at_all(
    binary, faulty, plan, original, tmp_path, name, fault
):
    prepare, change = CHANGES[name]
    directory = tmp_path / "data"
    with prepared(binary, original, directory, prepare) as gemmd:
        before = revisions(gemmd)
        change(gemmd)
        after = revisions(gemmd)
    assert len(list(directory.glob("*@*"))) <= 1
    for step in itertools.count(1):
        with prepared(faulty, original, directory, prepare) as gemmd:
            arm(plan, step, fault)
            try:
                change(gemmd)
                assert revisions(gemmd) == after
                allowed = [after]
            except RuntimeError as refusal:
                assert f"gave {507 if fault == 'full' else 500}" in str(refusal)
                assert revisions(gemmd) == before
                # A disk that takes nothing more cannot take the change back either.
                allowed = [before, after] if fault == "lasting error" else [before]
            except (OSError, http.client.HTTPException):
                assert fault == "kill"
                allowed = [before, after]
            plan.step = 0
            # It may refuse to go on, but what it does take must last.
            with suppress(RuntimeError, OSError, http.client.HTTPException):
                revision = put(gemmd, "next", npy(B))["revision"]
                allowed = [state | {"/v1/tensors/next": revision} for state in allowed]
        if not plan.failures:
            break
        check_recovery(binary, directory, allowed)
    assert step > 5


@pytest.mark.parametrize("fault", FAULTS[:3])
def test_a_migration_may_end_at_any_step(binary, faulty, plan, tmp_path, fault):
    whole = read(binary, FIXTURES[1])
    assert len(whole) == 4
    for step in itertools.count(1):
        directory = shutil.copytree(FIXTURES[1], tmp_path / str(step))
        arm(plan, step, fault)
        with spawned(faulty, directory, flags=FLAGS) as (process, port):
            with suppress(RuntimeError):
                wait_until_ready(process, port)
            if process.poll() is None:
                with closing(Gemmd(port)) as gemmd:
                    assert revisions(gemmd) == whole
            else:
                assert fault == "kill"
        if not plan.failures:
            break
        check_recovery(binary, directory, [whole])
        assert (directory / "gemmd.json").read_text() == '{"version": 2}\n'
    assert step > 15
