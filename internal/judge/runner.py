"""Waits in a guest's snapshot, and forks a process for each of the judge's jobs.

The arguments are modules to import first. protocol.Runner.Forker describes how the agent
asks for a process, which then reads its job, as JSON. With --rerun and a job's file before
them, it does that job itself, on program.py, for a person to read.

A job reports on descriptor 3. Each report is the job's random token, an outcome, the
exception's type and its text, each ended by a NUL, and the token and "!" follow the last.
So a program cannot pass by exiting early, or by what it prints. It shares this process, so
one that sets out to find the token can.

Whatever can be done before the snapshot is: under emulation, each path that the
interpreter takes for the first time after a restore must be translated.
"""

from __future__ import annotations

import array
import builtins
import gc
import importlib
import io
import json
import os
import pickle
import random
import reprlib
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from os import _exit, getpid, read, write
from time import monotonic
from types import FrameType, ModuleType
from typing import Any, NoReturn

# Imported now, these cost a program nothing.
PRELOAD = (
    "bisect collections copy dataclasses datetime decimal enum fractions functools hashlib heapq "
    "itertools math multiprocessing operator re shutil statistics string subprocess tempfile typing"
)

# What the HumanEval harness takes away. Its scores count a call to one as a failure.
DISABLED = {
    "builtins": "exit quit help",
    "os": "chdir chmod chown chroot fchdir fchmod fchown fork forkpty getcwd kill killpg lchflags lchmod "
    "lchown putenv remove removedirs rename renames replace rmdir setuid system truncate unlink",
    "shutil": "chown move rmtree",
    "subprocess": "Popen",
}
NOTHING = {module: dict.fromkeys(names.split()) for module, names in DISABLED.items()}
UNIMPORTABLE: dict[str, Any] = dict.fromkeys(["ipdb", "joblib", "psutil", "resource", "tkinter"])

USER, WORK, EXPECTED = 65534, "/tmp/work", "/tmp/.expected-"
ANSWER, JOB = 3, 4
PROGRAM = "program.py"
MAX_DETAIL, MAX_FRAMES = 4096, 8
TICK = 0.2  # seconds between signs that calls are returning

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

# With a copy, this module is safe from a program that replaces a built-in. Programs get the real ones.
globals()["__builtins__"] = dict(vars(builtins))


class NoInput(io.StringIO):
    """A stdin that raises when it is read."""

    def refuse(self, *_: object) -> NoReturn:
        raise OSError("there is no input to read")

    read = readline = readlines = refuse


