"""What the sync half cannot share with the async one. _async_io.py has the same names."""

import io
import os
import select
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, TypeVar

import httpx

T = TypeVar("T")
Source = str | bytes | os.PathLike[str] | IO[bytes] | Iterable[bytes]
"""Data to send. A string is the text itself, and a Path is a local file."""

Outgoing = Callable[[bytes | Iterable[bytes]], httpx.Request]

CHUNK_BYTES = 256 << 10

sleep = time.sleep


def blocking(work: Callable[[], T]) -> T:
    return work()


def finish(work: Callable[[], None]) -> None:
    work()


@contextmanager
def beside(work: Callable[[], None]) -> Iterator[None]:
    """The thread is not waited for, since it may be reading from a pipe that nobody closes."""
    threading.Thread(target=work, name="mayfly-stdin", daemon=True).start()
    yield


def upload(http: httpx.HTTPTransport, options: dict[str, Any], request: Outgoing, source: Any) -> httpx.Response:
    return http.handle_request(request(chunks(source)))


def chunks(source: Any) -> Iterator[bytes]:
    if isinstance(source, os.PathLike):
        with open(source, "rb") as file:
            yield from chunks(file)
    elif hasattr(source, "read"):
        while data := _read(source):
            yield checked(data)
    elif isinstance(source, bytes | bytearray | memoryview):
        for at in range(0, len(source), CHUNK_BYTES):
            yield bytes(source[at : at + CHUNK_BYTES])
    else:
        yield from map(checked, [source] if isinstance(source, str) else source)


def _read(file: Any) -> Any:
    """Gives what a pipe has, without waiting for more."""
    if isinstance(file, io.TextIOWrapper):
        raise TypeError("open the file in binary mode, or give its .buffer")
    if isinstance(file, io.BufferedReader) and isinstance(file.raw, io.FileIO):
        # To wait in read1 would hold the file's lock, and Python aborts if stdin's is held at its exit.
        with suppress(OSError, ValueError, AttributeError):
            if not select.select([file], [], [], 0)[0] and not _has_buffered(file):
                select.select([file], [], [])
    return getattr(file, "read1", file.read)(CHUNK_BYTES)


def _has_buffered(file: io.BufferedReader) -> bool:
    """select cannot see what an earlier read left in the file's own buffer."""
    was_blocking = os.get_blocking(file.fileno())
    os.set_blocking(file.fileno(), False)
    try:
        return bool(file.peek(1))
    finally:
        os.set_blocking(file.fileno(), was_blocking)


def checked(data: object) -> bytes:
    if isinstance(data, str):
        return data.encode()
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    raise TypeError(f"data to send must be bytes or text, not {type(data).__name__}")
