# Generated from ../_async/files.py by `make generate-python`. DO NOT EDIT.
"""A sandbox's files."""

import io
import os
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import IO, Any

from .._errors import APIError, MayflyError
from .._local import LocalPath, pack, scratch_file
from .._request import Request
from .._sync_io import Source, blocking
from ..types import FileInfo
from .transport import Transport

GuestPath = str | os.PathLike[str]

DEFAULT_READ_BYTES = 256 << 20


def _octal(mode: int | None) -> str | None:
    return None if mode is None else f"{mode:04o}"


class Files:
    """A path is absolute, or relative to the image's WORKDIR. What is made belongs to its USER, or to user."""

    def __init__(self, transport: Transport, sandbox_id: str) -> None:
        self._transport, self._id = transport, sandbox_id

    def _request(self, operation: str, path: GuestPath, content: Any = None, **query: object) -> Request:
        return Request(
            operation, (self._id,), {"path": os.fsencode(path), "permissive": True, **query}, content=content
        )

    def read(self, path: GuestPath, *, max_bytes: int = DEFAULT_READ_BYTES) -> bytes:
        """A larger file is an error, since the sandbox could otherwise fill this process's memory."""
        content = io.BytesIO()
        with closing(self.stream(path)) as pieces:
            for data in pieces:
                if content.tell() + len(data) > max_bytes:
                    raise MayflyError(f"{path} has over {max_bytes} bytes; raise max_bytes, or use stream or download")
                content.write(data)
        return content.getvalue()

    def read_text(
        self, path: GuestPath, *, encoding: str = "utf-8", errors: str = "strict", max_bytes: int = DEFAULT_READ_BYTES
    ) -> str:
        return (self.read(path, max_bytes=max_bytes)).decode(encoding, errors)

    def stream(self, path: GuestPath) -> Generator[bytes, None, None]:
        """Reads a file piece by piece."""
        return self._transport.chunks(self._request("download", path))

    def write(self, path: GuestPath, data: Source, *, mode: int | None = None, user: str | None = None) -> None:
        """Writes a file, whole or not at all, and makes its parents."""
        if data is None:
            raise TypeError("data is None; for an empty file, give b''")
        self._transport.call(self._request("upload", path, data, mode=_octal(mode), user=user))

    def upload(self, local: LocalPath, path: GuestPath, *, user: str | None = None) -> None:
        """Copies a local file to path, or a local directory's contents into it, with their permission bits."""
        source = Path(local)
        if not source.is_dir():
            self.write(path, source, mode=source.stat().st_mode & 0o777, user=user)
            return
        with scratch_file() as archive:
            blocking(lambda: pack(source, [], archive))
            self.upload_archive(archive, path, user=user)

    def download(self, path: GuestPath, local: LocalPath | IO[bytes]) -> None:
        """Copies a file to an open file, or to a local path, which is replaced only once all has come."""
        self._transport.save(self._request("download", path), local)

    def upload_archive(self, archive: Source, path: GuestPath, *, user: str | None = None) -> None:
        """Extracts a tar archive into a directory. A string is a local file's name."""
        source = Path(archive) if isinstance(archive, str) else archive
        self._transport.call(self._request("upload-archive", path, source, user=user))

    def download_archive(self, path: GuestPath, local: LocalPath | IO[bytes]) -> None:
        """Saves a directory's contents as a tar archive. The sandbox wrote it: extract it as you would a stranger's."""
        self._transport.save(self._request("download-archive", path), local)

    def stat(self, path: GuestPath) -> FileInfo:
        """Describes a file, or a link itself."""
        return self._transport.fetch(FileInfo, self._request("stat", path))

    def exists(self, path: GuestPath) -> bool:
        try:
            self.stat(path)
        except APIError as error:
            if error.errno in ("ENOENT", "ENOTDIR"):
                return False
            raise
        return True

    def mkdir(self, path: GuestPath, *, mode: int | None = None, user: str | None = None) -> None:
        """Makes a directory and its parents, unless it exists."""
        self._transport.call(self._request("mkdir", path, mode=_octal(mode), user=user))

    def remove(self, path: GuestPath, *, recursive: bool = False) -> None:
        self._transport.call(self._request("remove", path, recursive=recursive))

    def list(self, path: GuestPath) -> list[FileInfo]:
        """A directory's entries, by name."""
        return self._transport.pages(FileInfo, self._request("list-files", path))
