"""One request and one reply over a Unix socket. It imports nothing that takes time."""

import _socket
import os
import sys
import zlib

ANSWERED = b"+"
"""Starts a reply. Any other says that the recorder is not the one for this request."""

_MAX_ADDRESS = 100


def run_folder(home: str) -> str:
    return os.path.join(home, "run")


def route_name(session: bytes) -> str:
    """Name the link from an agent's session to its recorder's socket."""
    return f"s-{zlib.crc32(session):08x}-{session[-24:].hex()}"


def stamp(vault: str) -> str:
    """Tell this installation and vault from any other, so that an upgrade replaces a recorder."""
    status = os.stat(__file__)
    return f"{status.st_ino}-{status.st_mtime_ns}-{os.path.realpath(vault)}"


def address(folder_fd: int, folder: str, name: str) -> str:
    path = os.path.join(folder, name)
    too_long = len(os.fsencode(path)) > _MAX_ADDRESS and sys.platform == "linux"
    return f"/proc/self/fd/{folder_fd}/{name}" if too_long else path


def ask(home: str, name: str, version: str, kind: str, route: str, body: bytes) -> bytes | None:
    """Return the answer, or None if no recorder gave one."""
    connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    try:
        fd = os.open(run_folder(home), os.O_RDONLY)
        try:
            connection.connect(address(fd, run_folder(home), name))
        finally:
            os.close(fd)
        connection.sendall(os.fsencode(f"{version}\0{kind}\0{route}\0") + body)
        connection.shutdown(_socket.SHUT_WR)
        reply = b"".join(iter(lambda: connection.recv(1 << 16), b""))
    except OSError:
        return None
    finally:
        connection.close()
    return reply[1:] if reply[:1] == ANSWERED else None
