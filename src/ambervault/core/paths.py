r"""Workspace-relative paths, in the one reversible spelling that every record uses.

A path is bytes. Its spelling is those bytes read as UTF-8, with a backslash doubled and each
byte that is not UTF-8 written as `\xNN`. The workspace folder itself is `.`. A path outside
the workspace, which only the gate sees, is absolute.
"""

import re
from collections.abc import Container, Iterator

ROOT = "."
TOP = "/"


def spell(raw: bytes) -> str:
    return raw.replace(b"\\", b"\\\\").decode("utf-8", "backslashreplace")


def to_bytes(path: str) -> bytes:
    raw = path.encode()
    if b"\\" not in raw:
        return raw
    return re.sub(rb"\\(?:\\|x([0-9a-f]{2}))", _unescape, raw)


def _unescape(match: re.Match[bytes]) -> bytes:
    return bytes([int(match[1], 16)]) if match[1] else b"\\"


def join(folder: str, name: str) -> str:
    return name if folder == ROOT else f"{folder.rstrip(TOP)}/{name}"


def split(path: str) -> tuple[str, str]:
    """Return the folder and the name. The root counts as an entry of itself."""
    folder, slash, name = path.rpartition("/")
    return folder or slash or ROOT, name


def is_outside(path: str) -> bool:
    return path.startswith(TOP)


def listing_order(path: str) -> tuple[bool, str]:
    """What is outside the workspace comes last."""
    return is_outside(path), path


def ancestors(path: str) -> Iterator[str]:
    """Yield the folders above a path, nearest first."""
    while path not in (ROOT, TOP):
        path = split(path)[0]
        yield path


def depth(path: str) -> int:
    return 0 if path == ROOT else path.count("/") + 1


def is_within(path: str, tops: Container[str]) -> bool:
    """Say whether a path is one of `tops` or lies below one."""
    return path in tops or any(folder in tops for folder in ancestors(path))
