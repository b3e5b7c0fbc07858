import createos as c
import httpx
from helpers import SHAPE, output, refused


def wget(sandbox, *urls):
    return output(sandbox, f"for url in {' '.join(urls)}; do busybox wget -qO- http://$url; done")


def test_egress_and_bandwidth(sandbox):
    # CreateOS would never match a name on port 8080.
    assert sandbox.set_egress(["a.test:8080"]) == sandbox.egress() == c.EgressView(sandbox.id, ["a.test:8080"])
    assert wget(sandbox, "a.test:8080", "a.test", "b.test:8080") == "a.test:8080"
    assert output(sandbox, "getent hosts b.test || echo unknown") == "unknown\n"
    sandbox.set_egress(["@none"])
    assert wget(sandbox, "a.test:8080") == ""
    assert sandbox.set_egress([]).egress_rules == []
    assert wget(sandbox, "b.test") == "b.test"

    used = sandbox.bandwidth()
    assert 0 < used.used_bytes == used.quota_bytes - used.remaining_bytes
    assert sandbox.recharge_bandwidth(1 << 30).quota_bytes == used.quota_bytes + (1 << 30)


def test_ingress(sandbox):
    url = httpx.URL(sandbox.preview_url(8080) + "/hostname")

    def visit():  # Python leaves names under localhost to the system's resolver
        return httpx.get(url.copy_with(host="127.0.0.1"), headers={"Host": url.netloc}, timeout=60)

    assert not sandbox.set_ingress(False).data.ingress_url_template
    assert visit().status_code == 404
    sandbox.set_ingress(True)
    assert visit().text == "from-python\n"


def test_private_networks(client, sandbox, scoped):
    network = client.networks.create(c.NetworkCreateRequest("team"))
    peer = scoped(client.create_sandbox(c.CreateSandboxRequest(shape=SHAPE, networks=[c.NetworkEntry("team")])))
    sandbox.attach_network(network.id)
    assert wget(peer, "from-python.team.fc.local:8080/hostname") == "from-python\n"
    assert [(found.id, found.member_count) for found in client.networks.list()] == [(network.id, 2)]
    assert c.NetworkMember(peer.id, "running", peer.ip_address, peer.name) in client.networks.get(network.id).members
    with refused(409):
        client.networks.delete(network.id)
    sandbox.detach_network(network.id)
    assert wget(peer, f"{sandbox.refresh().ip_address}:8080/hostname") == ""
    peer.destroy()
    client.networks.delete(network.id)
    assert client.networks.list() == []
