"""Tracking a PostgreSQL database, and reading what its triggers have journalled."""

import re
from collections.abc import Iterator, Mapping, Sequence
from importlib import resources
from typing import NamedTuple

from ambervault.core.errors import UsageError
from ambervault.core.rows import Row, RowChange
from ambervault.databases.postgres_catalog import Relation, relations
from ambervault.databases.postgres_link import SETTINGS, Connection

_FIELD = re.compile(r'[(,](?:"((?:[^"]|"")*+)"|([^,)]*+))')
_DOUBLED = re.compile(r'(["\\])\1')
_TRIGGERS = {
    # Triggers fire in order of name, and the table's own may change the row again.
    '"!ambervault_rows"': "AFTER INSERT OR UPDATE OR DELETE ON {} FOR EACH ROW",
    '"!ambervault_truncate"': "BEFORE TRUNCATE ON {} FOR EACH STATEMENT",
}


def is_installed(db: Connection) -> bool:
    return (
        db.execute("SELECT FROM pg_namespace WHERE nspname = 'ambervault'").fetchone() is not None
    )


def track(db: Connection, names: Sequence[str]) -> list[str]:
    """Track some tables as well, or all. Note every table's shape. Return the tracked ones."""
    if not is_installed(db):
        script = resources.files(__package__).joinpath("postgres.sql").read_text()
        settings = " ".join(f"SET {name} = {value}" for name, value in SETTINGS.items())
        db.execute(script.replace("/* settings */", settings).encode())
    found = relations(db)
    wanted = {oid for name in names for oid in _leaves(db, name)} if names else set(found)
    earlier = db.execute("SELECT rel FROM ambervault.tables WHERE since IS NOT NULL")
    wanted = (wanted | {oid for (oid,) in earlier}) & found.keys()
    db.execute("DELETE FROM ambervault.tables WHERE rel <> ALL(%s::oid[])", [list(found)])
    for oid, relation in found.items():
        if oid in wanted:
            _add_triggers(db, relation)
        db.execute(
            "INSERT INTO ambervault.tables AS t VALUES"
            " (%s, %s, %s, CASE WHEN %s THEN nextval('ambervault.journal_id_seq') END)"
            " ON CONFLICT (rel) DO UPDATE "
            " SET (name, shape, since) = (excluded.name, excluded.shape, excluded.since)"
            " WHERE t.shape <> excluded.shape OR t.since IS NULL",
            (oid, relation.name, relation.shape, oid in wanted),
        )
        db.execute(
            "UPDATE ambervault.tables SET details = %s WHERE rel = %s", (relation.details, oid)
        )
    return [found[oid].name for oid in found if oid in wanted]


def _leaves(db: Connection, name: str) -> list[int]:
    """Accept a name as SQL has it, or as it is spelled. A partitioned table is its partitions."""
    query = """SELECT coalesce(p.relid::oid, c.oid) FROM pg_class c
        JOIN pg_namespace s ON s.oid = relnamespace LEFT JOIN pg_partition_tree(c.oid) p ON true
        WHERE relkind IN ('r', 'p') AND nspname NOT IN ('pg_catalog', 'information_schema')
        AND %s::text IN (relname::text, quote_ident(relname),
            nspname || '.' || relname, c.oid::regclass::text)"""
    if not (oids := [oid for (oid,) in db.execute(query, [name])]):
        raise UsageError("unknown_table", f"There is no table {name!r}.", "Check its letter case.")
    return oids


def _add_triggers(db: Connection, relation: Relation) -> None:
    field, names = '(?:"(?:[^"]|"")*"|[^",)]*)', [name for name, _, _ in relation.columns]
    needed = names[: max((names.index(name) + 1 for name in relation.key), default=0)]
    fields = ",".join(f"({field})" if name in relation.key else field for name in needed)
    key = f"'^[(]{fields}[,)]'" if fields else ""
    for name, when in _TRIGGERS.items():
        db.execute(
            f"CREATE OR REPLACE TRIGGER {name} {when.format(relation.name)}"
            f" EXECUTE FUNCTION ambervault.capture({key});"
            f" ALTER TABLE {relation.name} ENABLE ALWAYS TRIGGER {name}".encode()
        )


def sessions(db: Connection) -> list[str] | None:
    """Return the sessions that the journal names, or None if there is no journal."""
    query = "SELECT DISTINCT session FROM ambervault.journal WHERE session ~ '^[0-9a-f]{10}$'"
    return [name for (name,) in db.execute(query)] if is_installed(db) else None


def untrack(db: Connection) -> None:
    db.execute("DROP SCHEMA IF EXISTS ambervault CASCADE")


class Entry(NamedTuple):
    age: float
    """In seconds, so that the server's clock need not agree with ours."""
    role: str
    change: RowChange


class Journal:
    """One session's part of the journal, after the transactions that `watermark` has seen."""

    def __init__(
        self, db: Connection, session: str, watermark: str | None, versions: Mapping[str, str]
    ) -> None:
        self._db, self._session, self._earlier = db, session, watermark or "1:1:"
        self.watermark: str = db.execute("SELECT pg_current_snapshot()::text").fetchall()[0][0]
        found = relations(db)
        noted = {row[0]: row[1:] for row in db.execute("SELECT * FROM ambervault.tables")}
        self.untracked = [name for name, _, since, _ in noted.values() if since is None]
        self.altered = {
            r.name: "it was created after `db track`" for o, r in found.items() if o not in noted
        }
        """The tables whose changes may not have been seen, and why."""
        self._since: dict[int, int] = {}
        for oid, (name, shape, since, details) in noted.items():
            if oid not in found:
                self.altered[name] = "it has been dropped"
            elif found[oid].shape != shape:
                self.altered[name] = "its schema has changed"
            elif since and not found[oid].has_triggers:
                self.altered[name] = "its triggers are off"
            elif since:
                self._since[oid] = since
                if found[oid].hides_rows:
                    self.altered[name] = "row security hides some of its rows from its owner"
                elif found[oid].details != details:
                    self.altered[name] = "its columns or constraints have changed"
        self._names = {oid: row[0] for oid, row in noted.items()}
        self._relations = {oid: (n, found[oid]) for n, oid in enumerate(self._since)}
        self.tables = [relation.table(versions) for _, relation in self._relations.values()]
        self.lost: set[str] = set()
        """The tables with entries that were written under another schema."""

    def __iter__(self) -> Iterator[Entry]:
        with self._db.cursor("journal") as cursor:
            cursor.itersize = 2000
            for mark, age, role, oid, key, old, new in cursor.execute(
                "SELECT id, extract(epoch FROM now() - at)::float8, role, rel, key, old, new"
                " FROM ambervault.journal WHERE session = %s AND pg_visible_in_snapshot(xid, %s)"
                " AND NOT pg_visible_in_snapshot(xid, %s) ORDER BY id",
                (self._session, self.watermark, self._earlier),
            ):
                if mark < self._since.get(oid, mark + 1):
                    self.lost.add(self._names.get(oid, "a table that has been dropped"))
                    continue
                number, relation = self._relations[oid]
                sides = (None if text is None else _fields(text, relation) for text in (old, new))
                yield Entry(
                    age, role, RowChange(number, (key or mark,), next(sides), next(sides), mark)
                )


def _fields(text: str, relation: Relation) -> Row:
    """Split a row's text. An empty field is NULL, and an empty string is quoted."""
    fields = zip(_FIELD.finditer(text), relation.columns, strict=False)
    return tuple(
        field[2] or None if field[1] is None else _DOUBLED.sub(r"\1", field[1])
        for field, (_, _, generated) in fields
        if not generated
    )
