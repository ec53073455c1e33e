"""Several sessions and a person edit, undo and redo. A model with no diff or merge must agree.

Each file has three slots with fixed lines between them, so that the model can merge slot by
slot. Every value is used once.
"""

import itertools
import shutil
import tempfile
from dataclasses import dataclass, field

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from tests.harness import Project, digest

NAMES = ["a", "b", "c"]
SESSIONS = ["one", "two", "three"]
CONFLICT = object()

names = st.sampled_from(NAMES)
edits = st.tuples(names, st.sampled_from([0, 1, 2, 0, 1, 2, "mode", "delete"]))


def render(name, file):
    """No two files share a line, so nothing looks like a rename."""
    return "".join(f"{name} slot {value}\n{name} fixed {n}\n" for n, value in enumerate(file[:3]))


@dataclass(eq=False)
class Change:
    name: str
    before: tuple | None
    after: tuple | None
    step: int = 0
    reverses: list = field(default_factory=list)
    reversed: bool = False

    def mark(self, flag):
        self.reversed = flag
        for earlier in self.reverses:
            earlier.mark(not flag)


def take_back(changes, state):
    runs = []
    for change in changes:
        joins = runs and runs[-1][1] == change.before
        runs.append((runs.pop()[0] if joins else change.before, change.after))
    for before, after in reversed(runs):
        if before in (after, state):
            continue
        if state == after:
            state = before
        elif None in (before, after, state):
            return CONFLICT
        else:
            slots = list(zip(before, after, state, strict=True))
            if any(len(set(slot)) == 3 for slot in slots):
                return CONFLICT
            state = tuple(old if now == new else now for old, new, now in slots)
    return state


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.project = Project(tempfile.mkdtemp())
        self.workspace = self.project.open()
        self.values = itertools.count()
        self.files = dict.fromkeys(NAMES)
        self.history = {}
        self.steps = dict.fromkeys(SESSIONS, 0)
        self.undos = []
        self.captured = set()
        for name in NAMES[:2]:
            self.edit(name, 0)

    def teardown(self):
        try:
            self.workspace.verify()
            for text in self.captured:
                assert self.workspace.read(digest(text)) == text.encode()
        finally:
            self.workspace.close()
            shutil.rmtree(self.project.base)

    def edit(self, name, what):
        file, path = self.files[name], self.project / name
        if what == "delete":
            path.unlink(missing_ok=True)
            self.files[name] = None
            return
        if file is None:
            file = (*itertools.islice(self.values, 3), 0o644)
        elif what == "mode":
            file = (*file[:3], {0o644: 0o755, 0o755: 0o600, 0o600: 0o644}[file[3]])
        else:
            file = (*file[:what], next(self.values), *file[what + 1 :])
        path.write_text(render(name, file))
        path.chmod(file[3])
        self.files[name] = file

    def note_captured(self, names=NAMES):
        self.captured |= {render(name, self.files[name]) for name in names if self.files[name]}

    @rule(session=st.sampled_from(SESSIONS), work=st.lists(edits, min_size=1, max_size=3))
    def an_agent_works(self, session, work):
        before = dict(self.files)
        self.note_captured()
        with self.workspace.start_step("work", session=session):
            for edit in work:
                self.edit(*edit)
        self.note_captured()
        self.steps[session] += 1
        self.history.setdefault(session, []).extend(
            Change(name, before[name], self.files[name], self.steps[session])
            for name in NAMES
            if before[name] != self.files[name]
        )

    @rule(edit=edits)
    def the_person_edits(self, edit):
        self.edit(*edit)

    @precondition(lambda self: self.history)
    @rule(data=st.data(), only=st.none() | names, overwrite=st.sampled_from([False, False, True]))
    def undo(self, data, only, overwrite):
        session = data.draw(st.sampled_from(sorted(set(SESSIONS) & set(self.history))))
        number = data.draw(st.integers(1, self.steps[session]))
        kind = data.draw(st.sampled_from(["all", "step", "from_step"]))
        chosen = [
            change
            for change in self.history[session]
            if only in (None, change.name)
            and {"all": True, "step": change.step == number, "from_step": change.step >= number}[
                kind
            ]
        ]
        plan = self.workspace.plan_undo(
            session,
            paths=[only] if only else [],
            overwrite=["."] if overwrite else [],
            **({} if kind == "all" else {kind: number}),
        )
        self.compare(self.workspace.apply(plan), chosen, overwrite)

    @precondition(lambda self: self.undos)
    @rule(data=st.data())
    def redo(self, data):
        undo, changes = self.undos[data.draw(st.integers(0, len(self.undos) - 1))]
        self.compare(self.workspace.undo(undo), changes, overwrite=False)

    def compare(self, result, chosen, overwrite):
        made, conflicts, written = [], set(), set()
        for name in NAMES:
            changes = [change for change in chosen if change.name == name and not change.reversed]
            if not changes:
                continue
            self.note_captured([name])
            state = take_back(changes, self.files[name])
            if state is CONFLICT and overwrite:
                state = first_real_before(changes)
            if state is CONFLICT:
                conflicts.add(name)
                continue
            if state != self.files[name]:
                written.add(name)
            made.append(Change(name, self.files[name], state, reverses=changes))
            made[-1].mark(False)
            self.files[name] = state
            self.note_captured([name])
        assert {entry.path for entry in result.paths if entry.result == "conflict"} == conflicts
        assert {entry.path for entry in result.paths if entry.done} == written
        assert result.status == ("partial" if conflicts else "complete" if written else "nothing")
        if made:
            self.undos.append((result.undo, made))

    @invariant()
    def the_folder_is_what_the_model_says(self):
        assert self.project.snapshot() == {
            name: ("file", file[3], render(name, file).encode())
            for name, file in self.files.items()
            if file
        }


def first_real_before(changes):
    """Return where the first run of changes that amounts to anything started."""
    start, end = changes[0].before, changes[0].after
    for change in changes[1:]:
        if change.before != end:
            if start != end:
                break
            start = change.before
        end = change.after
    return start


TestUndoAgainstAModel = Machine.TestCase
TestUndoAgainstAModel.settings = settings(max_examples=60, stateful_step_count=25)
