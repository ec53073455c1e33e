"""Custody of a workspace's record, and the bounds of the vault that it shares with others."""

import os
import tempfile
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from ambervault.core.errors import UsageError
from ambervault.core.events import MirrorSet
from ambervault.custody import checkpoints
from ambervault.system import durable, locks
from ambervault.system.passes import own_writes
from ambervault.workspace.access import Access, system_errors
from ambervault.workspace.settings import StrPath, real_path

if TYPE_CHECKING:
    from ambervault.custody.census import Census
    from ambervault.custody.export import Manifest
    from ambervault.custody.mirror import Mirrored
    from ambervault.custody.retention import Removal, Usage

LOCK_DAYS = 30
MIN_SECRET, MAX_SECRET = 6, 16 << 10


def mirror_url(given: StrPath) -> str:
    url = os.fsdecode(given)
    if "://" not in url:
        return os.path.realpath(url)
    if not url.startswith("s3://") or "@" in url or not url[5:].partition("/")[0]:
        hint = "Write s3://BUCKET/PREFIX. Credentials come from the environment."
        raise UsageError("bad_url", "A mirror is a folder, or an S3 URL with no credentials.", hint)
    return url.rstrip("/")


class Vault:
    """`workspace.vault`."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._layout = access.keeper.layout

    def checkpoint(self) -> str:
        """Return a signed checkpoint. It proves something only if it is kept somewhere else."""
        with self._access.lock() as locked:
            return checkpoints.of_store(locked.store)

    def export(self, path: StrPath, session: str = "last", *, secrets: bool = False) -> "Manifest":
        """Write a session's bundle, whole or not at all. `secrets` puts in files that bear any."""
        from ambervault.custody.export import Export

        target = real_path(path)
        with self._access.lock() as locked:
            locked.catch_up_with_open_steps()
            export = Export(
                locked.store, locked.session(session), None if secrets else locked.scrubber.redactor
            )
            with tempfile.NamedTemporaryFile(dir=os.path.dirname(target), delete=False) as file:
                try:
                    manifest = export.write(file)
                    file.flush()
                    durable.sync(file.fileno())
                    os.rename(file.name, target)
                except BaseException:
                    os.unlink(file.name)
                    raise
            durable.sync_folder(os.path.dirname(target))
            return manifest

    def set_mirror(
        self, url: StrPath | None, *, secrets: bool = False, lock_days: int = LOCK_DAYS
    ) -> None:
        """Have the record mirrored at each session's end from now on, or with None, no longer."""
        where = None if url is None else mirror_url(url)
        with self._access.lock() as locked, locked.request("set the mirror"):
            locked.caller.require_person("choose where the record is sent")
            if where and "://" not in where:
                folder = os.fsencode(where)
                if any(
                    (folder + b"/").startswith(top + b"/")
                    for top in (locked.store.root, *self._layout.tiers)
                ):
                    message = f"{where} is within the workspace or Ambervault's own folders."
                    raise UsageError("bad_url", message, "Give a folder on another disk.")
                durable.make_folder(folder)
            earlier = locked.store.index.position.mirror
            if (earlier and (earlier.url, earlier.secrets, earlier.lock_days)) != (
                where,
                secrets,
                lock_days,
            ):
                event = MirrorSet(
                    url=where, secrets=secrets, lock_days=lock_days, by=locked.caller.name
                )
                locked.store.append(event)

    def mirror(self, *, check: bool = False) -> "Mirrored":
        """Send what the mirror lacks. `check` then lists it all, to find what was done to it."""
        from ambervault.custody.mirror import Mirror

        with system_errors(), own_writes():
            durable.make_folder(self._layout.mirror)
            with locks.locked(self._layout.mirror):
                with self._access.lock() as locked:
                    if (settings := locked.store.index.position.mirror) is None:
                        raise UsageError(
                            "no_mirror", "No mirror is set.", "Run `amber vault mirror URL`."
                        )
                    mirror = Mirror(locked.store, settings, locked.scrubber.redactor)
                return mirror.run(check=check)

    def usage(self) -> "Usage":
        from ambervault.custody import retention
        from ambervault.custody.census import Census

        with system_errors(), Census.take(self._layout.tiers, exclusive=False) as census:
            return retention.usage(census)

    def prune(
        self,
        *,
        older_than: float | None = None,
        max_bytes: int | None = None,
        dry_run: bool = False,
        digest: str | None = None,
    ) -> "Removal":
        """Remove content that has been out of use for some seconds, or until the vault is so small.

        With a dry run's `digest`, refuse unless just that would be removed.
        """
        from ambervault.custody.retention import plan_prune

        if older_than is None and max_bytes is None:
            raise UsageError(
                "usage", "No age or size was given.", "Add --older-than or --max-size."
            )
        return self._remove(
            "prune", lambda census: plan_prune(census, older_than, max_bytes), dry_run, digest
        )

    def purge(
        self,
        digests: Iterable[str] = (),
        *,
        paths: Iterable[StrPath] = (),
        secret: bytes | None = None,
        dry_run: bool = False,
        digest: str | None = None,
    ) -> "Removal":
        """Remove some objects, all versions of some paths, and whatever holds `secret`."""
        from ambervault.custody.retention import plan_purge

        chosen, spelled = {name.lower() for name in digests}, [self._access.spell(p) for p in paths]
        for name in chosen:
            self._access.keeper.objects.path(name)  # which refuses what is no digest
        if secret is not None and not MIN_SECRET <= len(secret) <= MAX_SECRET:
            message = f"A secret must have {MIN_SECRET} to {MAX_SECRET:,} bytes."
            raise UsageError("bad_secret", message, "A shorter one would match far too much.")
        if not (chosen or spelled or secret):
            raise UsageError("usage", "Nothing was named.", "Give a digest, --path or --secret.")

        def plan(census: "Census") -> "Removal":
            found = {
                name for path in spelled for name in census.versions(self._layout.workspace, path)
            }
            return plan_purge(census, chosen | found, secret)

        return self._remove("purge", plan, dry_run, digest)

    def _remove(
        self, act: str, plan: Callable[["Census"], "Removal"], dry_run: bool, digest: str | None
    ) -> "Removal":
        from ambervault.custody.census import Census
        from ambervault.custody.retention import carry_out

        with self._access.lock() as locked, locked.request(act):
            if not dry_run:
                locked.caller.require_person(act)
            locked.catch_up_with_open_steps()
        with system_errors(), Census.take(self._layout.tiers, exclusive=not dry_run) as census:
            removal = plan(census)
            if not dry_run:
                carry_out(census, removal, self._layout.workspace, locked.caller.name, digest)
        if not dry_run:
            with self._access.lock() as locked:
                locked.mirror_later()
        return removal
