"""Telling whether a command that shares our terminal takes input from it."""

import os
import termios
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_POLL_SECONDS = 0.05
_LOCAL_MODES = 3


@contextmanager
def watching_for_input(on_input: Callable[[], None]) -> Iterator[Callable[[], None]]:
    """Call `on_input` if the terminal is used, without standing between it and the command.

    A full-screen program or a line editor leaves canonical mode. A plain prompt does not, but
    reading a terminal advances its access time. Call what this yields once the command is forked.
    """
    fd = next((fd for fd in (0, 2, 1) if os.isatty(fd)), None)
    if fd is None:
        yield lambda: None
        return
    _age_access_time(fd)
    accessed = os.fstat(fd).st_atime_ns
    done = threading.Event()

    def watch() -> None:
        with suppress(OSError, termios.error):  # the terminal has gone
            while True:
                last_look = done.wait(_POLL_SECONDS)
                canonical = termios.tcgetattr(fd)[_LOCAL_MODES] & termios.ICANON
                if not canonical or os.fstat(fd).st_atime_ns != accessed:
                    return on_input()
                if last_look:
                    return None

    thread = threading.Thread(target=watch, daemon=True)
    try:
        yield thread.start
    finally:
        done.set()
        if thread.ident:
            thread.join()


def _age_access_time(fd: int) -> None:
    """Linux advances a terminal's access time only once it is about eight seconds old."""
    status = os.fstat(fd)
    with suppress(OSError):  # another user's terminal: a prompt is seen only after that long
        os.utime(fd, ns=(status.st_atime_ns - 16 * 10**9, status.st_mtime_ns))
