import os
import subprocess
import sys

import pytest

import ambervault
from tests.harness import AMBER, digest, numbered, snapshot, wait_until
from tests.terminal import Terminal

TWO_FILES = "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-a0\n+a1\n--- a/b\n+++ b/b\n@@ -1 +1 @@\n-b0\n+b1\n"


@pytest.fixture
def session(project):
    project.write({"a": "a0\n", "b": "b0\n"})
    project.amber("session", "start", "s", "--intent", "the task", "--owner", "bot")
    return project


def applied(project, *words, input):
    patch = project.propose(*words, input=input)
    project.patch("apply", patch)
    return patch


def test_a_patch_is_proposed_applied_and_rolled_back_across_processes(session):
    (session / "a").chmod(0o755)
    before = session.snapshot()
    patch = session.propose("a", input="a1\n")
    assert session.snapshot() == before

    done = session.patch("apply", patch)
    assert session.snapshot()["a"] == ("file", 0o755, b"a1\n")
    assert session.events()[done["transaction"] - 1]["event"] == "transaction_committed"
    assert session.patch("apply", patch, status=4)["error"] == "patch_closed"

    session.patch("rollback", patch, "--yes")
    assert session.snapshot() == before
    assert session.json("patch", "list", "s")["patches"][0]["status"] == "rolled_back"
    assert session.patch("apply", patch, status=4)["error"] == "patch_closed"
    session.redo()
    assert session.patch("show", patch)["status"] == "applied"
    session.amber("audit", "verify")


def test_a_git_diff_of_many_files_gives_what_git_has(session):
    session.write(
        {"old name": numbered(), "d/gone": "g\n", "f": "f\n", "é\t": "x\n", "dir/x": "x\n"}
    )
    session.write({"one": numbered(40).upper(), "two": numbered(50).title(), "empty": ""})
    session.sh("ln -s a link; ln -s a retarget")
    session.commit_all()
    before = session.snapshot(skip=[".git"])
    diff = session.sh(
        """cp -a . ../copy; cd ../copy
        mv 'old name' 'new name'; echo more >> 'new name'; rm -r d f link dir empty; chmod +x a
        mkdir -p f/deep; printf unended > f/deep/n; echo y > é*; echo now a file > link
        ln -sfn b retarget; echo z > dir; mv one t; mv two one; mv t two; touch blank; cp b c
        git add -A; git diff --cached -B -M -C"""
    )

    patch = applied(session, "--diff", input=diff + "\n")

    assert session.snapshot(skip=[".git"]) == snapshot(session.base / "copy", skip=[".git"])
    session.patch("rollback", patch, "--yes")
    assert session.snapshot(skip=[".git"]) == before


@pytest.mark.parametrize(
    "command",
    [
        "cd ..; diff -ruN project copy",
        "git -C ../copy diff --cached --no-prefix",
        "git -C ../copy -c diff.mnemonicPrefix=true diff --cached -U0",
        "cd ../copy; git commit -qm 'subject\n\n- a point'; git format-patch -1 --stdout",
        "cd ../copy; git commit -qm subject; git show",
        "cd ../copy; git commit -qm 1; cp src/x c; git mv src/new n; git add -A; git commit -qm 2;"
        " git format-patch -2 -C -C --stdout",
    ],
)
def test_each_way_of_making_a_diff_is_read(session, command):
    session.write({"src/x": numbered(), "gone": "-- a\n"})
    session.sh(
        """cp -a . ../copy; cd ../copy; git init -q; git add -A; git commit -qm x
        sed -i '2d; 20a new' src/x; rm gone; echo '++ b' > src/new; git add -A"""
    )
    diff = session.sh(command.replace("-ruN", "-ruN -x .git") + " || true")

    applied(session, "--diff", input=diff + "\n")

    assert session.snapshot() == snapshot(session.base / "copy", skip=[".git"])


def test_a_stale_base_refuses_the_whole_patch(session):
    patch = session.propose("--diff", input=TWO_FILES)
    session.write({"b": "mine\n"})

    assert session.patch("apply", patch, status=4)["error"] == "stale_base"
    assert (session.read("a"), session.read("b")) == ("a0\n", "mine\n")
    assert session.propose("--diff", input=TWO_FILES, status=4)["error"] == "stale_base"
    stale = session.propose("b", "--base", digest("b0\n"), input="x", status=4)
    assert stale["error"] == "stale_base"


def test_two_patches_may_need_the_same_new_folder(session):
    first, second = (session.propose(f"new/deep/{name}", input=name) for name in "xy")
    session.patch("apply", first)
    session.patch("apply", second)

    session.patch("rollback", first, "--yes")

    assert session.snapshot().keys() == {"a", "b", "new", "new/deep", "new/deep/y"}


def test_a_rollback_is_refused_whole_if_a_file_has_changed_and_the_log_says_so(session):
    session.write({"a": "a0\n" + numbered()})
    patch = applied(session, "--diff", input=TWO_FILES)
    session.sh("echo mine >> a")
    before = session.snapshot()

    assert session.patch("rollback", patch, "--yes", status=4)["error"] == "changed_since"

    assert session.snapshot() == before
    assert "rollback refused" in session.text("log", "s")
    assert session.json("log", "s")["refusals"][0]["patch"] == patch
    assert "rollback refused" in session.text("audit", "s")
    session.undo("s")
    assert session.read("a") == "a0\n" + numbered() + "mine\n"
    assert session.patch("show", patch)["status"] == "rolled_back"


