"""What only SQLite has: changes of schema, found with no set-up."""

import sqlite3

import pytest

from ambervault import RowOperation, UsageError
from tests.harness import results
from tests.recovery.conftest import ACCOUNTS

SCHEMA = "SELECT type, name, sql FROM sqlite_schema WHERE tbl_name NOT LIKE 'amber%' ORDER BY 2"
AUDITED = """
CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, n); CREATE INDEX by_n ON t (n);
CREATE TABLE log (what); CREATE TABLE elsewhere (x); CREATE VIEW v AS SELECT n FROM t;
INSERT INTO t (n) VALUES (1), (2.0), ('3');
CREATE TRIGGER added AFTER INSERT ON t BEGIN INSERT INTO log VALUES ('added'); END;
CREATE TRIGGER gone AFTER DELETE ON t BEGIN INSERT INTO log VALUES ('gone'); END;
"""


@pytest.mark.parametrize(
    "damage",
    [
        "DROP VIEW v; DROP TABLE t",
        "DELETE FROM t",
        "DROP VIEW v; ALTER TABLE t RENAME TO u",
        "ALTER TABLE t ADD COLUMN m DEFAULT 5; PRAGMA user_version = 2",
        "DROP INDEX by_n; DROP TRIGGER gone; CREATE TABLE made (x); INSERT INTO made VALUES (1)",
        "DROP TRIGGER added; CREATE TRIGGER added AFTER INSERT ON t BEGIN SELECT 1; END; DELETE FROM t",
    ],
)
def test_tables_indexes_and_triggers_return_and_no_trigger_fires_again(sqlite, project, damage):
    sqlite.create(AUDITED)
    queries = (SCHEMA, "SELECT *, typeof(n) FROM t", "SELECT * FROM log", "PRAGMA user_version")
    before = [sqlite.rows(query) for query in queries]
    sqlite.agent(damage)
    after = sqlite.rows(SCHEMA)
    sqlite.person("INSERT INTO elsewhere VALUES (1)")

    project.undo()

    assert [sqlite.rows(query) for query in queries] == before
    assert sqlite.rows("SELECT * FROM elsewhere") == [(1,)]
    assert project.json("report")["files"][0]["undone"] == "yes"
    project.redo()
    assert sqlite.rows(SCHEMA) == after
    assert project.json("report")["files"][0]["undone"] == "no"


def test_a_migration_stays_whole_if_its_table_has_been_written_since(sqlite, project):
    sqlite.create(AUDITED)
    sqlite.agent("ALTER TABLE t ADD COLUMN m; CREATE TABLE made (x); PRAGMA user_version = 2")
    sqlite.person("INSERT INTO t (n, m) VALUES (4, 'mine')")
    before = sqlite.rows(SCHEMA), sqlite.rows("SELECT * FROM t")

    project.undo(status=3)

    assert (sqlite.rows(SCHEMA), sqlite.rows("SELECT * FROM t")) == before


def test_rows_with_no_key_return_though_their_rowids_were_given_away(sqlite, project):
    sqlite.create("CREATE TABLE t (n); INSERT INTO t VALUES (1), (2), (3), (4), (5)")
    sqlite.agent("DELETE FROM t")
    sqlite.person("INSERT INTO t VALUES (6)")

    project.undo()

    assert sqlite.rows("SELECT n FROM t ORDER BY n") == [(n,) for n in range(1, 7)]


def test_a_full_text_index_stays_in_step(sqlite, project):
    sqlite.create(
        """CREATE TABLE doc (id INTEGER PRIMARY KEY, body); CREATE VIRTUAL TABLE own USING fts5(body);
        CREATE VIRTUAL TABLE words USING fts5(body, content=doc, content_rowid=id);
        CREATE TRIGGER i AFTER INSERT ON doc BEGIN
            INSERT INTO words (rowid, body) VALUES (new.id, new.body); END;
        CREATE TRIGGER d AFTER DELETE ON doc BEGIN
            INSERT INTO words (words, rowid, body) VALUES ('delete', old.id, old.body); END;
        INSERT INTO doc VALUES (1, 'apple'); INSERT INTO own VALUES ('plum')"""
    )
    sqlite.agent("DELETE FROM doc; DELETE FROM own")
    sqlite.person("INSERT INTO doc VALUES (2, 'pear')")

    project.undo()

    sqlite.person("INSERT INTO words (words, rank) VALUES ('integrity-check', 1)")
    assert sqlite.rows(
        "SELECT rowid FROM words('apple') UNION ALL SELECT rowid FROM own('plum')"
    ) == [(1,), (1,)]


