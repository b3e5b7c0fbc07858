"""What could lose data, or a sandbox."""

import os

import pytest
from mayfly_sandbox import Mayfly, MayflyError, NotFoundError, _local


@pytest.mark.parametrize("empty", [{"name": ""}, {"status": []}, {"status": ""}, {"labels": {"run": None}}])
def test_an_empty_filter_does_not_list_everything(client, empty):
    with pytest.raises(ValueError, match="is empty"):
        client.list(**empty)


def test_a_failure_of_stdins_source_is_not_taken_for_the_commands_end(box):
    with pytest.raises(NotFoundError):
        box.exec("cat", stdin=box.files.stream("/missing"), timeout=60)


def test_a_command_is_not_run_without_its_stdin(box, tmp_path):
    box.files.write("/hazard", "precious")
    for stdin, error in [(tmp_path / "missing", FileNotFoundError), (7, TypeError)]:
        with pytest.raises(error):
            box.exec("cat >/hazard", stdin=stdin)
    assert box.files.read_text("/hazard", max_bytes=8) == "precious"
    with pytest.raises(MayflyError, match="over 7 bytes; raise max_bytes"):
        box.files.read("/hazard", max_bytes=7)


def test_what_a_pipe_has_buffered_is_sent(box):
    read, write = os.pipe()
    os.write(write, b"head\nrest\n")
    with open(read, "rb") as pipe, open(write, "wb"):
        pipe.readline()
        assert box.exec("head -1", stdin=pipe, timeout=60).stdout == "rest\n"


def test_keep_holds_through_a_repeated_fork_or_says_that_it_cannot(client, labels, unique):
    with client.sandbox(labels=labels) as box, Mayfly() as other:
        with pytest.raises(MayflyError, match="disable_timeout"):
            other.get(box.id).keep()
        kept, timed = box.fork(2, start_paused=True, idempotency_key=unique)
        client.get(kept.id).keep()
        box.fork(2, start_paused=True, idempotency_key=unique)
        timed.edit(timeout_seconds=7200)
        assert timed.keep().refresh().expires_at
    assert (kept.refresh().status, kept.info.expires_at) == ("paused", None)


def test_dockerignore_takes_a_suffix_as_docker_does():
    ignore = _local.Ignore(["**.pem"])
    assert [ignore.ignores(name) for name in ("key.pem", "a/key.pem", "key.pen")] == [True, True, False]


def test_a_password_in_the_url_is_refused_and_not_repeated():
    with pytest.raises(ValueError, match="cannot have a user") as refusal:
        Mayfly("http://bob:s3cret@127.0.0.1:1", "key")
    assert "s3cret" not in str(refusal.value)
