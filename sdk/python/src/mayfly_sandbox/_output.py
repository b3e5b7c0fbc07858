"""What commands print, and how they end."""

import codecs
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

StreamName = Literal["stdout", "stderr", "pty"]


def _decoder() -> codecs.IncrementalDecoder:
    return codecs.getincrementaldecoder("utf-8")("replace")


@dataclass(frozen=True, kw_only=True)
class Exit:
    """How a command ended."""

    exit_code: int
    """-1 if it did not start, or a signal ended it."""
    signal: str | None = None
    timed_out: bool = False
    oom_killed: bool = False
    """The guest ran out of memory, and killed the command or a child of it."""
    error: str | None = None
    """Why it did not start."""
    errno: str | None = None

    @property
    def ok(self) -> bool:
        return self.exit_code == 0


@dataclass(frozen=True, kw_only=True)
class ExecResult(Exit):
    """A finished command. Its text has invalid UTF-8 replaced, and its bytes are exact."""

    stdout_bytes: bytes = b""
    stderr_bytes: bytes = b""
    truncated: bool = False
    """stdout or stderr passed 1 MiB, and was cut."""

    @cached_property
    def stdout(self) -> str:
        return _decoder().decode(self.stdout_bytes, final=not self.truncated)

    @cached_property
    def stderr(self) -> str:
        return _decoder().decode(self.stderr_bytes, final=not self.truncated)


@dataclass(frozen=True)
class Chunk:
    """A piece of output, as it came."""

    stream: StreamName
    data: bytes
    text: str
    """The characters that this piece completes, so that none is ever split."""
    seq: int = 0
    """Its number in a managed process's output."""


class Chunker:
    """Decodes each stream of one command."""

    def __init__(self) -> None:
        self._decoders: dict[StreamName, codecs.IncrementalDecoder] = defaultdict(_decoder)
        self._seq = 0

    def chunk(self, stream: StreamName, data: bytes, seq: int = 0) -> Chunk:
        self._seq = seq
        return Chunk(stream, data, self._decoders[stream].decode(data), seq)

    def rest(self) -> list[Chunk]:
        """The text of any character that the output ended in the middle of."""
        ends = [(stream, decoder.decode(b"", final=True)) for stream, decoder in self._decoders.items()]
        return [Chunk(stream, b"", text, self._seq) for stream, text in ends if text]
