"""Telling a gate that this thread's writes are Ambervault's own, such as a hook's or a patch's.

The message is a system call that the gate holds, on a path that cannot exist.
"""

import errno
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

PATH = b"/dev/null/ambervault"
LEAVE, ENTER, ASK = range(3)
ACKNOWLEDGED = errno.EALREADY

_thread = threading.local()


def _tell(message: int) -> bool:
    try:
        os.truncate(PATH, message)
    except OSError as error:
        return error.errno == ACKNOWLEDGED
    return False


def is_gated() -> bool:
    return _tell(ASK)


@contextmanager
def own_writes() -> Iterator[None]:
    outer = getattr(_thread, "holder", None)
    _thread.holder = threading.get_native_id()  # a forked child has another, and tells afresh
    told = outer != _thread.holder and _tell(ENTER)
    try:
        yield
    finally:
        _thread.holder = outer
        if told:
            _tell(LEAVE)
