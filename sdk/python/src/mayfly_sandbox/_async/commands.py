"""Commands that end with their call."""

import base64
import os
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict
from typing import Any

from .._async_io import Source, beside, chunks
from .._codec import decode, to_bytes
from .._errors import APIError, MayflyError
from .._local import check_source
from .._output import Chunk, Chunker, ExecResult, Exit
from .._request import Request
from ..types import Signal
from .transport import AsyncFrames, AsyncTransport

Command = str | Sequence[str | os.PathLike[str]]

MAX_OUTPUT_BYTES = 1 << 20
MAX_INLINE_STDIN = 1 << 20


def argv(command: Command) -> dict[str, Any]:
    words = ["/bin/sh", "-c", "--", command] if isinstance(command, str) else [os.fspath(word) for word in command]
    if not words:
        raise ValueError("the command is empty; give a program and its arguments, or a string for the shell")
    return {"cmd": words[0], "args": words[1:]}


def _inline(stdin: Source | None) -> str | None:
    """Returns stdin in base64, if it can go in the request."""
    if stdin is None:
        return ""
    if isinstance(stdin, str | bytes) and len(stdin) <= MAX_INLINE_STDIN:
        return base64.b64encode(to_bytes(stdin)).decode()
    return None


class AsyncStream:
    """A running command. Iterate over it for its output."""

    def __init__(self, transport: AsyncTransport, sandbox_id: str, frames: AsyncFrames) -> None:
        self._transport, self._frames = transport, frames
        self._ids = (sandbox_id, frames.headers.get("X-Exec-Id", ""))
        self._chunker = Chunker()
        self._chunks: deque[Chunk] = deque()
        self._ending: dict[str, Any] = {}
        self._stdin_error: Exception | None = None

    def __aiter__(self) -> "AsyncStream":
        return self

    async def __anext__(self) -> Chunk:
        while not self._chunks:
            if "exit_code" in self._ending:
                if self._stdin_error:
                    raise self._stdin_error
                raise StopAsyncIteration
            frame = await self._frames.read()
            for name in ("stdout", "stderr"):
                if name in frame:
                    self._chunks.append(self._chunker.chunk(name, base64.b64decode(frame.pop(name))))
            self._ending |= frame
            if "exit_code" in frame:
                self._chunks += self._chunker.rest()
                await self._frames.drain()
        return self._chunks.popleft()

    async def wait(self) -> Exit:
        """Waits for its end, and drops any output that has not been read."""
        async for _ in self:
            pass
        return decode(Exit, self._ending)

    async def write(self, data: Source) -> None:
        """Returns once a command that has keep_stdin has taken data. It may need its output read meanwhile."""
        # With a request for each piece, a source may pause for as long as it likes.
        async for piece in chunks(data):
            await self._transport.call(Request("exec-stdin", self._ids, {"keep_open": True}, content=piece))

    async def close_stdin(self) -> None:
        await self._transport.call(Request("exec-stdin", self._ids, content=b""))

    async def signal(self, signal: Signal) -> None:
        """Signals its process group."""
        await self._transport.call(Request("exec-signal", self._ids, json={"signal": signal}))

    async def _offer(self, piece: bytes, keep_open: bool) -> bool:
        """Is false if it has ended, or wants no more."""
        try:
            await self._transport.call(Request("exec-stdin", self._ids, {"keep_open": keep_open}, content=piece))
        except APIError as error:
            if error.reason != "not_found" and error.errno != "EPIPE":
                raise
            return False
        return True

    async def _feed(self, source: Source, keep_open: bool) -> None:
        try:
            async for piece in chunks(source):
                if not await self._offer(piece, keep_open=True):
                    return
            if not keep_open:
                await self._offer(b"", keep_open=False)
        except Exception as error:
            # It must neither wait for the rest, nor take a part for the whole.
            self._stdin_error = error  # first, since its end may be read before the signal is answered
            with suppress(MayflyError):
                await self.signal("SIGKILL")


@asynccontextmanager
async def start(
    transport: AsyncTransport, sandbox_id: str, body: dict[str, Any], stdin: Source | None, keep_stdin: bool
) -> AsyncIterator[AsyncStream]:
    inline = _inline(stdin)
    check_source(stdin)  # before the command has had any effect
    body = body | {"encoding": "base64", "stream": True, "stdin": inline, "keep_stdin": keep_stdin or inline is None}
    async with transport.open(Request("exec", (sandbox_id,), json=body)) as response:
        stream = AsyncStream(transport, sandbox_id, AsyncFrames(response))
        if stdin is None or inline is not None:
            yield stream
        else:
            async with beside(lambda: stream._feed(stdin, keep_stdin)):
                yield stream


async def run(transport: AsyncTransport, sandbox_id: str, body: dict[str, Any], stdin: Source | None) -> ExecResult:
    if (inline := _inline(stdin)) is not None:
        body = body | {"encoding": "base64", "stdin": inline}
        result = (await transport.call(Request("exec", (sandbox_id,), json=body)))["result"]
        return decode(ExecResult, result | {f"{s}_bytes": base64.b64decode(result[s]) for s in ("stdout", "stderr")})
    output = {"stdout": bytearray(), "stderr": bytearray()}
    async with start(transport, sandbox_id, body, stdin, False) as stream:
        async for chunk in stream:
            if len(output[chunk.stream]) <= MAX_OUTPUT_BYTES:
                output[chunk.stream] += chunk.data
        result = asdict(await stream.wait())
    result["truncated"] = max(map(len, output.values())) > MAX_OUTPUT_BYTES
    return decode(ExecResult, result | {f"{s}_bytes": bytes(data[:MAX_OUTPUT_BYTES]) for s, data in output.items()})
