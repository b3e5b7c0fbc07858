import os
from datetime import datetime

import eqvps
import pytest
from eqvps import Sandbox
from support import ended, mayfly, own_path, record, refused, sh, until, wait


def lifespan(sandbox):
    born, expiry = (datetime.fromisoformat(sandbox.info[key]) for key in ("created_at", "expires_at"))
    return (expiry - born).total_seconds()


def test_tariffs_say_what_one_gets():
    listed = eqvps.tariffs()["tariffs"]
    assert [(t["name"], t["vcpu"], t["ram_mb"], t["disk_gb"]) for t in listed] == [
        ("micro", 0.25, 512, 10),
        ("small", 0.5, 1024, 10),
        ("standard", 1, 2048, 10),
        ("plus", 2, 4096, 20),
        ("pro", 4, 8192, 20),
        ("max", 8, 16384, 40),
    ]
    assert {t["price_usd"]["per_hour"] for t in listed} == {0}


def test_defaults(sb):
    assert (sb.state, sb.mode, sb.tariff, sb.env_keys) == ("running", "ephemeral", "small", ["MODE", "TOKEN"])
    assert sb.id.startswith("sb_")
    assert (sb.info["idle_timeout"], lifespan(sb)) == (300, 86400)
    assert "secret" not in str(sb.refresh().info)
    assert record(sb)["shape"] == "s-0.5vcpu-1gb"
    assert Sandbox.connect(sb.id).info == sb.info
    assert [other.info for other in Sandbox.list() if other.id == sb.id] == [sb.info]


def test_usage(sb):
    usage = sb.usage()
    assert until(lambda: sb.usage()["running_seconds"] > usage["running_seconds"] >= 0)
    assert (usage["price_usd_per_hour"], usage["billed_usd"], usage["estimated_total_usd"]) == (0, 0, 0)
    assert (type(usage["running_seconds"]), usage["cpu_seconds"]) == (int, None)


def test_a_quota():
    key = mayfly("POST", "/v1/admin/accounts", {"id": "limited", "quotas": {"sandboxes": 0}})["key"]["secret"]
    error = refused(eqvps.RateLimitError, "quota of sandboxes is 0", Sandbox.create, api_key=key, max_retries=0)
    assert (error.code, error.retry_after) == ("rate_limited", 5)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"tariff": "huge"}, "choose one of micro, small"),
        ({"mode": "forever"}, "ephemeral or persistent"),
        ({"ttl": 0}, "ttl must be above 0"),
        ({"ttl": 86401}, "at most 86400"),
        ({"ttl": 30 * 86400 + 1, "mode": "persistent"}, "at most 2592000"),
        ({"ttl": "1h"}, "ttl has the wrong type"),
        ({"idle_timeout": 3601}, "at most 3600"),
        ({"idle_timeout": -1}, "idle_timeout must be"),
        ({"env": {"A=B": "c"}}, "not valid"),
    ],
)
def test_a_bad_create(options, text):
    assert refused(eqvps.ValidationError, text, Sandbox.create, **options).status == 422


def test_a_wrong_key(sb):
    for call in (Sandbox.create, Sandbox.list, lambda **key: Sandbox.connect(sb.id, **key)):
        assert refused(eqvps.AuthenticationError, "EQVPS_API_KEY", call, api_key="wrong").code == "unauthenticated"


@pytest.mark.parametrize("name", ["sb_nothing", "%2e%2e", "a%2Fb", "a/b", ""])
def test_no_such_sandbox(name):
    refused(eqvps.NotFoundError, "no ", Sandbox.connect, name)


