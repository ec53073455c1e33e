"""What Linux's /proc says of other processes. Elsewhere there are none to be seen."""

import os
from collections.abc import Iterator
from contextlib import suppress

from ambervault.system import files

_UNSEEN = (FileNotFoundError, ProcessLookupError, PermissionError)


def pids() -> list[int]:
    """Return every process but this one."""
    with suppress(FileNotFoundError):
        return [
            int(name) for name in os.listdir("/proc") if name.isdigit() and int(name) != os.getpid()
        ]
    return []


def read(pid: int, name: str) -> bytes:
    """Return one of a process's files, or nothing if it has ended or is not ours to see."""
    with suppress(*_UNSEEN), open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return file.readall()
    return b""


def link(pid: int, name: str) -> bytes:
    with suppress(*_UNSEEN):
        return os.readlink(f"/proc/{pid}/{name}".encode())
    return b""


def open_paths(pid: int) -> list[bytes]:
    with suppress(*_UNSEEN):
        return [link(pid, f"fd/{name}") for name in os.listdir(f"/proc/{pid}/fd")]
    return []


def words(pid: int) -> list[str]:
    """Return a process's command line. A zombie has none."""
    return os.fsdecode(read(pid, "cmdline")).split("\0")[:-1]


def lineage(pid: int) -> Iterator[int]:
    """Yield a process and then its ancestors."""
    while pid > 0:
        yield pid
        pid = parent_and_birth(pid)[0]


def parent_and_birth(pid: int) -> tuple[int, float]:
    """The birth is in seconds since boot, rounded up. Both are 0 if the process has ended."""
    fields = read(pid, "stat").rpartition(b")")[2].split()
    return (int(fields[1]), (int(fields[19]) + 1) / os.sysconf("SC_CLK_TCK")) if fields else (0, 0)


def image_digest(pid: int) -> str | None:
    """Return the SHA-256 of the program that a process runs, even if its file is gone."""
    with suppress(*_UNSEEN), files.opened(f"/proc/{pid}/exe".encode(), os.O_RDONLY) as fd:
        return files.digest(fd)
    return None


def filesystem_of(fd: int) -> bytes:
    """Return the type of the file system that an open file is on, such as `ext4`."""
    mount = read(os.getpid(), f"fdinfo/{fd}").partition(b"mnt_id:")[2].split()[:1]
    for line in read(os.getpid(), "mountinfo").splitlines():
        if line.split()[:1] == mount:
            return line.partition(b" - ")[2].split()[0]
    return b"an unknown file system"
