"""Which repairs are tied together, by foreign keys or by a change of schema, and in what order."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ambervault.core.rows import SCHEMA, Row, RowChange, Table

_SCHEMA_GROUP = -1
_MIGRATION_LOG = re.compile("(?i)migration|alembic_version|schema_history|goose_db_version")


class Ties:
    """Is given every repair with a number. Only those that may be tied take any memory."""

    def __init__(self, tables: Sequence[Table], rebuilt: set[str]) -> None:
        self._tables = tables
        logs = (t.name for t in tables if SCHEMA in tables and _MIGRATION_LOG.search(t.name))
        self._rebuilt = {*rebuilt, *logs, SCHEMA.name}
        names = {table.name for table in tables}
        self._keys = [[key for key in table.parents if key.parent in names] for table in tables]
        self._wanted: defaultdict[str, set[tuple[str, ...]]] = defaultdict(set)
        for key in (key for keys in self._keys for key in keys):
            self._wanted[key.parent].add(key.parent_columns)
        self._holders: dict[tuple[str, tuple[str, ...], Row], list[int]] = {}
        self._references: list[tuple[int, tuple[str, tuple[str, ...], Row]]] = []
        self._leaders: dict[int, int] = {}
        self._parents: defaultdict[int, list[int]] = defaultdict(list)

    def add(self, number: int, repair: RowChange) -> None:
        table = self._tables[repair.table]
        if table.name in self._rebuilt:
            self._join(number, _SCHEMA_GROUP)
        for row in filter(None, (repair.before, repair.after)):
            for columns in self._wanted.get(table.name, ()):
                if values := table.pick(row, columns):
                    self._holders.setdefault((table.name, columns, values), []).append(number)
            for key in self._keys[repair.table]:
                if values := table.pick(row, key.columns):
                    self._references.append((number, (key.parent, key.parent_columns, values)))

    def _leader(self, number: int) -> int:
        leaders = self._leaders
        while (above := leaders.setdefault(number, number)) != number:
            leaders[number] = number = leaders[above]
        return number

    def _join(self, one: int, other: int) -> None:
        low, high = sorted((self._leader(one), self._leader(other)))
        self._leaders[high] = low

    def groups(self) -> Iterator[tuple[int, int, int]]:
        """Yield each tied repair with its group, and how many rows lie above it."""
        for child, reference in self._references:
            for parent in self._holders.get(reference, ()):
                if parent != child:
                    self._join(child, parent)
                    self._parents[child].append(parent)
        depths: dict[int, int] = {}
        for number in self._leaders.keys() - {_SCHEMA_GROUP}:
            yield number, self._leader(number), self._depth(number, depths)

    def _depth(self, start: int, depths: dict[int, int]) -> int:
        """Rows may form a long chain, or a ring."""
        pending = [(start, False)]
        while pending:
            number, is_ready = pending.pop()
            parents = self._parents.get(number, ())
            if is_ready:
                depths[number] = max((depths[parent] + 1 for parent in parents), default=0)
            elif number not in depths:
                depths[number] = 0
                pending += [(number, True), *((parent, False) for parent in parents)]
        return depths[start]
