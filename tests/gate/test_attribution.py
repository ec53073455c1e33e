"""Who wrote each file, when a person or another agent writes at the same time."""

import json
import os
import random
import subprocess
import sys
import time

import pytest

from tests.harness import AMBER, numbered, results, wait_until

AGENT_EDITS = [
    "sed -i '2s/.*/agent/' a",
    "sed '2s/.*/agent/' a > ../t; cat ../t > a",
    "sed '2s/.*/agent/' a > ../t; mv ../t a",
    "sed '2s/.*/agent/' a > ../t; exec 3> /proc/self/cwd/a; cat ../t > /dev/fd/3; exec 3>&-",
    "ln -s a ../project/l; sed '2s/.*/agent/' a > ../t; cat ../t > l; rm l",
]


def in_place(project, **edits):
    lines = project.read("a").splitlines()
    for name, text in edits.items():
        lines[int(name[4:]) - 1] = text
    project.write({"a": "\n".join(lines) + "\n"})
    time.sleep(0.05)


@pytest.mark.parametrize("edit", AGENT_EDITS)
def test_a_persons_saves_to_the_same_file_survive_the_undo(project, edit):
    project.write({"a": numbered(), "b": "b"})
    with project.duet() as agent:
        in_place(project, line10="before")
        agent(edit)
        project.sh("sed -i '20s/.*/between/' a; echo mine > b; echo new > c")
        agent("sed -i '15s/.*/agent/' a")
        in_place(project, line25="after")

    assert project.known() == {"a": "traced"}
    report = project.undo()

    assert (report["status"], results(report), report["ungated"]) == (
        "complete",
        {"a": "merged"},
        3,
    )
    assert project.read("a") == numbered(line10="before", line20="between", line25="after")
    assert (project.read("b"), project.read("c")) == ("mine\n", "new\n")
    project.amber("audit", "verify")


def test_what_a_person_made_and_the_agent_deleted_within_one_step_comes_back(project):
    with project.duet() as agent:
        project.write({"notes/today": "never scanned"})
        agent("rm -r notes")

    project.undo()

    assert project.read("notes/today") == "never scanned"


@pytest.mark.parametrize(
    "failing", ["set -C; echo x > a; set +C", "mkdir a", "mv nothing a", "rmdir a", "ln -s x a"]
)
def test_a_call_that_failed_claims_nothing(project, failing):
    project.write({"a": "a"})
    with project.duet() as agent:
        agent(f"({failing}) 2>/dev/null")
        project.write({"a": "person"})

    assert project.known() == {}


def test_a_call_that_fails_for_want_of_permission_claims_nothing(project):
    project.write({"a": "a"})
    (project / "a").chmod(0o444)
    with project.duet() as agent:
        assert agent("(echo x > a) 2>/dev/null")
        project.sh("chmod 644 a; echo person > a")

    assert project.known() == {}


def test_a_persons_write_to_a_file_that_the_agent_holds_open_is_not_the_agents(project):
    project.write({"shared": "", "own": ""})
    with project.duet() as agent:
        agent("exec 3>> shared 4>> own; echo agent >&3; echo agent >&4")
        project.sh("echo person >> shared")
        agent("echo again >&3; echo again >&4")

    assert project.known() == {"shared": "ambiguous", "own": "traced"}


def test_two_agents_are_told_apart(project):
    project.write({"a": numbered()})
    with project.duet("one") as one, project.duet("two") as two:
        one("sed -i '2s/.*/one/' a; echo 1 > first")
        two("sed -i '15s/.*/two/' a; echo 2 > second")
        one("sed -i '28s/.*/one/' a")

    assert project.known("one") == {"a": "traced", "first": "traced"}
    project.undo("one")

    assert project.read("a") == numbered(line15="two")
    assert sorted(os.listdir(project.root)) == ["a", "second"]


def test_a_renamed_folder_is_traced_whole_and_a_persons_rename_is_not(project):
    project.write({"d/e/f": "f", "mine/x": "x"})
    with project.duet() as agent:
        agent("echo 1 >> d/e/f; mv d n; echo 2 >> n/e/f; echo y >> mine/x")
        project.sh("mv mine moved")

    assert set(project.known().values()) == {"traced"}
    assert results(project.undo(status=3))["mine/x"] == "conflict"
    assert (project.read("d/e/f"), project.read("moved/x")) == ("f", "x" + "y\n")
    assert not (project / "n").exists()


def test_an_inherited_descriptor_and_a_hard_link_are_traced(project):
    project.write({"a": "a"})
    os.link(project / "a", project / "twin")
    with open(project / "out", "w") as out:
        project.start("run", "--", "sh", "-c", "echo hi; echo more >> a", stdout=out).wait()

    assert project.known() == dict.fromkeys(["a", "out", "twin"], "traced")


def test_a_write_from_another_mount_namespace_is_traced(project):
    project.write({"d/a": "a"})
    (project.base / "view").mkdir()
    inner = "mount --bind . ../view && echo x >> ../view/d/a"
    project.agent(f"unshare --user --map-root-user --mount sh -c '{inner}'")

    assert project.known() == {"d/a": "traced"}


def test_a_process_that_cannot_be_read_makes_unclaimed_changes_ambiguous(project):
    hidden = "import ctypes; ctypes.CDLL(None).prctl(4, 0); open('hidden', 'w')"
    command = ["run", "--", "sh", "-c", f'touch seen; {sys.executable} -c "{hidden}"']
    no_tracing = ["setpriv", "--bounding-set=-sys_ptrace"] if os.geteuid() == 0 else []
    amber = [*no_tracing, sys.executable, "-m", "ambervault", *command]
    subprocess.run(amber, cwd=project.root, env=project.env, check=True)

    assert project.known() == {"hidden": "ambiguous", "seen": "traced"}


