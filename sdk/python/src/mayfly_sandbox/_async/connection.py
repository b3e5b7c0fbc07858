"""Raw connections into a sandbox."""

import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import httpcore

from .._errors import MayflyConnectionError, MayflyError
from .._request import Request
from .transport import AsyncTransport


@contextmanager
def _unbroken() -> Iterator[None]:
    try:
        yield
    except (httpcore.NetworkError, OSError) as error:
        raise MayflyConnectionError(f"the connection to the sandbox broke: {error!r}") from error


class AsyncConnection:
    """A stream of bytes, each way."""

    def __init__(self, stream: httpcore.AsyncNetworkStream) -> None:
        self._stream = stream

    async def read(self, max_bytes: int = 65536) -> bytes:
        """Returns what has come, or b"" once the other end has finished."""
        with _unbroken():
            return await self._stream.read(max_bytes)

    async def write(self, data: bytes) -> None:
        with _unbroken():
            await self._stream.write(data)

    async def close_write(self) -> None:
        """Tells the other end that nothing more will come. It can still answer."""
        if self._stream.get_extra_info("ssl_object"):
            raise MayflyError("Python's TLS cannot close one direction; end the message in another way")
        with _unbroken():
            self._stream.get_extra_info("socket").shutdown(socket.SHUT_WR)


@asynccontextmanager
async def upgrade(transport: AsyncTransport, operation: str, *ids: str) -> AsyncIterator[AsyncConnection]:
    request = Request(operation, ids, headers={"Connection": "Upgrade", "Upgrade": "tcp-tunnel"})
    async with transport.open(request) as response:
        if response.status_code != 101:
            raise MayflyConnectionError("the connection was not upgraded; check any proxy on the way")
        yield AsyncConnection(response.extensions["network_stream"])
