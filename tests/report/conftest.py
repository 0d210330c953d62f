import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

TIMEOUT_MS = 60_000  # the browser may share two cores with a training test
expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if path is None and not os.environ.get("CI"):
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-background-networking", "--disable-gpu"]
        )


@pytest.fixture(scope="module")
def shared_context(browser):
    """One profile for most tests, since creating one takes longer than a typical test."""
    context = browser.new_context(offline=True)
    context.new_page()  # keeps the profile's window open
    return context


@pytest.fixture
def open_page(browser, shared_context):
    """Return a function that opens a file offline in a new tab; with context options, in a new profile.

    The test starts with empty storage, and fails on any script error or network request.
    """
    pages, problems = [], []

    def record_request(request):
        if not request.url.startswith(("file:", "blob:", "data:")):
            problems.append(request.url)

    def open_file(path, **options):
        page = (browser.new_context(offline=True, **options) if options else shared_context).new_page()
        pages.append(page)
        page.set_default_timeout(TIMEOUT_MS)
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("request", record_request)
        page.goto(path.as_uri())
        return page

    yield open_file
    for page in pages:
        page.evaluate("localStorage.clear()")
        (page if page.context == shared_context else page.context).close()
    assert problems == []
