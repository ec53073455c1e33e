"""Running work in child processes.

There are two reasons to. One is speed. The other is that closing any descriptor of a file
drops all of a process's POSIX locks on it, so a host that holds a SQLite connection must never
open the database's files itself.
"""

import errno
import os
import pickle
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any, TypeVar

from ambervault.core.errors import AmberError
from ambervault.system import libc
from ambervault.system.passes import own_writes

Job = TypeVar("Job")
Result = TypeVar("Result")
Report = Callable[[int], None]

lockless: set[int] = set()
"""Descriptors of ours that are known to carry no POSIX lock."""

_SERVE = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer);"
    "from ambervault.system.workers import serve;"
    "serve(*pickle.load(sys.stdin.buffer), sys.stdout.buffer)"
)


def available() -> int:
    cores = len(os.sched_getaffinity(0)) if libc.LINUX else os.cpu_count() or 1
    return min(cores, 8)


def run_all(
    work: Callable[[Job, Report], Result], jobs: Sequence[Job], report: Report | None = None
) -> list[Result]:
    """Run each job in a child of its own. What a child reports or raises is passed on."""
    results: dict[int, Result] = {}
    with ExitStack() as stack:
        start = _forked if is_single_threaded() else _spawned  # a fork copies locks, not threads
        replies = [stack.enter_context(start(work, job)) for job in jobs]
        while len(results) < len(jobs):
            for index, reply in enumerate(replies):
                if index not in results:
                    kind, value = _receive(reply)
                    if kind == "error":
                        raise value
                    if kind == "result":
                        results[index] = value
                    elif report:
                        report(value)
    return [results[index] for index in range(len(jobs))]


def run(function: Callable[[], Result]) -> Result:
    """Call a module-level function, or a `partial` of one, in a child."""
    return run_all(_call, [function])[0]


def _call(function: Callable[[], Result], _: Report) -> Result:
    return function()


def serve(work: Callable[[Job, Report], Result], job: Job, reply: IO[bytes]) -> None:
    def send(kind: str, value: object) -> None:
        pickle.dump((kind, value), reply)
        reply.flush()

    try:
        with own_writes():
            result = work(job, lambda amount: send("progress", amount))
        send("result", result)
    except Exception as error:
        send("error", error)


def _receive(reply: IO[bytes]) -> tuple[str, Any]:
    try:
        kind, value = pickle.load(reply)
    except (EOFError, pickle.UnpicklingError):
        raise AmberError(
            "worker_died", "A helper process ended before its work was done.", "Try again."
        ) from None
    return kind, value


def is_single_threaded() -> bool:
    """Say whether this process is known to have one thread."""
    try:
        return libc.LINUX and len(os.listdir("/proc/self/task")) == 1
    except FileNotFoundError:
        return False


def may_have_open(inode: int) -> bool:
    """Return False only if this process is known to have no file of this number open."""
    if not libc.LINUX or not os.access("/proc/self/fd", os.R_OK):
        return True
    for name in os.listdir("/proc/self/fd"):
        try:
            if int(name) not in lockless and os.fstat(int(name)).st_ino == inode:
                return True
        except OSError as error:
            if error.errno != errno.EBADF:  # the listing's own descriptor
                raise
    return False


@contextmanager
def _forked(work: Callable[[Job, Report], Result], job: Job) -> Iterator[IO[bytes]]:
    source, sink = os.pipe()
    with open(source, "rb") as reply:
        with open(sink, "wb") as outlet:
            pid = os.fork()
            if pid == 0:
                try:
                    reply.close()
                    serve(work, job, outlet)
                finally:
                    os._exit(0)
        try:
            yield reply
        except BaseException:
            os.kill(pid, signal.SIGKILL)
            raise
        finally:
            with suppress(ChildProcessError):  # the host may have the kernel reap its children
                os.waitpid(pid, 0)


@contextmanager
def _spawned(work: Callable[[Job, Report], Result], job: Job) -> Iterator[IO[bytes]]:
    from subprocess import PIPE, Popen

    with Popen([sys.executable, "-I", "-S", "-c", _SERVE], stdin=PIPE, stdout=PIPE) as child:
        assert child.stdin and child.stdout
        try:
            # Relative entries would let the child import from the workspace being recorded.
            pickle.dump([entry for entry in sys.path if os.path.isabs(entry)], child.stdin)
            pickle.dump((work, job), child.stdin)
            child.stdin.close()
            yield child.stdout
        except BaseException:
            child.kill()
            raise
