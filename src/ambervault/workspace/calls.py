"""An agent's prompts and tool calls, as turns and steps. Before and after need not pair up."""

import os
from typing import Literal

from msgspec import Struct

from ambervault.capture import steps
from ambervault.capture.advance import advance
from ambervault.core import policy
from ambervault.core.changes import StepId
from ambervault.core.errors import RefusedError
from ambervault.core.events import Outcome, ToolUse, TurnStarted
from ambervault.core.leases import Holder
from ambervault.core.protection import SCAN_ONLY
from ambervault.govern import decisions, targets
from ambervault.govern.decisions import Mandate
from ambervault.store.history import SessionInfo
from ambervault.store.ledger import now
from ambervault.system.locks import Beacon
from ambervault.workspace.locked import Lock, LockedWorkspace

CallKind = Literal["start", "prompt", "before", "permission", "after", "settle", "turn_end", "end"]

_NOTICE_PATHS = 50
_WRITES_NOTHING = policy.Verdict("allow", "built-in", "it writes nothing in the workspace")


class Call(Struct, frozen=True, kw_only=True):
    """What every client's hooks come down to."""

    kind: CallKind
    """`settle` says that the agent's open calls will get no after-hook."""
    session: str
    cwd: str = ""
    agent: str = ""
    """The subagent, if it can be told."""
    id: str = ""
    tool: str = ""
    text: str = ""
    """The prompt, or the shell command."""
    paths: tuple[str, ...] | None = None
    """The only files that the tool writes, or None if it may write any."""
    failed: bool = False
    can_ask: bool = False
    """The client will ask the person, if policy says so."""


class Answer(Struct, frozen=True):
    effect: policy.Effect = "allow"
    reason: str = ""
    notice: str = ""
    """For the agent: what was undone under it."""
    message: str = ""
    """For the person."""


class _Open(Struct):
    call: Call
    step: StepId
    beacon: Beacon
    depth: int = 1
    """A call can be reported twice, and identical calls can share an id."""


class Conversation:
    """One client session. Its process owns the open steps: if that dies, they are lost."""

    def __init__(self, lock: Lock, session: str) -> None:
        self.session = session
        self.protection = SCAN_ONLY
        """That of the `amber run` that the client is under."""
        self._lock = lock
        self._open: dict[str, _Open] = {}
        self._last_prompt = ""

    @property
    def is_busy(self) -> bool:
        return bool(self._open)

    def handle(self, call: Call) -> Answer:
        match call.kind:
            case "prompt":
                return self._prompt(call)
            case "before":
                return self._before(call)
            case "permission":
                self._prompted(call)
            case "after":
                self._after(call)
            case "settle":
                self.settle(call.agent)
            case "turn_end" | "end":
                self.settle(None if call.kind == "end" else "")
                with self._lock() as locked:
                    if locked.store.watch is not None:  # which cannot see a write through a mapping
                        locked.store.watch.distrust()
                    advance(locked.store, locked.store.history.session(self.session).limits)
                    locked.mirror_later()  # not every client tells of a session's end
        return Answer()

    def _prompt(self, call: Call) -> Answer:
        if call.id and call.id == self._last_prompt:
            return Answer()
        self._last_prompt = call.id
        self.settle("")
        with self._lock() as locked:
            session = locked.store.history.session(self.session)
            notice = _undone_since(locked, session.turn_seq or session.seq)
            prompt = locked.scrubber.scrub(call.text)
            locked.store.append(
                TurnStarted(session=session.id, turn=session.turns + 1, prompt=prompt)
            )
        return Answer(notice=notice)

    def _before(self, call: Call) -> Answer:
        with self._lock() as locked:
            session = locked.store.history.session(self.session)
            with locked.request("run", session.id):
                locked.require_at_work(session)
                mandate, declared = _permit(locked, session, call)
            if again := self._open.get(call.id):
                if locked.store.history.step(again.step).outcome == "running":
                    again.depth += 1
                    return _answer(mandate)
                again.beacon.release()  # a freeze has closed it
            use = ToolUse(call.tool[:200], declared)
            self._open[call.id] = _Open(
                call, *locked.open_step(session.id, mandate, None, None, use, self.protection)
            )
        if mandate.verdict.effect == "ask":
            self._prompted(call)
        return _answer(mandate)

    def _prompted(self, call: Call) -> None:
        """A person who is being asked may edit the call's files, or any that a command claims."""
        for opened in self._open.values():
            if not call.tool or opened.call.paths in (None, call.paths):
                opened.beacon.raise_flag()

    def _after(self, call: Call) -> None:
        if opened := self._open.get(call.id):
            opened.depth -= 1
            if not opened.depth:
                self._finish(call.id, "failed" if call.failed else "finished")
        else:  # its recorder died, and taking the lock records that
            with self._lock():
                pass

    def settle(self, agent: str | None = None) -> None:
        """Close one agent's open calls, or all. What they alone may have changed is ambiguous."""
        for name in [name for name, o in self._open.items() if agent in (None, o.call.agent)]:
            self._finish(name, "unreported")

    def _finish(self, name: str, outcome: Outcome) -> None:
        opened = self._open.pop(name)
        try:
            with self._lock() as locked:
                steps.finish_step(locked.store, opened.step, outcome)
        finally:
            opened.beacon.release()


