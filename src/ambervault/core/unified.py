"""Writing patches in git's dialect of the unified diff."""

import hashlib
import re
from collections.abc import Iterator, Sequence

from ambervault.core import paths
from ambervault.core.diff import Edit
from ambervault.core.states import File, Record, State, Symlink

CONTEXT = 3
NO_NEWLINE = b"\\ No newline at end of file\n"


class Hunk(Record, frozen=True):
    """Starts count from 0. Each line begins with a space, a minus or a plus."""

    old_start: int
    old_count: int
    new_start: int
    new_count: int
    lines: list[bytes]

    def numbered(self) -> Iterator[tuple[int | None, int | None, bytes]]:
        """Yield each line with its old and new number, where it has them."""
        old, new = self.old_start, self.new_start
        for line in self.lines:
            was, stays = not line.startswith(b"+"), not line.startswith(b"-")
            old, new = old + was, new + stays
            yield old if was else None, new if stays else None, line


def make_hunks(old: Sequence[bytes], new: Sequence[bytes], edits: Sequence[Edit]) -> list[Hunk]:
    groups: list[list[Edit]] = []
    for edit in edits:
        if not groups or edit.old_start - groups[-1][-1].old_end > 2 * CONTEXT:
            groups.append([])
        groups[-1].append(edit)
    return [_hunk(old, new, group) for group in groups]


def _hunk(old: Sequence[bytes], new: Sequence[bytes], edits: list[Edit]) -> Hunk:
    first, last = edits[0], edits[-1]
    lead, trail = min(CONTEXT, first.old_start), min(CONTEXT, len(old) - last.old_end)
    lines: list[bytes] = []
    done = first.old_start - lead
    for edit in edits:
        lines += [b" " + line for line in old[done : edit.old_start]]
        lines += [b"-" + line for line in old[edit.old_start : edit.old_end]]
        lines += [b"+" + line for line in new[edit.new_start : edit.new_end]]
        done = edit.old_end
    lines += [b" " + line for line in old[done : done + trail]]
    return Hunk(
        first.old_start - lead,
        last.old_end - first.old_start + lead + trail,
        first.new_start - lead,
        last.new_end - first.new_start + lead + trail,
        lines,
    )


def git_mode(state: State) -> bytes | None:
    """Return the mode that git gives a state, or None for one that a patch cannot hold."""
    if isinstance(state, Symlink):
        return b"120000"
    if isinstance(state, File):
        return b"100755" if state.mode & 0o100 else b"100644"
    return None


def quote(path: str, prefix: bytes = b"", also: bytes = b'"') -> bytes:
    raw = prefix + paths.to_bytes(path)
    escaped = re.sub(rb'["\\\x00-\x1f\x7f]', _escape, raw)
    if not raw.isascii() and not raw.decode("utf-8", "surrogateescape").isprintable():
        escaped = re.sub(rb"[\x80-\xff]", _escape, escaped)
    return raw if escaped == raw and also not in raw else b'"' + escaped + b'"'


def _escape(match: re.Match[bytes]) -> bytes:
    return b"\\" + match[0] if match[0] in b'"\\' else b"\\%03o" % match[0][0]


def header(source: str, path: str, before: State, after: State) -> Iterator[bytes]:
    """Yield the lines that name a file. `source` differs from `path` in a rename."""
    old, new = git_mode(before), git_mode(after)
    # patch(1) cannot tell where an unquoted name with a space ends.
    names = (quote(name, side, also=b" ") for name, side in ((source, b"a/"), (path, b"b/")))
    yield b"diff --git %s %s\n" % tuple(names)
    if isinstance(before, Symlink) and isinstance(after, Symlink):
        ids = (_blob_id(paths.to_bytes(link.target)) for link in (before, after))
        yield b"index %s..%s 120000\n" % tuple(ids)
    if old and new and old != new:
        yield from (b"old mode %s\n" % old, b"new mode %s\n" % new)
    elif new and not old:
        yield b"new file mode %s\n" % new
    elif old and not new:
        yield b"deleted file mode %s\n" % old
        if isinstance(before, File) and not before.size:
            yield b"index e69de29..0000000\n"  # without this, patch(1) takes it for a reversal
    if source != path:
        yield from (b"rename from %s\n" % quote(source), b"rename to %s\n" % quote(path))


def text_body(
    source: str, path: str, before: State, after: State, hunks: Sequence[Hunk]
) -> Iterator[bytes]:
    if not hunks:
        return
    yield b"--- %s\n" % _label(source, b"a/", before)
    yield b"+++ %s\n" % _label(path, b"b/", after)
    for hunk in hunks:
        old, new = _range(hunk.old_start, hunk.old_count), _range(hunk.new_start, hunk.new_count)
        yield b"@@ -%s +%s @@\n" % (old, new)
        for line in hunk.lines:
            if line.endswith(b"\n"):
                yield line
            else:
                yield from (line + b"\n", NO_NEWLINE)


def _label(path: str, prefix: bytes, state: State) -> bytes:
    if git_mode(state) is None:
        return b"/dev/null"
    # Without the tab, patch(1) cuts a name at its space.
    return quote(path, prefix) + (b"\t" if " " in path else b"")


def _range(start: int, count: int) -> bytes:
    return b"%d" % (start + 1) if count == 1 else b"%d,%d" % (start + bool(count), count)


def binary_body(old: bytes | None, new: bytes | None) -> Iterator[bytes]:
    """Yield both contents in git's binary form, so that the patch applies in either direction."""
    import base64
    import zlib

    yield b"index %s..%s\n" % (_blob_id(old), _blob_id(new))
    yield b"GIT binary patch\n"
    for content in (new or b"", old or b""):
        yield b"literal %d\n" % len(content)
        packed = zlib.compress(content, 1)
        for start in range(0, len(packed), 52):
            chunk = packed[start : start + 52]
            length = len(chunk) + (ord("A") - 1 if len(chunk) <= 26 else ord("a") - 27)
            yield bytes([length]) + base64.b85encode(chunk, pad=True) + b"\n"
        yield b"\n"


def _blob_id(content: bytes | None) -> bytes:
    return b"0" * 40 if content is None else blob_id(content, "sha1").encode()


def blob_id(content: bytes, algorithm: str) -> str:
    """Return the name that git gives to this content."""
    digest = hashlib.new(algorithm, b"blob %d\0" % len(content), usedforsecurity=False)
    digest.update(content)
    return digest.hexdigest()
