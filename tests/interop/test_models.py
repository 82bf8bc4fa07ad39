"""Stored models as a search service: shared batches, growth and restarts."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest.mock import ANY

import numpy as np
import pytest

from loadtest.service import wait_until
from tests.interop.client import Gemmd, to_array

ROWS, WIDTH = 3000, 24
SEARCH = [{"op": "matmul", "b": {"ref": "index"}, "trans_b": True}, {"op": "top_k", "k": 5}]


def whole_numbers(rows, columns=WIDTH):
    """Small ones, so that every score is exact and ties are common."""
    return np.random.default_rng(rows).integers(-9, 10, (rows, columns)).astype("float16")


def serve_search(gemmd, index):
    gemmd.store("index", index)
    gemmd.call("PUT", "/v1/models/search", {"steps": SEARCH, "to": "fp32"})


def search(gemmd, queries, **top_k):
    return gemmd.call("POST", "/v1/run", {"model": "search", "x": queries, "top_k": top_k})


def assert_best(answer, queries, index, k=5, largest=True, allow=None, deny=(), mask=True):
    scores = queries.astype("float32") @ index.T
    columns = np.arange(len(index))
    kept = mask & np.isin(columns, allow or columns) & ~np.isin(columns, deny)
    keys = np.where(kept, -scores if largest else scores, np.inf)
    best = np.argsort(keys, kind="stable")[:, :k]
    np.testing.assert_array_equal(to_array(answer["indices"]), best)
    np.testing.assert_array_equal(to_array(answer["result"]), np.take_along_axis(scores, best, 1))


def test_different_searches_share_a_batch_and_give_their_solo_answers(start):
    options = [
        {},
        {"k": 40},
        {"k": 1, "largest": False},
        {"k": 3, "allow": [7, 70, 700, 2999]},
        {"deny": list(range(0, ROWS, 2))},
        {"mask": np.arange(ROWS) % 7 == 0},
    ]
    index, queries = whole_numbers(ROWS), whole_numbers(len(options))[:, None]
    solo = start()
    held = start("--batch-delay-us=60000000", f"--max-batch-rows={len(options)}")
    serve_search(solo, index)
    serve_search(held, index)

    def search_apart(query, top_k):
        with closing(Gemmd(held.port)) as client:
            return search(client, query, **top_k)

    with ThreadPoolExecutor(len(options)) as pool:
        answers = list(pool.map(search_apart, queries, options))
    for query, top_k, answer in zip(queries, options, answers, strict=True):
        assert answer["batch"]["requests"] == len(options)
        assert_best(answer, query, index, **top_k)
        alone = search(solo, query, **top_k)
        assert (answer["result"], answer["indices"]) == (alone["result"], alone["indices"])


def test_the_scores_may_be_larger_than_any_result(start):
    gemmd, index, queries = start("--max-result=8K"), whole_numbers(ROWS), whole_numbers(32)
    serve_search(gemmd, index)
    assert_best(search(gemmd, queries), queries, index)
    gemmd.call("POST", "/v1/run", {"x": queries, "steps": SEARCH[:1]}, expect=413)


def test_a_model_finds_appended_rows(gemmd):
    index, queries = whole_numbers(ROWS), whole_numbers(4)
    serve_search(gemmd, index[:0])
    for first, end in [(0, 3), (3, 100), (100, 101), (101, ROWS)]:
        gemmd.call("POST", "/v1/tensors/index/rows", index[first:end])
        assert_best(search(gemmd, queries), queries, index[:end])
        (summary,) = gemmd.call("GET", "/v1/models")["models"]
        assert summary["outputs"][1]["shape"] == [-1, min(end, 5)]


def test_an_append_that_would_break_a_model_is_refused(gemmd):
    steps = [{**SEARCH[0], "c": [1, 2, 3]}]
    gemmd.store("index", whole_numbers(3))
    gemmd.call("PUT", "/v1/models/biased", {"steps": steps})
    refusal = gemmd.call("POST", "/v1/tensors/index/rows", whole_numbers(1), expect=409)
    assert '"biased"' in refusal["error"]
    assert gemmd.call("GET", "/v1/tensors/index")["shape"] == [3, WIDTH]


def test_a_definition_can_be_sent_back(gemmd):
    gemmd.send("PUT", "/v1/models/a", b'{"steps": [{"op": "max", "other": [-Infinity, 2]}]}')
    text = gemmd.send("GET", "/v1/models/a").body
    json.loads(text, parse_constant=pytest.fail)
    gemmd.send("PUT", "/v1/models/b", text)
    assert gemmd.compute("run", model="b", x=[1, 1]).tolist() == [1, 2]


def memory_bytes(gemmd):
    return gemmd.metric("gemmd_memory_bytes")


def test_models_come_back_after_a_restart_with_their_weights_packed(serve, tmp_path):
    index, queries = whole_numbers(ROWS, 512), whole_numbers(2, 512)
    with serve(f"--data-dir={tmp_path}") as gemmd:
        empty = memory_bytes(gemmd)
        serve_search(gemmd, index)
        gemmd.call("PUT", "/v1/models/gone", {"steps": []})
        gemmd.call("DELETE", "/v1/models/gone")
    saved = json.loads((tmp_path / "search.model.json").read_text())
    assert saved == {"checksum": ANY, "format_version": 1, "steps": SEARCH, "to": "fp32"}

    by_hand = json.dumps({"steps": SEARCH[:1]}, indent=2).replace("\n", "\r\n")
    (tmp_path / "by-hand.model.json").write_bytes(by_hand.encode("utf-8-sig"))
    (tmp_path / "newer.model.json").write_text('{"format_version": 2, "steps": []}')
    with serve(f"--data-dir={tmp_path}", "--ready-when-damaged") as gemmd:
        assert memory_bytes(gemmd) - empty >= index.nbytes
        names = [model["name"] for model in gemmd.call("GET", "/v1/models")["models"]]
        assert names == ["by-hand", "search"]
        assert_best(search(gemmd, queries), queries, index)
        gemmd.call("DELETE", "/v1/tensors/index", expect=409)
    assert (tmp_path / "newer.model.json").exists()


def test_replaced_weights_are_packed_unasked(start, tmp_path):
    """A data directory keeps the tensor itself out of the memory that is counted."""
    gemmd, index = start(f"--data-dir={tmp_path}"), whole_numbers(ROWS, 512)
    serve_search(gemmd, index[:1])
    before = memory_bytes(gemmd)
    gemmd.store("index", index)
    wait_until(lambda: memory_bytes(gemmd) - before >= index.nbytes * 0.9, "the packed copy")
