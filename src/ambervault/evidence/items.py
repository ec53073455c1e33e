"""The ledger as a stream of items that all have one shape, for other programs to follow."""

import re
from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from ambervault.core import events
from ambervault.core import recovery_events as recovery
from ambervault.core.changes import Attribution, Change
from ambervault.core.errors import UsageError
from ambervault.core.events import AnyEvent
from ambervault.core.states import Record
from ambervault.store import listings
from ambervault.store.objects import Objects

ItemType = Literal[
    "workspace",
    "session",
    "step",
    "change",
    "decision",
    "patch",
    "violation",
    "refusal",
    "gap",
    "lease",
    "capture",
    "signal",
    "rescue",
    "turn",
    "rows",
    "recovery",
]

_PROMOTED = ("event", "seq", "prev", "at", "session", "step", "patch", "decision", "path")
_BULKY = ("changes", "writes", "limits", "paths", "untracked", "objects")

# What an event is called, and how it is put in words.
_FORMS: dict[type, tuple[ItemType, str]] = {
    events.WorkspaceCreated: ("workspace", "put under record"),
    events.WorkspaceBound: ("workspace", "folder {reason}"),
    events.BaselineCaptured: ("workspace", "first capture"),
    events.NoticesTaken: ("workspace", "the gate's notices taken in"),
    events.HeadMoved: ("workspace", "HEAD noted in {repository}"),
    events.ObjectRepaired: ("workspace", "object {sha256} repaired"),
    events.ContentRemoved: ("workspace", "content removed by {by}: {reason}"),
    events.MirrorSet: ("workspace", "mirror set to {url} by {by}"),
    events.PolicyChanged: ("workspace", "policy set by {by}"),
    events.SessionStarted: ("session", "{kind} session started by {owner}"),
    events.SessionStateChanged: ("session", "session made {state} by {by}"),
    events.UndoIncomplete: ("session", "undo of {target} left partial"),
    events.TurnStarted: ("turn", "turn {turn}: {prompt}"),
    events.StepStarted: ("step", "started: {label}"),
    events.StepFinished: ("step", "{outcome}"),
    events.TransactionPrepared: ("step", "started: {label}"),
    events.TransactionCommitted: ("step", "committed"),
    events.TransactionAborted: ("step", "rolled back: {reason}"),
    events.ChangesRecorded: ("change", "{attribution} changes"),
    events.PolicyDecided: ("decision", "{effect} {action} {subject}: {reason} ({rule})"),
    events.PolicyViolated: ("violation", "paths that policy denies were changed"),
    events.PatchProposed: ("patch", "proposed: {effect}"),
    events.PatchApproved: ("patch", "approved by {by}"),
    events.PatchChecked: ("patch", "check ended with status {exit_status}"),
    events.RequestRefused: ("refusal", "{request} refused: {message}"),
    events.GapRecorded: ("gap", "gap in the record: {reason}"),
    events.AmberArchived: ("capture", "{kind} of {scope}: {sha256}"),
    events.VaultCheckoutSaved: ("capture", "{scope} bound to {dest}"),
    events.VaultCopyServed: ("capture", "{scope} served from {tier}: {fault}"),
    events.LeaseGranted: ("lease", "{scope} checked out by {owner}"),
    events.LeaseReleased: ("lease", "{scope} released by {owner}"),
    events.BypassDetected: ("signal", "{path} was written round the lease of {owner}"),
    events.ReleasedWithUngatedContent: ("signal", "{scope} was released with ungated content"),
    events.RescuePrepared: ("rescue", "{by} is to rescue {scope} to {to}"),
    events.RescueOutcome: ("rescue", "{scope}: {outcome}"),
    recovery.DatabaseTracked: ("workspace", "tracking of {database} set by {by}"),
    recovery.RowsRecorded: ("rows", "rows changed in {database}"),
    recovery.EffectRecorded: ("recovery", "effect: {description}"),
    recovery.RecoveryProposed: ("recovery", "plan r{seq} proposed by {by}: {reason}"),
    recovery.GrantIssued: ("recovery", "{grant}: plan {plan} granted to {principal} by {by}"),
    recovery.GrantRevoked: ("recovery", "{grant} revoked by {by}"),
    recovery.ScopeChanged: ("recovery", "scope {scope} set by {by}: frozen is {frozen}"),
    recovery.RepairStarted: ("recovery", "repair of {part[target]} started"),
    recovery.RepairFinished: ("recovery", "repair of {target}: {outcome}, {repaired} repaired"),
    recovery.ConflictsAccepted: ("recovery", "open conflicts accepted by {by}"),
}


class Item(Record, frozen=True, kw_only=True, omit_defaults=False):
    cursor: str
    """Pass this back to go on after this item."""
    at: str
    type: ItemType
    event: str
    session: str | None
    step: int | None
    patch: str | None
    decision: str | None
    path: str | None
    summary: str
    data: dict[str, Any]


def parse_cursor(cursor: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,15})\.([0-9]{1,15})", cursor)
    if not match:
        raise UsageError("bad_cursor", f"{cursor[:40]!r} is not a cursor.", "Copy it from an item.")
    return int(match[1]), int(match[2])


def item_of(objects: Objects, event: AnyEvent) -> Item:
    """Return the item for an event as a whole."""
    fields = msgspec.to_builtins(listings.lengthen(objects, event, skip=_BULKY))
    data = {name: value for name, value in fields.items() if name not in _PROMOTED + _BULKY}
    kind, words = _FORMS[type(event)]
    return Item(
        cursor=f"{event.seq}.0",
        at=event.at,
        type=kind,
        event=fields["event"],
        session=event.session,
        step=fields.get("step"),
        patch=fields.get("patch"),
        decision=fields.get("decision"),
        path=fields.get("path") or fields.get("scope"),
        summary=words.format_map(fields).replace(" :", ":"),
        data=data,
    )


def items_of(objects: Objects, event: AnyEvent) -> Iterator[Item]:
    """Yield an event's items: its own, and one for each change that it records."""
    whole = item_of(objects, event)
    if not isinstance(event, events.ChangesRecorded):
        yield whole
    if isinstance(event, events.ChangesRecorded | events.TransactionCommitted):
        attribution: Attribution = "gated"
        data: dict[str, Any] = {"steps": [{"session": whole.session, "step": whole.step}]}
        if isinstance(event, events.ChangesRecorded):
            attribution, data = event.attribution, {"steps": whole.data["steps"]}
            if len(event.steps) == 1:
                whole = msgspec.structs.replace(
                    whole, step=event.steps[0].step or None, decision=event.decisions[0] or None
                )
        for number, change in enumerate(listings.load_list(objects, event.changes, Change), 1):
            if change.is_shown:
                states = msgspec.to_builtins({"before": change.before, "after": change.after})
                yield msgspec.structs.replace(
                    whole,
                    cursor=f"{event.seq}.{number}",
                    type="change",
                    path=change.path,
                    summary=f"{change.status} {change.path} ({attribution})",
                    data={"status": change.status, "attribution": attribution, **data, **states},
                )
