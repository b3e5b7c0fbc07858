import createos as c
from helpers import output, refused

Event = c.ManagedProcessConnectEventType


def start(sandbox, text, **more):
    return sandbox.processes.create(c.ManagedProcessCreateRequest("sh", ["-c", text], **more)).process_id


def read_until(stream, wanted):
    seen = b""
    while wanted not in seen:
        event = stream.recv()
        seen += event.data
    return seen


def replay(sandbox, process, after=0):
    with sandbox.processes.connect(process, c.ManagedProcessConnectOptions(after_sequence=after)) as stream:
        return [event for event in stream if event.type != Event.HEARTBEAT]


def test_pipes(sandbox):
    processes = sandbox.processes
    text = "echo $PWD $NEW >&2; cat; exit 5"
    process = start(sandbox, text, working_directory="/etc", environment_variables={"NEW": "new"})
    with processes.connect(process) as stream:
        assert read_until(stream, b"\n") == b"/etc new\n"
    assert processes.input(process, "é") < processes.input_bytes(process, b"\xff\0")
    assert processes.get(process).state == c.ManagedProcessState.RUNNING
    with refused(408, "still running"):
        processes.wait(process, c.ManagedProcessWaitOptions(wait_timeout=0.05, disable_retry=True))
    with refused(409):
        processes.resize(process, c.PTYSize(10, 10))
    processes.close_standard_input(process)
    ended = processes.wait(process, c.ManagedProcessWaitOptions(scope=c.ManagedProcessWaitScope.TREE))
    assert (ended.state, ended.exit_code, ended.tree_exited) == (c.ManagedProcessState.EXITED, 5, True)
    assert (ended.arguments, ended.working_directory) == (["-c", text], "/etc")
    assert ended in processes.list()

    first, *rest, end = replay(sandbox, process)
    assert (first.sequence, first.stream) == (1, c.ManagedProcessStream.STDERR)
    assert (b"".join(event.data for event in rest), end.exit_code) == ("é".encode() + b"\xff\0", 5)
    assert replay(sandbox, process, after=1) == [*rest, end]


def test_a_terminal(sandbox):
    processes = sandbox.processes
    process = start(sandbox, "while stty size; read line; do :; done", pty=c.PTYSize())
    assert processes.get(process).kind == c.ManagedProcessKind.PTY
    with processes.connect(process) as stream:
        read_until(stream, b"24 80")
        processes.resize(process, c.PTYSize(rows=50, cols=132))
        processes.input(process, "\n")
        read_until(stream, b"50 132")
        processes.signal(process, c.ManagedProcessSignal.KILL)
        assert list(stream)[-1].signal == "SIGKILL"


def test_delete_ends_the_tree(sandbox):
    process = start(sandbox, "trap '' TERM; sleep 3601 & echo ready; wait")
    with sandbox.processes.connect(process) as stream:
        read_until(stream, b"ready")
    ended = sandbox.processes.delete(process, c.ManagedProcessDeleteOptions(grace_period=0.05))
    assert (ended.signal, ended.tree_exited) == ("SIGKILL", True)
    assert output(sandbox, "pgrep -cfx 'sleep 3601'") == "0\n"


def test_errors(sandbox):
    with refused(400, "no-such-program"):
        sandbox.processes.create(c.ManagedProcessCreateRequest("no-such-program"))
    with refused(404):
        sandbox.processes.get("proc_none")
    process = start(sandbox, "head -c 2000000 /dev/zero")
    sandbox.processes.wait(process)
    with refused(410):
        sandbox.processes.connect(process)
