import os
import shutil
from pathlib import Path

import pytest

from evalkit.report.html.page import write_html
from tests.report.runs import regression

BROWSERS = ("chromium", "chromium-browser", "google-chrome", "chrome")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="session")
def regressed(tmp_path_factory):
    return regression(tmp_path_factory.mktemp("regressed"))


@pytest.fixture(scope="module")
def browser():
    """For one module only: while Playwright runs, no other test in the thread can start an event loop."""
    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    if program is None:
        give_up = pytest.fail if os.environ.get("EVALKIT_TEST_SKIP_NOTHING") else pytest.skip
        give_up("no Chromium is on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a run's report, or a file. Any request, dialog or console error fails the test."""
    pages, faults = [], []

    def visit(view, fragment="", **options):
        path = view if isinstance(view, Path) else view.report_path
        if not path.exists():
            write_html(view, path)
        address = path.as_uri()
        page = browser.new_page(**options)
        page.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
        page.on(
            "console", lambda message: message.type in ("error", "warning") and faults.append(message.text)
        )
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.goto(address + fragment)
        pages.append(page)
        return page

    yield visit
    for page in pages:
        page.close()
    assert faults == []
