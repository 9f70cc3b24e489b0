"""A real Chromium, and a real Jupyter server with the committed extension."""

import pytest
from playwright.sync_api import expect

from tests.browser import jupyter
from tests.browser.jupyter import PATIENCE


@pytest.fixture(scope="package")
def browser():
    if not jupyter.CHROMIUM:
        pytest.skip("Chromium is not installed; .ci/frontend installs it")
    expect.set_options(timeout=PATIENCE)
    with jupyter.chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    context = browser.new_context(viewport={"width": 1280, "height": 1400})
    context.set_default_timeout(PATIENCE)
    yield context.new_page()
    context.close()


@pytest.fixture(scope="package")
def running_server(tmp_path_factory):
    with jupyter.serve(tmp_path_factory.mktemp("jupyter")) as server:
        yield server


@pytest.fixture
def server(running_server):
    yield running_server
    running_server.stop_kernels()
