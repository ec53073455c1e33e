"""Records that come from elsewhere: a bundle to read, or a mirror to rebuild the vault from."""

import os
import shutil
import tempfile
from contextlib import closing

from ambervault.core import paths
from ambervault.core.errors import AmberError, IntegrityError, UsageError
from ambervault.core.events import ContentRemoved
from ambervault.custody.checkpoints import Checkpoint
from ambervault.custody.fetch import Fetch, Fetched, mirrored_workspaces
from ambervault.custody.remotes import open_remote
from ambervault.custody.unpacking import unpack
from ambervault.evidence.verify import Verification, verify
from ambervault.govern.authority import Caller
from ambervault.store.keeper import Keeper
from ambervault.store.layout import Layout
from ambervault.store.registry import Registry
from ambervault.workspace.access import system_errors
from ambervault.workspace.locate import Location
from ambervault.workspace.settings import Settings, StrPath, real_path
from ambervault.workspace.vault import mirror_url
from ambervault.workspace.workspace import Workspace


class Bundle(Workspace):
    """An export, checked as it is opened. It has a workspace's methods for reading."""

    def __init__(self, path: StrPath) -> None:
        self._scratch = tempfile.mkdtemp(prefix="amber-bundle-")
        settings = Settings(home=f"{self._scratch}/home", vault=f"{self._scratch}/vault", owner="")
        try:
            with system_errors():
                self._unpacked = unpack(os.fsencode(path), settings.tiers)
        except BaseException:
            shutil.rmtree(self._scratch)
            raise
        self.manifest = self._unpacked.manifest
        location = Location(paths.to_bytes(self._unpacked.root), self.manifest.workspace)
        super().__init__(location, settings, read_damaged=True)

    def close(self) -> None:
        super().close()
        shutil.rmtree(self._scratch, ignore_errors=True)

    @property
    def damage(self) -> IntegrityError | None:
        damage, hint = self.manifest.damage, "It was so when the bundle was made."
        return IntegrityError("ledger_damaged", damage, hint) if damage else None

    def verify(
        self, session: str | None = None, *, checkpoint: bytes | None = None, key: str | None = None
    ) -> Verification:
        """A checkpoint that was held elsewhere vouches for the key that signed the bundle."""
        own = self._unpacked.checkpoint
        held = None if checkpoint is None else Checkpoint.parse(checkpoint, key)
        expected = held.key if held else key
        if expected not in (None, own.key) or (held and held.size == own.size and held != own):
            message = (
                f"The bundle was signed by {own.key}, over another ledger or with another key."
            )
            raise IntegrityError("bad_signature", message, "Do not trust it.")
        if self.damage:
            raise self.damage
        return Verification(
            self.manifest.events,
            self.manifest.objects,
            self._unpacked.head,
            removed=len(self.manifest.withheld),
            witnessed=own.size if held == own else None,
            key=own.key,
        )


def fetch(
    url: StrPath, folder: StrPath, settings: Settings, workspace: str | None = None
) -> Fetched:
    """Rebuild from a mirror the record of the workspace that `folder` lies in, and verify it."""
    with system_errors():
        caller = Caller(settings.tiers, settings.owner, settings.within_session)
        caller.require_person("fetch a mirror")
        remote = open_remote(mirror_url(url))
        workspace = _choose(mirrored_workspaces(remote), paths.spell(real_path(folder)), workspace)
        fetching = Fetch(remote, settings.tiers, workspace)
        fetching.run()
        with closing(Keeper(Layout(settings.tiers, workspace))) as keeper:
            with keeper.lock() as store:
                store.require_intact()
                if held := sorted(fetching.held_back):
                    store.append(
                        ContentRemoved(reason="not_mirrored", objects=held, by=caller.name)
                    )
                head, binding = store.end, store.binding
            with Registry.open(settings.tiers) as registry:
                registry.discover()
            verify(keeper.objects, head)
    return Fetched(
        workspace=workspace,
        root=binding.path,
        events=head.seq,
        objects=fetching.count,
        held_back=len(held),
        lost=fetching.lost,
        tampering=fetching.tampering,
    )


def _choose(roots: dict[str, str], here: str, wanted: str | None) -> str:
    near = [name for name, root in roots.items() if f"{here}/".startswith(f"{root}/")]
    found = [wanted] if wanted in roots else [] if wanted else near or list(roots)
    if len(found) == 1 and found[0]:
        return found[0]
    listed = "; ".join(f"{name} ({root})" for name, root in list(roots.items())[:20])
    if not roots:
        raise AmberError("empty_mirror", "Nothing has been mirrored there.", "Check the URL.")
    raise UsageError("which_workspace", f"The mirror has: {listed}.", "Name one with --workspace.")
