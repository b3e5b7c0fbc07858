"""What the sync half cannot share with the async one. _async_io.py has the same names."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any, TypeVar

T = TypeVar("T")
Source = str | bytes | os.PathLike[str] | IO[bytes] | Iterable[bytes]
"""Data to send. A string is the text itself, and a Path is a local file."""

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


def chunks(source: Any) -> Iterator[bytes]:
    if isinstance(source, os.PathLike):
        with open(source, "rb") as file:
            yield from chunks(file)
    elif hasattr(source, "read"):
        # read1 gives what a pipe has, without waiting for more.
        while data := getattr(source, "read1", source.read)(CHUNK_BYTES):
            yield checked(data)
    elif isinstance(source, bytes | bytearray | memoryview):
        for at in range(0, len(source), CHUNK_BYTES):
            yield bytes(source[at : at + CHUNK_BYTES])
    else:
        yield from map(checked, [source] if isinstance(source, str) else source)


def checked(data: object) -> bytes:
    if isinstance(data, str):
        return data.encode()
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    raise TypeError(f"data to send must be bytes or text, not {type(data).__name__}")
