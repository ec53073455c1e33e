"""A PostgreSQL database as the target of granted repairs.

Approval puts the repairs and their statements in the database. The worker only names the grant.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

import psycopg
from psycopg.types.json import Jsonb

from ambervault.core.errors import RefusedError, UsageError
from ambervault.core.rows import Row, RowChange, RowSet, Table
from ambervault.databases.postgres_catalog import Relation, relations
from ambervault.databases.postgres_link import Connection, connected
from ambervault.databases.target import Completion, Ticket, quoted

_ALTERED = "DO $$ BEGIN RAISE 'its table has been altered or dropped since'; END $$"
_REPAIR_TYPES = ["text", *["int4"] * 4, "oid", "text", "int8", "int8", "text[]"]


class PostgresTarget:
    """With `as_principal`, a repair connects as the role that its grant names."""

    def __init__(self, url: str, *, as_principal: bool) -> None:
        self._url = url
        self._as_principal = as_principal

    def preview(self, repairs: RowSet, incident: str) -> dict[int, str]:
        ticket = Ticket(f"preview/{incident}", f"preview/{incident}", None, "infinity", incident)
        with connected(self._url) as db:
            _upload(db, ticket, repairs)
            conflicts = _run(db, ticket).conflicts
            db.rollback()
        return conflicts

    def grant(self, ticket: Ticket, repairs: RowSet) -> None:
        with connected(self._url) as db:
            _upload(db, ticket, repairs)
            query = "SELECT FROM pg_roles WHERE rolname = %s"
            if db.execute(query, [ticket.principal]).fetchone() is None:
                message = f"The database has no role {ticket.principal!r}."
                raise UsageError("unknown_role", message, "Create it, with LOGIN and nothing else.")
            role = quoted(ticket.principal or "")
            db.execute(
                f"GRANT USAGE ON SCHEMA ambervault TO {role};"
                f" GRANT EXECUTE ON FUNCTION ambervault.run TO {role}".encode()
            )

    def revoke(self, ticket: Ticket) -> None:
        with connected(self._url) as db:
            db.execute("UPDATE ambervault.grants SET revoked = true WHERE id = %s", [ticket.grant])
            db.execute("DELETE FROM ambervault.repairs WHERE grant_id = %s", [ticket.grant])

    def freeze(self, scope: str, frozen: bool) -> None:
        with connected(self._url) as db:
            db.execute("DELETE FROM ambervault.frozen WHERE scope = %s", [scope])
            db.execute("INSERT INTO ambervault.frozen SELECT %s WHERE %s", (scope, frozen))

    def run(self, ticket: Ticket, repairs: RowSet) -> Completion:
        with connected(self._url, ticket.principal if self._as_principal else None) as db:
            if ticket.principal is None:
                _upload(db, ticket, repairs)
            return _run(db, ticket)

    def completion(self, ticket: Ticket) -> Completion | None:
        """It waits for a run that is still going, whose client may have died."""
        with connected(self._url) as db:
            _lock(db, ticket)
            query = "SELECT receipt FROM ambervault.grants WHERE id = %s FOR SHARE"
            (receipt,) = db.execute(query, [ticket.grant]).fetchone() or (None,)
        return receipt and _completion(receipt)

    def count_holding(self, changes: RowSet) -> int:
        count, remaining = 0, iter(changes)
        with connected(self._url) as db:
            live = {relation.name: relation for relation in relations(db).values()}
            while chunk := list(islice(remaining, 5000)):
                rows: defaultdict[tuple[int, bool], list[Row | None]] = defaultdict(list)
                for change in chunk:
                    rows[change.table, change.after is None].append(change.after or change.before)
                for (number, is_gone), own in rows.items():
                    table = changes.tables[number]
                    if (relation := live.get(table.name)) and relation.shape == table.definition:
                        present = _count_present(db, table, relation, own)
                        count += len(own) - present if is_gone else present
        return count


def _count_present(db: Connection, table: Table, relation: Relation, rows: list[Row | None]) -> int:
    query = (
        "SELECT count(*) FROM jsonb_array_elements($1) e,"
        " LATERAL (SELECT ARRAY(SELECT jsonb_array_elements_text(e)) v OFFSET 0) p"
        f" WHERE EXISTS (SELECT FROM ONLY {table.name} t WHERE {_matching(table, relation, 'p.v')})"
    )
    return int(psycopg.RawCursor(db).execute(query.encode(), [Jsonb(rows)]).fetchall()[0][0])


def _lock(db: Connection, ticket: Ticket) -> None:
    db.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [ticket.grant])


def _run(db: Connection, ticket: Ticket) -> Completion:
    found = db.execute("SELECT ambervault.run(%s, %s)", (ticket.grant, ticket.operation))
    return _completion(found.fetchall()[0][0])


def _completion(receipt: dict[str, Any]) -> Completion:
    conflicts = {int(group): reason for group, reason in receipt["conflicts"].items()}
    return Completion(conflicts, receipt["mark"])


def _upload(db: Connection, ticket: Ticket, repairs: RowSet) -> None:
    _lock(db, ticket)
    live = {relation.name: relation for relation in relations(db).values()}
    statements: list[str] = []
    ranges: dict[tuple[int, int, bool], tuple[int, int, int]] = {}
    with db.cursor().copy("COPY ambervault.repairs FROM STDIN (FORMAT BINARY)") as copy:
        copy.set_types(_REPAIR_TYPES)
        for number, repair in enumerate(r for r in repairs if not r.blocked):
            table = repairs.tables[repair.table]
            if (shape := (repair.table, repair.changed, repair.before is None)) not in ranges:
                first, relation = len(statements) + 1, live.get(table.name)
                if relation and relation.shape == table.definition:
                    statements += _statements(table, repair, live)
                else:
                    statements.append(_ALTERED)
                ranges[shape] = first, len(statements), relation.oid if relation else 0
            values = [*(repair.before or ()), *(repair.after or ())]
            journalled = repair.key[0] if table.key else None, repair.since, repair.mark
            copy.write_row(
                (ticket.grant, repair.group, number, *ranges[shape], *journalled, values)
            )
    try:
        db.execute(
            "INSERT INTO ambervault.grants"
            " (id, operation, principal, expires_at, incident, scope, sources, statements)"
            " VALUES (%s, %s, coalesce(%s, session_user), %s, %s, %s, %s, %s)",
            (*ticket[:-1], list(ticket.sources), statements),
        )
    except psycopg.errors.UniqueViolation:
        message = f"The database has another grant for operation {ticket.operation}."
        raise RefusedError("operation_reused", message, "Give a new one.") from None


def _slots(relation: Relation, array: str, offset: int = 0) -> dict[str, str]:
    types = enumerate(relation.types.items(), offset + 1)
    return {column: f"({array}[{n}]::{kind})" for n, (column, kind) in types}


def _matching(table: Table, relation: Relation, array: str) -> str:
    """Compare as text, since some types have no equality and some have a loose one."""
    slots = _slots(relation, array)
    by_key = [f"t.{quoted(column)} = {slots[column]}" for column in relation.key]
    columns = ", ".join(f"t.{quoted(column)}" for column in table.columns)
    whole = f'ROW({columns})::text = ROW({", ".join(slots.values())})::text COLLATE "C"'
    return " AND ".join([*by_key, whole])


def _statements(table: Table, repair: RowChange, live: dict[str, Relation]) -> Iterator[str]:
    relation, name = live[table.name], table.name
    old = _slots(relation, "$1")
    if repair.before is None:
        columns, values = ", ".join(map(quoted, old)), ", ".join(old.values())
        yield f"INSERT INTO {name} ({columns}) OVERRIDING SYSTEM VALUE VALUES ({values})"
        return
    row = _matching(table, relation, "$1")
    if not table.key:  # any one of the rows that are alike
        row = f"t.ctid = (SELECT ctid FROM ONLY {name} t WHERE {row} LIMIT 1 FOR UPDATE)"
    changed = [column for n, column in enumerate(table.columns) if repair.changed >> n & 1]
    # A cascade would reach rows that others have added. Once the row is locked, none can come.
    guards = [
        f"SELECT WHERE NOT EXISTS (SELECT FROM ONLY {child.name} c WHERE "
        + " AND ".join(
            f"c.{quoted(own)} = {old[its]}"
            for own, its in zip(key.columns, key.parent_columns, strict=True)
        )
        + (
            f" AND c.ctid <> (SELECT t.ctid FROM ONLY {name} t WHERE {row}))"
            if child is relation
            else ")"
        )
        for child in live.values()
        for key in child.parents
        if key.parent == name and old.keys() >= set(key.parent_columns)
        if repair.after is None or set(changed) & set(key.parent_columns)
    ]
    if guards:
        yield f"SELECT FROM ONLY {name} t WHERE {row} FOR UPDATE"
        yield from guards
    if repair.after is None:
        yield f"DELETE FROM ONLY {name} t WHERE {row}"
    else:
        new = _slots(relation, "$1", len(old))
        sets = ", ".join(f"{quoted(column)} = {new[column]}" for column in changed)
        yield f"UPDATE ONLY {name} t SET {sets} WHERE {row}"
