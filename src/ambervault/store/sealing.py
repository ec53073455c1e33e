"""Setting a damaged ledger aside as evidence, and starting a new one that names it."""

import os
from collections import deque
from contextlib import suppress

from ambervault.core.errors import IntegrityError, RefusedError
from ambervault.core.events import (
    FORMAT_VERSION,
    AnyEvent,
    Binding,
    GapRecorded,
    PolicyChanged,
    Sealed,
    WorkspaceCreated,
)
from ambervault.store.keeper import Keeper
from ambervault.store.layout import Layout
from ambervault.store.store import Store
from ambervault.system import durable, files


def seal(keeper: Keeper, binding: Binding, by: str) -> Sealed:
    layout = keeper.layout
    durable.make_folder(layout.tiers.objects)
    durable.make_folder(layout.forensic)
    with keeper.lock(allow_missing=True) as store:
        sealed = _keep(layout, _damage(store))
        events: list[AnyEvent] = [
            WorkspaceCreated(
                format=FORMAT_VERSION, workspace=layout.workspace, binding=binding, sealed=sealed
            ),
            GapRecorded(reason="ledger_sealed"),
        ]
        if store.index.position.policy_seq:  # sealing must not be a way to lift a policy
            events.append(PolicyChanged(policy=store.index.position.policy, by=by))
        if mirror := store.index.position.mirror:
            events.append(mirror)
        # The index goes last. Without it, a ledger that was only cut short would look whole.
        store.ledger.create(*events)
        keeper.discard_index()
    return sealed


def _damage(store: Store) -> IntegrityError:
    try:
        store.require_intact()
        deque(store.ledger.read(witness=store.end), maxlen=0)
    except IntegrityError as damage:
        return damage
    raise RefusedError("not_damaged", "The ledger is intact.", "There is nothing to seal.")


def _keep(layout: Layout, damage: IntegrityError) -> Sealed:
    if files.lstat(layout.ledger) is None:
        return Sealed(None, damage.message)
    with files.opened(layout.ledger, os.O_RDONLY) as fd:
        sha256 = files.digest(fd)
        durable.sync(fd)
    with suppress(FileExistsError):
        os.link(layout.ledger, layout.sealed(sha256))
    durable.sync_folder(layout.forensic)
    return Sealed(sha256, damage.message)
