"""Reading unified diffs as git, `diff -u` and language models write them.

A hunk's counts are a hint, and its lines are the truth. Whatever might be a change that would be
dropped is an error. An error gives a line's number but never its text, which may be a secret.
"""

import codecs
import re
from typing import Literal

from msgspec import Struct

from ambervault.core.diff import split_lines
from ambervault.core.errors import UsageError
from ambervault.core.limits import MAX_TEXT_BYTES, MIB
from ambervault.core.unified import CONTEXT

_RANGES = re.compile(rb"@@+ *-(\d{1,12})(?:,(\d{1,12}))? +\+\d{1,12}(?:,(\d{1,12}))? *@@")
_QUOTED = re.compile(rb'"((?:[^"\\]|\\.)*+)"')
_TIME = re.compile(rb"(?:\t| (?=\d{4}-\d\d-\d\d \d\d:\d\d)).*", re.DOTALL)
_EPOCH = re.compile(rb"\s(?:1970-01-01|1969-12-31) \d\d:\d\d:00(?:\.0+)?(?: [-+]\d{4})?$")
_MODE = re.compile(rb"(old|new|new file|deleted file) mode ([0-7]{6})|index \w+\.\.\w+ ([0-7]{6})")
_MOVE = re.compile(rb"(rename|copy) (from|to) (.+)")
_NEXT_COMMIT = re.compile(rb"(?:From|commit) [0-9a-f]{40}")
_CHANGED_TYPE = re.compile(rb"File .* is an? .* while file .* is ")
_BETWEEN_FILES = re.compile(
    rb"\s*$|#|diff |index |Index: |={9}|(?:dis)?similarity |\w+ (?:file )?mode |(?:rename|copy) "
)
_FENCES = (b"```", b"~~~")
_ESCAPES = dict(zip(b"abfnrtv", b"\a\b\f\n\r\t\v", strict=True))
_UNSUPPORTED = (
    (b"GIT binary patch", "has binary content, which must be proposed as whole content"),
    (b"Binary files ", "names a binary file without its content"),
    (b"Only in ", "names a file without its content; make the diff with `diff -ruN`"),
    (b"Symbolic links ", "names a link without its target; make the diff with git"),
    (b"diff --cc ", "starts a merge's combined diff"),
    (b"*** Begin Patch", "starts a format that is not a unified diff"),
)


class ReadHunk(Struct):
    line: int
    start: int | None
    """The old file's line that the header gives, from 1."""
    lines: list[bytes]
    counted: bool
    """The header's counts were right."""


class FilePatch(Struct):
    """One file's section. Names are as written, with any prefix; None stands for no file."""

    line: int
    old: bytes | None = None
    new: bytes | None = None
    action: Literal["modify", "create", "delete", "rename", "copy"] = "modify"
    bare: bool = False
    """The names are known to have no prefix."""
    commit: int = 0
    """In a series, each commit builds on the one before."""
    old_mode: int | None = None
    new_mode: int | None = None
    hunks: list[ReadHunk] = []


def bad_diff(line: int, problem: str) -> UsageError:
    return UsageError(
        "bad_diff", f"Line {line} of the diff {problem}.", "Nothing was proposed. Mend the diff."
    )


def read_diff(text: bytes) -> list[FilePatch]:
    if len(text) > MAX_TEXT_BYTES:
        raise UsageError(
            "diff_too_large", f"The diff is over {MAX_TEXT_BYTES // MIB} MiB.", "Split it."
        )
    text = text.removeprefix(codecs.BOM_UTF8)
    if re.search(rb"(?m)^(?:@@|diff --git).*\r$", text) and not re.search(
        rb"(?<!\r)\n(?!\Z)", text
    ):
        text = text.replace(b"\r\n", b"\n")  # the diff itself was saved with CRLF
    files = _Reader(split_lines(text if text.endswith(b"\n") else text + b"\n")).read()
    if not files:
        raise UsageError(
            "bad_diff",
            "No unified diff was found.",
            "It needs `---` and `+++` lines, or `diff --git`, and cannot be in UTF-16.",
        )
    for file in files:
        if file.action == "modify" and not file.hunks and file.new_mode in (None, file.old_mode):
            raise bad_diff(file.line, "names a file, but no change to it follows")
    return files


