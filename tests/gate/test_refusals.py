"""What the gate refuses, and what the sandbox makes impossible."""

import os
import subprocess
import sys

import pytest

from tests.harness import AMBER

DENY = '[[rule]]\neffect = "deny"\npaths = ["secrets/**"]\nreason = "hands off"\n'


def denied(project):
    return {
        d["subject"]: d["rule"] for d in project.events("policy_decided") if d["effect"] == "deny"
    }


@pytest.mark.parametrize(
    "script",
    [
        'rm -rf "$AMBER_VAULT"',
        'rm -rf "$AMBER_HOME"',
        'mv "$AMBER_VAULT" ~/elsewhere',
        'for f in "$AMBER_VAULT"/workspaces/*/amber.jsonl; do echo x >> $f; done',
        'ln "$AMBER_VAULT"/workspaces/*/amber.jsonl mine',
        'ln -s "$AMBER_VAULT" v; chmod 0 v/objects',
    ],
)
def test_the_tiers_are_refused(project, script):
    project.write({"a": "a"})
    done = project.amber("run", "--", "sh", "-c", f"({script}) || exit 9", status=9)

    assert b"Ambervault's own" in done.stderr
    assert set(denied(project).values()) == {"built-in"}
    project.amber("audit", "verify")


@pytest.mark.parametrize(
    "script",
    ["echo x > secrets/k", "rm secrets/k", "mv secrets s", "ln secrets/k l", "mv a secrets/k"],
)
def test_a_path_that_policy_denies_is_refused(project, script):
    project.write({"secrets/k": "key", "a": "a"})
    project.policy(DENY)
    before = project.snapshot()

    assert project.agent(f"({script}) || exit 9", status=9)["refused"] == 1
    assert project.snapshot() == before
    assert denied(project) == {"secrets/k": "rule 1"}
    assert project.json("report")["violations"][0]["stopped"]


def test_a_lease_and_a_freeze_take_effect_on_a_running_command(project):
    project.write({"a": "a"})
    with project.duet() as agent:
        held = project.checkout("a", owner="ann")
        assert agent("(echo x > a)")
        project.file("release", held)
        assert not agent("echo y > a")
        project.amber("session", "freeze", "s")
        assert agent("touch b") and agent("touch ../scratch") and not agent("echo > /dev/null")
        project.amber("session", "unfreeze", "s")
        assert not agent("touch c")

    assert denied(project) == {
        "a": "lease",
        "b": "authority",
        f"{project.base}/scratch": "authority",
    }
    assert project.known("s") == {"a": "traced", "c": "traced"}


def test_ambervaults_own_commands_work_under_the_gate(project):
    amber = " ".join(AMBER)
    project.agent(
        f"echo new | {amber} patch propose s a; {amber} patch apply s $({amber} patch list s --json"
        f""" | grep -o '"p[0-9][0-9]*"' | head -1 | tr -d '"'); {amber} diff s; touch b""",
        session="s",
    )

    assert denied(project) == {}
    assert project.known("s") == {"a": "gated", "b": "traced"}


@pytest.fixture(params=["namespace", "landlock"])
def confined(project, request):
    """Run a script confined. Without user namespaces, Landlock has to serve."""
    off = 'echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"'
    prefix = ["unshare", "-Ur", "sh", "-ec", off, "-"] if request.param == "landlock" else []

    def run(script, *flags):
        command = [*prefix, *AMBER, "run", "--confine", *flags, "--", "sh", "-ec", script]
        status = subprocess.run(command, cwd=project.root, env=project.env).returncode
        assert project.events("step_started")[-1]["protection"]["sandbox"] == request.param
        return status

    return run


@pytest.mark.parametrize("flags", [[], ["--no-gate"]])
def test_a_confined_command_writes_only_where_it_may(project, confined, flags):
    project.write({"../user/precious": "p", "../user/out/old": "o", "../user/.cache/x": ""})
    project.policy('writable = ["~/out"]')
    claim_pass = "import os\ntry: os.truncate('/dev/null/ambervault', 1)\nexcept OSError: pass"
    posing = f"{sys.executable} -c \"{claim_pass}\nopen('$AMBER_VAULT/x', 'w')\""

    assert confined("echo 1 > a; mv a b; echo 2 > ~/out/new; echo 3 > ~/.cache/y", *flags) == 0
    for script in ("rm ~/precious", "echo > ~/precious", "touch ~/new", "mv ~/precious .", posing):
        assert confined(script, *flags) != 0
    assert confined("mount -o remount,rw,bind ~ || umount -l ~; rm ~/precious", *flags) != 0
    assert (project.base / "user/precious").read_text() == "p"
    assert not (project.vault / "x").exists()


def test_with_no_sandbox_nothing_runs(project):
    without = (
        "import sys; from ambervault.system import libc; libc.LINUX = False;"
        "from ambervault.cli.main import main; main()"
    )
    command = [sys.executable, "-c", without, "run", "--confine", "--", "touch", "a"]
    done = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True)

    assert (done.returncode, os.listdir(project.root)) == (125, [])
    assert b"No kernel sandbox" in done.stderr


def test_status_and_doctor_say_what_is_in_force(project):
    with project.duet("s", "--confine"):
        assert "(gate, confined by namespace)" in project.text("status")
    checks = {found["check"]: found["ok"] for found in project.json("doctor")["findings"]}

    assert checks["gate"] and checks["sandbox"]
    assert b"by scanning alone" in project.amber("run", "--no-gate", "--", "true").stderr
