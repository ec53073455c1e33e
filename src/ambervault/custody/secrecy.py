"""Looking through objects of any size for secrets."""

from collections.abc import Iterator

from ambervault.core.redaction import Redactor, is_secret_file
from ambervault.store.naming import Named
from ambervault.store.objects import Objects

OVERLAP = 16 << 10


def _windows(chunks: Iterator[bytes]) -> Iterator[bytes]:
    tail = b""
    for chunk in chunks:
        yield tail + chunk
        tail = chunk[-OVERLAP:]


def bears_secret(objects: Objects, named: Named, redactor: Redactor) -> bool:
    """It is secret if a diff of it would have a mask. Lists and texts were masked when written."""
    if named.role in ("list", "text"):
        return False
    path = named.what if named.role == "file" else ""
    windows = _windows(objects.stream(named.sha256))
    return is_secret_file(path) or any(redactor.mask(window, path) != window for window in windows)


def holds(chunks: Iterator[bytes], secret: bytes) -> bool:
    return any(secret in window for window in _windows(chunks))
