"""Runs one program in a guest and reports how it ended.

It is started before the snapshot and waits on stdin for a line "TOKEN FLAG" and
then the program. The report goes to a descriptor that the program is not given:
the token, "passed" or "failed", the exception's type and its text, each ended by
a NUL. So a program cannot pass by exiting early, or by what it prints.
"""

import builtins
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
    "hashlib heapq itertools json math operator re statistics string subprocess typing"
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

MAX_DETAIL = 4096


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


def main() -> NoReturn:
    # Taken now, in case the program replaces them.
    write, leave, getpid, text_of, type_of = os.write, os._exit, os.getpid, str, type
    any_exception = BaseException

    for module in PRELOAD.split():
        importlib.import_module(module)
    os.chdir(tempfile.mkdtemp())
    pid, request, report = getpid(), os.fdopen(os.dup(0), "rb"), os.dup(1)
    null = os.open(os.devnull, os.O_RDWR)
    for fd in range(3):
        os.dup2(null, fd)
    sys.stdin = NoInput()
    sys.stdout = sys.stderr = os.fdopen(null, "w", encoding="utf-8", errors="backslashreplace")
    gc.freeze()  # a collection would touch, and so copy, every page
    write(report, b"R")

    token, flag = request.readline().decode().split()
    source = request.read().decode()
    random.seed()  # every VM starts with the same state
    if flag == "1":
        disable_os_calls()
    outcome, kind, detail = "passed", "", ""
    try:
        # With no __name__, an `if __name__ == "__main__"` block does not run.
        builtins.exec(source, {})
    except any_exception as error:
        outcome, kind = "failed", type_of(error).__name__[:MAX_DETAIL]
        try:
            detail = text_of(error)[:MAX_DETAIL]
        except any_exception:
            detail = "(the exception has no text)"
    if getpid() == pid:  # and not a child that the program forked
        fields = (field.replace("\0", " ") + "\0" for field in (token, outcome, kind, detail))
        write(report, "".join(fields).encode(errors="backslashreplace"))
    leave(0)


main()
