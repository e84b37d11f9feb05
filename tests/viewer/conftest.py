import shutil

import pytest
from playwright.sync_api import sync_playwright
from shell import covey_json


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """Opens a page on a small laptop's screen. The test fails on any console message, or any request but its own."""
    faults = []
    pages = []

    def open_page(address):
        address = address if isinstance(address, str) else address.as_uri()

        def check_request(request):
            if not request.url.startswith(address):
                faults.append(request.url)

        page = browser.new_page(viewport={"width": 1280, "height": 640})
        pages.append(page)
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("request", check_request)
        page.goto(address)
        page.wait_for_selector(".uplot")
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults


@pytest.fixture(scope="session")
def flight(tmp_path_factory):
    folder = tmp_path_factory.mktemp("viewer") / "flight"
    covey_json(
        "hil", "--agents", 8, "--set", "size=50", "--episodes", 2, "--loss", 0.3, "--delay", 0.3, "--out", folder
    )
    return folder
