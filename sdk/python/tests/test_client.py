"""Reaching the server, and what happens when that goes wrong."""

import os
import pickle
import socket
import ssl

import mayfly_sandbox
import pytest
from mayfly_sandbox import APIError, BusyError, Mayfly, MayflyConnectionError, UnauthorizedError
from support import cut, drop, refuse, reply, statuses


@pytest.fixture
def flaky(proxy, monkeypatch):
    monkeypatch.setattr(mayfly_sandbox._request, "MAX_BACKOFF", 0.01)
    with Mayfly(proxy.url) as client:
        yield client


def test_the_server_describes_itself(client, box):
    client.health()
    assert client.readiness().ready
    assert client.whoami().stats.running >= 1
    assert client.system().sandboxes >= 1
    assert box.info.shape in [shape.id for shape in client.shapes()]
    assert client.rootfs().default == box.info.rootfs
    assert client.presets().default == []
    assert client.disk_usage().total_bytes > 0


@pytest.mark.full
def test_verify(client):
    verification = client.verify()
    assert (verification.checked > 0, verification.problems) == (True, [])


@pytest.mark.parametrize("name", ["short", "long" * 40])
def test_the_local_socket(box, monkeypatch, tmp_path, name):
    (tmp_path / name).symlink_to(os.environ["MAYFLY_DATA_DIR"])
    monkeypatch.setenv("MAYFLY_DATA_DIR", str(tmp_path / name))
    monkeypatch.delenv("MAYFLY_URL")
    monkeypatch.delenv("MAYFLY_API_KEY")
    with Mayfly() as client:
        assert client.get(box.id).exec("echo local").stdout == "local\n"
    monkeypatch.setenv("MAYFLY_DATA_DIR", str(tmp_path / ("no" + name)))
    with pytest.raises(MayflyConnectionError, match="mayfly.sock.*mayfly serve"):
        Mayfly(max_retries=0).health()


def test_bad_settings():
    with Mayfly(api_key="wrong") as client, pytest.raises(UnauthorizedError) as raised:
        client.whoami()
    assert pickle.loads(pickle.dumps(raised.value)).status == 401
    for url in ["localhost:7780", "ftp://127.0.0.1", "http://", "http://127.0.0.1:x"]:
        with pytest.raises(ValueError, match="should look like"):
            Mayfly(url)
    with pytest.raises(ValueError, match="ssh -N -L"):
        Mayfly("ssh://ann@box")
    with pytest.raises(ValueError, match="printable") as raised:
        Mayfly(api_key="secret\nX: y")
    assert "secret" not in str(raised.value)


def test_no_server():
    waits = []
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        client = Mayfly(f"http://127.0.0.1:{unheard.getsockname()[1]}", max_retries=1, on_wait=waits.append)
        with pytest.raises(ConnectionError, match="cannot reach"):
            client.networks.create("never")
    assert len(waits) == 1


def test_a_proxy_in_the_environment_is_not_for_loopback(proxy, monkeypatch):
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    Mayfly().health()
    assert proxy.seen == []
    proxy.plan("GET", "/healthz", reply(200, {"data": {}}))
    Mayfly("http://mayfly.test").health()
    assert [request.path for request in proxy.seen] == ["http://mayfly.test/healthz"]


def test_a_certificate_is_checked():
    """The test host a.test is no Mayfly, but it has TLS."""
    with pytest.raises(MayflyConnectionError, match="CERTIFICATE_VERIFY_FAILED"):
        Mayfly("https://203.0.113.10", "key", max_retries=0).health()
    trusting = ssl.create_default_context(cafile=os.environ["MAYFLY_TEST_CA"])
    trusting.check_hostname = False
    with pytest.raises(MayflyConnectionError, match="not Mayfly's"):
        Mayfly("https://203.0.113.10", "key", max_retries=0, ssl_context=trusting).health()


def test_a_misspelt_keyword_sends_nothing(flaky, proxy):
    with pytest.raises(TypeError, match="did you mean 'egress'"):
        flaky.create(egres=["@none"])
    with pytest.raises(TypeError, match="must be a list"):
        flaky.create(egress="@none")
    with pytest.raises(ValueError, match="idempotency_key"):
        flaky.create(idempotency_key="")
    assert proxy.seen == []


def test_a_lost_answer_makes_one_sandbox(client, flaky, proxy, labels, unique):
    proxy.plan("POST", "/sandboxes", drop, drop)
    proxy.plan("POST", "/fork", drop)
    with flaky.sandbox(labels=labels) as box:
        assert statuses(client, labels) == ["running"]
        box.fork(start_paused=True)
        assert statuses(client, labels) == ["paused", "running"]
        twice = [box.fork(start_paused=True, idempotency_key=unique).id for _ in range(2)]
        assert twice[0] == twice[1]
        proxy.plan("DELETE", box.id, lambda request: None)
    assert statuses(client, labels) == ["destroyed"] * 3
    assert proxy.planned == []


def test_a_command_is_never_sent_twice(box, flaky, proxy):
    proxy.plan("GET", box.id, drop)
    box = flaky.get(box.id)
    for fault in (drop, reply(503, b"<h1>from a proxy</h1>")):
        proxy.plan("POST", "/exec", fault)
        with pytest.raises(MayflyConnectionError):
            box.exec("echo once >>/tmp/times")
    assert box.files.read("/tmp/times") == b"once\n"


def test_refusals_are_waited_out(box, flaky, proxy):
    box = flaky.get(box.id)
    proxy.plan("POST", "/exec", refuse(429, "busy"), refuse(503, "no_capacity"), *[refuse(503, "preparing")] * 5)
    assert box.exec("echo through").stdout == "through\n"

    proxy.plan("PUT", "/files", refuse(429, "busy"))
    box.files.write("/tmp/replayed", b"whole")
    proxy.plan("PUT", "/files", refuse(429, "busy"))
    with pytest.raises(BusyError):
        box.files.write("/tmp/replayed", iter([b"read once"]))
    assert box.files.read("/tmp/replayed") == b"whole"

    proxy.plan("GET", "/whoami", *[refuse(429, "busy")] * 6)
    with pytest.raises(BusyError):
        flaky.whoami()
    assert len(proxy.requests("GET", "/whoami")) == 5


def test_broken_streams(box, flaky, proxy):
    box = flaky.get(box.id)
    proxy.plan("POST", "/exec", cut(1))
    with pytest.raises(MayflyConnectionError, match="last frame"), box.stream("echo a") as stream:
        stream.wait()

    task = box.spawn(r"printf '\342'; echo e >&2; sleep 0.1; printf '\202\254'")
    proxy.plan("GET", "/connect", cut(1), cut(1))
    assert sorted("".join(chunk.text for chunk in task.output())) == sorted("e\n€")
    assert proxy.planned == []


def test_a_redirect_is_not_followed(flaky, proxy):
    proxy.plan("POST", "/networks", reply(307, b"", Location=f"{proxy.url}/elsewhere"))
    with pytest.raises(MayflyConnectionError, match="not Mayfly's.*307"):
        flaky.networks.create("never")
    assert len(proxy.seen) == 1


def test_a_newer_server(flaky, proxy):
    proxy.plan("GET", "/readyz", reply(503, {"data": {"ready": False, "reason": "warming", "novel": 1}}))
    assert flaky.readiness().reason == "warming"
    proxy.plan("GET", "/whoami", refuse(402, "novel"))
    with pytest.raises(APIError, match="it is novel") as raised:
        flaky.whoami()
    assert (raised.value.reason, raised.value.status) == ("novel", 402)
