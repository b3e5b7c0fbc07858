"""Managed processes, which outlive the client and go through pauses and forks."""

import base64
import math
import time
from collections.abc import AsyncGenerator
from typing import Any

from .._async_io import sleep
from .._codec import decode, to_bytes
from .._errors import MayflyConnectionError, RequestTimeoutError
from .._output import Chunk, Chunker
from .._request import Request, backoff
from ..types import ProcessInfo, Signal
from .transport import AsyncFrames, AsyncTransport

MAX_INPUT_BYTES = 8 << 20
MAX_WAIT_SECONDS = 30


class AsyncProcess:
    """A background task in a sandbox."""

    def __init__(self, transport: AsyncTransport, sandbox_id: str, data: dict[str, Any]) -> None:
        self.info = decode(ProcessInfo, data)
        """As it was last seen."""
        self.id = self.info.process_id
        self._transport, self._ids = transport, (sandbox_id, self.id)

    def __repr__(self) -> str:
        return f"<Process {self.id} {self.info.state}>"

    async def _update(self, operation: str, **query: object) -> ProcessInfo:
        self.info = await self._transport.fetch(ProcessInfo, Request(operation, self._ids, query))
        return self.info

    async def refresh(self) -> ProcessInfo:
        return await self._update("get-process")

    async def wait(self, *, timeout: float | None = None, tree: bool = False) -> ProcessInfo:
        """Waits for its exit, or with tree for all that it started. At a RequestTimeoutError it runs on."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        scope = "tree" if tree else "leader"
        while True:
            wait_ms = max(1, math.ceil(min(MAX_WAIT_SECONDS, deadline - time.monotonic()) * 1000))
            try:
                return await self._update("wait-for-process", scope=scope, timeout_ms=wait_ms)
            except RequestTimeoutError:
                if time.monotonic() >= deadline:
                    raise

    async def output(self, *, after: int = 0) -> AsyncGenerator[Chunk, None]:
        """Replays its output from after a chunk's seq, and follows that to its exit, even across a lost connection.

        Only the last 1 MiB is kept: asking for more raises OutputExpiredError.
        """
        chunker, failures = Chunker(), 0
        while True:
            async with self._transport.open(Request("follow-process", self._ids, {"after": after})) as response:
                frames = AsyncFrames(response)
                try:
                    while (frame := await frames.read()).get("type") != "exit":
                        failures = 0
                        if frame.get("type") == "data":
                            after = frame["seq"]
                            yield chunker.chunk(frame["stream"], base64.b64decode(frame["data_base64"]), after)
                    break
                except MayflyConnectionError:
                    if failures >= self._transport.max_retries:
                        raise
            await sleep(backoff(failures))
            failures += 1
        for chunk in chunker.rest():
            yield chunk

    async def write(self, data: str | bytes) -> None:
        """Returns once its stdin or terminal has taken all of data."""
        data = to_bytes(data)
        for at in range(0, len(data), MAX_INPUT_BYTES):
            part = base64.b64encode(data[at : at + MAX_INPUT_BYTES]).decode()
            await self._transport.call(Request("process-input", self._ids, json={"data_base64": part}))

    async def close_stdin(self) -> None:
        await self._transport.call(Request("close-process-stdin", self._ids))

    async def resize(self, *, rows: int, cols: int) -> None:
        """Sets the size of its terminal."""
        await self._transport.call(Request("resize-process", self._ids, json={"rows": rows, "cols": cols}))

    async def signal(self, signal: Signal) -> None:
        """Signals its group, or the group that has its terminal."""
        await self._transport.call(Request("signal-process", self._ids, json={"signal": signal}))

    async def stop(self, *, grace: float = 1) -> ProcessInfo:
        """Sends SIGTERM to all that it started, and after grace seconds SIGKILL."""
        return await self._update("stop-process", grace_ms=math.ceil(grace * 1000))


class AsyncProcesses:
    def __init__(self, transport: AsyncTransport, sandbox_id: str) -> None:
        self._transport, self._id = transport, sandbox_id

    async def get(self, id: str) -> AsyncProcess:
        data = await self._transport.call(Request("get-process", (self._id, id)))
        return AsyncProcess(self._transport, self._id, data)

    async def list(self) -> list[AsyncProcess]:
        """Oldest first, with those that have exited."""
        data = await self._transport.call(Request("list-processes", (self._id,)))
        return [AsyncProcess(self._transport, self._id, item) for item in data["processes"]]
