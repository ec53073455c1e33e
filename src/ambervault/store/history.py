"""Sessions, steps and changes, as tables that answer questions without a replay."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import msgspec

from ambervault.core import paths
from ambervault.core.changes import BACKGROUND, Attribution, Change, RecordedChange, StepId
from ambervault.core.events import SessionKind, SessionState, ToolUse
from ambervault.core.git import Head
from ambervault.core.limits import Limits
from ambervault.core.protection import SCAN_ONLY, Protection
from ambervault.core.redaction import is_env_file, is_secret_file
from ambervault.core.states import Database, Directory, File, Record

SCHEMA = """
CREATE TABLE sessions (
    id TEXT PRIMARY KEY, name TEXT UNIQUE, kind TEXT, started INTEGER, latest INTEGER,
    ended INTEGER, body BLOB, target TEXT);
CREATE INDEX sessions_by_target ON sessions (target) WHERE target NOTNULL;
CREATE INDEX sessions_by_latest ON sessions (kind, latest);
CREATE INDEX sessions_by_end ON sessions (kind, ended);
CREATE TABLE steps (
    session TEXT, number INTEGER, running INTEGER, body BLOB,
    PRIMARY KEY (session, number)) WITHOUT ROWID;
CREATE INDEX running_steps ON steps (running) WHERE running;
CREATE TABLE turns (session TEXT, turn INTEGER, prompt TEXT, PRIMARY KEY (session, turn));
CREATE TABLE changesets (seq INTEGER PRIMARY KEY, at TEXT, attribution TEXT, steps BLOB);
CREATE INDEX ungated_changesets ON changesets (seq) WHERE attribution = 'ungated';
CREATE TABLE claims (
    session TEXT, step INTEGER, seq INTEGER, PRIMARY KEY (session, step, seq)) WITHOUT ROWID;
CREATE TABLE changes (
    seq INTEGER, path TEXT, reversed INTEGER, body BLOB, PRIMARY KEY (seq, path)) WITHOUT ROWID;