class Process:
    """All that can be set up before the job is known."""

    def __init__(self, by_hand: bool) -> None:
        self.by_hand, self.pid, self.token, self.failed = by_hand, getpid(), b"", False
        self.sources: dict[str, str] = {}
        self.no_input = NoInput()
        self.output = open(1, "w", encoding="utf-8", errors="backslashreplace", closefd=False)  # noqa: SIM115
        signal.signal(signal.SIGVTALRM, self.halt)

    def do(self, job: dict[str, Any]) -> None:
        self.token = job["token"].encode()
        seed(job["seed"])
        if job["kind"] == "main":
            self.main(job)
            return
        sys.stdin, sys.stdout, sys.stderr = self.no_input, self.output, self.output
        getattr(self, job["kind"])(job)
        if self.by_hand:
            _exit(self.failed)
        if getpid() == self.pid:
            signal.pause()  # the VM may be about to be destroyed, which is quicker than exiting
        _exit(0)

    def run(self, name: str, source: str, scope: dict[str, Any]) -> None:
        self.sources[name] = source
        scope.setdefault("__builtins__", vars(builtins))
        exec(compile(source, name, "exec", dont_inherit=True), scope)

    def main(self, job: dict[str, Any]) -> None:
        """Runs the source as `python3 program.py` would, with stdout as the answer."""
        if not self.by_hand:
            os.dup2(ANSWER, 1)
        module = ModuleType("__main__")
        vars(module).update(__file__=PROGRAM, __builtins__=builtins)
        sys.argv = [PROGRAM]
        self.module, sys.modules["__main__"] = sys.modules["__main__"], module
        self.output = sys.stderr  # type: ignore[assignment]
        restrict(job)
        try:
            self.run(PROGRAM, job["source"], vars(module))
        except Exception as error:
            self.show(error)
            sys.exit(1)

    def tests(self, job: dict[str, Any]) -> None:
        """Runs the source, and then each case in its scope."""
        restrict(job)
        scope, parts = new_scope(), [job["source"], *job["cases"]]
        for i, source in enumerate(parts):
            error = caught(self.run, f"test {i}" if i else PROGRAM, source, scope)
            last = i == len(parts) - 1 or (error is not None and (i == 0 or job["fail_fast"]))
            self.report(error, last, MAX_DETAIL if i == 0 else MAX_DETAIL // 16, f"test {i}" if i else "the program")
            if last:
                return

    def reference(self, job: dict[str, Any]) -> None:
        """Keeps what the reference returns, so that a program never shares a process with its source."""

        def record() -> None:
            checker, scope = self.checker(job), new_scope()
            self.run("reference.py", job["reference"], scope)
            for i, inputs in enumerate(job["suites"]):
                with open(f"{EXPECTED}{i}", "wb") as file:
                    for given in self.ticking(json.loads(inputs)):
                        pickle.dump(checker["expected"](scope[job["function"]](*checker["arguments"](given))), file)

        self.report(caught(record), True, MAX_DETAIL, "the reference")

    def suite(self, job: dict[str, Any]) -> None:
        """Compares the source's function with what the reference returned."""
        call = ""

        def compare() -> None:
            nonlocal call
            checker, inputs, scope = self.checker(job), json.loads(job["inputs"]), new_scope()
            load = pickle.load
            with open(f"{EXPECTED}{job['suite']}", "rb") as file:
                os.unlink(file.name)
                restrict(job)
                if job["restrict"]:
                    builtins.open = None  # type: ignore[assignment]  # as in EvalPlus
                self.run(PROGRAM, job["source"], scope)
                function = scope[job["function"]]
                for i, given in enumerate(self.ticking(inputs)):
                    call, arguments = f"call {i + 1}: ", checker["arguments"](given)
                    got, expected = function(*arguments), load(file)
                    if not checker["same"](got, expected, arguments):
                        given = json.loads(job["inputs"])[i]  # the call may have changed it
                        raise AssertionError(f"{brief(given)} gave {brief(got)}, not {brief(expected)}")

        error = caught(compare)
        self.report(error, True, MAX_DETAIL, f"suite {job['suite'] + 1}", call)

    def checker(self, job: dict[str, Any]) -> dict[str, Any]:
        scope = {
            "arguments": lambda given: given,
            "expected": lambda output: output,
            "same": lambda output, expected, _: output == expected,
        }
        self.run("checker.py", job["checker"], scope)
        return scope

    def ticking(self, inputs: list[Any]) -> Iterator[Any]:
        last = -TICK
        for given in inputs:
            if monotonic() - last >= TICK and not self.by_hand:
                write(ANSWER, b".")
                last = monotonic()
            yield given

    def report(self, error: BaseException | None, last: bool, most: int, name: str, where: str = "") -> None:
        if getpid() != self.pid:  # a child that the program forked
            _exit(0)
        fields = b"\0passed\0\0\0"
        if error is not None:
            self.failed = True
            self.show(error)
            outcome = "out_of_memory" if isinstance(error, MemoryError) else "failed"
            kind, text = (text[:most].replace("\0", " ") for text in (type(error).__name__, where + text_of(error)))
            fields = f"\0{outcome}\0{kind}\0{text}\0".encode(errors="backslashreplace")
        if self.by_hand:
            caught(self.output.write, f"{name}: {'passed' if error is None else 'failed'}\n")
        caught(self.output.flush)
        if not self.by_hand:
            write(ANSWER, self.token + fields + (self.token + b"!" if last else b""))

    def show(self, error: BaseException) -> None:
        """Prints a traceback, at a small part of the standard one's cost."""
        places, entry = [], error.__traceback__
        while entry is not None:
            places.append((entry.tb_frame.f_code.co_filename, entry.tb_lineno))
            entry = entry.tb_next
        error.__traceback__ = None  # its frames may hold all of the memory
        self.show_places(places, f"{type(error).__name__}: {text_of(error)[:MAX_DETAIL]}".rstrip(": "))

    def show_places(self, places: list[tuple[str, int]], ending: str) -> None:
        text = ""
        for name, number in [place for place in places if place[0] in self.sources][-MAX_FRAMES:]:
            line = "".join(self.sources[name].split("\n", number or 0)[(number or 0) - 1 : number])
            text += f"{name}, line {number}: {line.strip()[:200]}\n"
        caught(self.output.write, text + ending + "\n")

    def halt(self, _: int, frame: FrameType | None) -> None:
        places = []
        while frame is not None:
            places.append((frame.f_code.co_filename, frame.f_lineno))
            frame = frame.f_back
        caught(sys.stdout.flush)
        self.show_places(places[::-1], "Out of time")
        caught(self.output.flush)
        _exit(1)


def new_scope() -> dict[str, Any]:
    """With no __name__, an `if __name__ == "__main__"` block does not run."""
    return {}


def caught(function: Callable[..., object], *arguments: object) -> BaseException | None:
    try:
        function(*arguments)
    except BaseException as error:
        return error
    return None


def text_of(error: BaseException) -> str:
    try:
        return str.__str__(str(error))
    except BaseException:
        return "(the exception has no text)"


def brief(value: object) -> str:
    try:
        return reprlib.repr(value)
    except ValueError:
        return "a very long number"


def seed(number: int) -> None:
    """Every process begins with the snapshot's state."""
    random.seed(number)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed(number % 2**32)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(number)


def restrict(job: dict[str, Any]) -> None:
    if job["restrict"]:
        for module, names in NOTHING.items():
            vars(sys.modules[module]).update(names)
        sys.modules.update(UNIMPORTABLE)


def become_program(agent: socket.socket, fds: list[int]) -> None:
    procs, stdin, output, answer, job = fds
    write(procs, b"0")
    os.setsid()
    os.setgroups([])
    os.setgid(USER)
    os.setuid(USER)
    os.chdir(WORK)
    for target, source in enumerate([stdin, output, output, answer, job]):
        os.dup2(source, target, inheritable=target < ANSWER)
    for fd in fds:
        os.close(fd)
    process = Process(by_hand=False)
    agent.send(b"%d" % process.pid)
    agent.close()
    parts = []
    while part := read(JOB, 1 << 16):
        parts.append(part)
    os.close(JOB)
    process.do(json.loads(b"".join(parts).decode()))


def serve(agent: socket.socket) -> None:
    """Returns only in a child."""
    exec(REHEARSAL, {})
    gc.collect()
    gc.freeze()  # a collection would touch, and so copy, every page
    sys.stdout.flush()
    agent.send(b"0")
    while True:
        _, [(_, _, rights)], _, _ = agent.recvmsg(1, socket.CMSG_SPACE(5 * 4))
        fds = list(array.array("i", rights))
        if (pid := os.fork()) == 0:
            become_program(agent, fds)
            return
        for fd in fds:
            os.close(fd)
        agent.send(b"%d" % -os.waitpid(pid, 0)[1])


def preload(modules: list[str]) -> None:
    # The harnesses import numpy before they disable anything, and it cannot be imported after.
    caught(importlib.import_module, "numpy.random")
    for module in PRELOAD.split() + modules:
        try:
            importlib.import_module(module)
        except ImportError as error:
            sys.exit(f"cannot preload {module}: {error}; install it with setup")
    sys.modules["tempfile"].gettempdir()  # likewise


def start() -> None:
    arguments, sys.argv = sys.argv[1:], sys.argv[:1]
    if arguments[:1] == ["--rerun"]:
        preload(arguments[2:])
        with open(arguments[1], encoding="utf-8") as job, open(PROGRAM, encoding="utf-8", newline="") as source:
            whole = {**json.load(job), "source": source.read()}
        Process(by_hand=True).do(whole)
        return
    for fd in (ANSWER, JOB):  # so that nothing else takes these
        os.dup2(2, fd)
    agent = socket.socket(fileno=os.dup(0))
    preload(arguments)
    serve(agent)


start()
