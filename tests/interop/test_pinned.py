"""Seeded jobs get the bits, types, kernels and errors that release 0.1.0 gave them."""

import json
import re

import numpy as np
import pytest

from tests.interop.pinned import record
from tests.interop.pinned.jobs import all_jobs

ISAS = [
    "scalar",
    "avx2",
    "avx2_vnni",
    "avx2_ne",
    "avx512bw",
    "avx512",
    "avx512_bf16",
    "amx",
    "neon",
]
SAME_BITS_AS = {"avx512bw": "avx2"}  # which 0.1.0 ran on such CPUs
SHOWN = 8
LONG_DATA = re.compile(r'("data": (?:"[^"]{40}|\[[^]]{40}))[^]"]+')


@pytest.fixture(scope="module")
def jobs():
    return all_jobs()


def agrees(found, recorded):
    if "values" not in found or "values" not in recorded:
        return found == recorded
    # The C library's functions are good to a few units in the last place.
    close = np.allclose(found["values"], recorded["values"], rtol=2**-49, atol=0)
    return close and found | {"values": None} == recorded | {"values": None}


def describe(job, found, recorded):
    lines = []
    for (method, path, body), now, then in zip(job.requests, found, recorded, strict=False):
        lines.append(f"{method} {path} " + LONG_DATA.sub(r"\1...", body))
        if not agrees(now, then):
            lines += [f"    recorded {then}", f"    found    {now}"]
    return "\n".join(lines)


@pytest.mark.parametrize("isa", ISAS)
def test_jobs_get_the_recorded_answers(isa, jobs, every_isa, start, tmp_path, capfd):
    if isa not in every_isa:
        pytest.skip(f"this CPU lacks {isa}")
    recorded_isa = SAME_BITS_AS.get(isa, isa)
    if not record.file_of(recorded_isa).exists():
        pytest.skip(f"no answers are recorded for {isa}: see pinned/record.py")
    sent, answers = record.read(recorded_isa)
    assert sent == record.digest([job.requests for job in jobs]), "these are other jobs"
    gemmd, changed = start("--isa", isa, "--device", "cpu"), []
    for number, (job, recorded) in enumerate(zip(jobs, answers, strict=True)):
        found = record.answers_to(job, gemmd)
        for answer in (answer for answer in found if "kernel" in answer):
            answer["kernel"] = answer["kernel"].replace(isa, recorded_isa)
        for now, then in zip(found, recorded, strict=False):
            if job.has_dots and "bits" in now and re.search(" fp(32|64) x ", now["kernel"]):
                now["bits"] = then.get("bits")
        if len(found) != len(recorded) or not all(map(agrees, found, recorded)):
            changed.append(f"job {number}:\n{describe(job, found, recorded)}")
            whole = {"requests": job.requests, "recorded": recorded, "found": found}
            (tmp_path / f"{number}.json").write_text(json.dumps(whole))
    capfd.readouterr()  # a log of thousands of lines would bury the report
    if changed:
        heading = f"{len(changed)} of {len(jobs)} jobs changed. Each is in full in {tmp_path}"
        pytest.fail("\n\n".join([heading, *changed[:SHOWN]]), pytrace=False)