def test_a_background_process_writes_for_its_session_after_the_run_has_returned(project):
    wait = f"while [ ! -e {project.base}/go ]; do sleep 0.01; done"
    project.agent(f"echo 1 > now; ({wait}; echo 2 > later; echo > /dev/null) > /dev/null 2>&1 &")
    project.write({"mine": "person", "../go": ""})
    wait_until(lambda: not os.listdir(project.ledger.with_name("gates")))

    assert project.known() == {"now": "traced", "later": "traced"}
    assert results(project.undo("--step", "1")) == {"now": "removed"}
    assert results(project.undo()) == {"later": "removed"}
    assert project.read("mine") == "person"


BURSTS = """
import os, shutil
for round in range(30):
    os.makedirs(f"d{round}/e")
    for n in range(20):
        with open("same", "a") as file: file.write("x")
        with open(f"d{round}/e/{n}.tmp", "w") as file:
            file.write("y"); file.flush(); os.rename(file.name, f"d{round}/e/{n}")
        os.chmod(f"d{round}/e/{n}", 0o600)
    os.rename(f"d{round}", f"m{round}")
    if round % 2: shutil.rmtree(f"m{round}")
"""


@pytest.fixture
def load():
    spinners = [subprocess.Popen([sys.executable, "-c", "while 1: pass"]) for _ in range(3)]
    yield
    for spinner in spinners:
        spinner.kill()
        spinner.wait()


def test_under_load_none_of_a_lone_agents_changes_is_ambiguous(project, load):
    project.write({"same": "", "../bursts.py": BURSTS})
    before = project.snapshot()
    project.agent(
        f"{sys.executable} ../bursts.py; for n in 1 2 3 4; do (cp -r m0 c$n) & done; wait"
    )

    assert {event["attribution"] for event in project.events("changes_recorded")} == {"traced"}
    project.undo()
    assert project.snapshot() == before


def test_under_load_none_of_a_persons_writes_is_credited_to_the_agent(project, load):
    chance, names = random.Random(6), ["a", "b", "c"]
    project.write(dict.fromkeys(names, ""))
    ways = ["echo {0} >> {1}", "(cat {1}; echo {0}) > {1}.{0}; mv {1}.{0} {1}"]
    with project.duet() as agent:
        for number in range(int(os.environ.get("STRESS_WRITES", 120))):
            who = chance.choice(["agent", "person"])
            script = chance.choice(ways).format(f"{who}{number}", chance.choice(names))
            agent(script, pause=0) if who == "agent" else project.sh(script)
            time.sleep(0.02)

    with project.open() as workspace:
        traced = [found.change for found in workspace.changes() if found.attribution == "traced"]
        assert traced
        for change in (change for change in traced if change.path in names):
            before, after = (workspace.read(s.sha256) for s in (change.before, change.after))
            assert b"person" not in after.removeprefix(before)


def test_with_hooks_a_write_is_its_calls_and_a_leftover_process_is_the_sessions(project):
    project.write({"a": "a"})

    def hook(event, call):
        payload = {"session_id": "c", "hook_event_name": event, "tool_use_id": call}
        payload |= {"tool_name": "Bash", "tool_input": {"command": call}}
        return f"echo '{json.dumps(payload)}' | AMBER_AGENT=claude {' '.join(AMBER)} hook claude"

    server = "until [ -e ../go ]; do sleep 0.01; done; touch served"
    with project.duet() as agent:
        for line in (
            *(hook("PreToolUse", "one"), f"touch first; ({server}) &", hook("PostToolUse", "one")),
            *(hook("PreToolUse", "two"), hook("PermissionRequest", "two"), "touch second ../go"),
        ):
            agent(line)
        project.write({"a": "while the prompt was up"})
        wait_until((project / "served").exists)
        agent(hook("PostToolUse", "two"))

    with project.open() as workspace:
        made = {c.change.path: (c.attribution, c.steps[0].step) for c in workspace.changes("s")}
    assert made == {"first": ("traced", 2), "second": ("traced", 3), "served": ("traced", 0)}
    assert "a background process" in project.text("log", "--path", "served")


@pytest.mark.parametrize("move", ["mv d e", "mv d t; mv t e", "mv d ../t; mv ../t e"])
def test_a_persons_edit_in_a_folder_that_the_agent_renamed_stays(project, move):
    project.write({"d/deep/f": numbered()})
    with project.duet() as agent:
        agent(move)
        project.sh("echo person >> e/deep/f")

    project.undo()

    assert project.read("d/deep/f") == numbered() + "person\n"


def test_a_persons_write_through_another_name_stays(project):
    project.write({"a": numbered()})
    project.sh("ln a ../other")
    with project.duet() as agent:
        agent("sed '2s/.*/agent/' a > ../t; cat ../t > a")
        project.sh("echo person >> ../other")

    project.undo()

    assert project.read("a") == numbered() + "person\n"


@pytest.mark.parametrize(
    "act", ["mv log log.1", ": > log", "chmod 600 log", "exec 3> ../x; mv ../x x"]
)
def test_a_file_that_is_held_open_across_a_scan_stays_traced(project, act):
    with project.duet() as agent:
        agent("exec 3>> log; echo 1 >&3")
        project.amber("diff")
        agent(act)
        agent("echo 2 >&3")

    assert {event["attribution"] for event in project.events("changes_recorded")} == {"traced"}
