"""Inspect's commands and files, in one sandbox."""

import errno
import os
import posixpath
from dataclasses import dataclass

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
)

from .. import AsyncSandbox, ConflictError, Exit, GuestUnreachableError, InvalidError, TooLargeError

MAX_TIMEOUT = 86_400
FILE_TIMEOUT = 600
# By number, from 1, as on the guest's Linux.
SIGNALS = """HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN TTOU
    URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS""".split()  # noqa: SIM905
# Files go through commands, since the file routes act as root, and Inspect wants its user's permissions enforced.
# A directory on the image's own PATH may be one that the model can write to.
FILE_ENV = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LC_ALL": "C"}
READ = 'exec head -c "$2" -- "$1"'
WRITE = '[ -d "$2" ] || mkdir -p -- "$2" || exit; exec cat >"$1"'
FILE_ERRORS = {
    "permission denied": errno.EACCES,
    "operation not permitted": errno.EPERM,
    "read-only file system": errno.EACCES,
    "is a directory": errno.EISDIR,
    "no such file or directory": errno.ENOENT,
    "not a directory": errno.ENOENT,
    "no space left on device": errno.ENOSPC,
}


@dataclass
class Shell:
    sandbox: AsyncSandbox
    user: str | None
    workdir: str | None

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None,
        cwd: str | None,
        env: dict[str, str] | None,
        user: str | None,
        timeout: int | None,
    ) -> ExecResult[str]:
        cwd = await self._absolute(cwd) if cwd else self.workdir
        try:
            limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
            end, stdout, stderr = await self._run(cmd, input, cwd, env, user, timeout, limit)
        except (InvalidError, TooLargeError) as error:
            return ExecResult(False, 126, "", str(error))  # for the model to read, as it would E2BIG
        if end.errno == "EACCES":
            raise PermissionError(errno.EACCES, end.error, cmd[0])
        if end.error:
            return ExecResult(False, 127 if end.errno == "ENOENT" else 126, "", end.error)
        status = end.exit_code
        if end.signal:
            name = end.signal.removeprefix("SIG")
            status = 129 + SIGNALS.index(name) if name in SIGNALS else 255
        return ExecResult(end.ok, status, stdout.decode(errors="replace"), stderr.decode(errors="replace"))

    async def read(self, file: str, user: str | None) -> bytes:
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        data = await self._on_file(READ, file, str(limit + 1), None, user, limit + 1)
        if len(data) > limit:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return data

    async def write(self, file: str, contents: str | bytes, user: str | None) -> None:
        await self._on_file(WRITE, file, posixpath.dirname(await self._absolute(file)), contents, user, 0)

    async def _absolute(self, path: str) -> str:
        if not path.startswith("/") and self.workdir is None:
            _, stdout, _ = await self._run(["/bin/sh", "-c", "pwd"], None, None, None, None, FILE_TIMEOUT, 8192)
            self.workdir = stdout.decode().removesuffix("\n")
        return posixpath.join(self.workdir or "/", path)

    async def _on_file(
        self, script: str, file: str, argument: str, input: str | bytes | None, user: str | None, limit: int
    ) -> bytes:
        if user == "":
            raise SandboxUserUnsupportedError("the user must not be empty")
        if "\0" in file:
            raise ValueError("embedded null byte")
        command = ["/bin/sh", "-c", script, "sh", await self._absolute(file), argument]
        end, stdout, stderr = await self._run(command, input, "/", FILE_ENV, user, FILE_TIMEOUT, max(limit, 8192))
        if end.ok:
            return stdout
        said = end.error or stderr.decode(errors="replace").strip()
        if end.error and not end.errno:
            raise SandboxUserUnsupportedError(said)
        if end.error or end.exit_code == 127:
            raise SandboxUnavailableError(f"the image needs /bin/sh, cat, head and mkdir: {said}")
        number = FILE_ERRORS.get(said.rpartition(": ")[2].lower())
        raise OSError(number, os.strerror(number), file) if number else OSError(f"{file}: {said or end.signal}")

    async def _run(
        self,
        cmd: list[str],
        input: str | bytes | None,
        cwd: str | None,
        env: dict[str, str] | None,
        user: str | None,
        timeout: int | None,
        limit: int,
    ) -> tuple[Exit, bytes, bytes]:
        """Keeps the last limit bytes of each stream."""
        output = {"stdout": bytearray(), "stderr": bytearray()}
        timeout, user = min(timeout or MAX_TIMEOUT, MAX_TIMEOUT), user or self.user
        try:
            async with self.sandbox.stream(cmd, stdin=input, cwd=cwd, env=env, user=user, timeout=timeout) as stream:
                async for chunk in stream:
                    output[chunk.stream] += chunk.data
                    del output[chunk.stream][:-limit]
                end = await stream.wait()
        except (ConflictError, GuestUnreachableError) as error:
            raise SandboxUnavailableError(str(error)) from error
        if end.timed_out:
            partial = (output["stdout"] + output["stderr"]).decode(errors="replace")
            raise SandboxTimeoutError(f"the command timed out after {timeout} s", partial or None, reason="command")
        return end, bytes(output["stdout"]), bytes(output["stderr"])
