import pytest

from tests.harness import AMBER, snapshot
from tests.terminal import Terminal

POLICY = """
[[rule]]
effect = "deny"
paths = [".env"]
commands = ["rm"]
reason = "not that"

[[rule]]
effect = "ask"
paths = ["deploy/"]
commands = ["touch"]
"""


@pytest.fixture
def governed(project):
    project.write({"a": "a0", ".env": "A=1"})
    project.policy(POLICY)
    project.amber("session", "start", "s")
    return project


def test_a_denied_write_is_refused_and_explained(governed):
    error = governed.propose(".env", input="A=2", status=4)

    (decision,) = governed.events("policy_decided")
    assert error["error"] == "policy_denied" and decision["decision"] in error["hint"]
    explained = governed.json("policy", "explain", decision["decision"])
    assert (explained["rule"], explained["reason"]) == ("rule 1", "not that")
    assert explained["policy"] == governed.events("policy_changed")[0]["seq"]
    assert "not that" in governed.text("policy", "explain", decision["decision"])
    assert governed.json("policy", "explain", "d1", status=1)["error"] == "unknown_decision"


def test_a_held_patch_is_applied_only_once_approved(governed):
    patch = governed.propose("deploy/x", input="x")
    assert governed.patch("apply", patch, status=4)["error"] == "approval_required"
    governed.amber("policy", "set", "default")
    assert governed.patch("apply", patch, status=4)["error"] == "approval_required"

    governed.patch("approve", patch)
    done = governed.patch("apply", patch)

    assert governed.json("policy", "explain", done["decision"])["approved_by"]
    assert governed.read("deploy/x") == "x"


def test_an_approval_does_not_outlive_a_denial(governed):
    patch = governed.propose("deploy/x", input="x")
    governed.patch("approve", patch)
    governed.amber("policy", "set", "read-only")

    assert governed.patch("apply", patch, status=4)["error"] == "policy_denied"


ESCAPES = [
    "../outside/x",
    "d/../../outside/x",
    "out/x",
    "out/new",
    "file",
    "dangling",
    "out/../x",
    "~/x",
]


@pytest.mark.parametrize("path", [*ESCAPES, "ABSOLUTE"])
def test_no_spelling_or_link_leads_out_of_the_workspace(project, path):
    project.write({"d/y": "y", "../outside/x": "x\n"})
    project.sh("ln -s ../outside out; ln -s ../outside/x file; ln -s ../outside/none dangling")
    project.policy('[[rule]]\neffect = "allow"\npaths = ["**"]')
    project.amber("session", "start", "s")
    path = path.replace("ABSOLUTE", str(project.base / "outside/x"))
    before = snapshot(project.base / "outside"), project.snapshot()

    diff = f"--- {path}\n+++ {path}\n@@ -1 +1 @@\n-x\n+y\n"
    assert project.propose("--diff", input=diff, status=4)["error"] == "policy_denied"
    if path != "~/x":  # on a command line, that is the shell's to expand
        assert project.propose(path, input="y", status=4)["error"] == "policy_denied"
    assert (snapshot(project.base / "outside"), project.snapshot()) == before
    assert project.json("report", "s")["violations"][0]["stopped"] is True


def test_a_link_made_after_the_proposal_or_by_it_is_not_followed(project):
    project.write({"d/x": "x", "../outside/x": "x"})
    project.amber("session", "start", "s")
    patches = [project.propose(path, input="y") for path in ("d/x", "d/new")]
    project.sh("rm -r d; ln -s ../outside d")
    link = "diff --git a/l b/l\nnew file mode 120000\n--- /dev/null\n+++ b/l\n"
    link += "@@ -0,0 +1 @@\n+..\n\\ No newline\n"

    for patch in patches:
        project.patch("apply", patch, status=4)
    project.propose(
        "--diff", input=link + "--- /dev/null\n+++ b/l/x\n@@ -0,0 +1 @@\n+y\n", status=4
    )

    assert snapshot(project.base / "outside") == {"x": ("file", 0o644, b"x")}


def test_a_link_within_the_workspace_is_judged_by_where_it_leads(governed):
    governed.sh("ln -s .env innocent; ln -s a alias")

    assert governed.propose("innocent", input="x", status=4)["error"] == "policy_denied"
    governed.patch("apply", governed.propose("alias", input="a1"))
    assert governed.read("a") == "a1" and (governed / "alias").is_symlink()


def test_a_command_is_denied_or_held_before_it_runs(governed):
    assert governed.agent("echo x > b; rm a", status=125)["error"] == "policy_denied"
    assert governed.agent("touch b", status=125)["error"] == "approval_required"
    patch = governed.propose("a", input="a1")
    assert governed.patch("apply", patch, "--check", "rm a", status=4)["error"] == "policy_denied"
    assert governed.snapshot().keys() == {"a", ".env"} and governed.read("a") == "a0"

    governed.amber("run", "--yes", "--", "touch", "b")
    governed.amber("run", "--yes", "--", "rm", "b", status=125)
    terminal = Terminal(governed, [*AMBER, "run", "--", "touch", "c"])
    terminal.expect("Run it?")
    terminal.type("y\n")

    assert terminal.finish() == 0
    assert governed.json("diff")["files"][0]["attribution"] == "traced"
    assert len(governed.json("session", "review")["approvals"]) == 1


def test_what_a_command_does_to_a_denied_path_is_a_violation(governed):
    governed.gate = False
    governed.agent("echo B=2 >> .env; echo x > a", "s")

    (violation,) = governed.json("report", "s")["violations"]

    assert (violation["subject"], violation["stopped"]) == (".env", False)


def test_a_person_can_undo_under_any_profile(governed):
    governed.agent("echo x > a", "s")
    governed.amber("policy", "set", "read-only")
    governed.amber("run", "--", "cat", "a")

    assert governed.undo("s")["status"] == "complete"


def test_every_side_effect_names_its_decision(governed):
    governed.agent("echo x > a", "s")
    patch = governed.propose("b", input="b")
    governed.patch("apply", patch, "--check", "echo y > c")
    governed.patch("rollback", patch, "--yes")
    governed.undo("s")
    governed.redo()
    decisions = {event["decision"]: event for event in governed.events("policy_decided")}

    effects = governed.events("changes_recorded") + governed.events("transaction_committed")
    named = [name for event in effects for name in event.get("decisions") or [event["decision"]]]

    assert [decisions[name]["action"] for name in named] == [
        *("run", "run", "apply", "rollback", "undo", "redo")
    ]
    assert all(name == f"d{event['seq']}" for name, event in decisions.items())


def test_the_policy_is_kept_outside_the_workspace_and_survives_the_index(governed):
    shown = governed.text("policy", "show")
    governed.index.unlink()

    assert governed.text("policy", "show") == shown and 'reason = "not that"' in shown
    assert governed.snapshot().keys() == {"a", ".env"}
