"""One suite of behaviour, on SQLite and on a real PostgreSQL."""

import random
import signal
import subprocess
import threading
import time

import pytest

from tests.harness import AMBER
from tests.recovery.conftest import ACCOUNTS

FAMILY = """
CREATE TABLE parent (id integer PRIMARY KEY, name text);
CREATE TABLE child (id integer PRIMARY KEY, n integer, parent integer REFERENCES parent ON DELETE CASCADE);
INSERT INTO parent VALUES (1, 'one'), (2, 'two'); INSERT INTO child VALUES (1, 0, 1), (2, 0, 1), (3, 0, 2);
"""


def keys(report, field="conflicts"):
    return sorted(conflict["key"].replace("'", "") for conflict in report[field])


def test_untouched_rows_are_repaired_once_and_the_report_stays_partial(db, project):
    db.suspend("true")
    project.amber("session", "freeze", "agent")
    db.person("UPDATE accounts SET status = 'review', version = 3 WHERE id = 2")
    grant = db.grant()
    db.person("UPDATE accounts SET note = 'after approval' WHERE id = 3")

    receipt = db.run(grant, status=3)
    again = db.run(grant, "--operation", receipt["operation"], status=3)

    assert db.rows() == [("active", 3), ("review", 3), ("suspended", 2)]
    assert (receipt["replayed"], again) == (False, receipt | {"replayed": True})
    report = project.json("recovery", "report", "agent", status=3)
    assert keys(report) == ["id=2", "id=3"] == keys(receipt)
    assert [(r["grant"], r["repaired"], r["holding"]) for r in report["receipts"]] == [
        (grant, 1, 1)
    ]
    assert report["grants"][0]["origins"] == report["receipts"][0]["origins"] != []
    assert project.text("recovery", "report", status=3).startswith("Partial recovery")
    db.person("UPDATE accounts SET note = 'drift' WHERE id = 1")
    assert project.json("recovery", "accept")["receipts"][0]["holding"] == 0
    project.amber("audit", "verify")


def test_a_change_that_was_changed_back_is_a_conflict(db, project):
    db.suspend()
    grant = db.grant()
    bump = ", version = version + 1" * (type(db).__name__ == "Sqlite")  # the journal needs none
    for status in ("active", "suspended"):
        db.person(f"UPDATE accounts SET status = '{status}'{bump} WHERE id = 2")

    assert keys(db.run(grant, status=3)) == ["id=2"]
    assert [status for status, _ in db.rows()] == ["active", "suspended", "active"]


def test_a_grant_is_bound_to_its_principal_operation_and_life(db, project):
    db.suspend()
    grant = db.grant("--operation", "op-1")
    plan = project.json("recovery", "plan", "agent")["plan"]

    assert db.run(grant, principal="other", status=4)["error"] == "wrong_principal"
    assert db.run(grant, "--operation", "op-2", status=4)["error"] == "wrong_operation"
    reuse = ["recovery", "approve", plan, "-y", "--principal", "worker", "--operation", "op-1"]
    assert project.json(*reuse, status=4)["error"] == "operation_reused"
    brief = db.grant("--ttl", "1")
    time.sleep(1)
    assert db.run(brief, status=4)["error"] == "grant_expired"
    assert db.rows()[0] == ("suspended", 2)
    db.run(grant)
    project.amber("recovery", "revoke", grant)
    assert db.run(grant, status=4)["error"] == "grant_revoked"
    assert project.json("recovery", "reconcile", grant)["parts"][0]["repaired"] == 2
    assert project.json("recovery", "report")["status"] == "complete"


def test_an_agent_can_propose_and_nothing_more(db, project):
    db.suspend()
    grant = db.grant()

    def as_agent(*words):
        return project.amber("run", "--", "sh", "-c", '"$@"; echo $?', "-", *AMBER, *words).stdout

    assert as_agent("recovery", "plan", "agent").endswith(b"0\n")
    for words in (
        ["approve", "r1", "-y"],
        ["run", grant, "--principal", "worker"],
        ["revoke", grant],
    ):
        plan = project.json("recovery", "report", "agent", status=3)["plans"][-1]["plan"]
        assert as_agent("recovery", *(plan if w == "r1" else w for w in words)) == b"4\n"
    assert db.rows()[0] == ("suspended", 2)