def _answer(mandate: Mandate) -> Answer:
    effect, rule, reason, _ = mandate.verdict
    return Answer("ask", f"{reason} ({rule})") if effect == "ask" else Answer()


def _permit(
    locked: LockedWorkspace, session: SessionInfo, call: Call
) -> tuple[Mandate, tuple[str, ...] | None]:
    """Refuse what policy or a lease forbids. Return the mandate, and the declared paths."""
    store, rules = locked.store, locked.store.index.position.policy
    declared = None
    if call.paths is None:
        label, verdict = (
            call.text or call.tool,
            policy.judge_command(rules, call.text or [call.tool]),
        )
    else:
        named = [
            targets.resolve(store.root, os.fsencode(os.path.join(call.cwd, p))) for p in call.paths
        ]
        # The agent's own files, such as its plans, lie outside. They are not ours to record.
        inside = [target for target in named if target.path]
        declared = tuple(dict.fromkeys(name for target in inside for name in target if name))
        label = " ".join([call.tool, *(target.written for target in named)])
        verdicts = [targets.judge(rules, target) for target in inside]
        verdict = policy.strictest(verdicts or [_WRITES_NOTHING])
        for scope, lease in store.index.leases.open().items() if declared else ():
            if scope in declared and lease.excludes(
                Holder(session.owner, session=session.id), now()
            ):
                raise RefusedError(
                    "lease_held", f"{scope} is {lease}.", "Leave it alone until then."
                )
    asked = "the client's prompt" if call.can_ask else None
    verdict = verdict._replace(subject=locked.scrubber.scrub(label))
    mandate = Mandate("run", verdict, asked, "Ask them to do it, or propose a patch.")
    decisions.enforce(store, session.id, mandate)
    return mandate, declared


def _undone_since(locked: LockedWorkspace, seq: int) -> str:
    history = locked.store.history
    undos = [*history.active_since("undo", seq), *history.active_since("redo", seq)]
    changes = (c.change for undo in undos for c in history.changes(history.steps(undo.id)))
    changed = sorted({change.path for change in changes if change.is_shown})
    if not changed:
        return ""
    more = f", and {len(changed) - _NOTICE_PATHS} more" if len(changed) > _NOTICE_PATHS else ""
    return (
        "Ambervault: the user has undone or redone changes since your last turn. Read these paths"
        f" again before you rely on them: {', '.join(map(repr, changed[:_NOTICE_PATHS]))}{more}."
    )
