"""Bytes that the baseline skipped, or that lie outside, are saved just before they go."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import AMBER, numbered, results, snapshot, wait_until
from tests.servers import need


@pytest.fixture
def home(project):
    project.write({"../user/Documents/taxes/2026": "owed", "../user/.bashrc": numbered()})
    (project.base / "user/Documents/link").symlink_to("taxes")
    (project.base / "user/Documents/taxes").chmod(0o700)
    return project.base / "user"


@pytest.mark.parametrize(
    "script",
    [
        "echo broken > node_modules/p/index.js",
        "sed -i s/patched/broken/ node_modules/p/index.js node_modules/top",
        "rm -r node_modules",
        "mv node_modules/p node_modules/.old; rm -r node_modules/.old",
        "rm big",
        "truncate -s 1 big",
        "echo x | dd of=big conv=notrunc status=none",
        "rm data/1; echo new > data/new; chmod 600 data/2",
        "git clean -fdxq",
    ],
)
def test_what_the_baseline_skipped_comes_back(project, script):
    project.limit(file_bytes=2 << 20, ignored_folder_files=3)
    project.write({".gitignore": "node_modules\ndata\nbig\n"})
    project.commit_all()
    project.write({"node_modules/p/index.js": "patched", "node_modules/top": "patched"})
    project.write({"big": os.urandom(3 << 20)} | {f"data/{n}": str(n) for n in range(5)})
    before = project.snapshot()

    assert project.agent(script)["not_captured"] == 0
    after = project.snapshot()

    assert project.undo()["status"] == "complete"
    assert project.snapshot() == before
    project.redo()
    assert project.snapshot() == after
    assert len(project.json("status")["skipped"]) <= 3
    project.amber("audit", "verify")


def test_the_sessions_own_churn_in_a_rebuildable_folder_is_not_archived(project):
    project.write({"node_modules/old": "old"})
    project.agent(
        "mkdir node_modules/p; echo one > node_modules/p/i; echo two > node_modules/p/i;"
        f"mv node_modules/p node_modules/q; {sys.executable} -m venv --without-pip env"
    )

    assert not any(project.object(text).exists() for text in ("one\n", "two\n"))
    assert project.known() == {"env": "traced", "node_modules": "traced"}
    assert project.undo(status=3)["status"] == "partial"


def test_a_reinstall_over_two_steps_gives_back_the_patched_file(project):
    project.write({"node_modules/p/i": "patched"})
    project.agent("rm -r node_modules/p", session="s")
    project.agent("mkdir node_modules/p; echo fresh > node_modules/p/i", session="s")

    project.undo()

    assert project.read("node_modules/p/i") == "patched"


def test_a_write_that_cannot_be_saved_is_refused(project):
    project.write({"node_modules/big": b""})
    free = shutil.disk_usage(project.base).free
    os.truncate(project / "node_modules/big", free // 2)
    project.limit(free_bytes=free * 3 // 4)

    done = project.amber("run", "--", "rm", "node_modules/big", status=1)

    assert b"No space left" in done.stderr and b"free-space floor" in done.stderr
    assert (project / "node_modules/big").stat().st_size == free // 2


def test_writes_outside_are_listed_apart_and_undone(project, home):
    project.write({"a": "a"})
    before = snapshot(home)
    summary = project.agent(
        "rm -r ~/Documents; sed -i '2s/.*/agent/' ~/.bashrc; mkdir -p ~/n/e; mv a ~/n/e/a"
    )

    assert summary["outside"] == 8
    for listing in (
        project.text("diff"),
        project.text("diff", "--stat"),
        project.text("report"),
        project.text("undo", "--dry-run"),
    ):
        assert f"{home}/Documents/taxes/2026" in listing.partition("Outside the workspace")[2]
    assert "agent" not in project.text("diff"), "a patch must not write outside"
    assert results(project.undo("--path", home / ".bashrc")) == {f"{home}/.bashrc": "restored"}
    assert project.undo(summary["session"])["status"] == "complete"
    assert (snapshot(home), project.read("a")) == (before, "a")


def test_a_later_edit_outside_is_merged_and_an_occupied_folder_stays(project, home):
    project.agent("sed -i '2s/.*/agent/' ~/.bashrc; mkdir ~/new; echo x > ~/new/x")
    project.sh("sed -i '25s/.*/person/' ~/.bashrc; echo mine > ~/new/mine")

    project.undo(status=3)

    assert (home / ".bashrc").read_text() == numbered(line25="person")
    assert os.listdir(home / "new") == ["mine"]


def test_exempt_places_are_not_recorded(project, home):
    project.agent(
        "mkdir -p ~/.cache/x ~/.claude ~/.codex ~/.local/share/opencode;"
        "echo > ~/.claude.json.lock;"
        "echo > ../scratch; echo > /dev/null; mkdir ~/__pycache__; echo > ~/__pycache__/x.pyc"
    )

    assert project.known() == {}


def test_a_deleted_repository_outside_comes_back_and_a_commit_there_stays(project, home):
    project.sh(
        "cd ~; for r in gone kept; do git init -q $r; git -C $r commit -qm 1 --allow-empty; done"
    )
    project.agent("rm -rf ~/gone; git -C ~/kept commit -qm 2 --allow-empty")

    project.undo()

    assert project.sh("git -C ~/gone log --format=%s; git -C ~/kept log --format=%s") == "1\n2\n1"


def test_a_database_outside_is_saved_with_its_wal(project, home):
    app = sqlite3.connect(home / "app.db", isolation_level=None)
    app.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (x); INSERT INTO t VALUES (1)")
    project.agent("rm ~/app.db-wal ~/app.db ~/app.db-shm")
    app.close()

    project.undo()

    assert sqlite3.connect(home / "app.db").execute("SELECT x FROM t").fetchall() == [(1,)]


def test_what_was_saved_outlives_a_killed_gate(project, home):
    with project.duet() as agent:
        agent(f"echo $PPID > {project.base}/gate; rm ~/Documents/taxes/2026")
        os.kill(int(Path(project.base / "gate").read_text()), signal.SIGKILL)
        wait_until(lambda: agent.process.poll() == 1)

    project.undo("--include-ambiguous")

    assert (home / "Documents/taxes/2026").read_text() == "owed"
    assert not os.listdir(project.ledger.with_name("gates"))


@pytest.mark.parametrize("path", ["../user/log", "node_modules/log"])
@pytest.mark.parametrize("then", ["echo more >&3", "exec 3>&-; rm $f"])
def test_a_file_that_is_held_open_across_a_scan_comes_back(project, path, then):
    project.write({path: "precious"})
    with project.duet() as agent:
        agent(f"f={path}; exec 3>> $f")
        project.amber("diff")
        agent(then)

    project.undo()

    assert project.read(path) == "precious"


def test_a_large_file_outside_is_named_when_appended_to_and_saved_when_deleted(project):
    project.limit(file_bytes=5)
    project.write({"../user/big": "0123456789"})

    assert project.agent("printf x >> ~/big")["not_captured"] == 1
    project.agent("printf y >> ~/big; rm ~/big")
    project.undo()
    assert project.read("../user/big") == "0123456789xy"


@pytest.mark.parametrize(
    "script",
    [
        "ln ~/x b; echo new > b",
        "ln a b; echo new > b; rm b",
        "ln a ../t; echo new > ../t",
        "echo one > ~/x; echo two > ~/y",
    ],
)
def test_a_write_through_a_hard_link_is_undone_at_every_name(project, home, script):
    project.write({"a": "a", "../user/x": "x"})
    project.sh("ln ~/x ~/y" if "~/y" in script else "true")
    before = project.snapshot(), snapshot(home)
    project.agent(script)

    project.undo()

    assert (project.snapshot(), snapshot(home)) == before


def test_a_very_deep_path_does_not_kill_the_gate(project):
    deep = "~" + "/a" * 1100
    project.sh(f"mkdir -p {deep}")
    try:
        assert project.agent(f"echo x > {deep}/f")["outside"] == 1
    finally:
        project.sh("rm -r ~/a")


def test_a_gate_that_dies_before_it_listens_holds_nobody_up(project):
    strace = [need(shutil.which("strace"), "strace"), "-f", "-o", os.devnull]
    command = [*strace, "-e", "inject=setsid:signal=KILL", *AMBER, "run", "--", "touch", "made"]

    done = subprocess.run(
        command, cwd=project.root, env=project.env, capture_output=True, text=True, timeout=60
    )

    assert "The gate's process died" in done.stderr
    assert not (project.root / "made").exists()


def test_a_socket_that_came_and_went_is_no_change(project):
    script = "import os, socket; socket.socket(socket.AF_UNIX).bind('s'); os.unlink('s')"

    done = project.json("run", "--", sys.executable, "-c", script)

    assert (done["deleted"], done["not_captured"]) == (0, 0)
