"""Each scenario is a project, a command to strike at, and an oracle for what is left.

The oracle is `verify`, old state or new state, and that nothing acknowledged is lost.
"""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from tests.faults import KILLED, run_with_fault
from tests.harness import Project, digest, numbered

FILES = {"merged": numbered(), "gone/f": "f", "becomes_folder": "b", "becomes_file/x": "x"}
EVERY_KIND = """
    sed -i '2s/.*/agent/' merged; rm -r gone becomes_*; mkdir becomes_folder
    echo y > becomes_folder/y; echo z > becomes_file; ln -s merged link; chmod 700 .
"""


class Scenario(NamedTuple):
    project: Project
    words: list[str]
    check: Callable[[object, bool], None]
    """Is given the workspace, and whether the command had reported success."""

    def judge(self, acknowledged, power_was_cut=False):
        with self.project.open() as workspace:
            workspace.verify()
            self.check(workspace, acknowledged)
            workspace.verify()
            if power_was_cut:
                workspace.vault.prune(older_than=10**9)
        assert list(self.project.vault.rglob("*.tmp")) == []


def _project(base, files):
    project = Project(base)
    project.write(files)
    with project.open() as workspace:
        workspace.start_session("s")
    return project


def _after_a_step(base, files, script):
    project = _project(base, files)
    with project.open() as workspace, workspace.start_step("work"):
        project.sh(script)
    return project


def _capture(base, path, *flags):
    project = _project(base, {path: "v0", "../next": "v1"})
    project.write({"person": "new since the last scan"})

    def check(workspace, acknowledged):
        if acknowledged:
            assert workspace.read(digest("new since the last scan")) and workspace.read(
                digest("v1")
            )
            assert workspace.steps()[-1].outcome == "finished"
        if project.read(path) == "v1":
            workspace.undo(include_ambiguous=True)
        assert (project.read(path), project.read("person")) == ("v0", "new since the last scan")

    return Scenario(project, ["run", *flags, "--", "mv", "../next", path], check)


def capture(base):
    return _capture(base, "a", "--no-gate")


def gated_capture(base):
    """Only the gate has the file's earlier bytes."""
    return _capture(base, "node_modules/a")


def checkout(base):
    project = _project(base, {"a": "v0"})

    def check(workspace, acknowledged):
        leases = workspace.status().leases
        assert leases or not acknowledged
        lease = leases[0] if leases else workspace.files.checkout("a", owner="bob").detach()
        workspace.files.write("a", lease.lease, b"v1")
        assert workspace.files.restore("a", lease.lease).served_from == "primary"
        assert project.read("a") == "v0"

    return Scenario(project, ["file", "checkout", "a", "--owner", "ann", "--no-hold"], check)


def patch(base):
    project = _project(base, {"a": "v0", "d/b": "b"})
    old = project.snapshot()
    with project.open() as workspace:
        contents = {"a": b"v1", "d/b": None, "e/c": b"c"}
        name = workspace.resume_session("s").propose_files(contents).patch

    def check(workspace, acknowledged):
        if workspace.patches.get("s", name).status == "applied":
            assert project.snapshot().keys() == {"a", "e", "e/c"}
            assert (project.read("a"), project.read("e/c")) == ("v1", "c")
            workspace.patches.rollback("s", name)
        else:
            assert not acknowledged
        assert project.snapshot() == old

    return Scenario(project, ["patch", "apply", "s", name], check)


def _undo(project, new, words):
    old = project.snapshot()

    def check(workspace, acknowledged):
        committed = bool(project.events("transaction_committed"))
        assert project.snapshot() == (new if committed else old)
        assert committed or not (acknowledged and words[0] == "undo")
        assert workspace.undo().status == ("nothing" if committed else "complete")
        assert project.snapshot() == new

    return Scenario(project, words, check)


def undo(base, words=("undo", "--yes")):
    project = _project(base, FILES)
    new = project.snapshot() | {"merged": ("file", 0o644, numbered(line25="person").encode())}
    with project.open() as workspace, workspace.start_step("work"):
        project.sh(EVERY_KIND)
    project.write({"merged": numbered(line2="agent", line25="person")})
    return _undo(project, new, list(words))


def bulk_undo(base):
    """So many files are synced all at once."""
    files = {f"d/{n}": str(n) for n in range(26)}
    new = {"d": ("other", 0o40755)} | {n: ("file", 0o644, c.encode()) for n, c in files.items()}
    project = _after_a_step(base, files, "for f in d/*; do echo x >> $f; done")
    return _undo(project, new, ["undo", "--yes"])


def recovery(base):
    """The command is the next one after an undo that died with half its files in place."""
    scenario = undo(base, ["status"])
    project = scenario.project

    def die_midway():
        with project.open() as workspace:
            workspace.undo()

    assert run_with_fault(die_midway, 0, "kill", only="rename_exchange") == KILLED
    return scenario


def _sql(project, script, query="SELECT 1"):
    with closing(sqlite3.connect(project / "app.db")) as db:
        db.executescript(script)
        return db.execute(query).fetchall()


def repair(base):
    project = _project(base, {})
    _sql(
        project,
        "CREATE TABLE t (id INTEGER PRIMARY KEY, s, version);"
        "INSERT INTO t VALUES (1, 'on', 1), (2, 'on', 1)",
    )
    with project.open() as workspace:
        with workspace.start_step("work"):
            _sql(project, "UPDATE t SET s = 'off', version = 2")
        grant = workspace.approver().approve(workspace.propose_recovery().plan, "worker").grant

    def check(workspace, acknowledged):
        old, new = [("off", 2)] * 2, [("on", 3)] * 2
        assert _sql(project, "", "SELECT s, version FROM t") in (
            [new] if acknowledged else [old, new]
        )
        receipt = workspace.executor("worker").run(grant)
        assert (receipt.status, receipt.parts[0].repaired) == ("complete", 2)
        assert receipt.replayed or not acknowledged
        assert _sql(project, "", "SELECT s, version FROM t") == new

    return Scenario(project, ["recovery", "run", grant, "--principal", "worker"], check)


def prune(base):
    project = _after_a_step(base, {"a": "a0", "b": "b0", "c": "c0"}, "printf a1 > a; rm b")

    def check(workspace, acknowledged):
        assert workspace.read(digest("a1")) and workspace.read(digest("c0"))
        assert not (acknowledged and any(project.object(old).exists() for old in ("a0", "b0")))
        results = {result.path: result for result in workspace.undo().paths}
        for path in "ab":
            assert (
                project.read(path) == f"{path}0"
                if results[path].done
                else "pruned" in results[path].reason
            )

    return Scenario(project, ["vault", "prune", "--older-than", "0", "--yes"], check)


SCENARIOS = [capture, gated_capture, checkout, patch, undo, bulk_undo, recovery, repair, prune]
