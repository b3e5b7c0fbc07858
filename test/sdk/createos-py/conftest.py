"""Drives a server that has no other sandbox with the published CreateOS client."""

import os
import re

import createos as c
import pytest
from helpers import SHAPE


def pytest_configure():
    # Without this the client would go to its vendor's service.
    if not re.fullmatch(r"http://127\.0\.0\.1:\d+", os.environ.get("CREATEOS_SANDBOX_BASE_URL", "")):
        raise pytest.UsageError("CREATEOS_SANDBOX_BASE_URL must be on loopback")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name == "test_completeness.py")


@pytest.fixture(scope="session")
def client():
    with c.Client() as client:
        yield client


@pytest.fixture(scope="session")
def sandbox(client):
    """The one that the tests share. It serves /etc on port 8080."""
    env = {"GREETING": "héllo"}
    sandbox = client.create_sandbox(
        c.CreateSandboxRequest(shape=SHAPE, name="from-python", environment_variables=env, ingress_enabled=True)
    )
    try:
        sandbox.shell("busybox httpd -p 8080 -h /etc")
        yield sandbox
    finally:
        sandbox.destroy()


@pytest.fixture
def scoped(request):
    """Has a sandbox destroyed when the test ends."""

    def adopt(sandbox):
        request.addfinalizer(sandbox.destroy)
        return sandbox

    return adopt