def test_a_persistent_one_is_paused_and_killed():
    with pytest.raises(ZeroDivisionError), Sandbox.create(mode="persistent", ttl=7 * 86400) as box:
        assert (box.mode, lifespan(box)) == ("persistent", 7 * 86400)
        assert "destroy_after_idle_seconds" not in record(box)
        mayfly("POST", own_path(box) + "/pause")
        assert box.refresh().state == "paused"
        refused(eqvps.SandboxPausedError, "resume it", box.exec, "true")
        refused(eqvps.SandboxPausedError, "resume it", box.exec, "true", background=True)
        refused(eqvps.SandboxPausedError, "resume it", box.download, "/etc/hostname")
        assert box.usage()["running_seconds"] == record(box)["running_seconds"] >= 1
        raise ZeroDivisionError
    assert box.state == "deleted"
    assert box.id not in [other.id for other in Sandbox.list()]
    assert refused(eqvps.NotFoundError, "was deleted", Sandbox.connect, box.id).code == "sandbox_not_found"
    refused(eqvps.NotFoundError, "was deleted", box.upload, "/root/large", os.urandom(4 << 20))
    box.kill()


def test_ttl_and_idle_timeout_run_out():
    with Sandbox.create(idle_timeout=5) as busy:
        task = sh(busy, "sleep 999", background=True)
        with Sandbox.create(idle_timeout=5) as idle, Sandbox.create(ttl=7) as brief:
            assert lifespan(brief) == 7
            assert ended(idle) == "it was idle for 5 s"
            assert ended(brief) == "its timeout ran out"
            assert record(brief)["destroyed_at"] >= brief.info["expires_at"]
            refused(eqvps.NotFoundError, "timeout ran out", brief.exec, "true")
        # It has been left alone for longer than they lived.
        assert busy.refresh().info["idle_timeout"] == 5
        assert task.status()["state"] == "running"
        task.kill()
        assert record(busy)["destroy_after_idle_seconds"] == 5
        mayfly("PATCH", own_path(busy), {"destroy_after_idle_seconds": 0})
        task.status()
        assert "destroy_after_idle_seconds" not in record(busy)


@pytest.mark.full
def test_one_that_has_crashed():
    with Sandbox.create() as box:
        with pytest.raises(eqvps.EqvpsError):
            sh(box, "echo 1 >/proc/sys/kernel/sysrq; echo c >/proc/sysrq-trigger")
        until(lambda: record(box)["status"] == "failed")
        refused(eqvps.SandboxDeletedError, "panicked", box.refresh)


@pytest.mark.full
def test_one_of_mayflys_own_is_reached_but_not_listed():
    with Sandbox.connect(mayfly("POST", "/v1/sandboxes", {"shape": "s-1vcpu-1gb"})["id"]) as box:
        assert box.tariff == "s-1vcpu-1gb"
        assert box.id not in [other.id for other in Sandbox.list()]
        task = sh(box, "echo one; until [ -e /go ]; do sleep 0.2; done; echo two", background=True)
        ran = mayfly("POST", own_path(box) + "/pause")["running_seconds"]
        mayfly("POST", own_path(box) + "/resume")
        box.upload("/go", "")
        assert wait(task).stdout == "one\ntwo\n"
        assert box.usage()["running_seconds"] >= ran >= 1


@pytest.mark.full
def test_a_larger_tariff():
    with Sandbox.create(tariff="plus") as box:
        cores, disk = sh(box, "nproc; df -B1G --output=size / | tail -1").stdout.split()
        assert (cores, disk, record(box)["mem_mib"]) == ("2", "20", 4096)


@pytest.mark.full
def test_egress_is_counted(sb):
    before = sb.usage()["egress_bytes"]
    assert sh(sb, "head -c 100000 /dev/zero | curl -sS --data-binary @- http://a.test/").ok
    assert sb.usage()["egress_bytes"] >= before + 100000


@pytest.mark.full
def test_a_template_named_eqvps_is_the_image():
    dockerfile = "FROM base\nRUN useradd app && ln -s /bin/cat /usr/local/bin/node\nUSER app\n"
    template = mayfly("POST", "/v1/templates", {"name": "eqvps", "dockerfile": dockerfile})
    try:
        with Sandbox.create(max_retries=20) as box:
            assert box.run("the code", language="node").stdout == "the code"
            assert wait(sh(box, "id -un; pwd", background=True)).stdout == "root\n/root\n"
    finally:
        mayfly("DELETE", "/v1/templates/" + template["id"])