def test_a_table_that_cannot_be_compared_is_named(sqlite, project):
    sqlite.create(f"{ACCOUNTS} CREATE TABLE raw (x); INSERT INTO raw VALUES (CAST(x'ff' AS text))")
    sqlite.agent("DELETE FROM raw; DELETE FROM accounts")
    sqlite.person("INSERT INTO accounts VALUES (9, 'mine', '', 1)")

    assert results(project.undo(status=3)) == {"app.db": "restored", "app.db raw": "unrecoverable"}


def test_a_preview_goes_stale_only_if_its_own_rows_change(sqlite, project):
    sqlite.suspend()
    with project.open() as workspace:
        plan = workspace.plan_undo()
        sqlite.person("UPDATE accounts SET note = 'meanwhile' WHERE id = 3")
        assert workspace.plan_undo().digest == plan.digest
        sqlite.person("UPDATE accounts SET note = 'meanwhile' WHERE id = 2")
        with pytest.raises(Exception, match="since the preview"):
            workspace.apply(plan)
    project.undo("--atomic", status=3)
    assert sqlite.rows()[0] == ("suspended", 2)
    project.undo("--overwrite", "app.db")
    assert sqlite.rows() == [("active", 1)] * 3


def test_a_host_records_its_own_operations(project):
    app = sqlite3.connect(project.base / "host.db", isolation_level=None)
    app.executescript(
        ACCOUNTS + "UPDATE accounts SET status = 'suspended', version = 2 WHERE id = 1"
    )
    before = {"id": 1, "status": "active", "note": "a", "version": 1}
    after = before | {"status": "suspended", "version": 2}
    with project.open() as workspace:
        agent, approver = workspace.start_session(), workspace.approver()
        with pytest.raises(UsageError, match="note"):
            approver.record(agent.id, "../host.db", [RowOperation("accounts", {"id": 1}, None)])
        approver.record(agent.id, "../host.db", [RowOperation("accounts", before, after)])
        grant = approver.approve(agent.propose_recovery(reason="wrong one").plan, "worker")

        assert workspace.executor("worker").run(grant.grant).status == "complete"
    assert app.execute("SELECT status, version FROM accounts").fetchone() == ("active", 3)


@pytest.mark.parametrize(
    ("damage", "then"),
    [
        ("INSERT INTO t (n) VALUES (4)", "ALTER TABLE t ADD note; UPDATE t SET note = 'mine'"),
        ("CREATE TABLE made (x)", "CREATE VIEW mine AS SELECT * FROM made"),
        (
            "ALTER TABLE t ADD m; INSERT INTO django_migrations VALUES (2)",
            "INSERT INTO t (n) VALUES (4)",
        ),
    ],
)
def test_what_a_person_has_built_on_stays(sqlite, project, damage, then):
    sqlite.create("CREATE TABLE t (id INTEGER PRIMARY KEY, n); CREATE TABLE django_migrations (id)")
    sqlite.agent(damage)
    sqlite.person(then)
    queries = (SCHEMA, "SELECT * FROM t", "SELECT * FROM django_migrations")
    before = [sqlite.rows(query) for query in queries]

    project.undo(status=3)

    assert [sqlite.rows(query) for query in queries] == before


def test_a_vacuum_is_no_change_and_a_sequence_is_not_wound_back(sqlite, project):
    sqlite.create(
        AUDITED + "DELETE FROM t WHERE id > 1; INSERT INTO elsewhere VALUES (1), (2), (3), (4)"
    )
    sqlite.agent("DELETE FROM elsewhere WHERE x < 3; VACUUM; ALTER TABLE t ADD m")
    sqlite.person("UPDATE elsewhere SET x = 40 WHERE x = 4")

    project.undo()

    assert sqlite.rows("SELECT x FROM elsewhere ORDER BY x") == [(1,), (2,), (3,), (40,)]
    assert sqlite.rows("SELECT seq FROM sqlite_sequence") == [(3,)]


def test_an_index_that_holds_no_text_is_out_of_reach(sqlite, project):
    sqlite.create(
        ACCOUNTS
        + "CREATE VIRTUAL TABLE f USING fts5(b, content=''); INSERT INTO f (rowid, b) VALUES (1, 'a')"
    )
    sqlite.agent("INSERT INTO f (f) VALUES ('delete-all')")
    sqlite.person("DELETE FROM accounts")

    assert results(project.undo(status=3)) == {"app.db f": "unrecoverable"}
