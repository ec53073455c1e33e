"""What takes the vault's space, and removing content from it. A tombstone always comes first."""

import hashlib
import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from typing import Literal

from msgspec.structs import replace

from ambervault.core.errors import RefusedError
from ambervault.core.events import ContentRemoved
from ambervault.core.states import Record
from ambervault.custody import secrecy
from ambervault.custody.census import Census
from ambervault.custody.mirror import sent_copies
from ambervault.custody.shelf import WORKSPACES
from ambervault.store.layout import Layout
from ambervault.store.ledger import Ledger, timestamp
from ambervault.store.objects import Objects
from ambervault.system import durable, files

_SHOWN = 10
_UNNAMED = "named by no event"
_OBJECTS = f"""SELECT sha256, size, coalesce(max(u.at), s.at) AS at,
    coalesce(min(need), CASE WHEN count(u.at) THEN 'history' ELSE '{_UNNAMED}' END) AS kind
    FROM stored s LEFT JOIN uses u USING (sha256) GROUP BY sha256"""


class Share(Record, frozen=True, omit_defaults=False):
    name: str
    objects: int
    bytes: int


class Usage(Record, frozen=True, kw_only=True, omit_defaults=False):
    """Workspaces and paths may share objects, so only the kinds add up to the whole."""

    objects: int
    bytes: int
    ledger_bytes: int
    operational_bytes: int
    kinds: list[Share]
    workspaces: list[Share]
    largest: list[Share]
    damaged: list[str]


class Removal(Record, frozen=True, kw_only=True, omit_defaults=False):
    reason: Literal["pruned", "purged"]
    objects: list[str]
    bytes: int
    vault_bytes: int
    """What is left afterwards."""
    paths: list[Share]
    """Those that lose the most."""
    kept: list[Share] = []  # noqa: RUF012
    """What a prune may not take, and why."""
    remains: list[str] = []  # noqa: RUF012
    """Where a purged secret still is."""

    @property
    def digest(self) -> str:
        return hashlib.sha256("".join(self.objects).encode()).hexdigest()


def _shares(census: Census, query: str) -> list[Share]:
    return [
        Share(*row)
        for row in census.db.execute(f"{query} GROUP BY 1 ORDER BY 3 DESC LIMIT {_SHOWN}")
    ]


def _by_path(census: Census, objects: str) -> list[Share]:
    uses = f"(SELECT DISTINCT sha256, what FROM uses) JOIN {objects} USING (sha256)"
    return _shares(census, f"SELECT what, count(*), sum(size) FROM {uses}")


def _size_of(folder: bytes) -> int:
    statuses = (
        files.lstat(os.path.join(top, name)) for top, _, names in os.walk(folder) for name in names
    )
    return sum(status.st_size for status in statuses if status)


def usage(census: Census) -> Usage:
    count, size = census.db.execute("SELECT count(*), total(size) FROM stored").fetchone()
    named = "(SELECT DISTINCT sha256, workspace FROM uses) JOIN stored USING (sha256)"
    spaces = _shares(census, f"SELECT workspace, count(*), sum(size) FROM {named}")
    return Usage(
        objects=count,
        bytes=int(size),
        ledger_bytes=_size_of(census.tiers.ledgers),
        operational_bytes=_size_of(census.tiers.home),
        kinds=_shares(census, f"SELECT kind, count(*), sum(size) FROM ({_OBJECTS})"),
        workspaces=[Share(census.roots.get(s.name, s.name), s.objects, s.bytes) for s in spaces],
        largest=_by_path(census, "stored"),
        damaged=[fault.message for fault in census.faults],
    )


def _removal(
    census: Census, reason: Literal["pruned", "purged"], chosen: Collection[str]
) -> Removal:
    db = census.db
    db.execute("CREATE TABLE going (sha256 TEXT PRIMARY KEY, size INTEGER)")
    db.executemany(
        "INSERT INTO going SELECT sha256, size FROM stored WHERE sha256 = ?", zip(chosen)
    )
    size, whole = (
        int(db.execute(f"SELECT total(size) FROM {t}").fetchone()[0]) for t in ("going", "stored")
    )
    objects = [name for (name,) in db.execute("SELECT sha256 FROM going ORDER BY 1")]
    return Removal(
        reason=reason,
        objects=objects,
        bytes=size,
        vault_bytes=whole - size,
        paths=_by_path(census, "going"),
    )


