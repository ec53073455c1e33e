"""Someone writes between the plan and the write."""

import pytest

from ambervault import RefusedError
from ambervault.govern.writer import Writer
from tests.harness import digest, reasons


@pytest.fixture
def workspace(project):
    project.write({"edited": "v0", "deleted": "v0", "other": "v0"})
    with project.open() as workspace:
        with workspace.start_step("work"):
            project.sh("printf v1 | tee edited other > added; rm deleted; mkdir folder")
        yield workspace


@pytest.mark.parametrize("path", ["edited", "deleted", "added", "folder/new"])
def test_a_save_just_before_the_write_is_kept(project, workspace, monkeypatch, path):
    run = Writer.run

    def save_then_run(writer):
        monkeypatch.undo()
        project.write({path: "saved just now"})
        run(writer)

    monkeypatch.setattr(Writer, "run", save_then_run)

    result = workspace.undo()

    assert [entry.path for entry in result.paths if not entry.done] == [path.split("/")[0]]
    assert (project.read(path), project.read("other")) == ("saved just now", "v0")
    assert not [name for name in project.snapshot() if ".amber" in name]
    if path in ("edited", "added"):
        assert workspace.read(digest("saved just now"))
    workspace.verify()


def test_a_file_that_is_open_for_writing_is_a_conflict(project, workspace):
    with open(project / "edited", "a") as writing, open(project / "other"):
        report = project.undo(status=3)
        writing.write(" and more")

    assert reasons(report)["edited"] == "it is open for writing"
    assert (project.read("edited"), project.read("other")) == ("v1 and more", "v0")


def test_a_file_opened_just_before_the_write_is_put_back(project, workspace, monkeypatch):
    run, handles = Writer.run, []

    def open_then_run(writer):
        monkeypatch.undo()
        handles.append(open(project / "edited", "a"))  # noqa: SIM115
        run(writer)

    monkeypatch.setattr(Writer, "run", open_then_run)

    assert workspace.undo().status == "partial"
    with handles[0] as writing:
        writing.write(" and more")
    assert project.read("edited") == "v1 and more"


def test_a_plan_that_is_no_longer_true_is_refused(project, workspace):
    plan = workspace.plan_undo()
    project.write({"edited": "since the preview"})
    before = project.snapshot()

    with pytest.raises(RefusedError, match="since the preview"):
        workspace.apply(plan)
    assert project.snapshot() == before


def test_a_plan_keeps_its_session_when_another_has_run_since(project, workspace):
    plan = workspace.plan_undo(step="last")
    project.agent("echo later > later")

    assert workspace.apply(plan).status == "complete"
    assert project.snapshot().keys() == {"edited", "deleted", "other", "later"}


def test_a_folder_that_cannot_be_written_is_a_conflict(project):
    project.write({"locked/a": "v0", "b": "v0"})
    project.agent("printf v1 | tee locked/a > b")
    (project / "locked").chmod(0o555)

    assert reasons(project.undo(status=3)) == {"b": "", "locked/a": "its folder is not writable"}


def test_many_processes_at_once_leave_one_chain(project):
    runs = [project.start("run", "--", "sh", "-c", f"echo {n} > f{n}") for n in range(8)]

    assert [run.wait() for run in runs] == [0] * 8
    project.amber("audit", "verify")
    changed = [entry["change"]["path"] for entry in project.json("log", "--path", ".")["changes"]]
    assert sorted(changed) == [f"f{n}" for n in range(8)]
