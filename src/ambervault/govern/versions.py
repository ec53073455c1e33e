"""Proving a Primary version before it is restored: by sidecar, by binding and by pin."""

import os
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from ambervault.core.errors import IntegrityError, RefusedError
from ambervault.core.events import AnyEvent, VaultCheckoutSaved, VaultCopyServed
from ambervault.core.states import Record
from ambervault.store.objects import Batch, SourceChangedError, damaged
from ambervault.store.primary import Primary
from ambervault.store.store import Store
from ambervault.system import files

Tier = Literal["primary", "amber"]

_REBASE = "Give the digest that you know it had as --pin, or check the file out afresh."


class Version(Record, frozen=True, omit_defaults=False):
    """Without a binding, the digest is only what the sidecar claims."""

    version: str
    sha256: str
    bytes: int
    bound: bool
    owner: str | None
    intent: str | None
    at: str | None


class Proof(NamedTuple):
    """The bytes are now in the Amber vault, verified."""

    sha256: str
    mode: int | None
    served_from: Tier


def list_versions(store: Store, scope: str) -> list[Version]:
    primary, found = Primary(store.layout, scope), []
    for name in primary.versions():
        bindings = _of(
            store.events_at(store.index.leases.bindings(primary.dest(name))), primary.dest(name)
        )
        if len(bindings) == 1 and bindings[0].scope == scope:
            (b,) = bindings
            found.append(Version(name, b.content_sha256, b.bytes, True, b.owner, b.intent, b.at))
        else:
            size = os.lstat(primary.path(name)).st_size
            found.append(Version(name, primary.sidecar(name), size, False, None, None, None))
    return found


def _of(events: Iterable[AnyEvent], dest: str) -> list[VaultCheckoutSaved]:
    return [event for event in events if type(event) is VaultCheckoutSaved and event.dest == dest]


def prove(store: Store, session: str, scope: str, version: str, pin: str | None) -> Proof:
    primary = Primary(store.layout, scope)
    dest = primary.dest(version)
    # 1. The folder must be this scope's.
    present = version in primary.versions()
    # 2. Replay the whole ledger for the binding. The index is not trusted with this.
    bindings = _of((event for event, _ in store.ledger.read(witness=store.end)), dest)
    if not bindings and not present:
        raise RefusedError(
            "unknown_version",
            f"{scope} has no version {version}.",
            "`amber file versions PATH` lists them.",
        )
    # 3. The pin must agree with the binding, or stand in for it.
    sha256 = _agreed_digest(scope, version, bindings, pin and pin.lower())
    # 4. The bytes must give that digest, in one tier at least.
    fault = primary.fault(version, sha256)
    if fault and not bindings:
        raise RefusedError(
            "restore_pin_mismatch", f"Version {version} does not match the pin: {fault}.", _REBASE
        )
    amber_fault = _amber_fault(store, sha256)
    if fault and amber_fault:
        raise IntegrityError(
            "version_damaged",
            f"Neither tier has version {version} whole. In Primary, {fault}. {amber_fault}",
            "Choose another version, or put the object back from a copy of the vault.",
        )
    if amber_fault:
        _copy_to_amber(store, primary, version, sha256)
    tier: Tier = "amber" if fault else "primary"
    if bindings and (why := fault or amber_fault):
        store.append(
            VaultCopyServed(
                session=session, scope=scope, dest=dest, sha256=sha256, tier=tier, fault=why
            )
        )
    return Proof(sha256, bindings[0].mode if bindings else None, tier)


def recover_object(store: Store, session: str | None, scope: str, sha256: str) -> None:
    """Make sure that Amber has an object. If need be, take it from the scope's versions."""
    why = _amber_fault(store, sha256)
    if why is None:
        return
    primary = Primary(store.layout, scope)
    for version in primary.versions():
        if primary.sidecar(version) == sha256 and not primary.fault(version, sha256):
            _copy_to_amber(store, primary, version, sha256)
            dest = primary.dest(version)
            store.append(
                VaultCopyServed(
                    session=session,
                    scope=scope,
                    dest=dest,
                    sha256=sha256,
                    tier="primary",
                    fault=why,
                )
            )
            return
    store.objects.verify(sha256)


def _amber_fault(store: Store, sha256: str) -> str | None:
    try:
        store.objects.verify(sha256)
    except IntegrityError as error:
        return error.message
    return None


def _copy_to_amber(store: Store, primary: Primary, version: str, sha256: str) -> None:
    batch = Batch(store.objects, 1)
    with files.opened(primary.path(version), files.READ) as fd:
        try:
            batch.add(sha256, os.fstat(fd).st_size, fd, None)
        except SourceChangedError:
            raise damaged(sha256) from None
    store.publish(batch)


def _agreed_digest(
    scope: str, version: str, bindings: Sequence[VaultCheckoutSaved], pin: str | None
) -> str:
    if not bindings:
        if pin is None:
            message = f"Nothing in the ledger binds version {version}."
            raise RefusedError("primary_capture_binding_missing", message, _REBASE)
        return pin
    verify = "Run `amber audit verify`."
    if len(bindings) > 1:
        message = f"The ledger binds version {version} {len(bindings)} times."
        raise IntegrityError("primary_capture_binding_conflict", message, verify)
    if bindings[0].scope != scope:
        message = f"Version {version} is bound to {bindings[0].scope}, and not to {scope}."
        raise IntegrityError("primary_scope_identity_mismatch", message, verify)
    if pin not in (None, bindings[0].content_sha256):
        message = f"Version {version} is {bindings[0].content_sha256}, which is not the pin."
        raise RefusedError("restore_pin_mismatch", message, "Check the version and the pin.")
    return bindings[0].content_sha256
