"""Trying a request: the examples, the answer, its timings and the curl text."""

import json

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.page.actions import answer, row, run_curl, send


def test_each_example_works_and_its_curl_agrees(page, visit, gemmd):
    gemmd.store("tall", np.arange(6, dtype=np.float32).reshape(3, 2))
    gemmd.store("wide", np.arange(6, dtype=np.int8).reshape(2, 3))
    gemmd.call("PUT", "/v1/models/m", {"steps": [{"op": "matmul", "b": {"ref": "tall"}}]})
    visit(gemmd.port)
    expect(page.locator("#models")).to_contain_text("fp32 [-1, 3] → fp32 [-1, 2]")
    softmax = np.exp([4, 2]) / np.exp([1, 2, 4]).sum()
    results = [[[19, 22], [43, 50]], [[32513]], [[64, -127, 32]], [softmax]]
    results += [[[1, 5, 9]], [[3, 5, 7]], [[6, 9]]]
    expect(page.locator("#example option")).to_have_count(len(results))
    for index, expected in enumerate(results):
        page.select_option("#example", index=index)
        result = send(page)["result"]
        np.testing.assert_allclose(result["data"], expected, rtol=1e-6)
        assert run_curl(page)["result"] == result


def test_a_sample_is_stored_and_tried_with_its_timings(page, visit, gemmd):
    visit(gemmd.port)
    page.click("#sample")
    row(page, "tensors", "sample").get_by_role("button").click()
    shown = answer(page)
    assert shown["result"]["data"] == [[5, 7, 9]]
    expect(page.locator("#sample")).to_be_hidden()
    expect(page.locator("#timing-bar span")).to_have_count(4)
    readings = [text.split() for text in page.locator("#timing-legend span").all_inner_texts()]
    units = {"µs": 1, "ms": 1e3, "s": 1e6}
    timings = {f"{name}_us": float(value) * units[unit] for name, value, unit in readings}
    assert timings == pytest.approx(shown["timing"], rel=0.01, abs=1)

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.click("#copy")
    expect(page.locator("#copy")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == page.text_content("#curl")


def test_errors_are_the_servers_and_any_body_survives_the_shell(page, visit, gemmd):
    visit(gemmd.port, provokes=["400"])
    awkward = json.dumps({"it's $HOME `x` \\ <b>é!": 1}, ensure_ascii=False)
    for body in (awkward, "@body.json", "", " " * 140_000 + awkward):
        page.fill("#body", body)
        page.press("#body", "Control+Enter")
        refusal = gemmd.send("POST", "/v1/matmul", body.encode(), expect=400).json()
        expect(page.locator("#verdict")).to_have_text("status 400")
        assert page.text_content("#answer") == refusal["error"]
        assert run_curl(page) == refusal


def test_an_answer_keeps_its_digits_and_a_large_one_is_cut(page, visit, gemmd):
    visit(gemmd.port)
    page.select_option("#route", "/v1/cast")
    page.fill("#body", json.dumps({"x": {"dtype": "int64", "data": [2**62 + 1]}, "to": "int64"}))
    assert send(page)["result"]["data"] == [2**62 + 1]
    expect(page.locator("#cut")).to_be_hidden()

    page.select_option("#route", "/v1/matmul")
    page.fill("#body", json.dumps({"a": [[1]] * 1000, "b": [[1] * 1000]}))
    page.click("#send")
    expect(page.locator("#cut")).to_contain_text("only the start of 2 MB")
    assert len("".join(page.text_content("#answer").split())) == 8000
    expect(page.locator("#timing-legend")).to_contain_text("compute")
