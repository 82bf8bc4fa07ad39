"""What a gemmd answers to the seeded jobs: a file for each ISA, with a line for each job.

`python -m tests.interop.pinned.record BINARY` writes those of the ISAs that this CPU runs.
"""

import gzip
import hashlib
import json
import sys
from contextlib import closing
from pathlib import Path

from loadtest.service import Client, serving
from tests.interop.pinned.jobs import all_jobs


def digest(document):
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()[:10]


def summary(answer, is_exact):
    """What must not change. Later releases may add fields."""
    body = json.loads(answer.body, parse_float=str, parse_int=str)
    if answer.status != 200:
        return {"status": answer.status} | {
            key: body.get(key) for key in ("code", "field", "error")
        }
    if "result" not in body:
        return {key: body[key] for key in ("input", "outputs") if key in body}
    result = body["result"]
    fields = {"type": f"{result['dtype']}[{','.join(result['shape'])}]", "kernel": body["kernel"]}
    if is_exact:
        return fields | {"bits": digest([result, body.get("indices")])}
    return fields | {"values": answer.json()["result"]["data"]}


def answers_to(job, client):
    answers = []
    for method, path, body in job.requests:
        answers.append(summary(client.send(method, path, body.encode(), expect=None), job.is_exact))
        if method == "PUT" and "error" in answers[-1]:
            break
    return answers


def file_of(isa):
    return Path(__file__).with_name(f"{isa}.jsonl.gz")


def read(isa):
    """The digest of the jobs that were sent, and the answers to each."""
    sent, *answers = map(json.loads, gzip.decompress(file_of(isa).read_bytes()).splitlines())
    return sent, answers


def record(binary):
    jobs = all_jobs()
    with serving(binary) as port, closing(Client(port)) as client:
        isas = client.send("GET", "/v1/info").json()["isas"]
    for isa in isas:
        with (
            serving(binary, "--isa", isa, "--device", "cpu") as port,
            closing(Client(port)) as client,
        ):
            lines = [digest([job.requests for job in jobs])]
            lines += [answers_to(job, client) for job in jobs]
        text = "".join(json.dumps(line) + "\n" for line in lines)
        file_of(isa).write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve())
