"""Give an agent a sandbox that can reach pypi.org and nothing else, and see what it tried."""

from mayfly_sandbox import Mayfly

with Mayfly() as client, client.sandbox(egress=["pypi.org"]) as box:
    allowed = box.exec(["curl", "-sS", "-o", "/dev/null", "http://pypi.org/"], timeout=60)
    assert allowed.ok, allowed.stderr

    # A name that no rule allows is not even looked up.
    refused = box.exec(["curl", "-sS", "http://elsewhere.test/"], timeout=60)
    assert not refused.ok
    print(refused.stderr, end="")

    log = box.egress_log()

for entry in log.entries:
    print("allowed" if entry.allowed else "denied ", entry.protocol, entry.host)
assert {entry.host: entry.allowed for entry in log.entries} == {"pypi.org": True, "elsewhere.test": False}
