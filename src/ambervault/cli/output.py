"""Printing. Text that came from a user or an agent never reaches a terminal raw."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Literal

from ambervault.core.errors import AmberError
from ambervault.core.words import UNSAFE, printable

Style = Literal["bold", "dim", "red", "green", "yellow", "cyan"]

OUTSIDE = "Outside the workspace:"

_CODES: dict[Style, int] = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}


Cell = str | tuple[str, Style | None]


class Output:
    def __init__(self, *, as_json: bool) -> None:
        self.as_json = as_json
        self.is_terminal = os.isatty(1)
        self._colour = self.is_terminal and not os.environ.get("NO_COLOR")
        self._colour &= os.environ.get("TERM") != "dumb"
        self._stream: IO[bytes] = sys.stdout.buffer

    def write(self, content: bytes) -> None:
        self._stream.write(content)

    def flush(self) -> None:
        self._stream.flush()

    def line(self, *cells: Cell) -> None:
        self.write(("".join(self._paint(cell) for cell in cells) + "\n").encode())

    def _paint(self, cell: Cell) -> str:
        text, style = (cell, None) if isinstance(cell, str) else cell
        text = printable(text)
        return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if style and self._colour else text

    def table(self, rows: Sequence[Sequence[Cell]], indent: str = "") -> None:
        texts = [[printable(c if isinstance(c, str) else c[0]) for c in row] for row in rows]
        widths = [min(max(map(len, column)), 60) for column in zip(*texts, strict=True)]
        for row, text in zip(rows, texts, strict=True):
            cells: list[Cell] = [indent]
            for index in range(max(i for i, part in enumerate(text) if part or not i) + 1):
                gap = max(widths[index - 1] - len(text[index - 1]), 0) + 2 if index else 0
                cells += [" " * gap, row[index]]
            self.line(*cells)

    def json(self, *records: object, **fields: object) -> None:
        """Print one object, with the fields of `records` and then `fields`."""
        import msgspec

        document: dict[str, object] = {}
        for record in records:
            document |= msgspec.to_builtins(record)
        text = msgspec.json.encode(document | fields).decode()
        self.write(UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text).encode() + b"\n")

    def note(self, text: str) -> None:
        """Say something on standard error, beside whatever is being printed."""
        with suppress(OSError):
            self.flush()
        with suppress(OSError):
            os.write(2, f"amber: {printable(text)}\n".encode())

    def error(self, error: AmberError) -> None:
        if self.as_json:
            with suppress(OSError):
                self.json(
                    error=error.code,
                    message=printable(error.message),
                    hint=printable(error.hint),
                    **error.details,
                )
        else:
            self.note(error.message)
            with suppress(OSError):
                os.write(2, f"{printable(error.hint)}\n".encode())

    @contextmanager
    def paged(self) -> Iterator[None]:
        """Send what is printed in the block through the user's pager, on a terminal."""
        pager = _find_pager() if self.is_terminal else ""
        if not pager:
            yield
            return
        import subprocess

        environment = {"LESS": "FRX", **os.environ}
        with subprocess.Popen(pager, shell=True, stdin=subprocess.PIPE, env=environment) as process:
            assert process.stdin
            self._stream = process.stdin
            try:
                with suppress(BrokenPipeError):  # the reader has seen enough
                    yield
            finally:
                self._stream = sys.stdout.buffer
                with suppress(BrokenPipeError):
                    process.stdin.close()
                while process.poll() is None:
                    with suppress(KeyboardInterrupt):  # that is for the pager to act on
                        process.wait()


def _find_pager() -> str:
    import shutil

    return os.environ.get("PAGER", "less" if shutil.which("less") else "")
