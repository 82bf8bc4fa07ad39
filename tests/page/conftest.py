"""Fixtures that open the page in the system's Chromium, and watch all that it does there."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from loadtest.service import HOST
from tests.interop.conftest import binary, gemmd, pytest_addoption, serve, start  # noqa: F401

PATIENCE_MS = 30_000
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {HOST}",
]
# Makes the page poll ten times as often, and counts its polls.
WATCH = """{
    const [wait, send] = [setTimeout, fetch];
    window.polls = 0;
    window.setTimeout = (then, milliseconds) => wait(then, milliseconds / 10);
    window.fetch = (url, options) => {
        if (url.endsWith("/metrics")) window.polls++;
        return send(url, options);
    };
}"""


@pytest.fixture(scope="session")
def page():
    """One tab serves all tests, since opening one takes longer than most of them."""
    expect.set_options(timeout=PATIENCE_MS)
    program = shutil.which("chromium")
    assert program, "these tests need chromium on the PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program, args=[*OFFLINE, "--disable-gpu"]
        )
        page = browser.new_page(ignore_https_errors=True)
        page.set_default_timeout(PATIENCE_MS)
        page.add_init_script(WATCH)
        yield page
        browser.close()


@pytest.fixture
def visit(page, start):  # noqa: F811 - so that the servers outlive the checks
    """`visit(port, provokes=["401"])` opens the page.

    The test then fails on any request outside the page's own address, and on any console message
    but the browser's notes on requests that the test makes fail.
    """
    faults = []
    listeners = {"pageerror": lambda error: faults.append(error)}

    def visit(port, *, scheme="http", prefix="", provokes=()):
        root = f"{scheme}://{HOST}:{port}{prefix}"

        def on_message(message):
            is_note = message.text.startswith("Failed to load resource")
            if not (is_note and any(cause in message.text for cause in provokes)):
                faults.append(message.text)

        def on_request(request):
            if not f"{request.url}/".startswith((f"{root}/", "data:")):
                faults.append(request.url)

        listeners.update(console=on_message, request=on_request)
        for listener in listeners.items():
            page.on(*listener)
        response = page.goto(root)
        expect(page.locator("#status")).not_to_have_text("Connecting")
        return response

    yield visit
    for listener in listeners.items():
        page.remove_listener(*listener)
    page.goto("about:blank")
    page.unroute_all(behavior="ignoreErrors")
    assert faults == []
