import pytest

from tests.harness import AMBER, digest, numbered, results
from tests.terminal import Terminal


@pytest.fixture
def steps(project):
    project.gate = False
    project.write({"a": numbered(), "d/x": "x", "d/y": "y"})
    project.agent("sed -i '2s/.*/one/' a", "work")
    project.agent("sed -i '15s/.*/two/' a; rm -r d", "work")
    project.agent("sed -i '28s/.*/three/' a", "work")
    return project


@pytest.mark.parametrize(
    ("flags", "left"),
    [
        (["--step", "2"], {"line2": "one", "line28": "three"}),
        (["--step", "last"], {"line2": "one", "line15": "two"}),
        (["--from-step", "2"], {"line2": "one"}),
    ],
)
def test_by_step_and_range(steps, flags, left):
    steps.undo("wo", *flags)
    assert steps.read("a") == numbered(**left)
    steps.undo()
    assert steps.read("a") == numbered()


def test_by_path_with_the_folders_that_it_needs(steps):
    assert results(steps.undo("--path", "d/x")) == {"d": "restored", "d/x": "restored"}
    assert results(steps.undo()) == {"a": "restored", "d/y": "restored"}


def test_without_a_terminal_it_previews_and_refuses(steps):
    before = steps.snapshot()

    assert steps.text("undo", "--step", "2", status=4) == (
        """To undo work (sh -ec 'sed -i '"'"'28s/.*/three/'"'"' a'):\n"""
        "  merge    a\n  restore  d\n  restore  d/x\n  restore  d/y\n"
        "Inferred: 4 paths changed while the command ran, and count as its work.\n"
    )
    assert steps.json("undo", status=4)["applied"] is False
    assert steps.json("undo", "--dry-run", "--yes")["applied"] is False
    assert steps.snapshot() == before


@pytest.mark.parametrize(("answer", "status"), [("y\n", 0), ("\n", 4), ("\x04", 4)])
def test_on_a_terminal_it_asks(steps, answer, status):
    terminal = Terminal(steps, [*AMBER, "undo"])
    terminal.expect("[y/N]")
    terminal.type(answer)

    assert terminal.finish() == status
    assert (steps / "d").exists() == (status == 0)


def test_an_answer_to_a_preview_that_has_gone_stale_is_refused(steps):
    terminal = Terminal(steps, [*AMBER, "undo"])
    terminal.expect("[y/N]")
    steps.sh("echo mine >> a")
    terminal.type("y\n")

    assert terminal.finish() == 4
    assert not (steps / "d").exists()


def test_a_bare_undo_asks_which_of_two_overlapping_sessions(project):
    project.agent("echo 1 > a", "one")
    project.agent("echo 2 > b", "two")
    project.agent("echo 3 > c", "one")
    terminal = Terminal(project, [*AMBER, "undo", "--yes"])
    terminal.expect("Which one")
    terminal.type("two\n")

    assert terminal.finish() == 0
    assert project.snapshot().keys() == {"a", "c"}


def test_overwrite_archives_the_later_edit_and_redo_brings_it_back(steps):
    steps.write({"a": "mine"})

    assert results(steps.undo("--overwrite", "a"))["a"] == "restored"
    assert (steps.read("a"), steps.text("cat", digest("mine"))) == (numbered(), "mine")
    steps.redo()
    assert steps.read("a") == "mine"


def test_atomic_does_nothing_unless_it_can_do_all(steps):
    steps.write({"a": "mine"})

    report = steps.undo("--atomic", status=3)

    assert results(report) == {"a": "conflict", "d": "skipped", "d/x": "skipped", "d/y": "skipped"}
    assert steps.snapshot().keys() == {"a"}


def test_a_binary_file_edited_since_is_a_conflict(project):
    project.write({"a": "\0" + numbered()})
    project.agent("sed -i '2s/.*/agent/' a")
    project.sh("sed -i '25s/.*/person/' a")

    assert results(project.undo(status=3)) == {"a": "conflict"}


def test_redo_goes_back_through_the_undos_and_keeps_later_edits(steps):
    first = steps.undo("--step", "3")["undo"]
    steps.undo("--step", "1")
    steps.sh("sed -i '8s/.*/person/' a")

    steps.redo()
    assert steps.read("a") == numbered(line2="one", line8="person", line15="two")
    assert steps.redo()["session"] == first
    assert steps.redo()["status"] == "nothing"
    steps.undo()
    assert steps.read("a") == numbered(line8="person")


def test_in_a_long_preview_a_folder_stands_for_its_contents(project):
    project.gate = False
    project.write({f"docs/{n // 10}/{n}": "x" for n in range(50)})
    project.agent("rm -r docs")

    assert "  restore  docs  with 55 paths in it\nInferred" in project.text("undo", "-n")
