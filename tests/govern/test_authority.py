import json
import shlex
import subprocess

import pytest

from tests.harness import AMBER, Project, wait_until


def amber_in(project):
    """Return a command line that reaches the project's vault from an empty environment."""
    tiers = [f"{name}={project.env[name]}" for name in ("AMBER_HOME", "AMBER_VAULT")]
    return shlex.join(["env", "-i", *tiers, *AMBER, "--json", "-C", str(project.root)])


@pytest.fixture
def history(project):
    project.amber("session", "start", "s")
    project.applied = project.propose("a", input="a")
    project.patch("apply", project.applied)
    project.held = project.propose(".git/hooks/x", input="x")
    project.agent("echo b > b", "other")
    project.undo("other")
    return project


@pytest.mark.parametrize(
    "words",
    [
        "undo s --yes",
        "redo --yes",
        "patch rollback s {applied} --yes",
        "patch approve s {held}",
        "policy set default",
        "session freeze other",
        "session unfreeze s",
        "session end other",
        "audit seal",
    ],
)
def test_an_agent_has_no_authority_even_with_a_cleared_environment(history, words):
    before = history.snapshot()
    script = f"{amber_in(history)} {words.format(applied=history.applied, held=history.held)}"

    done = history.amber("run", "--", "sh", "-c", script, status=4)

    assert json.loads(done.stdout)["error"] == "not_authorized"
    assert history.snapshot() == before
    if words != "audit seal":
        assert history.events("request_refused")[0]["code"] == "not_authorized"


def test_nor_has_a_daemon_that_outlives_its_step(history):
    answer, go = history.base / "answer", history.base / "go"
    later = f"while [ ! -e {go} ]; do sleep 0.01; done; {amber_in(history)} undo s -y > {answer}"
    history.agent(f"setsid sh -c {shlex.quote(later)} </dev/null >/dev/null 2>&1 &")
    go.touch()
    wait_until(lambda: answer.exists() and answer.read_text())

    assert json.loads(answer.read_text())["error"] == "not_authorized"


def test_nor_has_a_child_that_drops_its_mark(history):
    script = f"ulimit -S -x unlimited; {amber_in(history)} undo s -y"

    history.amber("run", "--", "bash", "-c", script, status=4)


def test_nor_has_it_in_another_workspace_of_the_vault(history):
    (history.base / "elsewhere").mkdir()

    history.amber(
        "-C", "../elsewhere", "run", "--", "sh", "-c", f"{amber_in(history)} undo s -y", status=4
    )


def test_an_agent_cannot_approve_its_own_command(project):
    project.policy('[[rule]]\neffect = "ask"\ncommands = ["touch"]')
    project.write({"script": f"{amber_in(project)} run --yes -- touch x"})

    project.amber("run", "--", "sh", "script", status=125)

    assert not (project / "x").exists()


def test_an_agent_can_propose_apply_and_preview(history):
    amber = amber_in(history)
    history.agent(
        f"""patch=$(echo new | {amber} patch propose $AMBER_SESSION c | cut -d'"' -f4)
        {amber} patch apply $AMBER_SESSION $patch; {amber} undo s --dry-run"""
    )

    (file,) = history.json("diff")["files"]
    assert (file["path"], file["attribution"]) == ("c", "gated")


def test_a_vault_of_its_own_is_not_bound_by_the_outer_session(history):
    scratch = Project(history.base / "scratch")
    amber = amber_in(scratch)

    history.agent(f"{amber} run -- touch x; {amber} undo -y")

    assert scratch.snapshot() == {}


def test_a_library_step_marks_its_children_and_not_its_host(history):
    undo = f"{amber_in(history)} undo s -y"
    with history.open() as workspace:
        with workspace.start_step("tool call"):
            assert subprocess.run(undo, shell=True, capture_output=True).returncode == 4
            workspace.patches.approve("s", history.held)

        assert subprocess.run(undo, shell=True, capture_output=True).returncode == 0


def test_freezing_refuses_steps_and_writes_and_lists_what_still_runs(history):
    history.gate = False
    ready = history.propose("c", input="c")
    answer, go = history.base / "answer", history.base / "go"
    dodge = (
        f"while [ ! -e {go} ]; do sleep 0.01; done; {amber_in(history)} run -- touch x > {answer}"
    )
    end = history.hold(f"setsid sh -c {shlex.quote(dodge)} dodger &", "s")

    frozen = history.json("session", "freeze", "s")
    go.touch()
    wait_until(lambda: answer.exists() and answer.read_text())
    end()

    assert any(process["command"].endswith("dodger") for process in frozen["processes"])
    assert json.loads(answer.read_text())["error"] == "session_frozen"
    assert history.agent("true", "s", status=125)["error"] == "session_frozen"
    assert history.propose("d", input="d", status=4)["error"] == "session_frozen"
    assert history.patch("apply", ready, status=4)["error"] == "session_frozen"
    history.agent("true", "other")
    assert history.undo("s")["status"] == "complete"
    assert history.json("session", "unfreeze", "s")["state"] == "open"
    history.patch("apply", ready)


def test_an_ended_session_takes_no_more_steps(history):
    history.amber("session", "end", "s")

    assert history.agent("true", "s", status=125)["error"] == "session_ended"
