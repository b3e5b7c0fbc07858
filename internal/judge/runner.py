"""Runs one program in a guest and reports how it ended.

It is started before the snapshot and waits on stdin for a random token, a seed, the
program's length and the program. The report is the token, "passed" or "failed", the
exception's type and its text, each ended by a NUL. So a program cannot pass by exiting
early, or by what it prints. It shares this process, so one that sets out to find the
token can.

Whatever can be done before the snapshot is: under emulation, each path that the
interpreter takes for the first time after a restore must be translated.
"""

import gc
import importlib
import io
import os
import random
import sys
import tempfile
from typing import NoReturn

# Imported now, these cost a program nothing.
PRELOAD = (
    "array bisect collections copy dataclasses datetime decimal enum fractions functools "
    "hashlib heapq itertools json math multiprocessing operator re statistics string subprocess typing"
)

# What the HumanEval harness takes away. Its scores count a call to one as a failure.
DISABLED = {
    "builtins": "exit quit help",
    "os": "chdir chmod chown chroot fchdir fchmod fchown fork forkpty getcwd kill killpg lchflags lchmod "
    "lchown putenv remove removedirs rename renames replace rmdir setuid system truncate unlink",
    "shutil": "chown move rmtree",
    "subprocess": "Popen",
}
UNIMPORTABLE = "ipdb joblib psutil resource tkinter"

TOKEN_SIZE, LENGTH_SIZE = 26, 4
MAX_DETAIL = 4096

# Run before the snapshot, so that the pages a typical program needs are mapped.
REHEARSAL = """
from typing import List
import math
def f(xs: List[float], word: str = "a b") -> dict:
    "A docstring."
    try:
        assert sorted(xs, key=abs)[::-1] != [] and {1, 2} - {2}, f"{xs!r}"
    except AssertionError as error:
        raise ValueError(str(error)) from None
    return {w.upper(): sum(math.sqrt(x) * 2**70 % 3 for x in xs) for w in word.split()}
""" + "assert f([1.5, 2, int('3')]) != ''.join(map(str, range(9)))\n" * 200


class NoInput(io.StringIO):
    """A stdin that raises when it is read."""

    def refuse(self, *_: object) -> NoReturn:
        raise OSError("there is no input to read")

    read = readline = readlines = refuse


def disable_os_calls() -> None:
    for module, names in DISABLED.items():
        for name in names.split():
            setattr(sys.modules[module], name, None)
    for module in UNIMPORTABLE.split():
        sys.modules[module] = None  # type: ignore[assignment]


def read_exactly(fd: int, size: int) -> bytes:
    data = b""
    while len(data) < size:
        data += os.read(fd, size - len(data)) or os._exit(1)
    return data


def main() -> NoReturn:
    # Taken now, in case the program replaces them.
    read, write, leave, getpid = os.read, os.write, os._exit, os.getpid
    text_of, type_of, any_exception = str, type, BaseException

    for module in PRELOAD.split():
        importlib.import_module(module)
    os.chdir(tempfile.mkdtemp())
    pid, request, report = getpid(), os.dup(0), os.dup(1)
    os.dup(2)  # closing the pipe would give the agent work to do after each restore
    null = os.open(os.devnull, os.O_RDWR)
    for fd in range(3):
        os.dup2(null, fd)
    sys.stdin = NoInput()
    sys.stdout = sys.stderr = os.fdopen(null, "w", encoding="utf-8", errors="backslashreplace")
    if sys.argv.pop() == "disable-os-calls":
        disable_os_calls()
    exec(REHEARSAL, {})
    gc.collect()
    gc.freeze()  # a collection would touch, and so copy, every page
    write(report, b"R")

    token = read_exactly(request, TOKEN_SIZE)
    random.seed(int.from_bytes(read_exactly(request, TOKEN_SIZE)))  # every VM starts with the same state
    source = read_exactly(request, int.from_bytes(read_exactly(request, LENGTH_SIZE))).decode()
    fields = b"\0passed\0\0\0"
    try:
        # With no __name__, an `if __name__ == "__main__"` block does not run.
        exec(source, {})
    except any_exception as error:
        try:
            detail = text_of(error)
        except any_exception:
            detail = "(the exception has no text)"
        texts = (text[:MAX_DETAIL].replace("\0", " ") for text in (type_of(error).__name__, detail))
        fields = "\0failed\0{}\0{}\0".format(*texts).encode(errors="backslashreplace")
    if getpid() == pid:  # and not a child that the program forked
        write(report, token + fields)
        read(request, 1)  # the VM is about to be destroyed, which is quicker than exiting
    leave(0)


main()
