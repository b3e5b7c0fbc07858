"""The sync half is generated from the async one, so these test only what differs."""

import asyncio
import io

import anyio
import pytest
from mayfly_sandbox import AsyncMayfly, ForbiddenError, _scopes
from support import eventually, running, statuses

pytestmark = pytest.mark.anyio


async def pieces():
    for piece in (b"a", b"b"):
        yield piece


async def test_sources(abox, tmp_path):
    (tmp_path / "file").write_text("ab")
    for source in (pieces, lambda: io.BytesIO(b"ab"), lambda: tmp_path / "file", lambda: "ab"):
        await abox.files.write("/tmp/async", source())
        assert (await abox.exec("cat /tmp/async -", stdin=source())).stdout == "abab"
    await abox.files.download("/tmp/async", tmp_path / "down")
    assert (tmp_path / "down").read_text() == "ab"


async def test_a_feed(abox):
    await abox.exec(["echo", "for the timeline"])
    assert ["for the timeline" in event.subject async for event in abox.timeline(limit=1)] == [True]


async def test_calls_overlap(abox):
    await abox.exec("mkfifo /tmp/meeting")
    heard, _ = await asyncio.gather(abox.exec("cat /tmp/meeting"), abox.exec("echo met >/tmp/meeting"))
    assert heard.stdout == "met\n"


async def test_tasks_and_connections(abox):
    task = await abox.spawn(["busybox", "nc", "-l", "-p", "8100", "-e", "wc", "-c"])
    while ":1FA4 " not in (await abox.exec("cat /proc/net/tcp*")).stdout:
        assert (await task.refresh()).state == "running"
    async with abox.connect(8100) as connection:
        await connection.write(bytes(300_000))
        await connection.close_write()
        assert await connection.read() == b"300000\n"
    assert [chunk async for chunk in task.output()] == []


async def test_a_command_need_not_read_its_stdin(abox):
    assert (await abox.exec("exec <&-; sleep 0.3; echo fine", stdin=bytes(20 << 20))).stdout == "fine\n"


async def test_a_refusal_in_the_middle_of_an_upload(abox):
    with pytest.raises(ForbiddenError):
        await abox.files.write("/proc/x", bytes(50 << 20))


async def test_a_cancelled_upload_leaves_no_file(abox):
    stalled, go_on = asyncio.Event(), asyncio.Event()

    async def slow():
        yield b"half"
        stalled.set()
        await go_on.wait()

    task = asyncio.create_task(abox.files.write("/cancelled/file", slow()))
    await stalled.wait()
    while not (await abox.files.exists("/cancelled") and await abox.files.list("/cancelled")):
        assert not task.done()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    go_on.set()
    while entries := await abox.files.list("/cancelled"):
        assert [entry.name for entry in entries] != ["file"]


async def test_an_exception_in_a_stream_s_block_is_not_wrapped(abox):
    with pytest.raises(LookupError):
        async with abox.stream(["cat"], stdin=pieces()):
            raise LookupError


@pytest.mark.parametrize("stdin", [None, [b"fed"]])
async def test_cancelling_kills_the_command(abox, box, stdin):
    task = asyncio.create_task(abox.exec(["sleep", "305"], stdin=stdin))
    await asyncio.to_thread(eventually, lambda: running(box, "sleep 305"))
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await asyncio.to_thread(eventually, lambda: not running(box, "sleep 305"))


async def test_a_lease_outlasts_a_blocked_loop_and_a_scope_its_cancelling(client, labels, monkeypatch):
    monkeypatch.setattr(_scopes, "RENEW_SECONDS", 0.05)
    async with AsyncMayfly() as own:
        with anyio.CancelScope() as cancel:
            async with own.sandbox(labels=labels) as box:
                eventually(lambda: client.get(box.id).info.expires_at > box.info.expires_at)
                cancel.cancel()
                await box.exec("sleep 300")
    assert statuses(client, labels) == ["destroyed"]


async def test_cancelling_again_and_again_still_destroys(client, labels):
    begun = asyncio.Event()

    async def work():
        async with AsyncMayfly() as own, own.sandbox(labels=labels) as box:
            await box.fork(start_paused=True)
            begun.set()
            await box.exec("sleep 300")

    task = asyncio.create_task(work())
    await asyncio.wait_for(begun.wait(), 120)
    while task.cancel():
        await asyncio.sleep(0)
    eventually(lambda: statuses(client, labels) == ["destroyed"] * 2)
