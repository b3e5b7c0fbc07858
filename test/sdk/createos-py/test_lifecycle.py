import createos as c
import pytest
from helpers import output, refused

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIJyXtBgRasv727iLvA8ihsJXCv74vUfHLhHEeS7KBD0b"
Status = c.SandboxStatus


def state(sandbox):
    """A file that is only in memory, a process, and the environment."""
    return output(sandbox, "echo $(cat /dev/shm/who) $(pgrep -c busybox) $GREETING")


def test_settings(sandbox):
    assert sandbox.set_auto_pause(600).data.auto_pause_after_seconds == 600
    assert sandbox.set_auto_pause(None).data.auto_pause_after_seconds is None
    assert sandbox.add_ssh_public_keys([KEY + " a comment"]) == 1
    assert sandbox.refresh().data.ssh_public_keys == [KEY]


def test_pause_and_resume(sandbox):
    output(sandbox, "echo parent >/dev/shm/who")
    assert sandbox.pause().status == Status.PAUSED
    sandbox.wait_until_paused()
    with refused(409, "paused"):
        sandbox.shell("true")
    assert sandbox.resume().status == Status.RUNNING
    data = sandbox.wait_until_running().data
    assert data.paused_at < data.last_resumed_at
    assert state(sandbox) == "parent 1 héllo\n"


def test_a_fork_of_a_running_sandbox(sandbox, scoped):
    output(sandbox, "echo parent >/dev/shm/who")
    request = c.ForkSandboxRequest(
        environment_variables={"GREETING": "hi"}, egress_rules=["a.test"], ingress_enabled=False
    )
    child = scoped(sandbox.fork(request))
    data = child.data
    assert (data.status, data.forked_from) == (Status.RUNNING, sandbox.id)
    assert (data.egress_rules, data.ingress_enabled) == (["a.test"], False)
    assert state(child) == "parent 1 hi\n"
    output(child, "echo child >/dev/shm/who")
    assert state(sandbox) == "parent 1 héllo\n"

    assert child.resize(20480).disk_mib == 20480
    assert int(output(child, "df -m --output=size / | tail -1")) > 19000

    child.destroy()
    assert child.status == Status.DESTROYED
    with pytest.raises(RuntimeError, match="terminal state"):
        child.wait_until_running()
