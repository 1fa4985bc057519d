import os
import shutil
import threading
from contextlib import ExitStack

import pytest

import verl_puer
from tests.conftest import ROOT
from verl_puer.workbench.server import Server

CUSTOMERS = [ROOT / f"examples/customers/{name}.csv" for name in ("crm", "shop", "events")]
QUIET = "background-networking component-update sync quic"


@pytest.fixture(scope="session")
def customers_run(tmp_path_factory):
    """Three tables resolved with no known pairs. Tests must not change its folder."""
    return verl_puer.resolve(CUSTOMERS, out=tmp_path_factory.mktemp("customers"), overrides=["workflow.rounds=1"])


@pytest.fixture
def customers(customers_run, tmp_path):
    return verl_puer.load(shutil.copytree(customers_run.folder, tmp_path / "customers"))


@pytest.fixture
def serve():
    """Return a function that serves a run's folder until the test ends, or until the server's `finish`."""
    with ExitStack() as servers:

        def start(folder, port=0):
            own = servers.enter_context(ExitStack())
            server = own.enter_context(Server(verl_puer.load(folder), port))
            thread = threading.Thread(target=server.serve)
            thread.start()
            own.callback(thread.join)
            own.callback(server.stop)
            server.finish = own.close
            return server

        yield start


@pytest.fixture(scope="module", params=["chromium", "firefox-esr"])
def browser(request):
    """Neither can look up any name, so they reach nothing but the test's own server."""
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which(request.param)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {request.param} on the PATH")
    with sync_playwright() as playwright:
        if request.param == "chromium":
            options = [f"--disable-{name}" for name in QUIET.split()]
            options += ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
            yield playwright.chromium.launch(executable_path=program, args=options)
        else:
            settings = {"network.dns.disabled": True, "network.proxy.type": 0}
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=program, firefox_user_prefs=settings)


@pytest.fixture
def open_page(browser):
    """Return a function that opens a tab. The test fails if a script throws, or if a cell has become markup."""
    pages, errors = [], []

    def start(url, **options):
        pages.append(page := browser.new_page(**options))
        page.set_default_timeout(20_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(url)
        page.wait_for_selector('body[aria-busy="false"]')
        return page

    yield start
    for page in pages:
        assert not errors and "hacked" not in page.title() and not page.locator("img, i, main b").count()
        page.close()
