"""The page on each kind of server and screen, and the policy that confines it."""

import subprocess
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from playwright.sync_api import expect

from loadtest.service import HOST, Client, free_port
from tests.interop.programs import run
from tests.page.actions import answer, row, run_curl, send, store

KEY = "s3cret-'$key"


@pytest.fixture
def matrix(tmp_path):
    np.save(tmp_path / "w.npy", np.eye(2, dtype=np.float32))
    return tmp_path / "w.npy"


@contextmanager
def proxying(port, prefix):
    """Serves a gemmd under a path, and yields the proxy's port."""

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            path = self.path.removeprefix(prefix) or "/"
            with closing(Client(port)) as client:
                reply = client.send(self.command, path, body, None, dict(self.headers))
            self.send_response_only(reply.status)
            for header in reply.headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(reply.body)

        do_GET = do_PUT = do_POST = forward

    with ThreadingHTTPServer((HOST, 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        try:
            yield proxy.server_port
        finally:
            proxy.shutdown()


def test_it_tells_the_machine_under_a_strict_policy(page, visit, gemmd):
    policy = visit(gemmd.port).headers["content-security-policy"]
    info = gemmd.call("GET", "/v1/info")
    info["devices"] = ", ".join(info["devices"])
    for fact in ("version", "cpu", "threads", "isa", "devices"):
        expect(page.locator(f"#{fact}")).to_have_text(str(info[fact]))
    assert policy.startswith("default-src 'none';")
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy


def test_it_suits_a_dark_phone_and_a_keyboard(page, visit, gemmd):
    gemmd.store("w" * 128, [[1]])
    desktop = page.viewport_size
    page.set_viewport_size({"width": 320, "height": 640})
    visit(gemmd.port)
    expect(page.locator("#main")).to_be_visible()
    for control in ("openapi", "example", "route", "send"):
        page.keyboard.press("Tab")
        expect(page.locator(f"#{control}")).to_be_focused()
    page.keyboard.press("Enter")
    assert answer(page)["result"]["shape"] == [2, 2]
    page.focus("#curl")
    page.keyboard.press("Tab")
    with page.expect_file_chooser():
        expect(page.locator("#file")).to_be_focused()
        page.keyboard.press("Space")
    assert page.evaluate("document.documentElement.scrollWidth") == 320

    page.set_viewport_size(desktop)
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).not_to_have_css("background-color", light)


@pytest.fixture
def locked_port(pytestconfig, tmp_path):
    """A gemmd with a key and TLS, whose certificate is tmp_path/cert."""
    cert, secret, keys = tmp_path / "cert", tmp_path / "secret", tmp_path / "keys"
    keys.write_text(KEY)
    request = ["req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    names = ["-subj", "/CN=gemmd", "-addext", f"subjectAltName=IP:{HOST}"]
    run("openssl", *request, *names, "-keyout", secret, "-out", cert)
    port = free_port()
    command = [pytestconfig.getoption("binary"), "--listen", f"{HOST}:{port}"]
    command += ["--api-key-file", keys, "--tls-cert", cert, "--tls-key", secret]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        process.stderr.readline()  # it listens
        yield port
        process.terminate()


def test_with_a_key_under_tls(locked_port, page, visit, matrix, tmp_path):
    visit(locked_port, scheme="https", provokes=["401"])

    def enter(key):
        expect(page.locator("#key")).to_be_focused()
        page.fill("#key", key)
        page.keyboard.press("Enter")

    enter("wrong")
    expect(page.locator("#trouble")).to_contain_text("key")
    enter(KEY)
    expect(page.locator("#status")).to_have_text("Live")
    store(page, matrix)
    row(page, "tensors", "w").get_by_role("button").click()
    curled = run_curl(page, API_KEY=KEY, CURL_CA_BUNDLE=str(tmp_path / "cert"))
    assert answer(page)["result"] == curled["result"]
    assert "s3cret" not in page.content() + page.url
    assert page.evaluate("[localStorage.length, document.cookie]") == [0, ""]

    page.reload()
    expect(page.locator("#status")).to_have_text("Live")
    page.click("#forget-key")
    expect(page.locator("#key")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0


def test_read_only(page, visit, start, matrix):
    gemmd = start("--read-only", "--data-dir", matrix.parent)
    visit(gemmd.port, provokes=["403"])
    row(page, "tensors", "w").get_by_role("button").click()
    assert answer(page)["result"]["data"] == [[1, 1]]
    store(page, matrix)
    refusal = gemmd.call("PUT", "/v1/tensors/w", [1], expect=403)
    expect(page.locator("#upload-status")).to_have_text(refusal["error"])


def test_behind_a_path_prefix(page, visit, gemmd, matrix):
    with proxying(gemmd.port, "/tools/gemmd") as port:
        visit(port, prefix="/tools/gemmd")
        assert send(page)["result"] == run_curl(page)["result"]
        assert "/tools/gemmd/v1/matmul" in page.text_content("#curl")
        store(page, matrix)
        expect(row(page, "tensors", "w")).to_be_visible()
        page.goto(f"{page.url}/")
        expect(row(page, "tensors", "w")).to_be_visible()
        assert page.get_attribute("#openapi", "href") == f"{page.url}openapi.json"
        page.goto("about:blank")  # before the proxy goes
