from concurrent.futures import ThreadPoolExecutor

import pytest

import ambervault


def test_every_public_name_can_be_imported():
    assert all(getattr(ambervault, name).__name__.endswith(name) for name in ambervault.__all__)


def test_a_step_that_raises_is_recorded_as_failed(project):
    with project.open() as workspace:
        session = workspace.start_session("work", intent="try", owner="my-agent")
        with pytest.raises(ZeroDivisionError), session.step("divide") as step:
            project.write({"a": "half done"})
            raise ZeroDivisionError

        assert (step.info.outcome, step.info.changes) == ("failed", 1)
        assert workspace.session("work").owner == "my-agent"
        assert workspace.undo().paths == [ambervault.PathResult("a", "removed")]


def test_the_library_and_the_command_line_share_one_record(project):
    with project.open() as workspace:
        with workspace.start_step("first", session="work"):
            project.write({"a": "1"})
        project.agent("echo 2 > b", "work")
        project.index.unlink()

        assert [diff.path for diff in workspace.diff("work")] == ["a", "b"]


def test_overlapping_steps_of_one_session_are_undone_only_together(project):
    with project.open() as workspace:
        session = workspace.start_session()
        with session.step("outer"), session.step("inner"):
            project.write({"a": "whose?"})

        assert workspace.undo(step=2).status == "partial"
        assert workspace.undo().status == "complete"


def test_threads_may_share_a_workspace(project):
    with project.open() as workspace:
        session = workspace.start_session()

        def work(number):
            with session.step("write"):
                project.write({f"f{number}": "x"})

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(12)))

        assert [step.step for step in workspace.steps()] == list(range(1, 13))
        assert workspace.undo().status == "complete"
    assert project.snapshot() == {}


def test_a_folder_swapped_between_steps_is_not_taken_for_the_workspace(project):
    with project.open() as workspace:
        session = workspace.start_session()
        project.sh("cd ..; mv project old; mkdir project")

        with pytest.raises(ambervault.RefusedError, match="not the folder"), session.step("x"):
            pass


def test_a_damaged_record_raises_even_on_reading(project):
    project.agent("true")
    project.ledger.write_bytes(project.ledger.read_bytes()[:-1])

    with project.open() as workspace, pytest.raises(ambervault.IntegrityError):
        workspace.sessions()


def test_a_long_label_stays_out_of_the_line(project):
    with project.open() as workspace:
        with workspace.start_step("prompt " * 200_000):
            pass

        assert workspace.steps()[0].label == "prompt " * 200_000
    assert max(map(len, project.ledger.read_bytes().splitlines())) < 2000