class _Reader:
    def __init__(self, lines: list[bytes]) -> None:
        self._lines = lines
        self._at = 0
        self._files: list[FilePatch] = []
        self._commit = 0
        self._fenced = False
        self._in_header = False
        self._in_diff = False
        """A stray line that looks like a change is an error here, and prose elsewhere."""

    def _peek(self, index: int) -> bytes:
        return self._lines[index] if index < len(self._lines) else b""

    def read(self) -> list[FilePatch]:
        while line := self._peek(self._at):
            if line.startswith(b"@@"):
                self._hunk()
            elif self._is_names(self._at):
                self._names()
            else:
                self._at += 1
                self._other(line.rstrip(b"\r\n"))
        if self._fenced and self._in_diff:
            raise bad_diff(self._at, "is its last: the input ends in the middle of a code block")
        return self._files

    def _other(self, line: bytes) -> None:
        self._refuse_unsupported(line)
        if line.startswith(b"diff --git "):
            old, new = _git_names(line[len(b"diff --git ") :])
            self._files.append(FilePatch(self._at, old, new, commit=self._commit))
            self._in_header = self._in_diff = True
        elif line.startswith(_FENCES):
            if self._fenced or not self._in_diff:
                self._fenced = not self._fenced
                self._in_diff = (
                    self._fenced and bool(self._files) and line[3:] in (b"diff", b"patch")
                )
            self._in_header = False
        elif line == b"-- " or _NEXT_COMMIT.match(line):
            self._commit += 1
            self._in_header = self._in_diff = False
        elif self._in_diff and (
            line.startswith((b"+", b"-")) or (self._fenced and not _BETWEEN_FILES.match(line))
        ):
            raise bad_diff(self._at, "looks like part of the diff, but is not within a hunk")
        elif self._in_header:
            _extend_header(self._files[-1], line)

    def _refuse_unsupported(self, line: bytes) -> None:
        for start, problem in _UNSUPPORTED:
            if line.startswith(start):
                raise bad_diff(self._at, problem)
        if _CHANGED_TYPE.match(line):
            raise bad_diff(self._at, "names a change of type without its content")
        if re.match(rb"\s+--- \S", line) and re.match(rb"\s+\+\+\+ \S", self._peek(self._at)):
            raise bad_diff(self._at, "starts a diff that is indented")

    def _is_names(self, index: int) -> bool:
        return self._peek(index).startswith(b"--- ") and self._peek(index + 1).startswith(b"+++ ")

    def _names(self) -> None:
        old, new = (_name(self._lines[self._at + n][4:].rstrip(b"\r\n")) for n in (0, 1))
        if old is None and new is None:
            raise bad_diff(self._at + 1, "names no file")
        if not (self._in_header and _is_about(self._files[-1], old, new)):
            self._files.append(FilePatch(self._at + 1, commit=self._commit))
        file = self._files[-1]
        if not file.bare:
            file.old, file.new = old or file.old, new or file.new
            file.action = "create" if old is None else "delete" if new is None else file.action
        emptied = re.match(rb"@@ -\S+ \+0,0 @@", self._peek(self._at + 2))
        if emptied and _EPOCH.search(self._lines[self._at + 1].rstrip()):
            file.action = "delete"  # as `diff -N` writes it
        self._at += 2
        self._in_header, self._in_diff = False, True

    def _hunk(self) -> None:
        number = self._at + 1
        if not self._files:
            raise bad_diff(number, "starts a hunk, but no file has been named")
        ranges = _RANGES.match(self._lines[self._at])
        counts = (int(ranges[2] or 1), int(ranges[3] or 1)) if ranges else None
        start = self._at + 1
        end = self._end_by_count(start, *counts) if counts else None
        counted = end is not None
        self._at = end or self._end_by_shape(start)
        body = self._lines[start : self._at]
        while not counted and body and not body[-1].strip(b"\r\n"):
            body.pop()
        lines = _hunk_lines(body, number)
        if not counted and _is_short(lines, counts) and not self._ends_plainly():
            raise bad_diff(number, "starts a hunk that stops short, and may have been cut off")
        if not counted and self._fence_is_content():
            raise bad_diff(self._at + 1, "closes the code block in the middle of a hunk")
        self._files[-1].hunks.append(
            ReadHunk(number, int(ranges[1]) if ranges else None, lines, counted)
        )
        self._in_header, self._in_diff = False, True

    def _ends_plainly(self) -> bool:
        """Say whether what follows shows that the hunk's writer had finished it."""
        line = self._peek(self._at)
        closes = self._fenced and line.startswith(_FENCES)
        return closes or line.startswith((b"@@", b"diff ")) or self._is_names(self._at)

    def _fence_is_content(self) -> bool:
        """A fence in a Markdown file may be context that has lost its space."""
        index = self._at + 1
        while self._peek(index)[:1] == b" ":
            index += 1
        return self._peek(self._at).startswith(_FENCES) and self._peek(index)[:1] in (b"+", b"-")

    def _end_by_count(self, index: int, old: int, new: int) -> int | None:
        """Return where the hunk ends if its counts are right, and nothing of it follows."""
        while old > 0 or new > 0 or self._peek(index)[:1] == b"\\":
            line = self._peek(index)
            if not _is_body(line):
                return None
            old -= line[:1] not in (b"+", b"\\")
            new -= line[:1] not in (b"-", b"\\")
            index += 1
        following = index
        while self._peek(following) in (b"\n", b"\r\n"):
            following += 1
        line = self._peek(following)
        signature = line == b"-- \n" and self._peek(following + 1)[:1].isdigit()
        goes_on = _is_body(line) and not self._is_names(following) and not signature
        return None if old or new or goes_on else index

    def _end_by_shape(self, index: int) -> int:
        while _is_body(self._peek(index)) and not self._is_names(index):
            index += 1
        return index


