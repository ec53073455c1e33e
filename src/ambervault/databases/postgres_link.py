"""Connecting to PostgreSQL. A password is used where it is given, and never kept."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import quote

from ambervault.core.errors import AmberError, RefusedError, UsageError
from ambervault.databases.target import NotRunError

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict, make_conninfo
except ImportError:
    raise AmberError(
        "missing_extra", "PostgreSQL needs psycopg.", "Install Ambervault's `postgres` extra."
    ) from None

Connection = psycopg.Connection[tuple[Any, ...]]

SETTINGS = {
    "search_path": "pg_catalog, pg_temp",
    "TimeZone": "'UTC'",
    "DateStyle": "'ISO, YMD'",
    "IntervalStyle": "'postgres'",
    "extra_float_digits": "3",
    "bytea_output": "'hex'",
    "lc_monetary": "'C'",
}
"""All that changes how a value is written as text."""
_REFUSALS = {
    "unknown_grant": "The database has no such grant.",
    "wrong_principal": "The grant is for another role than the one that connected.",
    "grant_revoked": "The grant has been revoked.",
    "scope_frozen": "The grant's scope is frozen.",
    "grant_expired": "The grant has expired.",
    "wrong_operation": "The grant is for another operation.",
}


class Address(NamedTuple):
    database: str
    """Its name in the record."""
    connection: str


def address_of(db: Connection, url: str) -> Address:
    info = db.info
    kept = {key: value for key, value in _parsed(url).items() if "password" not in key}
    kept |= {"host": info.host, "port": info.port, "dbname": info.dbname, "user": info.user}
    host, name = quote(info.host, safe=""), quote(info.dbname, safe="")
    return Address(f"postgresql://{host}:{info.port}/{name}", make_conninfo("", **kept))


def _parsed(url: str) -> dict[str, Any]:
    try:
        return conninfo_to_dict(url)
    except psycopg.ProgrammingError:  # whose message may quote the password
        hint = "Write postgresql://USER@HOST:PORT/DATABASE."
        raise UsageError("bad_url", "That is not a PostgreSQL URL.", hint) from None


@contextmanager
def connected(url: str, user: str | None = None) -> Iterator[Connection]:
    """The block is one transaction."""
    options = {"connect_timeout": 10} | _parsed(url) | ({"user": user} if user else {})
    try:
        with psycopg.connect(make_conninfo("", **options), client_encoding="utf8") as db:
            db.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
            db.execute("".join(f"SET LOCAL {n} = {value};" for n, value in SETTINGS.items()))
            yield db
    except psycopg.Error as error:
        message = error.diag.message_primary or str(error).partition("\n")[0]
        if message in _REFUSALS:
            raise RefusedError(message, _REFUSALS[message], "Nothing was changed.") from None
        if isinstance(error, psycopg.errors.InsufficientPrivilege):
            hint = "Connect as the tables' owner, or as the role that the grant names."
            raise RefusedError("not_authorized", f"PostgreSQL: {message}.", hint) from None
        hint = "libpq takes a password from PGPASSWORD or ~/.pgpass, or --url can give one."
        raise NotRunError("database_error", f"PostgreSQL: {message.rstrip('.')}.", hint) from None
