"""What a user does on the page, and what the tests do around it."""

import json
import os
import subprocess

from playwright.sync_api import expect

from loadtest.service import PATIENCE_SECONDS


def await_polls(page, count=2):
    for _ in range(count):
        page.wait_for_event("request", lambda request: request.url.endswith("/metrics"))


def drop(page, *paths):
    """Drags files onto the drop zone through the browser's own input handling."""
    zone = page.locator("#drop")
    zone.scroll_into_view_if_needed()
    box = zone.bounding_box()
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    session = page.context.new_cdp_session(page)
    for kind in ("dragEnter", "dragOver", "drop"):
        event = {"type": kind, "x": box["x"] + 20, "y": box["y"] + 20, "data": data}
        session.send("Input.dispatchDragEvent", event)


def store(page, path):
    page.set_input_files("#file", path)
    page.press("#name", "Enter")


def answer(page):
    expect(page.locator("#verdict")).to_contain_text("status 200")
    return json.loads(page.text_content("#answer"))


def send(page):
    page.press("#body", "Control+Enter")
    return answer(page)


def run_curl(page, **variables):
    """Gives the page's curl text to a shell, and returns the parsed answer."""
    done = subprocess.run(
        ["sh"],
        input=page.text_content("#curl").encode(),
        env={"PATH": os.environ["PATH"], **variables},
        capture_output=True,
        timeout=PATIENCE_SECONDS,
        check=True,
    )
    return json.loads(done.stdout)


def row(page, kind, name):
    return page.locator(f"#{kind} li").filter(has=page.get_by_text(name, exact=True))
