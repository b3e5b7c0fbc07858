"""Runs one background task, in the sandbox: supervise.py TIMEOUT PIECE_BYTES PIECES PROGRAM [ARG...].

The task reads the file "stdin" beside this one, if there is one. What it prints goes to
stdout.N and stderr.N there, in pieces of one size, of which the last few are kept.

This exits with the task's status, or ends by SIGALRM after a timeout and by SIGTERM after
a kill. It prints something only if output was lost. It runs on Python 3.9 and later.
"""

import os
import select
import sys
import time

# The signal module imports enum, which takes longer than all the rest of the start.
signal = __import__("_signal")

FOLDER = os.path.dirname(sys.argv[0])
TIMEOUT, PIECE_BYTES, PIECES, ARGV = float(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), sys.argv[4:]
# One read of this size empties a pipe.
MAX_PIPE_BYTES = 1 << 20


class Log:
    """One stream's files."""

    def __init__(self, name: str) -> None:
        self.prefix = f"{FOLDER}/{name}."
        self.size = 0
        self.lossy = False

    def write(self, data: bytes) -> None:
        try:
            while data:
                data = data[self.append(data) :]
        except OSError as error:  # such as a full disk, which must not stop the task
            if not self.lossy:
                self.lossy = True
                print(error, flush=True)

    def append(self, data: bytes) -> int:
        index, used = divmod(self.size, PIECE_BYTES)
        oldest = f"{self.prefix}{index - PIECES}"
        if used == 0 and os.path.exists(oldest):
            os.unlink(oldest)
        with open(f"{self.prefix}{index}", "ab", buffering=0) as piece:
            written = piece.write(data[: PIECE_BYTES - used])
        self.size += written
        return written


def kill_the_rest() -> None:
    """Empties the cgroup, which has all that the task started, daemons included."""
    with open("/proc/self/cgroup") as own:
        procs = f"/sys/fs/cgroup{own.read().strip().partition('::')[2]}/cgroup.procs"
    while True:
        with open(procs) as members:
            others = {int(pid) for pid in members} - {os.getpid()}
        if not others:
            return
        for pid in others:
            try:
                os.kill(pid, signal.SIGKILL)
            except ProcessLookupError:
                continue
        time.sleep(0.01)


def pump(logs: "dict[int, Log]", ended: int) -> bool:
    """Copies output until the task's own process has ended, or returns False at the timeout."""
    deadline = time.monotonic() + TIMEOUT
    while (left := deadline - time.monotonic()) > 0:
        for fd in select.select([ended, *logs], [], [], left)[0]:
            if fd == ended:
                return True
            if data := os.read(fd, MAX_PIPE_BYTES):
                logs[fd].write(data)
            else:
                del logs[fd]
    return False


def finish(logs: "dict[int, Log]") -> None:
    """Takes what the pipes hold now. A child that lives on may write more, which is dropped."""
    for fd in select.select(list(logs), [], [], 0)[0]:
        logs[fd].write(os.read(fd, MAX_PIPE_BYTES))
    pipes = [fd for fd in logs if not select.select([fd], [], [], 0)[0] or os.read(fd, MAX_PIPE_BYTES)]
    if pipes and os.fork() == 0:  # with no reader, that write would kill it
        while pipes:
            ready = select.select(pipes, [], [])[0]
            pipes = [fd for fd in pipes if fd not in ready or os.read(fd, MAX_PIPE_BYTES)]
        os._exit(0)


def main() -> int:
    """Returns an exit status, or minus a signal."""
    with open("/proc/self/comm", "w") as name:
        name.write("eqvps-task")  # so that `pkill python3` spares it
    stopped: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: stopped.append(number))
    stdin = f"{FOLDER}/stdin" if os.path.exists(f"{FOLDER}/stdin") else os.devnull
    (out, their_out), (err, their_err) = os.pipe(), os.pipe()
    theirs = [os.open(stdin, os.O_RDONLY), their_out, their_err]
    logs = {out: Log("stdout"), err: Log("stderr")}
    actions = [(os.POSIX_SPAWN_DUP2, fd, number) for number, fd in enumerate(theirs)]
    ignored = (signal.SIGPIPE, signal.SIGXFSZ)  # by Python
    try:
        pid = os.posix_spawnp(ARGV[0], ARGV, os.environ, file_actions=actions, setsid=True, setsigdef=ignored)
    except OSError as error:
        logs[err].write(os.fsencode(f"{ARGV[0]}: {error.strerror}\n"))
        return 127 if isinstance(error, FileNotFoundError) else 126
    for fd in theirs:
        os.close(fd)
    in_time = pump(logs, os.pidfd_open(pid))
    if not in_time:
        os.killpg(pid, signal.SIGKILL)
        kill_the_rest()
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    finish(logs)
    if stopped or not in_time:
        return -int(signal.SIGTERM if stopped else signal.SIGALRM)
    return status if status >= 0 else 128 - status


outcome = main()
if outcome < 0:
    signal.signal(-outcome, signal.SIG_DFL)
    signal.raise_signal(-outcome)
os._exit(outcome)
