import datetime
import os

import createos as c
import pytest
from helpers import SHAPE, refused


def test_health_and_catalogs(client, sandbox):
    assert client.base_url == os.environ["CREATEOS_SANDBOX_BASE_URL"]
    assert client.health() == client.healthz() == c.Health(up=True)
    assert client.readiness() == client.readyz() == c.Readiness(ready=True)
    assert c.Shape("s-0.25vcpu-512mb", 1, 512, 10240, 25) in client.list_shapes()
    catalog = client.list_root_file_systems()
    assert catalog.default == "base"
    assert "devbox:1" in catalog.root_file_systems
    [host] = client.list_hosts()
    assert (host.status, host.sandbox_count) == (c.HostStatus.ACTIVE, 1)
    assert host.root_file_systems == catalog.root_file_systems
    caller = client.who_am_i()
    assert (caller.user_id, caller.stats.running) == (sandbox.refresh().data.created_by, 1)


def test_finding_a_sandbox(client, sandbox):
    data = sandbox.refresh().data
    assert (sandbox.name, data.rootfs, data.environment_variables) == ("from-python", "base", ["GREETING"])
    assert data.created_at <= data.running_at <= datetime.datetime.now().astimezone()
    assert client.get_sandbox(sandbox.id).data == data
    assert client.get_sandbox_by_ip(sandbox.ip_address).data == data
    running = client.list_sandboxes(c.ListSandboxesOptions(status=c.SandboxStatus.RUNNING))
    assert [found.data for found in running] == [data]


def test_errors(client, sandbox):
    stranger = c.Client("wrong")
    with refused(401, "admin.key"):
        stranger.who_am_i()
    stranger.close()
    with pytest.raises(RuntimeError, match="closed"):
        stranger.health()
    with refused(404, "sb-none") as caught:
        client.get_sandbox("sb-none")
    assert caught.value.request_id.startswith("req_")
    with refused(400, "shape is required"):
        client.create_sandbox(c.CreateSandboxRequest())
    with refused(409, sandbox.name):
        client.create_sandbox(c.CreateSandboxRequest(shape=SHAPE, name=sandbox.name))
