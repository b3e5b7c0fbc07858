import hashlib
import io
import random

import createos as c
import pytest
from helpers import output, refused, script

Event = c.ExecStreamEventType


def events(sandbox, request):
    with sandbox.stream_command(request) as stream:
        return [event for event in stream if event.type != Event.HEARTBEAT]


def test_commands(sandbox):
    # CreateOS would refuse NEW, which the create did not declare.
    options = c.ExecOptions(standard_input="in\n", environment_variables={"NEW": "a b"})
    response = sandbox.run_command(script("cat; echo $GREETING $NEW; echo no >&2; exit 3"), options)
    assert response.result == c.CommandResult("in\nhéllo a b\n", "no\n", 3)
    assert response.execution_milliseconds > 0
    with pytest.raises(c.CommandError, match="status 4\nstderr: why"):
        sandbox.shell("echo why >&2; exit 4")
    missing = sandbox.run_command(c.RunCommandRequest("no-such-program")).result
    assert missing.exit_code == -1
    assert "no-such-program" in missing.error_message


def test_streams(sandbox):
    euros = "€" * 100_000
    *pieces, end = events(sandbox, c.RunCommandRequest("cat", standard_input=euros))
    assert ("".join(piece.data for piece in pieces), end.exit_code) == (euros, 0)
    assert [event.type for event in events(sandbox, c.RunCommandRequest("none"))] == [Event.ERROR, Event.EXIT]


def test_no_character_ends_a_frame(sandbox):
    # The client splits its lines as str.splitlines does.
    text = "a\x0bb\x0cc\x1cd\x1ee\x85f\u2028g\u2029h\r"
    *pieces, _ = events(sandbox, c.RunCommandRequest("cat", standard_input=text))
    assert "".join(piece.data for piece in pieces) == text


def test_closing_a_stream_kills_its_command(sandbox):
    stream = sandbox.stream_command(script("echo $$; exec sleep 3600"))
    while (event := stream.receive()).type == Event.HEARTBEAT:
        pass
    stream.close()
    assert output(sandbox, f"while [ -e /proc/{int(event.data)} ]; do sleep 0.1; done; echo gone") == "gone\n"


def test_files(sandbox):
    path = "/srv/new dir/100% é&"
    for size in 0, 5_000_000, 20_000:
        content = random.randbytes(size)
        sandbox.files.upload(path, content)
        with sandbox.files.download(path) as download:
            assert download.read() == content
    sandbox.files.upload(path, io.BytesIO(content[::-1]))
    assert output(sandbox, f"md5sum <'{path}'").split()[0] == hashlib.md5(content[::-1]).hexdigest()
    sandbox.files.upload(path, iter([b"in ", b"pieces"]))
    download = sandbox.files.download(path)
    assert int(download.headers["X-File-Mode"], 8) == 0o644
    assert list(download.iter_bytes(5)) == [b"in pi", b"eces"]
    download.close()
    with refused(404):
        sandbox.files.download("/nope")
    # The refusal comes before the body has been sent.
    with refused(400, "absolute"):
        sandbox.files.upload("relative", bytes(20_000_000))


def test_waiting_for_a_port(sandbox):
    sandbox.wait_for_port(8080)
    with pytest.raises(c.OperationTimeout):
        sandbox.wait_for_port(8081, timeout=1)
