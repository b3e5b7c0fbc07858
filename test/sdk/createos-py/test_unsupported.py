import functools
import inspect
import types
import typing

import createos as c
import httpx
import pytest
import recorded
from helpers import SHAPE, refused

# Any other argument's type can be made of nothing.
ARGUMENTS = {
    str: "some",
    list[str]: ["a"],
    c.ComputerScreenID: c.ComputerScreenID.SCREEN_0,
}


@pytest.fixture(scope="module")
def counted(sandbox):
    sent = []
    with httpx.Client(event_hooks={"request": [sent.append]}) as http:
        client = c.Client(http_client=http)
        yield types.SimpleNamespace(client=client, sandbox=client.get_sandbox(sandbox.id), sent=sent)


@pytest.mark.parametrize("name", recorded.listed_as("unsupported"))
def test_a_method_fails_clearly_and_is_not_retried(counted, name):
    method = functools.reduce(getattr, name.split("."), counted)
    kinds = typing.get_type_hints(method)
    required = [kinds[p.name] for p in inspect.signature(method).parameters.values() if p.default is p.empty]
    arguments = [ARGUMENTS.get(kind) or kind() for kind in required]
    counted.sent.clear()
    with refused(501, "Mayfly does not support computer"):
        method(*arguments)
    assert len(counted.sent) == 1


@pytest.mark.parametrize(
    ("field", "value", "status", "message"),
    [
        ("host_id", "other", 404, "no host has the id"),
        ("node_selector", {"a": "b"}, 400, "one machine.*node_selector"),
    ],
)
def test_one_machine_has_no_other_host(client, field, value, status, message):
    with refused(status, message):
        client.create_sandbox(c.CreateSandboxRequest(shape=SHAPE, **{field: value}))