def plan_prune(census: Census, older_than: float | None, max_bytes: int | None) -> Removal:
    """Take what has been out of use for longest."""
    for fault in census.faults:
        raise fault
    # A sealed ledger's objects are evidence, and look as if nothing named them.
    loose = "('history')" if census.has_sealed else f"('history', '{_UNNAMED}')"
    before = "" if older_than is None else timestamp(max(0, time.time_ns() - int(older_than * 1e9)))
    left, chosen = census.db.execute("SELECT total(size) FROM stored").fetchone()[0], []
    for name, size, at, _ in census.db.execute(
        f"SELECT * FROM ({_OBJECTS}) WHERE kind IN {loose} ORDER BY at"
    ):
        if at > before and (max_bytes is None or left <= max_bytes):
            break
        chosen.append(name)
        left -= size
    kept = _shares(
        census, f"SELECT kind, count(*), sum(size) FROM ({_OBJECTS}) WHERE kind NOT IN {loose}"
    )
    return replace(_removal(census, "pruned", chosen), kept=kept)


def plan_purge(census: Census, digests: Collection[str], secret: bytes | None) -> Removal:
    db, chosen, remains = census.db, set(digests), [fault.message for fault in census.faults]
    objects = Objects(Layout(census.tiers, ""))
    for (name,) in db.execute("SELECT sha256 FROM stored").fetchall() if secret else ():
        chosen.update([name] * secrecy.holds(objects, name, secret or b""))
    packs = db.execute(
        "SELECT count(DISTINCT sha256) FROM uses JOIN stored USING (sha256)"
        " WHERE what GLOB '*.pack'"
    )
    if secret and (count := packs.fetchone()[0]):
        remains.append(f"perhaps {count:,} of git's packs, which cannot be searched")
    for name, workspace, what, role, need in db.execute(
        "SELECT sha256, workspace, what, role, need FROM uses"
    ).fetchall():
        if name in chosen and role == "list":
            chosen.discard(name)
            remains.append(f"object {name}: the history cannot be read without that list")
        elif name in chosen and need == "current files":
            remains.append(f"{os.path.join(census.roots[workspace], what)}: a live file")
    for workspace in census.roots:
        remains += _copies(Layout(census.tiers, workspace), chosen, secret)
    return replace(_removal(census, "purged", chosen), remains=remains)


def _copies(layout: Layout, chosen: Collection[str], secret: bytes | None) -> Iterator[str]:
    forms = secrecy.spellings(secret) if secret else set()
    for entry in os.scandir(layout.forensic) if forms else ():
        lines = Ledger(entry.path).lines() if entry.name.endswith(b".jsonl") else iter(())
        for number, line in enumerate(lines, 1):
            if any(form in line for form in forms):
                yield f"line {number} of {os.fsdecode(entry.path)} and of any mirror"
    if files.lstat(layout.mirror):
        with closing(sent_copies(layout)) as sent:
            for name in sorted(chosen):
                for url, version in sent.execute(
                    "SELECT url, version FROM sent WHERE sha256 = ?", (name,)
                ):
                    key = f"{WORKSPACES}{layout.workspace}/objects/{name[:2]}/{name}.obj"
                    yield f"{url}/{key}" + (f", version {version}" if version else "")


def carry_out(census: Census, removal: Removal, here: str, by: str, digest: str | None) -> None:
    """`here` is the workspace whose ledger records what no ledger names."""
    if digest not in (None, removal.digest):
        message = "The vault has changed since the preview, so nothing was removed."
        raise RefusedError("stale_plan", message, "Preview it again.")
    named: defaultdict[str, list[str]] = defaultdict(list)
    for name, workspace in census.db.execute(
        "SELECT DISTINCT sha256, workspace FROM going LEFT JOIN uses USING (sha256) ORDER BY 1"
    ):
        named[workspace or here].append(name)
    for workspace, own in named.items():
        with census.opened(workspace) as (keeper, store):
            store.append(ContentRemoved(reason=removal.reason, objects=own, by=by))
    objects = Objects(Layout(census.tiers, here))
    objects.remove_staged()
    if removal.reason == "purged":
        _purge_primaries(census.tiers.home, set(removal.objects))
    for name in removal.objects:
        os.unlink(objects.path(name))
    for shard in {os.path.dirname(objects.path(name)) for name in removal.objects}:
        durable.sync_folder(shard)
    for workspace in named if removal.reason == "purged" else ():
        with census.opened(workspace) as (keeper, _):
            keeper.discard_index()  # which holds prompts and labels
        with census.opened(workspace):
            pass


def _purge_primaries(home: bytes, purged: set[str]) -> None:
    for folder, _, names in os.walk(home + b"/workspaces"):
        for sidecar in (os.path.join(folder, name) for name in names if name.endswith(b".sha256")):
            if files.read_small(sidecar).strip().decode(errors="replace") in purged:
                for path in (sidecar.removesuffix(b".sha256"), sidecar):
                    with suppress(FileNotFoundError):
                        os.unlink(path)
                durable.sync_folder(folder)
