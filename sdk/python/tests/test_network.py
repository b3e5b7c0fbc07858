import base64
import http.client
import struct
from urllib.parse import urlsplit

import pytest
from mayfly_sandbox import ConflictError, ForbiddenError, NotFoundError


@pytest.fixture(scope="module")
def web(box):
    box.exec("mkdir /web; echo served >/web/page; busybox httpd -p 8000 -h /web", check=True)


def test_egress(box):
    box.set_egress(["a.test"])
    try:
        assert box.egress() == box.info.egress == ["a.test"]
        fetch = "busybox wget -qO- http://{}/"
        assert (box.exec(fetch.format("a.test")).ok, box.exec(fetch.format("b.test")).ok) == (True, False)
        log = box.egress_log()
        assert {(each.host, each.allowed) for each in log.entries} == {("a.test", True), ("b.test", False)}
        assert log.rules == ["a.test:80"]
        box.clear_egress_log()
        assert box.egress_log().entries == []
    finally:
        box.set_egress(["@none"])
    with pytest.raises(TypeError, match="brackets"):
        box.set_egress("a.test")

    before = box.bandwidth()
    assert before.used_bytes > 0
    assert box.recharge(1000).quota_bytes == (-1 if before.quota_bytes == -1 else before.quota_bytes + 1000)


def test_a_url(box, web):
    box.edit(ingress_enabled=True, ingress_token_required=True)
    url = box.url(8000, expires_in_seconds=600)
    address = urlsplit(url.url)
    connection = http.client.HTTPConnection("127.0.0.1", address.port)
    connection.request("GET", "/page", headers={"Host": address.netloc, "X-Mayfly-Token": url.token})
    assert connection.getresponse().read() == b"served\n"
    connection.close()


def test_connections(box, web):
    with box.connect(8000) as connection:
        connection.write(b"GET /page HTTP/1.0\r\n\r\n")
        connection.close_write()
        assert b"".join(iter(connection.read, b"")).endswith(b"\r\n\r\nserved\n")
    with box.connect_ssh() as connection:
        assert connection.read().startswith(b"SSH-2.0")
    with pytest.raises(ForbiddenError), box.connect(1029):
        pass
    key = b"".join(struct.pack(">I", len(part)) + part for part in (b"ssh-ed25519", bytes(range(32))))
    assert box.add_ssh_keys([f"ssh-ed25519 {base64.b64encode(key).decode()}"]) == 1


def test_private_networks(client, box, unique):
    network = client.networks.create(unique)
    box.attach_network(unique)
    assert box.info.network_ids == [network.id]
    assert [member.sandbox_id for member in client.networks.get(unique).members] == [box.id]
    assert network.id in [each.id for each in client.networks.list()]
    with pytest.raises(ConflictError):
        client.networks.delete(unique)
    box.detach_network(unique)
    client.networks.delete(unique)
    with pytest.raises(NotFoundError):
        client.networks.get(unique)