def test_a_confirmation_holds_only_for_the_patch_and_state_that_were_previewed(session):
    first, second = applied(session, "a", input="a1"), applied(session, "b", input="b1")
    token = session.patch("rollback", first, status=4)["confirmation"]

    assert session.patch("rollback", second, "--confirm", token, status=4)["error"] == "stale_plan"
    session.patch("rollback", applied(session, "a", input="a2"), "--yes")
    assert session.patch("rollback", first, "--confirm", token, status=4)["error"] == "stale_plan"
    token = session.patch("rollback", first, "--dry-run")["confirmation"]
    session.patch("rollback", first, "--confirm", token)
    assert (session.read("a"), session.read("b")) == ("a0\n", "b1")


@pytest.mark.parametrize("edit", [False, True])
def test_a_rollback_asks_on_a_terminal(session, edit):
    terminal = Terminal(
        session, [*AMBER, "patch", "rollback", "s", applied(session, "a", input="a1")]
    )
    terminal.expect("[y/N]")
    if edit:
        session.write({"a": "mine"})
    terminal.type("y\n")

    assert (terminal.finish(), session.read("a")) == ((4, "mine") if edit else (0, "a0\n"))


def test_a_passing_check_is_kept_as_evidence_with_its_side_effects(session):
    session.env["API_TOKEN"] = "hidden-value"
    patch = session.propose("a", input="a1")

    session.patch("apply", patch, "--check", 'cat a; echo " $API_TOKEN"; touch cache')

    shown = session.patch("show", patch)
    assert (shown["status"], shown["check"]["passed"]) == ("applied", True)
    assert shown["check_output"] == "a1 [masked]\n"
    assert [file["path"] for file in session.json("diff", "--step", "2")["files"]] == ["cache"]


@pytest.mark.parametrize(("check", "status"), [("echo broken; exit 3", 3), ("sleep 60", None)])
def test_a_failing_check_rolls_the_patch_back(session, check, status):
    before = session.snapshot()
    patch = session.propose("--diff", input=TWO_FILES)

    error = session.patch("apply", patch, "--check", check, "--timeout", "1", status=1)

    assert (error["error"], session.snapshot()) == ("check_failed", before)
    shown = session.patch("show", patch)
    assert (shown["status"], shown["check"]["exit_status"]) == ("rolled_back", status)


def test_a_failed_check_never_overwrites_what_changed_meanwhile(session):
    patch = session.propose("a", input="a1")

    error = session.patch("apply", patch, "--check", "echo saved > a; false", status=1)

    assert (error["error"], session.read("a")) == ("check_failed_not_rolled_back", "saved\n")
    assert "failed check" in session.text("session", "review", "s")


def test_a_patch_whose_checker_is_killed_is_rolled_back(session):
    patch = session.propose("a", input="a1")
    wait = "touch ../started; while [ ! -e ../done ]; do sleep 0.01; done"
    process = session.start("patch", "apply", "s", patch, "--check", wait)
    wait_until((session.base / "started").exists)
    assert session.patch("show", patch)["status"] == "checking"
    process.kill()
    process.wait()
    (session.base / "done").touch()

    assert session.patch("show", patch)["status"] == "rolled_back"
    assert session.read("a") == "a0\n"


@pytest.mark.parametrize(
    ("path", "status", "code"),
    [
        ("d", 4, "is_a_folder"),
        ("a/x", 4, "stale_base"),
        ("node_modules/m", 4, "not_captured"),
        ("n" * 256, 2, "bad_path"),
        ("new/", 2, "bad_path"),
    ],
)
def test_a_path_that_cannot_be_patched_is_refused_at_once(session, path, status, code):
    session.write({"d/x": "x", "node_modules/m": "m"})

    assert session.propose(path, input="x", status=status)["error"] == code


def test_binary_content_and_deletions_go_through_the_api(session):
    content = bytes(range(256)) * 16
    with session.open() as workspace:
        agent = workspace.resume_session("s")
        patch = agent.apply(agent.propose_files({"img/x.png": content, "b": None}))
        assert [(d.path, d.form) for d in workspace.patches.diff("s", patch.patch)] == [
            ("b", "text"),
            ("img/x.png", "binary"),
        ]
        with pytest.raises(ambervault.CheckFailedError):
            agent.apply(agent.propose("a", b"x"), check=["false"])

    assert (session / "img/x.png").read_bytes() == content
    assert session.snapshot().keys() == {"a", "img", "img/x.png"}


def test_a_new_file_follows_the_umask(session):
    patch = session.json("patch", "propose", "s", "new", preexec_fn=lambda: os.umask(0o077))[
        "patch"
    ]
    session.patch("apply", patch)

    assert session.snapshot()["new"] == ("file", 0o600, b"")


COUNT_UP = """
import hashlib, pathlib, sys, ambervault
with ambervault.open_workspace() as workspace:
    session, done = workspace.start_session(sys.argv[1]), 0
    while done < 10:
        seen = pathlib.Path("counter").read_bytes()
        base = hashlib.sha256(seen).hexdigest()
        try:
            session.apply(session.propose("counter", b"%d" % (int(seen) + 1), base=base))
            done += 1
        except ambervault.RefusedError as error:
            assert error.code == "stale_base", error
"""


def test_eight_processes_at_once_leave_one_chain_and_lose_no_update(project):
    project.write({"counter": "0"})
    workers = [
        subprocess.Popen(
            [sys.executable, "-c", COUNT_UP, f"w{n % 4}"], cwd=project.root, env=project.env
        )
        for n in range(8)
    ]

    assert [worker.wait() for worker in workers] == [0] * 8
    assert project.read("counter") == "80"
    history = [entry["change"] for entry in project.json("log", "--path", "counter")["changes"]]
    assert [change["after"]["sha256"] for change in history] == [
        digest(str(n)) for n in range(1, 81)
    ]
    project.amber("audit", "verify")
