"""What the async half cannot share with the sync one. It works on asyncio and on Trio."""

import threading
from collections.abc import AsyncIterable, AsyncIterator, Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import anyio
import anyio.from_thread
import anyio.to_thread
import httpx
from anyio.lowlevel import EventLoopToken, current_token

from . import _sync_io

T = TypeVar("T")
Source = _sync_io.Source | AsyncIterable[bytes]

sleep = anyio.sleep


async def blocking(work: Callable[[], T]) -> T:
    return await anyio.to_thread.run_sync(work)


async def finish(work: Callable[[], None]) -> None:
    """Does work even if this task is cancelled, again and again, or its loop ends."""
    done: Future[None] = Future()

    def run() -> None:
        try:
            work()
            done.set_result(None)
        except BaseException as error:
            done.set_exception(error)

    threading.Thread(target=run, name="mayfly-cleanup", daemon=False).start()
    with anyio.CancelScope(shield=True):
        await blocking(done.result)


@asynccontextmanager
async def beside(work: Callable[[], Coroutine[Any, Any, None]]) -> AsyncIterator[None]:
    """Runs work, which must not raise, until the block ends. The block's own exception is not put in a group."""
    raised = None
    async with anyio.create_task_group() as group:
        group.start_soon(work)
        try:
            yield
        except anyio.get_cancelled_exc_class():
            raise
        except BaseException as error:
            raised = error
        group.cancel_scope.cancel()
    if raised is not None:
        raise raised


async def upload(
    http: httpx.AsyncHTTPTransport, options: dict[str, Any], request: _sync_io.Outgoing, source: Any
) -> httpx.Response:
    """A long body goes by a thread. If the server refused it midway, asyncio would lose the answer that says why."""
    if isinstance(source, str | bytes) and len(source) <= _sync_io.CHUNK_BYTES:
        return await http.handle_async_request(request(_sync_io.checked(source)))
    abandoned = threading.Event()
    if isinstance(source, AsyncIterable):
        source = _pulled(aiter(source), current_token())

    def body() -> Iterator[bytes]:
        for data in _sync_io.chunks(source):
            if abandoned.is_set():
                break
            yield data
        if abandoned.is_set():
            raise InterruptedError  # so that the server does not take it for the whole

    def send() -> httpx.Response:
        with httpx.HTTPTransport(**options) as plain:
            answer = plain.handle_request(request(body()))
            return httpx.Response(answer.status_code, headers=answer.headers, content=b"".join(answer.iter_raw()))

    try:
        return await _in_thread(send)
    finally:
        abandoned.set()


def _pulled(source: AsyncIterator[bytes], loop: EventLoopToken) -> Iterator[bytes]:
    async def pull() -> bytes | None:
        return await anext(source, None)

    while (data := anyio.from_thread.run(pull, token=loop)) is not None:
        yield data


async def _in_thread(work: Callable[[], T]) -> T:
    """For work that may never end. One of the loop's own threads would then keep Python from exiting."""
    outcome: Future[T] = Future()
    done, loop = anyio.Event(), current_token()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)
        with suppress(RuntimeError):  # the loop has ended
            anyio.from_thread.run_sync(done.set, token=loop)

    threading.Thread(target=run, name="mayfly", daemon=True).start()
    await done.wait()
    return outcome.result()


async def chunks(source: Any) -> AsyncIterator[bytes]:
    if isinstance(source, AsyncIterable):
        async for data in source:
            yield _sync_io.checked(data)
    elif isinstance(source, str | bytes):
        for data in _sync_io.chunks(source):
            yield data
    else:
        pieces = _sync_io.chunks(source)
        while (data := await _in_thread(lambda: next(pieces, None))) is not None:
            yield data