def test_undo_by_step_twice_and_redo(db, project):
    db.suspend("id = 1")
    db.agent(
        "UPDATE accounts SET note = 'x', version = 3 WHERE id = 1; DELETE FROM accounts WHERE id = 2"
    )
    db.agent("INSERT INTO accounts VALUES (4, 'new', '', 1)")
    db.person("INSERT INTO accounts VALUES (5, 'mine', '', 1)")

    shown = [
        (row["status"], row["after"] and set(row["after"])) for row in project.json("diff")["rows"]
    ]
    assert sorted(shown, key=str)[::2] == [
        ("deleted", None),
        ("updated", {"status", "note", "version"}),
    ]
    assert "status 'active' -> 'suspended'" in project.text("diff")
    assert keys(project.undo("--step", "1", status=3), "rows") == ["id=1"]
    project.undo("--step", "2")
    project.undo()
    assert db.rows() == [("active", 5), ("active", 2), ("active", 1), ("mine", 1)]
    assert project.undo()["status"] == "nothing"
    project.redo()
    assert db.rows() == [("suspended", 6), ("active", 2), ("active", 1), ("new", 2), ("mine", 1)]
    project.undo()
    assert db.rows()[0] == ("active", 7)


def test_a_cascade_comes_back_whole(db, project):
    db.create(FAMILY)
    before = db.rows("SELECT * FROM child ORDER BY id")
    db.agent("DELETE FROM parent")
    db.person("INSERT INTO parent VALUES (9, 'mine')")

    project.undo()

    assert db.rows("SELECT * FROM child ORDER BY id") == before
    assert db.rows("SELECT id FROM parent ORDER BY id") == [(1,), (2,), (9,)]


def test_rows_that_are_tied_conflict_together(db, project):
    db.create(FAMILY)
    db.agent("DELETE FROM parent")
    db.person("INSERT INTO parent VALUES (9, 'mine'); INSERT INTO child VALUES (2, 7, 9)")

    assert len(project.undo(status=3)["rows"]) == 3
    assert db.rows("SELECT id, parent FROM child ORDER BY id") == [(2, 9), (3, 2)]


def test_no_repair_breaks_a_foreign_key_or_cascades_into_a_persons_row(db, project):
    db.create(FAMILY)
    db.agent("INSERT INTO parent VALUES (5, 'new'); DELETE FROM child WHERE id = 3")
    db.person("INSERT INTO child VALUES (8, 0, 5); DELETE FROM parent WHERE id = 2")

    assert keys(project.undo(status=3), "rows") == ["id=3", "id=5"]
    assert db.rows("SELECT id FROM child ORDER BY id") == [(1,), (2,), (8,)]


TYPES = {
    "Sqlite": ("blob", "x'00ff'", "x''", "text"),
    "Postgres": ("bytea", "'\\x00ff'", "''", "json"),
}


@pytest.mark.parametrize(
    "key", [', PRIMARY KEY ("a b", "se""lect")', ""], ids=["composite key", "no key"]
)
@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM {t}",
        """UPDATE {t} SET b = NULL, j = '[]', n = 7, r = 0.5, "100%" = ''""",
        'UPDATE {t} SET "a b" = "a b" + 10',
        """INSERT INTO {t} ("a b", "se""lect") VALUES (7, ''); UPDATE {t} SET n = 1; UPDATE {t} SET n = 2""",
    ],
)
def test_values_and_names_of_every_kind_come_back_exactly(db, project, key, damage):
    blob, full, empty, document = TYPES[type(db).__name__]
    table = '"My ""odd"" table; --"'
    db.create(
        f"""CREATE TABLE {table} ("a b" integer, "se""lect" text, b {blob}, j {document},
            n numeric, r double precision, "100%" text, flag boolean,
            twice integer GENERATED ALWAYS AS ("a b" * 2) STORED{key});
        INSERT INTO {table} ("a b", "se""lect", b, j, n, r, "100%", flag) VALUES
            (1, 'é,"(\\)', {full}, '{{"b":  1, "a": null}}', 12345678901234.5670, 0.1, NULL, true),
            (1, '', {empty}, 'null', 1e-20, -1e300, 'NULL', false),
            (2, 'x
            y', NULL, NULL, NULL, NULL, ' ', NULL)"""
    )
    everything = f"SELECT *, CAST(j AS text), CAST(n AS text) FROM {table} ORDER BY 1, 2"
    before = db.rows(everything)
    db.agent(damage.format(t=table))
    assert db.rows(everything) != before

    project.undo()

    assert repr(db.rows(everything)) == repr(before)
    assert project.json("recovery", "report")["receipts"][0]["holding"] >= 3


