import os
import signal
import subprocess
import sys
import threading
import time

import pytest
from mayfly_sandbox import ConflictError, Mayfly, NotFoundError, _scopes
from support import eventually, forward, statuses


def test_pause_fork_snapshot_and_rollback(client, labels, unique):
    with client.create(name=unique, labels=labels) as box:
        assert (box.info.status, box.info.expires_at, box.info.name) == ("running", None, unique)
        assert client.get_by_ip(box.info.ip).id == box.id
        for cycle in range(5 if os.environ.get("MAYFLY_TEST_FULL") else 2):
            with box.stream(f"echo {cycle} >>/log; echo done; sleep 300") as stream:
                next(stream)
                box.pause()
                with pytest.raises(ConflictError):
                    stream.wait()
            assert [each.id for each in client.list(status="paused", name=unique)] == [box.id]
            box.resume()
            assert box.files.read_text("/log").split() == [str(n) for n in range(cycle + 1)]
        assert abs(int(box.exec("date +%s").stdout) - time.time()) < 60

        snapshot = box.snapshot(unique)
        try:
            assert client.snapshots.list(sandbox_id=box.id) == [client.snapshots.get(unique)]
            box.files.remove("/log")
            box.rollback(snapshot)
            with client.sandbox(snapshot_id=unique, labels=labels) as copy, box.fork(add_envs={"A": "1"}) as fork:
                assert copy.files.exists("/log")
                assert fork.exec("echo $A; head -1 /log").stdout == "1\n0\n"
                assert (fork.info.forked_from, fork.info.expires_at) == (box.id, None)
        finally:
            client.snapshots.delete(snapshot.id)

        box.resize(disk_mib=20_480)
        box.edit(labels={"a&b": "é=?"}, auto_pause_after_seconds=600)
        assert (box.info.disk_mib, box.info.auto_pause_after_seconds) == (20_480, 600)
        assert [each.id for each in client.list(labels=labels | {"a&b": "é=?"})] == [box.id]
    assert box.info.status == box.logs().status == "destroyed"
    assert statuses(client, labels) == ["destroyed"] * 3
    assert len(client.list(labels=labels, status=["destroyed", "failed"], limit=2)) == 2
    box.destroy()


@pytest.mark.parametrize("id", ["", "..", "a/../b", "x?y#z", "é"])
def test_an_id_stays_in_its_place(client, id):
    with pytest.raises(NotFoundError, match="sandbox"):
        client.get(id)


def test_scopes_and_leases(client, proxy, labels, monkeypatch):
    monkeypatch.setattr(_scopes, "RENEW_SECONDS", 0.05)
    with Mayfly(proxy.url) as scoped, pytest.raises(LookupError), scoped.sandbox(labels=labels) as box:
        box.pause()
        leased, kept, edited = scoped.get(box.id).fork(3, start_paused=True)
        timed = leased.fork(timeout_minutes=30, start_paused=True)
        edited.edit(timeout_seconds=1200)
        own_ends = [edited.info.expires_at, timed.info.expires_at]

        # A renewal that is on its way must not undo keep().
        arrived = threading.Event()
        proxy.plan("PATCH", kept.id, lambda request: (arrived.set(), time.sleep(0.3), forward(request)))
        assert arrived.wait(120)
        kept.keep()

        for _ in range(2):
            ends = [each.refresh().expires_at for each in (box, leased)]
            eventually(lambda: all(s.refresh().expires_at > end for s, end in zip((box, leased), ends, strict=True)))  # noqa: B023
        assert [each.refresh().timeout_minutes for each in (leased, kept)] == [10, None]
        assert [edited.refresh().expires_at, timed.refresh().expires_at] == own_ends
        raise LookupError
    assert statuses(client, labels) == ["destroyed"] * 4 + ["paused"]
    assert client.get(kept.id).info.expires_at is None


@pytest.mark.parametrize("timeout", [{"timeout_minutes": 5}, {"timeout_seconds": 300}])
def test_a_timeout_of_your_own_is_left_alone(client, labels, timeout):
    with client.sandbox(labels=labels, **timeout) as box:
        box.keep()
    assert box.refresh().status == "running"
    assert 300 <= round((box.info.expires_at - box.info.created_at).total_seconds()) < 420


def test_ctrl_c_destroys_the_sandbox(client, labels):
    program = """if True:
        import signal, sys, mayfly_sandbox
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with mayfly_sandbox.Mayfly().sandbox(labels={"test": sys.argv[1]}) as box:
            print(flush=True)
            box.exec("sleep 300")
    """
    argv = [sys.executable, "-c", program, labels["test"]]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.readline()
        child.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in child.communicate(timeout=120)[1]
    assert statuses(client, labels) == ["destroyed"]


@pytest.mark.full
def test_a_lease_is_renewed_each_minute(client):
    with client.sandbox() as box:
        end = box.info.expires_at
        eventually(lambda: time.sleep(1) or box.refresh().expires_at > end)


@pytest.mark.full
def test_cold_boots(client, unique):
    with client.sandbox() as box:
        box.exec("echo kept >/file; echo lost >/dev/shm/file; sync", check=True)
        snapshot = box.snapshot(type="disk")
        client.snapshots.delete(snapshot.id)
        box.pause()
        box.resume(cold_boot=True)
        assert (snapshot.type, box.exec("cat /file /dev/shm/file").stdout) == ("disk", "kept\n")