def _is_body(line: bytes) -> bool:
    """Editors and models strip the space from an empty line of context."""
    return line[:1] in (b" ", b"+", b"-", b"\\") or line in (b"\n", b"\r\n")


def _hunk_lines(body: list[bytes], number: int) -> list[bytes]:
    lines: list[bytes] = []
    for offset, line in enumerate(body, 1):
        if not line.startswith(b"\\"):
            lines.append(line if line[:1] in b" +-" else b" " + line)
        elif lines and line.startswith(b"\\ "):
            lines[-1] = lines[-1].removesuffix(b"\n")
        else:
            raise bad_diff(number + offset, "starts with a backslash")
    if not lines:
        raise bad_diff(number, "starts a hunk that has no lines")
    return lines


def _is_short(lines: list[bytes], counts: tuple[int, int] | None) -> bool:
    """Say whether a hunk lacks more of what its header promises than some last context."""
    old, new = counts or (0, 0)
    old -= sum(line[:1] != b"+" for line in lines)
    new -= sum(line[:1] != b"-" for line in lines)
    context = next((n for n, line in enumerate(reversed(lines)) if line[:1] != b" "), CONTEXT)
    return max(old, new) > 0 and not (old == new and 0 < context <= CONTEXT - old)


def _is_about(file: FilePatch, old: bytes | None, new: bytes | None) -> bool:
    """Say whether `---` and `+++` name the file of the `diff --git` before them."""

    def forms(name: bytes | None) -> set[bytes]:
        return {name, name.partition(b"/")[2]} - {b""} if name else set()

    return bool(forms(new) & forms(file.new) if new else forms(old) & forms(file.old))


def _extend_header(file: FilePatch, line: bytes) -> None:
    if mode := _MODE.fullmatch(line):
        value = int(mode[2] or mode[3], 8)
        if mode[1] in (b"new", b"new file"):
            file.new_mode = value
        else:
            file.old_mode = value
        if mode[1] in (b"new file", b"deleted file"):
            file.action = "create" if mode[1] == b"new file" else "delete"
    elif move := _MOVE.fullmatch(line):
        if not file.bare:
            file.old = file.new = None
        file.action, file.bare = "rename" if move[1] == b"rename" else "copy", True
        setattr(file, "old" if move[2] == b"from" else "new", _unquote(move[3]))


def _name(field: bytes) -> bytes | None:
    name = _unquote(field) if field.startswith(b'"') else _TIME.sub(b"", field).rstrip(b" ")
    return None if name in (b"/dev/null", b"a/dev/null", b"b/dev/null", b"") else name


def _unquote(field: bytes) -> bytes:
    quoted = _QUOTED.match(field)
    return re.sub(rb"\\([0-3][0-7]{2}|.)", _unescape, quoted[1]) if quoted else field


def _unescape(match: re.Match[bytes]) -> bytes:
    code = match[1]
    return bytes([int(code, 8) if len(code) == 3 else _ESCAPES.get(code[0], code[0])])


def _git_names(names: bytes) -> tuple[bytes, bytes]:
    """Split two names. Unless other lines give them, they differ only in their prefixes."""
    if quoted := _QUOTED.match(names):
        return _unquote(names), _unquote(names[quoted.end() + 1 :])
    middle = len(names) // 2
    if names[middle : middle + 1] != b" ":
        middle = names.find(b" b/") if b" b/" in names else names.find(b" ")
    return names[:middle], _unquote(names[middle + 1 :])
