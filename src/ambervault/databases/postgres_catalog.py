"""Reading a PostgreSQL database's tables and keys."""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

from ambervault.core.rows import ForeignKey, Table
from ambervault.databases.postgres_link import Connection

_COUNTERS = ("smallint", "integer", "bigint")
_NAMES = """ARRAY(SELECT attname::text FROM unnest({0}) WITH ORDINALITY k (num, n)
    JOIN pg_attribute ON attrelid = {1} AND attnum = num ORDER BY n)"""
_TABLES = f"""
SELECT c.oid, c.oid::regclass::text,
    coalesce((SELECT json_agg(json_build_array(
            attname, format_type(atttypid, atttypmod), attgenerated <> '') ORDER BY attnum)
        FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped), '[]'),
    coalesce((SELECT {_NAMES.format("conkey", "c.oid")}
        FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p' AND NOT condeferrable), '{{}}'),
    coalesce((SELECT json_agg(json_build_array({_NAMES.format("conkey", "c.oid")},
            confrelid::regclass::text, {_NAMES.format("confkey", "confrelid")}) ORDER BY conname)
        FROM pg_constraint WHERE contype = 'f'
            AND (conrelid = c.oid OR conrelid IN (SELECT pg_partition_ancestors(c.oid)))), '[]'),
    (SELECT count(*) = 2 FROM pg_trigger
        WHERE tgrelid = c.oid AND tgname LIKE '!ambervault%' AND tgenabled = 'A'),
    row_security_active(c.oid),
    md5(concat(
        ARRAY(SELECT xmin::text FROM pg_attribute
            WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
        ARRAY(SELECT pg_get_constraintdef(oid) FROM pg_constraint
            WHERE conrelid = c.oid ORDER BY 1)))
FROM pg_class c JOIN pg_namespace s ON s.oid = relnamespace
WHERE relkind = 'r' AND relpersistence <> 't'
    AND nspname NOT IN ('pg_catalog', 'information_schema', 'ambervault')
    AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = c.oid AND deptype = 'e')
ORDER BY 2"""


class Relation(NamedTuple):
    oid: int
    name: str
    """With its schema, and quoted where it has to be."""
    columns: list[tuple[str, str, bool]]
    """Each one's name and type, and whether it is generated."""
    key: list[str]
    parents: tuple[ForeignKey, ...]
    has_triggers: bool
    hides_rows: bool
    details: str
    """Changes with any column or constraint, even if rows still read the same."""

    @property
    def shape(self) -> str:
        return hashlib.sha256(repr((self.name, self.columns, self.key)).encode()).hexdigest()[:16]

    @property
    def types(self) -> dict[str, str]:
        return {name: kind for name, kind, generated in self.columns if not generated}

    def table(self, versions: Mapping[str, str]) -> Table:
        names = list(self.types)
        bare = self.name.partition(".")[2].strip('"')
        counter = versions.get(self.name) or versions.get(bare, "version")
        counts = self.types.get(counter) in _COUNTERS and counter not in self.key
        version = names.index(counter) if counts else None
        key = tuple(map(names.index, self.key))
        return Table(self.name, tuple(names), key, version, self.parents, self.shape)


def relations(db: Connection) -> dict[int, Relation]:
    found = {}
    for oid, name, columns, key, parents, *rest in db.execute(_TABLES):
        usable = not any(generated for column, _, generated in columns if column in key)
        keys = tuple(ForeignKey(tuple(own), parent, tuple(its)) for own, parent, its in parents)
        found[oid] = Relation(oid, name, columns, key if usable else [], keys, *rest)
    return found
