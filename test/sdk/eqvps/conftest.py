"""Drives a Mayfly server with the published eqvps package."""

import os
import re

import pytest
from eqvps import Sandbox

# The package's default is its vendor's service.
assert re.fullmatch(r"http://127\.0\.0\.1:\d+/eqvps", os.environ["EQVPS_API_URL"])


def pytest_configure(config):
    config.addinivalue_line("markers", "full: runs only with MAYFLY_TEST_FULL")


def pytest_runtest_setup(item):
    if item.get_closest_marker("full") and not os.environ.get("MAYFLY_TEST_FULL"):
        pytest.skip("needs MAYFLY_TEST_FULL")


@pytest.fixture(scope="session")
def sb():
    with Sandbox.create(env={"MODE": "prod", "TOKEN": "a secret's $value"}) as sandbox:
        yield sandbox
