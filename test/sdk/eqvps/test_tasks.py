from concurrent.futures import ThreadPoolExecutor

import eqvps
import pytest
from eqvps import Sandbox
from support import ended, mayfly, own_path, record, refused, sh, until, wait

MIB = 1 << 20


def test_a_task_from_start_to_end(sb):
    # It stops in the middle of a character, and writes to its streams by their names.
    code = r"""printf "$MODE $PWD \342\202" >/dev/stdout
        until [ -e /tmp/on ]; do sleep 0.3; done
        printf '\254\377'; echo wrong >/dev/stderr; exit 3"""
    task = sb.run(code, language="bash", background=True, env={"MODE": "test"})
    assert (task.state, task.done) == ("running", False)
    status = until(lambda: (status := task.status())["stdout_total"] and status)
    assert (status["stdout"], status["stdout_total"], status["exit_code"]) == ("", 13, None)
    assert task.logs() == ("test /root ", "")
    assert task.logs() == ("", "")
    refused(eqvps.SandboxTimeoutError, "still running", task.wait, timeout=0, poll_interval=0)
    assert [(t["task_id"], t["state"]) for t in sb.tasks()][-1] == (task.id, "running")

    sb.upload("/tmp/on", "")
    seen = []
    result = wait(task, on_output=lambda out, err: seen.append(out))
    assert (result.state, result.exit_code, result.ok, task.done) == ("failed", 3, False, True)
    assert (result.stdout, "".join(seen), result.stderr) == ("€\ufffd", "€\ufffd", "wrong\n")
    assert result.running_seconds > 0
    assert record(sb)["destroy_after_idle_seconds"] == 300
    assert wait(Sandbox.connect(sb.id).task(task.id)).stdout == "test /root €\ufffd"
    assert task.kill()["state"] == "failed"


def test_much_output_and_a_child_that_lives_on(sb):
    child = "(until [ -e /tmp/later ]; do sleep 0.3; done; echo x; touch /tmp/lived) &"
    text = "€😀é" * 150_000
    result = wait(sh(sb, f"{child} cat; yes | head -c 9 >&2", stdin=text, background=True, env={"PATH": "/bin"}))
    assert (result.ok, result.stdout == text, result.stderr) == (True, True, "y\ny\ny\ny\ny")
    sb.upload("/tmp/later", "")
    until(lambda: sh(sb, "test -e /tmp/lived").ok)


def test_kill(sb):
    task = sh(sb, "trap 'echo bye' TERM; setsid sleep 772 & echo up; wait; sleep 772", background=True)
    until(lambda: task.status()["stdout_total"])
    assert task.kill()["state"] == task.state == "killed"
    result = wait(task)
    assert (result.state, result.exit_code, result.stdout) == ("killed", None, "up\nbye\n")
    assert sb.exec(["pgrep", "-f", "sleep 772"]).exit_code == 1


def test_timeout(sb):
    result = wait(sh(sb, "setsid sleep 773 & sleep 773; echo late", background=True, timeout=1))
    assert (result.state, result.exit_code, result.stdout) == ("timeout", None, "")
    assert sb.exec(["pgrep", "-f", "sleep 773"]).exit_code == 1


def test_no_such_task(sb):
    other = mayfly("POST", own_path(sb) + "/processes", {"cmd": "true"})["process_id"]
    for name in ("none", "x" * 100, other):
        assert refused(eqvps.NotFoundError, "no task", sb.task(name).status).code == "task_not_found"
        refused(eqvps.NotFoundError, "no task", sb.task(name).kill)
    assert other not in [t["task_id"] for t in sb.tasks()]


@pytest.mark.full
@pytest.mark.parametrize(
    ("argv", "state", "exit_code"),
    [
        (["no-such-program"], "failed", 127),
        (["/etc/passwd"], "failed", 126),
        (["sh", "-c", "kill 0"], "failed", 143),
        (["sh", "-c", "exit 124"], "failed", 124),
        (["sh", "-c", "pkill python3; exec >&- 2>&-; sleep 1"], "done", 0),
        (["cat"], "done", 0),
        (["python3", "-c", "b'x' * (2 << 30)"], "failed", 1),
    ],
)
def test_how_a_task_ends(sb, argv, state, exit_code):
    result = wait(sb.exec(argv, background=True))
    assert (result.state, result.exit_code) == (state, exit_code), result.stderr


@pytest.mark.full
def test_older_output_is_dropped_and_flagged(sb):
    line, count = "€€€\n", 1_200_000
    task = sh(sb, f"yes €€€ | head -n {count}", background=True)
    status = until(lambda: (status := task.status())["state"] == "done" and status)
    assert (status["stdout_total"], status["truncated"]) == (10 * count, True)
    kept = wait(task).stdout
    assert 8 * MIB <= len(kept.encode()) < 9 * MIB
    assert (line * count).endswith(kept)


@pytest.mark.full
def test_a_flood_is_followed_and_stopped(sb):
    task = sb.exec(["yes", "€"], background=True, timeout=4)
    result = wait(task)
    assert (result.state, set(result.stdout) - {"\ufffd"}) == ("timeout", {"€", "\n"})
    assert "\ufffd" not in result.stdout[:-2]


@pytest.mark.full
def test_a_full_disk_loses_output_but_not_the_task():
    with Sandbox.create() as box:
        fill = "for size in 1G 64M 1M 4K; do while fallocate -l $size /fill.$((n+=1)); do :; done; done 2>/dev/null"
        task = box.exec(fill + "; head -c 1000000 /dev/zero; rm /fill.*; sleep 1; echo end", background=True)
        result = wait(task)
        assert (result.ok, result.stdout[-4:], task.status()["truncated"]) == (True, "end\n", True)


@pytest.mark.full
def test_tasks_at_once_and_then_idleness():
    with Sandbox.create(idle_timeout=5) as box:
        long = sh(box, "sleep 999", background=True)
        with ThreadPoolExecutor(6) as pool:
            outputs = pool.map(lambda n: wait(sh(box, f"echo {n}", background=True)).stdout, range(6))
            assert list(outputs) == [f"{n}\n" for n in range(6)]
        assert "destroy_after_idle_seconds" not in record(box)
        long.kill()
        assert ended(box) == "it was idle for 5 s"


@pytest.mark.full
def test_the_oldest_task_makes_way_and_a_full_table_is_refused():
    with Sandbox.create(max_retries=1) as box:
        first = sh(box, "echo first", background=True)
        assert wait(first).ok
        for _ in range(127):
            mayfly("POST", own_path(box) + "/processes", {"cmd": "sleep", "args": ["999"]})
        second = sh(box, "sleep 999", background=True)
        refused(eqvps.NotFoundError, "no task", first.status)
        assert refused(eqvps.RateLimitError, "stop one", sh, box, "touch /ran", background=True).retry_after == 1
        assert [t["task_id"] for t in box.tasks()] == [second.id]
        assert sh(box, "ls /var/lib/eqvps | wc -l; ls /ran").stdout == "1\n"
