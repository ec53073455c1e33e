"""Short messages over Unix sockets. `_socket` is used since `socket` takes 5 ms to import."""

import _socket
import os
import sys

from ambervault.system import files

_LENGTH = 4


def _address(folder: int, name: bytes) -> bytes:
    return b"/proc/self/fd/%d/%s" % (folder, name)  # a path may be too long for an address


def listen(folder: bytes, name: bytes) -> _socket.socket:
    listener = _socket.socket(_socket.AF_UNIX)
    with files.opened(folder, files.FOLDER) as fd:
        listener.bind(_address(fd, name))
    listener.listen(8)
    return listener


def accept(listener: _socket.socket) -> _socket.socket:
    return _socket.socket(fileno=listener._accept()[0])  # type: ignore[attr-defined]


def connect(folder: bytes, name: bytes) -> _socket.socket:
    link = _socket.socket(_socket.AF_UNIX)
    try:
        with files.opened(folder, files.FOLDER) as fd:
            link.connect(_address(fd, name))
    except BaseException:
        link.close()
        raise
    return link


def send(link: _socket.socket, message: bytes) -> None:
    link.sendall(len(message).to_bytes(_LENGTH) + message)


def receive(link: _socket.socket) -> bytes:
    """Raises ConnectionError if the other end has closed."""
    return _exactly(link, int.from_bytes(_exactly(link, _LENGTH)))


def ask(link: _socket.socket, message: bytes) -> bytes:
    send(link, message)
    return receive(link)


def _exactly(link: _socket.socket, count: int) -> bytes:
    content = b""
    while len(content) < count:
        if not (chunk := link.recv(count - len(content))):
            raise ConnectionResetError
        content += chunk
    return content


def send_descriptor(link: _socket.socket, fd: int) -> None:
    link.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, fd.to_bytes(4, sys.byteorder))])
    os.close(fd)


def receive_descriptor(link: _socket.socket) -> int | None:
    _, attached, _, _ = link.recvmsg(1, _socket.CMSG_LEN(4))
    return int.from_bytes(attached[0][2], sys.byteorder) if attached else None
