"""Checking a bundle, and laying it out as a small vault that can only be read.

No name in the zip file is ever used as a path, and nothing in it is compressed.
"""

import hashlib
import os
import re
import shutil
import sqlite3
import zipfile
from contextlib import closing
from typing import NamedTuple

import msgspec

from ambervault.core import chain
from ambervault.core.errors import AmberError, IntegrityError, RefusedError
from ambervault.core.events import FORMAT_VERSION, AnyEvent, Binding, ChangesRecorded
from ambervault.core.merkle import root_from
from ambervault.custody import export
from ambervault.custody.checkpoints import Checkpoint
from ambervault.custody.export import Manifest, Proof
from ambervault.custody.notes import Note
from ambervault.store.index import Index
from ambervault.store.layout import Layout, Tiers
from ambervault.store.ledger import Ledger
from ambervault.store.naming import named_by
from ambervault.store.objects import Objects
from ambervault.store.projection import Projection

_MAX_PART = 1 << 30
_UNREADABLE = (zipfile.BadZipFile, NotImplementedError, RuntimeError, EOFError, OverflowError)


class Unpacked(NamedTuple):
    layout: Layout
    root: str
    manifest: Manifest
    checkpoint: Checkpoint
    head: str


def _bad(why: str) -> IntegrityError:
    return IntegrityError("bad_bundle", f"The bundle cannot be trusted: {why}.", "Export it again.")


def unpack(path: bytes, tiers: Tiers) -> Unpacked:
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as bundle:
                entries = bundle.infolist()
                if any(entry.compress_type != zipfile.ZIP_STORED for entry in entries):
                    raise _bad("it has been packed again, with compression")
                if sum(entry.file_size for entry in entries) > os.fstat(file.fileno()).st_size:
                    raise _bad("its entries overlap")
                return _unpack(bundle, tiers)
        except (*_UNREADABLE, ValueError) as error:  # which covers JSON and Unicode
            raise _bad(f"it is not a whole bundle ({str(error)[:200]})") from None
        except AmberError as error:
            raise error if error.code == "bad_bundle" else _bad(error.message.rstrip(".")) from None


def _part(bundle: zipfile.ZipFile, name: str, sha256: str | None = None) -> bytes:
    if name not in bundle.NameToInfo or bundle.getinfo(name).file_size > _MAX_PART:
        raise _bad(f"its {name} is missing, or over 1 GiB")
    content = bundle.read(name)
    if sha256 not in (None, hashlib.sha256(content).hexdigest()):
        raise _bad(f"its {name} is not the one that was signed")
    return content


def _unpack(bundle: zipfile.ZipFile, tiers: Tiers) -> Unpacked:
    # 1. The checkpoint's key signed the manifest, which binds the checkpoint and the events.
    raw = _part(bundle, export.MANIFEST)
    manifest = msgspec.json.decode(raw, type=Manifest)
    if manifest.format != FORMAT_VERSION or not re.fullmatch("[0-9a-f]{16}", manifest.workspace):
        raise _bad("it has a format that this release does not know")
    checkpoint = Checkpoint.parse(_part(bundle, export.CHECKPOINT, manifest.checkpoint_sha256))
    note = Note.parse(_part(bundle, export.SIGNATURE))
    note.verify(checkpoint.key)
    if note.text != export.signed_text(raw):
        raise _bad("its manifest is not the one that was signed")
    # 2. Each event is in the tree that the checkpoint is of.
    content = _part(bundle, export.EVENTS, manifest.events_sha256)
    lines = [line + b"\n" for line in content.split(b"\n")[:-1]]
    proofs = msgspec.json.Decoder(Proof).decode_lines(_part(bundle, export.PROOFS))
    for line, proof in zip(lines, proofs, strict=True):
        if root_from(line, proof.index, checkpoint.size, proof.hashes) != checkpoint.root:
            raise _bad(f"line {proof.index + 1} of the ledger is not proved")
    events = [event for line in lines if (event := chain.read_any(line))]
    if len(events) != len(lines) or not events:
        raise _bad("it has a line that is no event")
    # 3. Each object that they name is there and whole, or is said to be withheld.
    layout = Layout(tiers, manifest.workspace)
    _copy_objects(bundle, Objects(layout), events, manifest)
    root = _index(layout, content, lines, events, manifest)
    return Unpacked(layout, root, manifest, checkpoint, hashlib.sha256(lines[-1]).hexdigest())


def _copy_objects(
    bundle: zipfile.ZipFile, objects: Objects, events: list[AnyEvent], manifest: Manifest
) -> None:
    done = set(manifest.withheld)
    for event in events:
        try:
            for sha256, _, _ in named_by(objects, event):
                if sha256 not in done:
                    done.add(sha256)
                    path = objects.path(sha256)  # which takes nothing but a digest
                    if export.OBJECTS + sha256 not in bundle.NameToInfo:
                        raise _bad(f"object {sha256} is missing")
                    os.makedirs(os.path.dirname(path), exist_ok=True)
                    with bundle.open(export.OBJECTS + sha256) as source, open(path, "xb") as target:
                        shutil.copyfileobj(source, target)
                    objects.verify(sha256)
        except IntegrityError as error:
            if error.code != "object_missing" or not manifest.damage:
                raise


def _index(
    layout: Layout, content: bytes, lines: list[bytes], events: list[AnyEvent], manifest: Manifest
) -> str:
    for folder in (layout.forensic, layout.beacons, layout.tiers.objects):
        os.makedirs(folder, exist_ok=True)
    with open(layout.ledger, "xb") as file:
        file.write(content)
    with closing(Index(layout.index)) as index:
        index.add_tombstones(manifest.withheld, "withheld", "")
        projection, link = Projection(index, Objects(layout)), chain.START
        known = {event.session for event in events if event.session}
        for event, line in zip(events, lines, strict=True):
            link = chain.Link(event.seq, "", link.offset + len(line))
            if isinstance(event, ChangesRecorded):  # an ambiguous one may name another session
                event = msgspec.structs.replace(
                    event, steps=tuple(s for s in event.steps if s.session in known)
                )
            try:
                projection.apply(event, link)
            except (
                ValueError,
                OverflowError,
                sqlite3.Error,
                IntegrityError,
                RefusedError,
            ) as error:
                # A lease may have been granted to another session.
                if not (manifest.damage or isinstance(error, RefusedError)):
                    raise _bad(f"event {event.seq} contradicts the others") from None
                index.position.head = msgspec.structs.replace(index.position.head, link=link)
        index.position.head, index.position.is_excerpt = Ledger(layout.ledger).head(link), True
        if index.position.binding is None:
            index.position.binding = Binding("/", 0, 0, 0)
        index.commit()
        return index.position.binding.path
