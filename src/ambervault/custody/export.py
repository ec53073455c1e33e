"""Writing a bundle: one session's evidence, as a zip file that can be checked anywhere."""

import hashlib
import zipfile
from collections.abc import Iterator
from typing import IO

import msgspec

from ambervault.core import chain
from ambervault.core.errors import IntegrityError, RemovedError
from ambervault.core.events import FORMAT_VERSION, AnyEvent
from ambervault.core.merkle import Tree, leaf_hash
from ambervault.core.redaction import Redactor
from ambervault.core.states import Record
from ambervault.custody import checkpoints
from ambervault.custody.notes import Signer
from ambervault.custody.secrecy import bears_secret
from ambervault.store.history import SessionInfo
from ambervault.store.naming import Named, named_by
from ambervault.store.projection import concerned
from ambervault.store.store import Store

EVENTS, PROOFS, CHECKPOINT = "events.jsonl", "proofs.jsonl", "checkpoint"
MANIFEST, SIGNATURE, OBJECTS = "manifest.json", "manifest.note", "objects/"


class Proof(Record, frozen=True, omit_defaults=False):
    index: int
    hashes: list[bytes]


class Manifest(Record, frozen=True, kw_only=True, omit_defaults=False):
    """It is signed, so that no event can be taken out of the bundle unseen."""

    format: int
    workspace: str
    session: str
    events: int
    events_sha256: str
    checkpoint_sha256: str
    objects: int
    withheld: dict[str, str]
    """For each object that is named and left out: `secret`, `removed` or `damaged`."""
    damage: str | None


def signed_text(manifest: bytes) -> str:
    return f"ambervault bundle\n{hashlib.sha256(manifest).hexdigest()}\n"


class Export:
    """With no redactor, objects that bear secrets go in too."""

    def __init__(self, store: Store, session: SessionInfo, redactor: Redactor | None) -> None:
        while session.target:
            session = store.history.session(session.target)
        self._store, self._session, self._redactor = store, session, redactor
        self._family = {member.id for member in store.history.family(session)}
        self._damage = store.damage.message if store.damage else None
        self._withheld: dict[str, str] = {}

    def write(self, file: IO[bytes]) -> Manifest:
        leaves, chosen = bytearray(), list[tuple[int, bytes, AnyEvent]]()
        names = [name.encode() for name in self._family]
        for index, line in enumerate(self._store.ledger.lines()):
            leaves += leaf_hash(line)
            if not index or any(name in line for name in names):
                event = chain.read_any(line)
                if event and (not index or concerned(event) & self._family):
                    chosen.append((index, line, event))
        tree, signer = Tree(bytes(leaves)), Signer(self._store.layout)
        checkpoint = checkpoints.sign(signer, tree.size, tree.root).encode()
        lines = b"".join(line for _, line, _ in chosen)
        proofs = [Proof(index, tree.proof(index)) for index, _, _ in chosen]
        with zipfile.ZipFile(file, "w") as bundle:
            bundle.writestr(EVENTS, lines)
            bundle.writestr(PROOFS, msgspec.json.Encoder().encode_lines(proofs))
            bundle.writestr(CHECKPOINT, checkpoint)
            count = self._add_objects(bundle, [event for _, _, event in chosen])
            manifest = Manifest(
                format=FORMAT_VERSION,
                workspace=self._store.layout.workspace,
                session=self._session.id,
                events=len(chosen),
                events_sha256=hashlib.sha256(lines).hexdigest(),
                checkpoint_sha256=hashlib.sha256(checkpoint).hexdigest(),
                objects=count,
                withheld=self._withheld,
                damage=self._damage,
            )
            bundle.writestr(MANIFEST, content := msgspec.json.encode(manifest))
            bundle.writestr(SIGNATURE, signer.sign(signed_text(content)))
        return manifest

    def _named(self, events: list[AnyEvent]) -> Iterator[Named]:
        for event in events:
            try:
                yield from named_by(self._store.objects, event)
            except IntegrityError as error:
                self._damage = self._damage or error.message

    def _add_objects(self, bundle: zipfile.ZipFile, events: list[AnyEvent]) -> int:
        """The same bytes may be a secret under one name and not under another."""
        objects, named = self._store.objects, dict.fromkeys(self._named(events))
        for one in named:
            try:
                objects.verify(one.sha256)
                if self._redactor and bears_secret(objects, one, self._redactor):
                    self._withheld[one.sha256] = "secret"
            except RemovedError:
                self._withheld[one.sha256] = "removed"
            except IntegrityError as error:
                self._withheld[one.sha256] = "damaged"
                self._damage = self._damage or error.message
        included = sorted({one.sha256 for one in named} - self._withheld.keys())
        for sha256 in included:
            with bundle.open(OBJECTS + sha256, "w", force_zip64=True) as entry:
                entry.writelines(objects.stream(sha256))
        return len(included)
