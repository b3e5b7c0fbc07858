import hashlib
import io
import os
import pickle
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePosixPath

import pytest
from mayfly_sandbox import CommandError, InvalidError, OutputExpiredError, RequestTimeoutError
from support import eventually, running

MIB = 1 << 20
EUROS = "yes € | tr -d '\\n' | head -c 300000; echo"


def test_a_list_is_not_for_the_shell(box):
    words = ["$HOME", "a b", "", "'\"`;\n", "é\u2028"]
    assert box.exec(["printf", "%s|", *words, PurePosixPath("/p")]).stdout == "|".join(words) + "|/p|"


def test_options(box):
    script = 'echo "$FROM_CREATE/$BOTH"; pwd; id -un; cat; echo oh >&2; exit 3'
    result = box.exec(script, env={"BOTH": "exec"}, cwd="/tmp", user="nobody", stdin="in€")
    assert (result.stdout, result.stderr) == ("a b/exec\n/tmp\nnobody\nin€", "oh\n")
    assert (result.exit_code, result.ok, result.signal) == (3, False, None)


@pytest.mark.parametrize(
    ("command", "said"),
    [("echo why >&2; exit 2", "exited with 2\nwhy"), (["nope"], "did not start"), ("kill -9 $$", "ended by SIGKILL")],
)
def test_check(box, command, said):
    with pytest.raises(CommandError, match=said) as raised:
        box.exec(command, check=True)
    assert pickle.loads(pickle.dumps(raised.value)).result == raised.value.result


def test_bad_arguments(box):
    for command, options in [([], {}), (["echo", "\udcff"], {}), ("true", {"timeout": 0})]:
        with pytest.raises(ValueError, match="empty|Unicode|above 0"):
            box.exec(command, **options)
    with pytest.raises(InvalidError):
        box.exec(["echo", "\0"])


def test_a_background_child_neither_holds_the_call_nor_dies(box):
    script = "mkfifo /tmp/go; (cat /tmp/go; echo x; touch /tmp/ok) & echo up"
    assert box.exec(script).stdout == "up\n"
    box.exec("echo >/tmp/go")
    eventually(lambda: box.files.exists("/tmp/ok"))


def test_a_timeout_kills_the_tree(box):
    result = box.exec("sleep 301; echo late", timeout=0.3)
    assert (result.timed_out, result.ok, result.stdout) == (True, False, "")
    assert not running(box, "sleep 301")


def test_output_is_exact(box):
    assert box.exec(EUROS).stdout == "€" * 100_000 + "\n"
    with box.stream(EUROS + r"; printf '\342\202'") as stream:
        chunks = list(stream)
    assert "".join(chunk.text for chunk in chunks) == "€" * 100_000 + "\n\ufffd"
    assert sum(len(chunk.data) for chunk in chunks) == 300_003
    assert box.exec(["cat"], stdin=bytes(range(256))).stdout_bytes == bytes(range(256))


@pytest.mark.parametrize("stdin", [None, []], ids=["buffered", "streamed"])
@pytest.mark.parametrize("extra", [0, 1])
def test_the_cap(box, stdin, extra):
    result = box.exec(f"head -c {MIB + extra} /dev/zero; exit 4", stdin=stdin)
    assert (len(result.stdout_bytes), result.truncated, result.exit_code) == (MIB, bool(extra), 4)


def test_large_stdin_goes_in_while_output_comes_out(box):
    data = random.Random(1).randbytes(3 * MIB)
    with box.stream(["cat"], stdin=io.BytesIO(data)) as stream:
        assert hashlib.sha256(b"".join(chunk.data for chunk in stream)).digest() == hashlib.sha256(data).digest()


def test_a_command_need_not_read_its_stdin(box):
    assert box.exec("exec <&-; sleep 0.3; echo fine", stdin=bytes(20 * MIB)).stdout == "fine\n"
    assert box.exec(["nope"], stdin=[b"x"]).errno == "ENOENT"


def test_stdin_that_fails_is_not_taken_for_whole(box):
    def broken():
        yield b"half"
        raise LookupError("mine")

    with pytest.raises(LookupError, match="mine"):
        box.exec("cat; touch /tmp/whole", stdin=broken())
    assert not box.files.exists("/tmp/whole")


