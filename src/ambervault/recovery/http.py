"""The HTTP compensator. It follows no redirect, and sends a request at most once."""

import http.client
from collections.abc import Mapping
from contextlib import closing
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

import msgspec

from ambervault.core.errors import UsageError
from ambervault.core.recovery_events import Compensation

_SECONDS = 30
_METHODS = ("PUT", "PATCH", "POST", "DELETE")
_STALE = (404, 409, 410, 412)


class Sent(NamedTuple):
    result: Literal["applied", "conflict", "not_run", "unknown"]
    detail: str


def check(compensation: Compensation) -> None:
    method, url, if_match, content_type = msgspec.structs.astuple(compensation)
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    text = url + if_match + content_type
    if not usable or parts.username or " " in url or not (text.isascii() and text.isprintable()):
        problem = "needs a plain http or https URL, with no credentials in it"
    elif method not in _METHODS:
        problem = f"must be one of {', '.join(_METHODS)}"
    elif not (len(if_match) > 2 and if_match[0] == if_match[-1] == '"'):
        problem = "needs the strong ETag, with its quotes, that the original change produced"
    else:
        return
    raise UsageError("bad_compensation", f"A compensation {problem}.", "See docs/recovery.md.")


def _connection(url: str) -> tuple[http.client.HTTPConnection, str]:
    parts = urlsplit(url)
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    return kind(parts.hostname or "", parts.port, timeout=_SECONDS), path


def send(what: Compensation, body: bytes, key: str, headers: Mapping[str, str]) -> Sent:
    connection, path = _connection(what.url)
    own = {"If-Match": what.if_match, "Idempotency-Key": key, "Content-Type": what.content_type}
    with closing(connection):
        try:
            connection.connect()
        except OSError as error:
            return Sent("not_run", f"no connection: {error.strerror or error}")
        try:
            connection.request(what.method, path, body, {**headers, **own})
            status = connection.getresponse().status
        except (OSError, http.client.HTTPException):
            return Sent("unknown", "the response was lost")
    if 200 <= status < 300 and status != http.HTTPStatus.ACCEPTED:
        return Sent("applied", f"HTTP {status}")
    refused = 400 <= status < 500 and status != http.HTTPStatus.REQUEST_TIMEOUT
    return Sent(
        "conflict" if status in _STALE else "not_run" if refused else "unknown", f"HTTP {status}"
    )


def inspect(what: Compensation, body: bytes, headers: Mapping[str, str]) -> Sent:
    """Read the resource, to learn whether a request whose response was lost took effect."""
    connection, path = _connection(what.url)
    with closing(connection):
        try:
            connection.request("GET", path, headers=dict(headers))
            response = connection.getresponse()
            content = response.read(len(body) + 1)
        except (OSError, http.client.HTTPException):
            return Sent("unknown", "the resource cannot be read")
    if response.status == http.HTTPStatus.OK and response.getheader("ETag") == what.if_match:
        return Sent("not_run", "its ETag is unchanged")
    if what.method == "DELETE" and response.status in (404, 410):
        return Sent("applied", "it is gone")
    if what.method == "PUT" and response.status == http.HTTPStatus.OK and content == body:
        return Sent("applied", "it holds what was sent")
    return Sent("unknown", f"reading it (HTTP {response.status}) does not tell")
