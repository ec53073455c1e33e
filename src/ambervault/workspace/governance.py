"""A person's controls: the policy, and freezing a session."""

import re

from ambervault.capture.steps import finish_step
from ambervault.core.errors import AmberError
from ambervault.core.events import PolicyChanged, PolicyDecided, SessionState, SessionStateChanged
from ambervault.core.policy import Policy
from ambervault.core.states import Record
from ambervault.govern.authority import mark_of
from ambervault.system import marks
from ambervault.workspace.locked import Lock, LockedWorkspace


class RunningProcess(Record, frozen=True):
    pid: int
    command: str


class Governance:
    """`workspace.governance`. An agent's processes can read the policy, and nothing else here."""

    def __init__(self, lock: Lock) -> None:
        self._lock = lock

    def policy(self) -> Policy:
        with self._lock() as locked:
            return locked.store.index.position.policy

    def set_policy(self, toml: bytes | str) -> Policy:
        from ambervault.core.policy_file import parse_policy

        policy = parse_policy(toml.encode() if isinstance(toml, str) else toml)
        with self._lock() as locked, locked.request("set policy"):
            locked.caller.require_person("set policy")
            locked.store.append(PolicyChanged(policy=policy, by=locked.caller.name))
        return policy

    def explain(self, decision: str) -> PolicyDecided:
        """Return a decision, with the rule that made it and the reason."""
        number = re.fullmatch(r"d?([0-9]{1,15})", decision)
        with self._lock() as locked:
            found = locked.store.events(None, int(number[1]) - 1, 1) if number else []
        if found and isinstance(found[0], PolicyDecided):
            return found[0]
        raise AmberError(
            "unknown_decision",
            f"There is no decision {decision[:40]!r}.",
            "`amber log` gives each step's, such as d12.",
        )

    def freeze(self, session: str) -> list[RunningProcess]:
        """Refuse a session's further steps and writes. Return its processes that still run."""
        return self._set_state(session, "frozen")

    def unfreeze(self, session: str) -> list[RunningProcess]:
        """Let a frozen or ended session work again."""
        return self._set_state(session, "open")

    def end(self, session: str) -> list[RunningProcess]:
        return self._set_state(session, "ended")

    def close_calls(self, session: str) -> None:
        """Close the tool calls that an agent left open when it ended."""
        with self._lock() as locked:
            _close_calls(locked, locked.session(session).id)

    def _set_state(self, reference: str, state: SessionState) -> list[RunningProcess]:
        with self._lock() as locked:
            session = locked.session(reference)
            with locked.request(f"make {state}", session.id):
                if not (
                    state == "ended"
                    and session.state == "open"
                    and session.id in locked.caller.sessions
                ):
                    locked.caller.require_person("freeze, unfreeze or end a session")
            # Ending a frozen session would free its processes to work under another name.
            if state != session.state and (session.state, state) != ("frozen", "ended"):
                event = SessionStateChanged(session=session.id, state=state, by=locked.caller.name)
                locked.store.append(event)
            if state != "open":
                _close_calls(locked, session.id)
                locked.mirror_later()
            return [
                RunningProcess(pid, locked.scrubber.scrub(words))
                for pid, words in marks.carrying(mark_of(locked.settings.tiers, session.id))
            ]


def _close_calls(locked: LockedWorkspace, session: str) -> None:
    for step in locked.store.history.running():
        if step.session == session and step.tool:
            finish_step(locked.store, step.id, "unreported")
