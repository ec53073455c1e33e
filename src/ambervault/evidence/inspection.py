"""A part of a session, ready to be looked at: its paths at once, and each one's edits on demand."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ambervault.core import paths
from ambervault.core.changes import Attribution, ChangeStatus, RecordedChange, StepId
from ambervault.core.errors import IntegrityError
from ambervault.core.events import AmberArchived, PolicyDecided
from ambervault.core.merge import Overlap, overlaps
from ambervault.core.redaction import Redactor
from ambervault.core.reversal import Contents
from ambervault.core.states import Absent, File, Record, State
from ambervault.core.words import HOW_KNOWN
from ambervault.evidence.diffs import Differ, FileDiff
from ambervault.evidence.provenance import Author, author_of
from ambervault.store.history import StepInfo
from ambervault.store.patches import Check
from ambervault.store.store import Store


class PathSummary(Record, frozen=True, gc=False, omit_defaults=False):
    path: str
    status: ChangeStatus
    attribution: Attribution
    """The most doubtful of the session's changes, or `ungated` if it made none."""
    has_ungated: bool
    is_quarantined: bool
    is_undone: bool


class Edit(Record, frozen=True, kw_only=True, omit_defaults=False):
    """One recorded change, with all that is known of it."""

    seq: int
    at: str
    attribution: Attribution
    by: tuple[Author, ...]
    decisions: tuple[PolicyDecided, ...]
    check: Check | None
    is_undone: bool
    is_quarantined: bool
    """What it displaced had been written round a lease."""
    diffs: list[FileDiff]
    fault: str | None = None
    """Why its content cannot be shown."""

    def provenance(self) -> list[str]:
        """Return who made it, and then how that is known, what policy said, and its check."""
        who = [
            f"{by.name or by.session}, " + (f"step {by.step}: " if by.step else "") + by.label[:200]
            for by in self.by
        ]
        facts = [f"{self.attribution}: {HOW_KNOWN[self.attribution]}" + ", undone" * self.is_undone]
        for decision in self.decisions:
            approval = f", approved by {decision.approved_by}" if decision.approved_by else ""
            facts.append(f"{decision.decision}: {decision.effect} ({decision.rule}){approval}")
        if check := self.check:
            facts.append(f"check {'passed' if check.passed else 'FAILED'}: {check.command}")
        return [" or ".join(who) or "Someone else", *facts]


class ThreeWay(NamedTuple):
    before: State
    after: State
    now: State
    overlaps: list[Overlap]
    """Each has the session's lines as its base, today's as ours, and the earlier ones as theirs."""


class Inspection:
    """It holds no lock. Secrets are masked. It has others' changes between the steps too."""

    def __init__(
        self, store: Store, steps: Sequence[StepInfo], redactor: Redactor, *, background: bool
    ) -> None:
        self._redactor = redactor
        self._contents = Contents(store.objects.read)
        self._changes: defaultdict[str, list[RecordedChange]] = defaultdict(list)
        claimants: set[StepId] = set()
        for recorded in store.history.changes(steps, ungated=True, background=background):
            if recorded.change.is_shown:
                self._changes[recorded.change.path].append(recorded)
                claimants.update(recorded.steps)
        self._authors = {step: author_of(store.history, step) for step in claimants}
        numbers = {int(author.decision[1:]) for author in self._authors.values() if author.decision}
        decided = (event for number in numbers for event in store.events(None, number - 1, 1))
        self._decisions = {e.decision: e for e in decided if isinstance(e, PolicyDecided)}
        session = steps[0].session if steps else ""
        self._checks = {patch.patch: patch.check for patch in store.index.patches.of(session)}
        archived = store.events_at(store.index.journal.filed(session, "quarantine"))
        self._quarantined = {(e.scope, e.sha256) for e in archived if isinstance(e, AmberArchived)}
        self.paths = [
            self._summary(path) for path in sorted(self._changes, key=paths.listing_order)
        ]

    def _is_quarantined(self, recorded: RecordedChange) -> bool:
        change = recorded.change
        state = change.after if recorded.attribution == "ungated" else change.before
        return isinstance(state, File) and (change.path, state.sha256) in self._quarantined

    def _own(self, path: str) -> list[RecordedChange]:
        return [found for found in self._changes[path] if found.attribution != "ungated"]

    def _summary(self, path: str) -> PathSummary:
        every = self._changes[path]
        own = self._own(path) or every
        was, is_there = (
            not isinstance(s, Absent) for s in (own[0].change.before, own[-1].change.after)
        )
        doubtful = any(found.attribution == "ambiguous" for found in own)
        return PathSummary(
            path,
            "modified" if was == is_there else "deleted" if was else "added",
            "ambiguous" if doubtful else own[-1].attribution,
            len(own) < len(every),
            bool(self._quarantined) and any(map(self._is_quarantined, every)),
            all(found.reversed for found in own),
        )

    def edits(self, path: str) -> list[Edit]:
        return [self._edit(recorded) for recorded in self._changes.get(path, ())]

    def _edit(self, recorded: RecordedChange) -> Edit:
        by = tuple(self._authors[step] for step in recorded.steps)
        diffs, fault = list[FileDiff](), None
        try:
            differ = Differ(self._contents, self._redactor)
            diffs += differ.diffs([(recorded.change, recorded.attribution)], ())
        except IntegrityError as error:
            fault = error.message
        return Edit(
            seq=recorded.seq,
            at=recorded.at,
            attribution=recorded.attribution,
            by=by,
            decisions=tuple(
                self._decisions[a.decision] for a in by if a.decision in self._decisions
            ),
            check=next((self._checks.get(author.patch or "") for author in by), None),
            is_undone=recorded.reversed,
            is_quarantined=self._is_quarantined(recorded),
            diffs=diffs,
            fault=fault,
        )

    def three_way(self, path: str, now: State) -> ThreeWay | None:
        """Show why a path is in conflict. There are overlaps only if all three are text."""
        if not (own := self._own(path)):
            return None
        before, after = own[0].change.before, own[-1].change.after
        texts = [self._text(state, path) for state in (after, now, before)]
        found = [] if None in texts else overlaps(*(text or b"" for text in texts))
        return ThreeWay(before, after, now, found)

    def _text(self, state: State, path: str) -> bytes | None:
        if not isinstance(state, File):
            return b"" if isinstance(state, Absent) else None
        try:
            text = self._contents.text(state)
        except IntegrityError:
            return None
        return text and self._redactor.mask(text, path)