def test_a_unique_value_that_moved_between_rows_comes_back(db, project):
    db.create(
        "CREATE TABLE u (id integer PRIMARY KEY, mail text UNIQUE); INSERT INTO u VALUES (1, 'a'), (2, 'b')"
    )
    db.agent("DELETE FROM u WHERE id = 1; UPDATE u SET mail = 'a'; INSERT INTO u VALUES (3, 'b')")

    project.undo()

    assert db.rows("SELECT * FROM u ORDER BY id") == [(1, "a"), (2, "b")]


def test_a_configured_version_is_advanced_and_secrets_are_masked(db, project):
    project.policy('[recovery.version_columns]\nusers = "rev"')
    db.create(
        "CREATE TABLE users (id integer PRIMARY KEY, password text, rev integer);"
        "INSERT INTO users VALUES (1, 'tr0ub4dor', 4)"
    )
    db.agent("UPDATE users SET password = 'changed', rev = 5")

    assert "tr0ub4dor" not in project.text("diff") + project.ledger.read_text()
    assert "tr0ub4dor" in project.text("diff", "--reveal")
    project.undo()
    assert db.rows("SELECT * FROM users") == [(1, "tr0ub4dor", 6)]


def test_with_racing_writers_eight_workers_and_kills_nothing_runs_twice(db, project):
    count, chance = 3000, random.Random(7)
    values = ", ".join(f"({n}, 'active', '', 1)" for n in range(4, count + 1))
    db.create(f"{ACCOUNTS} INSERT INTO accounts VALUES {values}")
    db.agent("UPDATE accounts SET status = 'suspended', version = 2")
    grant, done, written = db.grant(), threading.Event(), []

    def write():
        connection = db.connect()
        for account in chance.sample(range(1, count + 1), 600):
            connection.execute(
                f"UPDATE accounts SET status = 'mine', version = version + 10 WHERE id = {account}"
            )
            written.append(account)
            if done.wait(0.005):
                break
        connection.close()

    writer = threading.Thread(target=write)
    writer.start()
    command, quiet = ["recovery", "run", grant, "--principal", "worker"], subprocess.DEVNULL
    try:
        workers = [project.start(*command, stdout=quiet, stderr=quiet) for _ in range(8)]
        for worker in workers[:6]:
            time.sleep(chance.uniform(0.05, 0.4))
            worker.send_signal(signal.SIGKILL)
        assert {worker.wait() for worker in workers} <= {3, -signal.SIGKILL}
    finally:
        done.set()
        writer.join()

    receipt = db.run(grant, status=3)
    rows = dict(enumerate(db.rows(), 1))
    assert {rows.pop(account) for account in written} <= {("mine", 12), ("mine", 13)}
    assert set(rows.values()) == {("active", 3)}
    assert receipt["parts"][0]["repaired"] == sum(version % 10 == 3 for _, version in db.rows())
    assert [e["outcome"] for e in project.events("repair_finished")].count("done") == 1


@pytest.mark.parametrize("then", ["run", "reconcile", "undo"])
def test_a_worker_that_dies_after_the_commit_is_not_followed_by_a_second_repair(db, project, then):
    db.suspend()
    grant = db.grant()
    dying = (
        "import os; from ambervault.recovery import attempts; from ambervault.cli.main import main;"
        "attempts.completed = lambda *_: os._exit(9); main()"
    )
    words = ["recovery", "run", grant, "--principal", "worker"]
    assert (
        subprocess.run(
            [AMBER[0], "-c", dying, *words], cwd=project.root, env=project.env
        ).returncode
        == 9
    )
    assert len(project.json("recovery", "report", status=3)["unknown"]) == 1

    project.amber(
        *{"run": words, "reconcile": ["recovery", "reconcile", grant], "undo": ["undo", "-y"]}[then]
    )

    assert db.rows() == [("active", 3), ("active", 3), ("active", 1)]
    assert project.json("recovery", "report")["receipts"][0]["repaired"] == 2


def test_an_older_grant_for_the_same_changes_is_stale(db, project):
    db.create("CREATE TABLE t (v integer); INSERT INTO t VALUES (1), (2)")
    db.agent("DELETE FROM t WHERE v = 1")
    older = db.grant()
    db.agent("DELETE FROM t")
    db.run(db.grant())

    assert db.run(older, status=4)["error"] == "stale_plan"
    assert db.rows("SELECT v FROM t ORDER BY v") == [(1,), (2,)]


def test_a_report_is_partial_while_another_step_stands(db, project):
    db.suspend("id = 1")
    db.agent("UPDATE accounts SET version = 99 WHERE id = 2")
    project.undo("--step", "1")

    assert project.json("recovery", "report", status=3)["pending"]
    assert "only its version" in project.undo(status=3)["rows"][0]["reason"]