CREATE INDEX changes_by_path ON changes (path, seq);
CREATE TABLE changed_databases (seq INTEGER PRIMARY KEY);
CREATE TABLE secret_files (sha256 TEXT PRIMARY KEY, path TEXT) WITHOUT ROWID;
CREATE TABLE former_env_files (sha256 TEXT UNIQUE, size INTEGER);
CREATE TABLE heads (repository TEXT, seq INTEGER, body BLOB, PRIMARY KEY (repository, seq))
"""

_STILL_OPEN = 1 << 62

StepOutcome = Literal["running", "finished", "failed", "unreported", "lost", "committed", "aborted"]


class SessionInfo(Record, frozen=True, omit_defaults=False):
    id: str
    name: str | None
    kind: SessionKind
    owner: str
    intent: str
    started_at: str
    seq: int
    limits: Limits
    target: str | None
    state: SessionState = "open"
    turns: int = 0
    turn_seq: int = 0
    """Where its newest turn began."""
    steps: int = 0
    changes: int = 0
    label: str = ""
    """That of its newest step."""

    @property
    def title(self) -> str:
        return self.name or self.id


class StepInfo(Record, frozen=True, omit_defaults=False):
    session: str
    step: int
    label: str
    started_at: str
    start_seq: int
    decision: str
    patch: str | None
    turn: int | None = None
    tool: ToolUse | None = None
    protection: Protection = SCAN_ONLY
    branch: str | None = None
    head: str | None = None
    outcome: StepOutcome = "running"
    ended_at: str | None = None
    end_seq: int | None = None
    exit_status: int | None = None
    interactive: bool = False
    changes: int = 0

    @property
    def id(self) -> StepId:
        return StepId(self.session, self.step)


_encode = msgspec.json.Encoder().encode
_session = msgspec.json.Decoder(SessionInfo).decode
_step = msgspec.json.Decoder(StepInfo).decode
_change = msgspec.json.Decoder(Change).decode
_step_ids = msgspec.json.Decoder(tuple[StepId, ...]).decode
_head = msgspec.json.Decoder(Head | None).decode


class History:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    # Sessions

    def add_session(self, session: SessionInfo) -> None:
        self._db.execute(
            "INSERT INTO sessions VALUES (?, ?, ?, NULL, NULL, NULL, ?, ?)",
            (session.id, session.name, session.kind, _encode(session), session.target),
        )

    def put_session(self, session: SessionInfo) -> None:
        self._db.execute(
            "UPDATE sessions SET body = ? WHERE id = ?", (_encode(session), session.id)
        )

    def _sessions(self, clause: str, *values: object) -> Iterator[SessionInfo]:
        rows = self._db.execute(f"SELECT body FROM sessions {clause}", values)
        return (_session(body) for (body,) in rows)

    def session(self, session: str) -> SessionInfo:
        (found,) = self._sessions("WHERE id = ?", session)
        return found

    def named(self, name: str) -> SessionInfo | None:
        return next(self._sessions("WHERE name = ?", name), None)

    def starting_with(self, prefix: str) -> list[SessionInfo]:
        """Return a few of the sessions whose id or name starts so."""
        clause = "WHERE id BETWEEN ?1 AND ?2 OR name BETWEEN ?1 AND ?2 LIMIT 10"
        return list(self._sessions(clause, prefix, prefix + "\U0010ffff"))

    def newest(self, limit: int | None) -> list[SessionInfo]:
        return list(self._sessions("ORDER BY rowid DESC LIMIT ?", -1 if limit is None else limit))

    def latest(self, kind: SessionKind) -> Iterator[SessionInfo]:
        """Yield the sessions of one kind that have steps, most recently active first."""
        return self._sessions("WHERE kind = ? AND latest IS NOT NULL ORDER BY latest DESC", kind)

    def active_since(self, kind: SessionKind, seq: int) -> list[SessionInfo]:
        return list(self._sessions("WHERE kind = ? AND latest > ?", kind, seq))

    def taking_back(self, session: str) -> list[SessionInfo]:
        """Return a session's undos, or an undo's redos."""
        return list(self._sessions("WHERE target = ?", session))

    def family(self, session: SessionInfo) -> Iterator[SessionInfo]:
        """Yield a session, its undos, their redos, and so on."""
        yield session
        for undo in self.taking_back(session.id):
            yield from self.family(undo)

    def add_turn(self, session: str, turn: int, seq: int, prompt: str) -> None:
        self._db.execute("INSERT INTO turns VALUES (?, ?, ?)", (session, turn, prompt))
        self.put_session(msgspec.structs.replace(self.session(session), turns=turn, turn_seq=seq))

    def prompts(self, session: str) -> dict[int, str]:
        return dict(
            self._db.execute("SELECT turn, prompt FROM turns WHERE session = ?", (session,))
        )

    def overlapping(self, session: str) -> list[SessionInfo]:
        """Return the other agents' sessions that were at work between this one's steps."""
        started, ended = self._db.execute(
            "SELECT started, ended FROM sessions WHERE id = ?", (session,)
        ).fetchone()
        clause = "WHERE kind = 'agent' AND ended > ? AND started < ? AND id != ?"
        return list(self._sessions(clause, started, ended, session))

    # Steps

    def put_step(self, step: StepInfo) -> None:
        running = step.outcome == "running"
        self._db.execute(
            "INSERT OR REPLACE INTO steps VALUES (?, ?, ?, ?)",
            (step.session, step.step, running, _encode(step)),
        )
        session = self.session(step.session)
        if step.step > session.steps:
            session = msgspec.structs.replace(session, steps=step.step, label=step.label)
        self._db.execute(
            "UPDATE sessions SET started = coalesce(started, ?1), latest = max(coalesce(latest, 0),"
            " ?1), ended = ?2, body = ?3 WHERE id = ?4",
            (step.start_seq, step.end_seq or _STILL_OPEN, _encode(session), step.session),
        )

    def _steps(self, clause: str, *values: object) -> list[StepInfo]:
        return [_step(body) for (body,) in self._db.execute(f"SELECT body FROM {clause}", values)]

    def steps(self, session: str, first: int = 1, last: int = _STILL_OPEN) -> list[StepInfo]:
        clause = "steps WHERE session = ? AND number BETWEEN ? AND ? ORDER BY number"
        return self._steps(clause, session, first, last)

    def step(self, step: StepId) -> StepInfo:
        (found,) = self.steps(step.session, step.step, step.step)
        return found

    def running(self) -> list[StepInfo]:
        return self._steps("steps INDEXED BY running_steps WHERE running")

    # Changes

    def add_changes(
        self,
        seq: int,
        at: str,
        attribution: Attribution,
        steps: Sequence[StepId],
        changes: Sequence[Change],
    ) -> None:
        self._db.execute(
            "INSERT INTO changesets VALUES (?, ?, ?, ?)", (seq, at, attribution, _encode(steps))
        )
        self._db.executemany(
            "INSERT INTO changes VALUES (?, ?, 0, ?)",
            ((seq, change.path, _encode(change)) for change in changes),
        )
        count = sum(change.is_shown for change in changes)
        for claimant in steps:
            self._db.execute(
                "INSERT INTO claims VALUES (?, ?, ?)", (claimant.session, claimant.step, seq)
            )
            session = self.session(claimant.session)
            self.put_session(msgspec.structs.replace(session, changes=session.changes + count))
            if claimant.step != BACKGROUND:
                step = self.step(claimant)
                step = msgspec.structs.replace(step, changes=step.changes + count)
                self._db.execute(
                    "UPDATE steps SET body = ? WHERE session = ? AND number = ?",
                    (_encode(step), step.session, step.step),
                )
        for change in changes:
            if change.reverses:
                self._mark_reversed(change)
            if type(change.before) is Database:
                self._db.execute("INSERT OR IGNORE INTO changed_databases VALUES (?)", (seq,))
            if isinstance(change.before, File) and is_env_file(change.path):
                row = (change.before.sha256, change.before.size)
                self._db.execute("INSERT OR REPLACE INTO former_env_files VALUES (?, ?)", row)

    def withdraw_claims(self, step: StepId) -> None:
        """A call that never reported may never have run, so it vouches for nothing.

        What it shared is left to the other calls. What it alone claimed becomes ambiguous.
        """
        key = (step.session, step.step)
        query = "SELECT seq, attribution, steps FROM claims JOIN changesets USING (seq)"
        for seq, was, steps in self._db.execute(
            f"{query} WHERE session = ? AND step = ? AND attribution != 'traced'", key
        ).fetchall():
            others = [other for other in _step_ids(steps) if other != step]
            tools = (self.step(other).tool for other in others if other.step != BACKGROUND)
            if not others or was == "ambiguous":
                now, others = "ambiguous", list(_step_ids(steps))
            else:
                now = was if any(tool and tool.declared for tool in tools) else "inferred"
                self._db.execute(
                    "DELETE FROM claims WHERE session = ? AND step = ? AND seq = ?", (*key, seq)
                )
            row = (now, _encode(others), seq)
            self._db.execute("UPDATE changesets SET attribution = ?, steps = ? WHERE seq = ?", row)

    def _mark_reversed(self, change: Change) -> None:
        """Reversing an undo reinstates what that undo had reversed, and so on down."""
        pending = [(seq, True) for seq in change.reverses]
        while pending:
            seq, flag = pending.pop()
            key = (seq, change.path)
            self._db.execute(
                "UPDATE changes SET reversed = ? WHERE seq = ? AND path = ?", (flag, *key)
            )
            rows = self._db.execute("SELECT body FROM changes WHERE seq = ? AND path = ?", key)
            for (body,) in rows.fetchall():
                pending += [
                    (earlier, not flag) for earlier in _change(body).reverses if earlier < seq
                ]

    def _recorded(self, clause: str, *values: object) -> Iterator[RecordedChange]:
        rows = self._db.execute(
            "SELECT seq, at, attribution, steps, body, reversed"
            f" FROM changes JOIN changesets USING (seq) WHERE {clause} ORDER BY seq, path",
            values,
        )
        common = None
        for seq, at, attribution, steps, body, flag in rows:
            if common is None or common[0] != seq:
                common = (seq, at, attribution, _step_ids(steps))
            yield RecordedChange(*common, _change(body), bool(flag))

    def changes(
        self, steps: Sequence[StepInfo], *, ungated: bool = False, background: bool = False
    ) -> Iterator[RecordedChange]:
        """Yield the changes of one session's consecutive steps, oldest first.

        With `ungated`, add those that no step made between the first one's start and the last
        one's end. With `background`, add the session's own from the first one's start on.
        """
        if not steps:
            return iter(())
        first, last = steps[0], steps[-1]
        return self._recorded(
            "seq IN (SELECT seq FROM claims WHERE session = ? AND step BETWEEN ? AND ?"
            " UNION SELECT seq FROM claims WHERE session = ?1 AND step = 0 AND seq > ?"
            " UNION SELECT seq FROM changesets"
            " WHERE attribution = 'ungated' AND seq BETWEEN ? AND ?)",
            first.session,
            first.step,
            last.step,
            first.start_seq if background else _STILL_OPEN,
            first.start_seq,
            (last.end_seq or _STILL_OPEN) if ungated else 0,
        )

    def ungated_after(self, seq: int, wanted: Iterable[str]) -> Iterator[RecordedChange]:
        clause = "path IN (SELECT value FROM json_each(?)) AND seq > ? AND attribution = 'ungated'"
        return self._recorded(clause, _encode(list(wanted)).decode(), seq)

    def has_databases(self, session: str) -> bool:
        """Say whether a session has changed a SQLite database that was there before."""
        query = "SELECT 1 FROM claims JOIN changed_databases USING (seq) WHERE session = ? LIMIT 1"
        return self._db.execute(query, (session,)).fetchone() is not None

    def changes_to(self, path: str, *, below: bool = True) -> Iterator[RecordedChange]:
        """Yield the changes to a path, and to everything below it."""
        if not below:
            return self._recorded("path = ?", path)
        if path == paths.ROOT:
            return self._recorded("1")
        return self._recorded("path = ?1 OR path > ?1 || '/' AND path < ?1 || '0'", path)

    def _newest_first(self, path: str, since: int) -> Iterable[Change]:
        rows = self._db.execute(
            "SELECT body FROM changes WHERE path = ? AND seq > ? ORDER BY seq DESC", (path, since)
        )
        return (_change(body) for (body,) in rows)

    def last_change_to(self, path: str) -> int:
        query = "SELECT coalesce(max(seq), 0) FROM changes WHERE path = ?"
        return int(self._db.execute(query, (path,)).fetchone()[0])

    def last_folder_mode(self, path: str) -> int:
        states = (change.before for change in self._newest_first(path, 0))
        return next((state.mode for state in states if isinstance(state, Directory)), 0o755)

    def last_file_mode(self, path: str) -> int:
        states = (change.before for change in self._newest_first(path, 0))
        return next((state.mode for state in states if isinstance(state, File)), 0o600)

    def sizes_since(self, path: str, seq: int) -> list[int]:
        """Return the size of each version of a file that was stored after `seq`."""
        states = (change.after for change in self._newest_first(path, seq))
        return [state.size for state in states if isinstance(state, File)]

    def note_secret_files(self, changes: Iterable[Change]) -> None:
        rows = (
            (state.sha256, change.path)
            for change in changes
            if is_secret_file(change.path)
            for state in (change.before, change.after)
            if isinstance(state, File) and state.size
        )
        self._db.executemany("INSERT OR IGNORE INTO secret_files VALUES (?, ?)", rows)

    def secret_files(self) -> dict[str, str]:
        return dict(self._db.execute("SELECT sha256, path FROM secret_files"))

    def former_env_files(self) -> list[File]:
        """Return the latest contents to have left environment files. They are secrets still."""
        rows = self._db.execute("SELECT * FROM former_env_files ORDER BY rowid DESC LIMIT 32")
        return [File(sha256, size, 0) for sha256, size in rows]

    # Git

    def put_head(self, repository: str, seq: int, head: Head | None) -> None:
        self._db.execute("INSERT INTO heads VALUES (?, ?, ?)", (repository, seq, _encode(head)))

    def head(self, repository: str, as_of: int | None = None) -> Head | None:
        row = self._db.execute(
            "SELECT body FROM heads WHERE repository = ? AND seq <= ? ORDER BY seq DESC LIMIT 1",
            (repository, as_of or _STILL_OPEN),
        ).fetchone()
        head: Head | None = _head(row[0]) if row else None
        return head
