"""What the async half cannot share with the sync one. It works on asyncio and on Trio."""

import threading
from collections.abc import AsyncIterable, AsyncIterator, Callable, Coroutine
from concurrent.futures import Future
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import anyio
import anyio.to_thread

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


async def chunks(source: Any) -> AsyncIterator[bytes]:
    if isinstance(source, AsyncIterable):
        async for data in source:
            yield _sync_io.checked(data)
    elif isinstance(source, str | bytes):
        for data in _sync_io.chunks(source):
            yield data
    else:
        pieces = _sync_io.chunks(source)
        while (data := await anyio.to_thread.run_sync(next, pieces, None, abandon_on_cancel=True)) is not None:
            yield data
