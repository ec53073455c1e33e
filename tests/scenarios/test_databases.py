import shlex
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from tests.harness import reasons, results


def sql(script, ending=""):
    """Return a shell command that runs SQL in a process of its own."""
    program = (
        "import os, sqlite3; db = sqlite3.connect('app.db', timeout=0);"
        f"db.executescript({script!r}); {ending or 'db.close()'}"
    )
    return shlex.join([sys.executable, "-c", program])


def connect(project, mode="wal"):
    app = sqlite3.connect(project / "app.db", isolation_level=None, check_same_thread=False)
    app.executescript(
        f"PRAGMA journal_mode = {mode}; CREATE TABLE t (n); INSERT INTO t VALUES (1), (2), (3)"
    )
    return app


def rows(connection):
    return [n for (n,) in connection.execute("SELECT n FROM t ORDER BY n")]


def rows_in(path):
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return rows(connection)


@pytest.mark.parametrize("mode", ["wal", "delete", "persist"])
def test_a_database_held_open_is_restored_under_its_application(project, mode):
    with closing(connect(project, mode)) as app:
        project.agent(sql("DELETE FROM t WHERE n < 3"), "work")
        project.agent(sql("INSERT INTO t VALUES (9)"), "work")

        assert results(project.undo("--step", "2"))["app.db"] == "restored"
        assert rows(app) == [3]
        project.undo()
        assert rows(app) == [1, 2, 3]
        project.redo()
        assert rows(app) == [3]
    project.amber("audit", "verify")


@pytest.mark.parametrize("mode", ["wal", "delete"])
def test_a_database_that_nobody_has_open_comes_back_byte_for_byte(project, mode):
    connect(project, mode).close()
    before = project.snapshot()
    project.agent(sql("DROP TABLE t"))

    project.undo()

    assert project.snapshot() == before


def test_a_deleted_database_comes_back_with_what_was_only_in_its_wal(project):
    project.sh(
        sql(
            "PRAGMA journal_mode = wal; CREATE TABLE t (n); INSERT INTO t VALUES (7)", "os._exit(0)"
        )
    )
    before = project.snapshot()
    project.agent("true")
    assert project.snapshot() == before
    project.agent("rm app.db")

    project.undo()

    assert project.snapshot().keys() == {"app.db"}
    assert rows_in(project / "app.db") == [7]


def test_a_created_database_goes_with_its_sidecars(project):
    project.agent(
        sql(
            "PRAGMA journal_mode = wal; CREATE TABLE t (n); INSERT INTO t VALUES (7)", "os._exit(0)"
        )
    )

    assert results(project.undo()) == {"app.db": "removed"}
    assert project.snapshot() == {}
    project.redo()
    assert rows_in(project / "app.db") == [7]


def test_a_created_database_that_is_open_stays(project):
    project.agent(sql("CREATE TABLE t (n)"))
    with closing(sqlite3.connect(project / "app.db")):
        assert reasons(project.undo(status=3)) == {"app.db": "the database is in use"}


def test_a_checkpoint_is_not_a_change(project):
    with closing(connect(project)):
        assert project.agent(sql("PRAGMA wal_checkpoint(TRUNCATE)"))["changes"] == 0


@pytest.mark.parametrize("mode", ["wal", "delete"])
def test_a_busy_database_is_a_conflict_and_the_rest_goes_ahead(project, mode):
    with closing(connect(project, mode)) as app:
        project.agent(sql("DELETE FROM t") + "; echo x > a; echo x > z")
        app.execute("BEGIN IMMEDIATE")

        report = project.undo(status=3)

        assert results(report) == {"a": "removed", "app.db": "conflict", "z": "removed"}
        app.execute("COMMIT")
        assert rows(app) == []


def test_deleted_rows_return_and_a_row_added_since_stays(project):
    with closing(connect(project)) as app:
        project.agent(sql("DELETE FROM t"))
        app.execute("INSERT INTO t VALUES (4)")

        assert results(project.undo()) == {"app.db": "restored"}
        assert rows(app) == [1, 2, 3, 4]


def test_a_snapshot_leaves_out_a_transaction_that_has_spilled_to_disk(project):
    with closing(connect(project, "delete")) as app, project.open() as workspace:
        app.executescript(
            "PRAGMA cache_size = 1; BEGIN; WITH RECURSIVE c(n) AS"
            " (SELECT 9 UNION SELECT n + 1 FROM c WHERE n < 50000) INSERT INTO t SELECT n FROM c"
        )
        with workspace.start_step("commit"):
            app.execute("COMMIT")
        (recorded,) = workspace.changes()
        (project.base / "copy").write_bytes(workspace.read(recorded.change.before.sha256))

    assert rows_in(project.base / "copy") == [1, 2, 3]


@pytest.mark.parametrize("mode", ["wal", "delete"])
@pytest.mark.parametrize("threaded", [False, True])
def test_a_capture_leaves_the_hosts_own_locks_in_place(project, mode, threaded):
    done = threading.Event()
    if threaded:
        threading.Thread(target=done.wait).start()
    try:
        with closing(connect(project, mode)) as host, project.open() as workspace:
            host.executescript("BEGIN IMMEDIATE; INSERT INTO t VALUES (4)")
            with workspace.start_step("anything"):
                pass
            writer = subprocess.run(
                sql("INSERT INTO t VALUES (5)"), shell=True, cwd=project.root, capture_output=True
            )
    finally:
        done.set()

    assert b"database is locked" in writer.stderr


def test_snapshots_taken_under_constant_writes_are_consistent(project):
    app = connect(project)
    app.executescript("PRAGMA synchronous = OFF; PRAGMA wal_autocheckpoint = 20")
    done = threading.Event()

    def keep_writing():
        while not done.wait(0.001):
            app.execute("INSERT INTO t VALUES (10), (-10)")

    writer = threading.Thread(target=keep_writing)
    writer.start()
    try:
        for _ in range(4):
            project.agent("true")
    finally:
        done.set()
        writer.join()
        app.close()

    states = [
        entry["change"]["after"] for entry in project.json("log", "--path", "app.db")["changes"]
    ]
    snapshots = [state["sha256"] for state in states if state["type"] == "database"]
    assert snapshots
    for sha256 in snapshots:
        (project.base / sha256).write_bytes(project.amber("cat", sha256).stdout)
        assert sum(rows_in(project.base / sha256)) == 6


def test_a_file_that_only_has_a_sidecars_name_is_an_ordinary_file(project):
    project.write({"travel": "x" * 512, "travel-journal": "day one", "lone-wal": "w"})
    before = project.snapshot()
    project.agent("rm travel-journal lone-wal")

    project.undo()

    assert project.snapshot() == before


def test_a_change_of_journal_mode_is_a_change(project):
    connect(project, "delete").close()
    before = project.snapshot()
    project.agent(sql("PRAGMA journal_mode = wal"))

    project.undo()

    assert project.snapshot() == before
