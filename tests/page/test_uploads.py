"""Storing files, and the lists of what is stored."""

import numpy as np
from playwright.sync_api import expect
from safetensors.numpy import save_file

from tests.interop.client import to_array
from tests.page.actions import answer, drop, row, run_curl, store


def test_a_dropped_file_is_named_converted_and_listed(page, visit, gemmd, tmp_path):
    file = tmp_path / "my weights (1).npy"
    np.save(file, np.array([[3, 4], [0, 2]], np.float32))
    visit(gemmd.port)
    drop(page, file, file)
    expect(page.locator("#upload-status")).to_contain_text("one at a time")
    drop(page, file)
    expect(page.locator("#name")).to_have_value("my-weights-1")
    page.fill("#name", "w")
    page.select_option("#conversion", "fp16")
    page.check("#normalize")
    page.click("#store")
    expect(row(page, "tensors", "w")).to_contain_text("fp16 [2, 2], 8 B")
    stored = to_array(gemmd.call("GET", "/v1/tensors/w"))
    np.testing.assert_array_equal(stored, np.array([[0.6, 0.8], [0, 1]], np.float16))
    expect(page.locator("#store")).to_have_text("Replace")

    for label in page.locator("#conversion option").all_text_contents()[1:]:
        page.select_option("#conversion", label=label)
        page.press("#name", "Enter")
        expect(page.locator("#upload-status")).to_contain_text(f"Stored w: {label.split(',')[0]}")

    gemmd.call("DELETE", "/v1/tensors/w")
    expect(page.locator("#tensors-count")).to_have_text("none stored")


def test_keys_and_errors_stay_text(page, visit, gemmd, tmp_path):
    key = '<img src=x> it\'s "$HOME" &amp;'
    save_file({key: np.eye(2, dtype=np.float32)}, tmp_path / "f.safetensors")
    visit(gemmd.port, provokes=["400"])
    store(page, tmp_path / "f.safetensors")
    row(page, "tensors", f"f/{key}").get_by_role("button").click()
    assert answer(page)["result"]["data"] == run_curl(page)["result"]["data"] == [[1, 1]]

    page.fill("#name", "<i>?#")
    page.click("#store")
    refusal = gemmd.call("PUT", "/v1/tensors/%3Ci%3E%3F%23", [1], expect=400)
    expect(page.locator("#upload-status")).to_have_text(refusal["error"])
    expect(page.locator("img, i")).to_have_count(0)


def test_a_long_list_is_cut(page, visit, gemmd, tmp_path):
    save_file({str(key): np.ones(1) for key in range(501)}, tmp_path / "many")
    gemmd.send("PUT", "/v1/tensors/many", (tmp_path / "many").read_bytes())
    visit(gemmd.port)
    expect(page.locator("#tensors-count")).to_have_text("the first 500 of 501")
    expect(page.locator("#tensors li")).to_have_count(500)


def test_the_bar_moves_and_an_upload_can_be_cancelled(page, visit, gemmd, tmp_path):
    np.save(tmp_path / "big.npy", np.zeros((2048, 2048), np.float32))
    visit(gemmd.port)
    network = page.context.new_cdp_session(page)
    network.send("Network.enable")

    def limit(rate):
        rates = {"uploadThroughput": rate, "downloadThroughput": -1}
        network.send("Network.emulateNetworkConditions", {"offline": False, "latency": 0, **rates})

    limit(500_000)
    store(page, tmp_path / "big.npy")
    bar, shares = page.locator("#progress"), [0]
    for _ in range(2):
        expect(bar).not_to_have_js_property("value", shares[-1])
        shares.append(bar.evaluate("bar => bar.value"))
    assert 0 < shares[1] < shares[2] < 1
    expect(bar).to_be_visible()
    page.click("#cancel")
    expect(page.locator("#upload-status")).to_have_text("Cancelled.")
    assert gemmd.call("GET", "/v1/tensors")["tensors"] == []

    limit(-1)
    page.click("#store")
    expect(row(page, "tensors", "big")).to_contain_text("16.8 MB")
    expect(bar).to_be_hidden()
