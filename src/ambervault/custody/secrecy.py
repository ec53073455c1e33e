"""Looking through objects of any size for secrets."""

import sqlite3
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from urllib.parse import quote

import msgspec

from ambervault.capture.content import SQLITE_MAGIC
from ambervault.core.redaction import Redactor, is_secret_column, is_secret_file
from ambervault.core.states import Stored
from ambervault.databases.target import quoted
from ambervault.store.naming import Named
from ambervault.store.objects import Objects
from ambervault.store.rowsets import StoredRows
from ambervault.system import files

OVERLAP = 16 << 10


def _windows(chunks: Iterator[bytes]) -> Iterator[bytes]:
    tail = b""
    for chunk in chunks:
        yield tail + chunk
        tail = chunk[-OVERLAP:]


def _columns(db: sqlite3.Connection) -> list[tuple[str, str]]:
    query = "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c"
    return db.execute(f"{query} WHERE t.type = 'table' AND t.rootpage").fetchall()


def _ask_database(objects: Objects, sha256: str, ask: Callable[[sqlite3.Connection], bool]) -> bool:
    """Say no for what is not a SQLite database."""
    if files.read_small(objects.path(sha256), len(SQLITE_MAGIC)) != SQLITE_MAGIC:
        return False
    uri = f"file:{quote(objects.path(sha256))}?immutable=1"
    with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(uri, uri=True)) as db:
        return ask(db)
    return False


def bears_secret(objects: Objects, named: Named, redactor: Redactor) -> bool:
    """It is secret if a diff of it would have a mask. Lists and texts were masked when written."""
    sha256, path = named.sha256, named.what if named.role == "file" else ""
    if named.role in ("list", "text"):
        return False
    if named.what == "rows" and not path:
        tables = StoredRows(objects, Stored(sha256, 0)).tables
        if any(is_secret_column(column) for table in tables for column in table.columns):
            return True
    return (
        is_secret_file(path)
        or sha256 in redactor.files
        or any(redactor.mask(part, path) != part for part in _windows(objects.stream(sha256)))
        or _ask_database(
            objects, sha256, lambda db: any(is_secret_column(c) for _, c in _columns(db))
        )
    )


def holds(objects: Objects, sha256: str, secret: bytes) -> bool:
    """Look in its bytes, in a loose git object's, and in values that span a database's pages."""

    def in_values(db: sqlite3.Connection) -> bool:
        query = "SELECT 1 FROM {} WHERE instr(CAST({} AS blob), ?)"
        found = (db.execute(query.format(*map(quoted, names)), (secret,)) for names in _columns(db))
        return any(rows.fetchone() for rows in found)

    with objects.open(sha256) as fd:
        forms = _windows(files.chunks(fd)), _windows(_inflated(files.chunks(fd)))
        if any(secret in part for windows in forms for part in windows):
            return True
    return _ask_database(objects, sha256, in_values)


def _inflated(chunks: Iterator[bytes]) -> Iterator[bytes]:
    inflater = zlib.decompressobj()
    with suppress(zlib.error):
        for chunk in chunks:
            while chunk and not inflater.eof:
                yield inflater.decompress(chunk, files.CHUNK)
                chunk = inflater.unconsumed_tail


def spellings(secret: bytes) -> set[bytes]:
    """Return how a secret would stand in a line: as JSON, and perhaps quoted for a shell."""
    text = secret.decode(errors="backslashreplace")
    return {msgspec.json.encode(form)[1:-1] for form in (text, text.replace("'", "'\"'\"'"))}
