"""Files on this machine: packing a directory, and saving a download."""

import io
import os
import posixpath
import re
import tarfile
import tempfile
import uuid
from collections.abc import AsyncIterable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

LocalPath = str | os.PathLike[str]

_GLOB = re.compile(r"\*\*/?|\\.|\[\^?(?:\\.|[^\]\\])+\]|.")


class Ignore:
    """The patterns of a .dockerignore, of which the last to match decides."""

    def __init__(self, lines: Sequence[str] = ()) -> None:
        self._rules: list[tuple[re.Pattern[str], bool]] = []
        self._restored: list[str] = []
        for line in lines:
            pattern = line.strip().removeprefix("!").strip()
            if not pattern or line.startswith("#"):
                continue
            pattern, ignores = posixpath.normpath(pattern).lstrip("/"), not line.strip().startswith("!")
            try:
                self._rules.append((re.compile(_GLOB.sub(_translate, pattern) + "(/.*)?", re.DOTALL), ignores))
            except re.error:
                raise ValueError(f".dockerignore has a malformed pattern: {line!r}") from None
            if not ignores:
                self._restored.append(re.split(r"[*?[\\]", pattern)[0])

    def ignores(self, name: str) -> bool:
        return next((ignores for rule, ignores in reversed(self._rules) if rule.fullmatch(name)), False)

    def may_restore_in(self, directory: str) -> bool:
        return any(start.startswith(directory) or directory.startswith(start) for start in self._restored)


def _translate(match: re.Match[str]) -> str:
    token = match[0]
    if token.startswith("**"):
        suffix = match.span() == (0, 2) and not re.search(r"[*?[\\]", match.string[2:])  # as in **.pem
        return ".*" if suffix or match.end() == len(match.string) else "(.*/)?"
    if token.startswith("["):
        return re.sub(r"\\(.)|(?<=.)(\[)", lambda inner: re.escape(inner[1] or inner[2]), token)
    return {"*": "[^/]*", "?": "[^/]"}.get(token) or re.escape(token[-1])


def dockerignore(context: Path, dockerfile: Path | None) -> list[str]:
    """As with Docker, one that is named for the Dockerfile wins. The builder must then not see the other."""
    own = Path(f"{dockerfile}.dockerignore")
    if dockerfile and own.exists():
        return [*own.read_text("utf-8-sig").splitlines(), ".dockerignore"]
    shared = context / ".dockerignore"
    return shared.read_text("utf-8-sig").splitlines() if shared.exists() else []


def walk(root: Path, ignore: Ignore, under: str = "") -> Iterator[str]:
    """Names files, directories and links, in a fixed order."""
    for entry in sorted(os.scandir(root / under), key=lambda entry: entry.name):
        name, is_dir = under + entry.name, entry.is_dir(follow_symlinks=False)
        ignored = ignore.ignores(name)
        if not ignored and (is_dir or entry.is_symlink() or entry.is_file()):
            yield name
        if is_dir and (not ignored or ignore.may_restore_in(name + "/")):
            yield from walk(root, ignore, name + "/")


def pack(root: Path, ignored: Sequence[str], archive: Path) -> None:
    with tarfile.open(archive, "w") as tar:
        own = archive.parent.resolve()
        for name in walk(root, Ignore(ignored)):
            if not (root.resolve() / name).is_relative_to(own):
                tar.add(root / name, name, recursive=False, filter=_ownerless)


def _ownerless(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return entry


def check_source(source: object) -> None:
    """Raises now what reading data to send would raise first."""
    if isinstance(source, os.PathLike):
        if not Path(source).is_fifo():  # to open and close one would end its writer
            open(source, "rb").close()
    elif isinstance(source, io.TextIOWrapper):
        raise TypeError("open the file in binary mode, or give its .buffer")
    elif not (isinstance(source, Iterable | AsyncIterable | None) or hasattr(source, "read")):
        raise TypeError(f"data to send must be bytes or text, not {type(source).__name__}")


@contextmanager
def scratch_file() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="mayfly-") as directory:
        yield Path(directory, "archive.tar")


@contextmanager
def saving(destination: LocalPath | IO[bytes]) -> Iterator[IO[bytes]]:
    """A path is left with its old file, or with all of the new one."""
    if not isinstance(destination, str | os.PathLike):
        yield destination
        return
    if os.path.exists(destination) and not os.path.isfile(destination):
        with open(destination, "wb") as device:
            yield device
        return
    path = Path(destination).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    aside = path.with_name(f".mayfly-{uuid.uuid4().hex}")
    try:
        with aside.open("xb") as file:
            if path.exists():
                aside.chmod(path.stat().st_mode & 0o777)
            yield file
        aside.replace(path)
    finally:
        aside.unlink(missing_ok=True)
