"""The live plots, and the polling that feeds them."""

import itertools
import re

from playwright.sync_api import expect

from loadtest.service import HOST, running
from tests.page.actions import await_polls, row

SET_HIDDEN = """hidden => {
    Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
    document.dispatchEvent(new Event("visibilitychange"));
    return window.polls;
}"""


def test_jobs_are_load_and_polling_is_not(page, visit, gemmd):
    visit(gemmd.port)
    await_polls(page, 4)
    expect(page.locator(".scale")).to_have_text(["no jobs"] * 3)
    expect(page.locator("#throughput b")).to_have_text(["0/s", "0/s"])
    gemmd.compute("matmul", a=[[1]] * 7, b=[[1]])
    expect(page.locator(".scale")).to_have_text([re.compile("peak .*s$")] * 2 + ["peak 7"])
    for plot in ("throughput", "latency", "batch"):
        expect(page.locator(f"#{plot} path.first")).to_have_attribute("d", re.compile("^M"))


def test_known_counters_give_known_readings(page, visit, gemmd):
    polls = itertools.count()
    buckets = {"0.001": 0, "0.002": 80, "0.01": 100, "+Inf": 100}
    gains = {
        'gemmd_requests_total{route="/v1/run",status="200"}': 60,
        'gemmd_requests_total{route="/v2/models/{name}/infer",status="200"}': 30,
        'gemmd_requests_total{route="/v1/cast",status="503"}': 10,
        'gemmd_requests_total{route="/healthz",status="200"}': 999,
        "gemmd_batch_rows_sum": 90,
        "gemmd_batch_rows_count": 20,
    } | {
        f'gemmd_request_duration_seconds_bucket{{route="/v1/run",le="{bound}"}}': count
        for bound, count in buckets.items()
    }

    def metrics(route):
        poll = next(polls)
        route.fulfill(body="".join(f"{name} {gain * poll}\n" for name, gain in gains.items()))

    page.route("**/metrics", metrics)
    visit(gemmd.port)
    page.evaluate("() => { performance.now = () => window.polls * 2000; }")
    expect(page.locator("#plots b")).to_have_text(["45/s", "5/s", "1.63 ms", "9.6 ms", "4.5"])


def test_a_hidden_tab_does_not_poll(page, visit, gemmd):
    visit(gemmd.port)
    await_polls(page)
    polls = page.evaluate(SET_HIDDEN, True)
    page.wait_for_timeout(300)
    assert page.evaluate("window.polls") == polls
    gemmd.store("meanwhile", [1])
    page.evaluate(SET_HIDDEN, False)
    expect(row(page, "tensors", "meanwhile")).to_be_visible()


def test_an_outage_and_a_restart_are_shown_and_survived(page, visit, serve, pytestconfig):
    binary = pytestconfig.getoption("binary")
    with serve("--threads", "1") as first:
        first.compute("matmul", a=[1], b=first.store("lost", [1]))
        visit(first.port, provokes=["ERR_", "503"])
        expect(row(page, "tensors", "lost")).to_be_visible()
    expect(page.locator("#trouble")).to_have_text("The server does not answer.")
    expect(page.locator("#latency .outages")).to_have_attribute("d", re.compile("^M"))
    page.click("#send")
    expect(page.locator("#answer")).to_have_text("The server does not answer.")

    with running([binary, "--listen", f"{HOST}:{first.port}", "--threads", "2"], first.port, "/"):
        expect(page.locator("#status")).to_contain_text("Live, restarted at")
        expect(page.locator("#trouble")).to_be_hidden()
        expect(page.locator("#threads")).to_have_text("2")
        expect(page.locator("#tensors-count")).to_have_text("none stored")
        expect(page.locator("#latency .restarts")).to_have_attribute("d", re.compile("^M"))
        expect(page.locator("#throughput b")).to_have_text(["0/s", "0/s"])
