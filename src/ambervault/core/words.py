"""Putting things in words, for every view. A user's text never reaches a screen raw."""

import re
from datetime import datetime

from ambervault.core.changes import Attribution
from ambervault.core.redaction import Redactor
from ambervault.core.states import Database, Directory, File, State, Symlink, Unknown

UNSAFE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
HOW_KNOWN: dict[Attribution, str] = {
    "gated": "Ambervault wrote it",
    "declared": "the tool call named the path",
    "traced": "the kernel saw the write",
    "inferred": "it changed while the step ran",
    "ambiguous": "someone else may have made it",
    "ungated": "no step made it",
}


def printable(text: str) -> str:
    """Spell out control characters, those that reorder text, and bytes that are not UTF-8."""
    return UNSAFE.sub(_escape, text)


def _escape(match: re.Match[str]) -> str:
    point = ord(match[0])
    return f"\\x{point - 0xDC00:02x}" if 0xDC80 <= point <= 0xDCFF else ascii(match[0])[1:-1]


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size(count: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if count < 1024 or unit == "GiB":
            break
        count /= 1024
    return f"{count:,.0f} {unit}" if unit == "bytes" else f"{count:,.1f} {unit}"


def local_time(timestamp: str) -> str:
    return datetime.fromisoformat(timestamp).astimezone().strftime("%Y-%m-%d %H:%M:%S")


def shorten(text: str, width: int = 70) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def line_of(raw: bytes) -> str:
    """Spell out one line of a file. A carriage return is shown, as it may be the change."""
    return printable(raw.removesuffix(b"\n").decode("utf-8", "surrogateescape").replace("\r", "␍"))


def describe(state: State, *, digits: int = 64) -> str:
    match state:
        case File():
            kind = "database" if isinstance(state, Database) else "file"
            return f"{kind} {state.sha256[:digits]} ({size(state.size)}, mode {state.mode:04o})"
        case Symlink():
            return f"link to {Redactor().mask_text(state.target)}"
        case Directory():
            return f"folder (mode {state.mode:04o})"
        case Unknown():
            return f"not captured ({state.explanation})"
        case _:
            return "absent"