def test_stdin_that_nobody_closes(box):
    program = """if True:
        import asyncio, sys, mayfly_sandbox
        async def main():
            await (await mayfly_sandbox.AsyncMayfly().get(sys.argv[1])).exec("true", stdin=sys.stdin.buffer)
        asyncio.run(main())
        mayfly_sandbox.Mayfly().get(sys.argv[1]).exec("true", stdin=sys.stdin.buffer)
    """
    reader, writer = os.pipe()
    try:
        subprocess.run([sys.executable, "-c", program, box.id], stdin=reader, check=True, timeout=120)
    finally:
        os.close(reader)
        os.close(writer)


def test_a_conversation(box):
    with box.stream("read a; echo got $a; cat >&2; exit 5", keep_stdin=True) as stream:
        stream.write("one\n")
        assert next(stream).text == "got one\n"
        stream.write(b"two")
        stream.close_stdin()
        assert [(chunk.stream, chunk.data) for chunk in stream] == [("stderr", b"two")]
        assert stream.wait().exit_code == 5


def test_a_signal(box):
    with box.stream(["sleep", "302"]) as stream:
        stream.signal("SIGTERM")
        assert stream.wait().signal == "SIGTERM"


def test_leaving_a_stream_kills_its_command(box):
    with box.stream(["sleep", "303"]):
        assert running(box, "sleep 303")
    eventually(lambda: not running(box, "sleep 303"))


def test_threads_share_a_client(box):
    with ThreadPoolExecutor(8) as pool:
        said = list(pool.map(lambda n: box.exec(["echo", str(n)]).stdout, range(24)))
    assert said == [f"{n}\n" for n in range(24)]


def test_a_background_task(box):
    task = box.spawn("echo $X; cat >&2; exit 6", env={"X": "first"})
    first = next(task.output())
    with pytest.raises(RequestTimeoutError):
        task.wait(timeout=0.01)
    task.write("second")
    task.close_stdin()
    assert task.wait(tree=True).exit_code == 6
    again = box.processes.get(task.id)
    assert (first.text, [(c.stream, c.text) for c in again.output(after=first.seq)]) == (
        "first\n",
        [("stderr", "second")],
    )
    assert task.id in [each.id for each in box.processes.list()]


def test_stopping_and_signalling_tasks(box):
    stopped, signalled = box.spawn(["sleep", "304"]), box.spawn(["sleep", "304"])
    assert stopped.refresh().state == "running"
    signalled.signal("SIGUSR1")
    assert (stopped.stop(grace=30).signal, signalled.wait().signal) == ("SIGTERM", "SIGUSR1")


def test_a_terminal(box):
    task = box.spawn("stty size; read a; stty size", pty=(30, 100))
    output = task.output()
    said = next(output).text
    task.resize(rows=40, cols=120)
    task.write("\n")
    assert (said + "".join(chunk.text for chunk in output)).split() == ["30", "100", "40", "120"]
    assert "".join(chunk.text for chunk in box.spawn(["stty", "size"], pty=True).output()) == "24 80\r\n"


def test_output_that_is_no_longer_kept(box):
    task = box.spawn(f"head -c {2 * MIB} /dev/zero")
    kept = task.wait().output
    with pytest.raises(OutputExpiredError, match=f"after={kept.oldest_seq - 1}") as raised:
        next(task.output())
    assert sum(len(chunk.data) for chunk in task.output(after=raised.value.oldest_seq - 1)) == kept.bytes


def test_the_interpreter(box):
    image = "class I:\n  def _repr_png_(self): return b'\\x89PNG\\r\\n\\x1a\\n'\nx = 6; print('hi'); I()"
    first = box.run_code(image)
    assert (first.stdout, first.error, first.figures[0].png) == ("hi\n", None, b"\x89PNG\r\n\x1a\n")
    assert box.run_code("x * 7").value == "42"
    assert box.run_code("import time; time.sleep(300)", timeout=0.1).timed_out
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(box.run_code, "import time; open('/tmp/begun', 'w'); time.sleep(300)")
        eventually(lambda: box.files.exists("/tmp/begun"))
        assert box.interrupt_code()
        assert slow.result().error.name == "KeyboardInterrupt"
    box.reset_code()
    assert box.run_code("x").error.name == "NameError"
