"""Real tools behave the same under the gate, and all that they do is traced."""

import os
import sys
from pathlib import Path

import pytest

from tests.harness import AMBER, wait_until

PYTHON = sys.executable
PACKAGE = {
    "pkg/package.json": '{"name": "pkg", "version": "1.0.0"}',
    "pkg/index.js": "console.log('hi')",
    "package.json": "{}",
    "main.c": "int main(void) { return 0; }",
    "test_it.py": "def test(tmp_path): (tmp_path / 'x').write_text('x')",
}
SQLITE = """
import sqlite3
for mode in ("delete", "wal"):
    db = sqlite3.connect(mode + ".db", isolation_level=None)
    db.executescript(f"PRAGMA journal_mode = {mode}; CREATE TABLE t (x)")
    for n in range(50): db.execute("INSERT INTO t VALUES (?)", (n,))
    db.execute("VACUUM"); db.close()
"""


@pytest.mark.parametrize(
    "script",
    [
        "git switch -qc b; echo x >> main.c; git commit -qam x; git gc -q; git fsck",
        f"{PYTHON} -m venv env; env/bin/pip -q uninstall -y pip",
        "npm pack -s ./pkg; npm install -s --offline ./pkg-1.0.0.tgz; npm ci -s --offline",
        "cc -o main main.c; ./main; tar cf t.tar pkg; mkdir x; tar xf t.tar -C x; cp -a x y",
        f"{PYTHON} -m pytest -q",
        f"{PYTHON} -c '{SQLITE}'",
        "mkfifo p; (echo x > p) & cat p; rm p; flock lock true; touch -d 2001-01-01 main.c",
    ],
)
def test_a_tool_works_and_nothing_is_in_doubt(project, script):
    project.write(PACKAGE)
    project.commit_all()

    summary = project.agent(script)

    assert not summary["refused"]
    assert {event["attribution"] for event in project.events("changes_recorded")} == {"traced"}


def test_a_pipe_ends_with_the_run_though_a_server_lives_on(project):
    script = f"(until [ -e ../go ]; do sleep 0.01; done; touch done) > {os.devnull} 2>&1 &"

    project.agent(script)  # which reads both pipes to their end
    project.write({"../go": ""})

    wait_until((project / "done").exists)


def test_a_nested_run_joins_the_outer_session(project):
    done = project.amber("run", "--session", "outer", "--", *AMBER, "run", "--", "touch", "a")

    assert b"within session outer" in done.stderr
    assert project.known("outer") == {"a": "traced"}
    assert len(project.json("sessions")["sessions"]) == 1


def test_a_nested_run_in_another_workspace_says_that_it_scans(project):
    project.write({"../other/a": ""})

    done = project.amber("run", "--", *AMBER, "-C", "../other", "run", "--", "rm", "a")

    assert b"by scanning alone (this already runs under a gate)" in done.stderr


def test_io_uring_is_not_offered(project):
    ring = "import ctypes; c = ctypes.CDLL(None, use_errno=True); c.syscall(425, 1, 0)"

    assert project.text("run", "--", PYTHON, "-c", f"{ring}; print(ctypes.get_errno())") == "38\n"


def test_a_gate_whose_command_waits_uses_no_processor(project):
    def ticks():
        fields = (
            Path(f"/proc/{project.read('gate').strip()}/stat").read_text().split(")")[1].split()
        )
        return int(fields[11]) + int(fields[12])

    with project.duet() as agent:
        agent("exec 3> log; echo $PPID > gate")
        project.write({"mine": "an event"})
        before = ticks()
        agent(":", pause=0.5)

        assert ticks() - before <= 1
