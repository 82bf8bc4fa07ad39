"""What /metrics says, as Prometheus's own parser and linter read it."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from tests.interop.client import Gemmd
from tests.interop.programs import ROOT, run
from tests.interop.served_models import A, W, file_of, linear
from tests.interop.text_models import LIMIT, one_of_each_kind


def scrape(gemmd):
    return gemmd.send("GET", "/metrics").body.decode()


def samples(gemmd):
    """Values by (name, label values...)."""
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(scrape(gemmd))
        for sample in family.samples
    }


def test_promtool_finds_no_fault(gemmd):
    run("promtool", "check", "metrics", stdin=scrape(gemmd))
    gemmd.compute("matmul", a=[[1]], b=gemmd.store("w", [[2]]))
    gemmd.send("GET", "/nowhere", expect=404)
    run("promtool", "check", "metrics", stdin=scrape(gemmd))


def test_the_manual_lists_every_metric_with_its_type(gemmd):
    manual = (ROOT / "docs/metrics.md").read_text()
    listed = re.findall(r"^\| `((?:gemmd|process)_\w+).*?` \| (\w+) \|", manual, re.MULTILINE)
    for name, kind, meaning in re.findall(
        r"^\| `(?!gemmd|process)(\w+)` \| (counter|gauge|histogram) \| (.*)", manual, re.MULTILINE
    ):
        subjects = ["model"] if meaning.startswith("Text models only") else ["model", "collection"]
        listed += [(f"gemmd_{subject}_{name}", kind) for subject in subjects]
    assert sorted(listed) == sorted(re.findall(r"# TYPE (\w+) (\w+)", scrape(gemmd)))


def test_successes_add_no_series(gemmd):
    before = samples(gemmd)
    assert before["gemmd_requests_total", "/v1/matmul", "200"] == 0
    assert before["gemmd_refusals_total", "internal"] == 0
    gemmd.compute("matmul", a=[[1]], b=gemmd.store("w", np.int8([[2]])))
    gemmd.compute("cast", x=[1], to="fp16")
    assert samples(gemmd).keys() == before.keys()


def test_clients_cannot_add_labels(gemmd):
    def send_texts(text):
        gemmd.send("GET", f"/{text}%22%7D%0A", expect=404)
        gemmd.send("GET", f"/v1/tensors/{text}", expect=404)
        gemmd.send("GET", f"/v1/tensors?{text}=1", expect=400)
        gemmd.send(text.upper(), "/v1/matmul", expect=405)
        gemmd.send("GET", "/healthz", headers={"X-Request-Id": text, "Host": text})
        gemmd.call("POST", "/v1/cast", {"x": [1], "to": text}, expect=400)
        gemmd.call("POST", "/v1/matmul", {text: 1}, expect=400)
        gemmd.call("POST", "/v1/run", {"model": text, "x": 1}, expect=404)
        gemmd.call("POST", f"/v2/models/{text}/infer", {}, expect=404)
        gemmd.call("POST", "/v1/embeddings", {"model": text, "input": text}, expect=404)
        gemmd.compute("matmul", a=[[1]], b=gemmd.store(text, [[2]]))

    send_texts("private")
    series = samples(gemmd).keys()
    for number in range(100):
        send_texts(f"private{number}")
    assert samples(gemmd).keys() == series
    assert "private" not in scrape(gemmd).lower()


def test_a_batch_counts_once_and_its_jobs_each(start):
    # Only a full stack ends so long a delay, so the four jobs share one batch.
    gemmd = start("--batch-delay-us", "50000000", "--max-batch-rows", "8", "--max-queue", "7")
    weights = gemmd.store("w", np.ones((16, 32), np.float16))

    def multiply(rows):
        with closing(Gemmd(gemmd.port)) as client:
            return client.compute("matmul", a=rows, b=weights)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(multiply, np.ones((4, 2, 16), np.float32)))
    after = samples(gemmd)
    assert after["gemmd_batch_rows_count",] == 1
    assert after["gemmd_batch_rows_sum",] == 8
    assert after["gemmd_queue_duration_seconds_count",] == 4
    assert after["gemmd_operations_total", "fp16"] == 2 * 8 * 16 * 32
    assert after["gemmd_stored_bytes",] == 16 * 32 * 2
    assert after["gemmd_queue_depth",] == 0
    assert after["gemmd_queue_limit",] == 7
    # The jobs share the batch's time, which the compute thread spent once.
    busy = after["gemmd_compute_busy_seconds_total",]
    assert 0 < busy < after["gemmd_compute_duration_seconds_sum",]


def test_a_model_has_series_for_as_long_as_it_exists(start, tmp_path):
    gemmd = start(*one_of_each_kind(tmp_path))
    revision = gemmd.send("PUT", "/v1/models/m", file_of(linear())).json()["revision"]
    gemmd.compute("run", model="m", x=A)
    gemmd.call("POST", "/v1/run", {"model": "m", "x": [1]}, expect=400)
    gemmd.call("POST", "/v2/models/m/infer", {}, expect=400)
    gemmd.call("POST", "/embed", {"inputs": ["the cat", "cat " * 100]})
    after = samples(gemmd)
    assert after["gemmd_model_requests_total", "m"] == 3
    assert after["gemmd_model_client_errors_total", "m"] == 2
    assert after["gemmd_model_batch_rows_sum", "m"] == len(A)
    assert after["gemmd_model_queue_duration_seconds_count", "m"] == 1
    assert after["gemmd_model_memory_bytes", "m"] >= W.nbytes
    assert after["gemmd_model_info", "m", revision] == 1
    assert after["gemmd_model_tokens_total", "embedder"] == 4 + LIMIT
    run("promtool", "check", "metrics", stdin=scrape(gemmd))
    gemmd.call("DELETE", "/v1/models/m")
    gemmd.call("POST", "/v2/models/m/infer", {}, expect=404)
    assert 'model="m"' not in scrape(gemmd)
