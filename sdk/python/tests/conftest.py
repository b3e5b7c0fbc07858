"""These tests need a server, in a network namespace with the test hosts: `make e2e RUN=TestPython`."""

import os
import uuid

import pytest
from mayfly_sandbox import AsyncMayfly, Mayfly
from support import Proxy


def pytest_sessionstart():
    if not os.environ.get("MAYFLY_TEST_CA"):
        pytest.exit("run these through `make e2e RUN=TestPython`, which gives them a server with no route out", 2)


def pytest_runtest_setup(item):
    if item.get_closest_marker("full") and not os.environ.get("MAYFLY_TEST_FULL"):
        pytest.skip("only with MAYFLY_TEST_FULL")


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def client():
    with Mayfly() as client:
        yield client


@pytest.fixture(scope="session")
def box(client):
    """Shared by the tests that leave it running."""
    with client.sandbox(egress=["@none"], envs={"FROM_CREATE": "a b", "BOTH": "create"}) as box:
        yield box


@pytest.fixture
async def abox(box):
    async with AsyncMayfly() as client:
        yield await client.get(box.id)


@pytest.fixture
def unique():
    return f"py-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def labels(client, unique):
    """For a test's own sandboxes, which are destroyed whatever happens."""
    yield {"test": unique}
    for sandbox in client.list(labels={"test": unique}):
        sandbox.destroy()


@pytest.fixture
def account(client, unique):
    """A new one, which may have no sandbox."""
    return client.admin.accounts.create(unique, quotas={"sandboxes": 0})


@pytest.fixture
def user(account):
    with Mayfly(api_key=account.key.secret) as user:
        yield user


@pytest.fixture
def proxy():
    with Proxy(os.environ["MAYFLY_URL"]) as proxy:
        yield proxy
