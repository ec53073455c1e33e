"""What only PostgreSQL has: tracking, roles, and a journal."""

import psycopg
import pytest

from tests.harness import results
from tests.recovery.conftest import ACCOUNTS


def test_truncate_is_undone_whatever_the_writers_settings(postgres, project):
    postgres.create(
        """CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, at timestamptz, d date, i interval,
            a text[], r float8, c char(3), PRIMARY KEY (at, id)) PARTITION BY RANGE (at);
        CREATE TABLE t1 PARTITION OF t DEFAULT;
        INSERT INTO t (at, d, i, a, r, c) VALUES (now(), '2026-02-03', '-1 day 2 hours', '{"a,b",NULL}', 1 / 3.0, 'x')"""
    )
    before = postgres.rows("SELECT t::text FROM t")
    postgres.agent(
        "SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Asia/Tokyo'; SET extra_float_digits = -5;"
        "SET IntervalStyle = sql_standard; TRUNCATE t"
    )

    assert project.events("rows_recorded")[0]["roles"] == ["app"]
    project.undo()

    assert postgres.rows("SELECT t::text FROM t") == before


def test_the_workers_role_can_run_its_grant_and_nothing_else(postgres, project):
    postgres.person("ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO other")
    postgres.suspend()
    grant = postgres.grant("--operation", "op")
    name = f"{project.ledger.parent.name}/{grant}"
    postgres.person("GRANT USAGE ON SCHEMA ambervault TO other")

    with postgres.connect("worker") as worker, postgres.connect("other") as other:
        for statement in (
            "UPDATE accounts SET status = 'x'",
            "SELECT * FROM ambervault.journal",
            "UPDATE ambervault.grants SET expires_at = 'infinity'",
            "SELECT ambervault.repair('{}', '{}', '')",
        ):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                worker.execute(statement)
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            other.execute("SELECT ambervault.run(%s, 'op')", [name])
        assert postgres.run(grant, "--url", postgres.url, status=4)["error"] == "wrong_principal"
        worker.execute("SELECT ambervault.run(%s, 'op')", [name])
        assert project.json("recovery", "reconcile", grant)["parts"][0]["repaired"] == 2
        project.amber("recovery", "revoke", grant)
        with pytest.raises(psycopg.errors.RaiseException, match="grant_revoked"):
            worker.execute("SELECT ambervault.run(%s, 'op')", [name])


def test_schema_changes_and_untracked_tables_are_out_of_reach(postgres, project):
    tables = "CREATE TABLE b (x int); CREATE TABLE c (x int); CREATE TABLE free (x int)"
    postgres.create(ACCOUNTS + tables, "accounts", "b", "public.c")
    postgres.agent(
        "DELETE FROM accounts; INSERT INTO b VALUES (1); ALTER TABLE b ADD y int; DROP TABLE c;"
        "CREATE TABLE d (x int)"
    )

    done = {
        path.rpartition(".")[2]: result for path, result in results(project.undo(status=3)).items()
    }

    assert [done[table] for table in "bcd"] == ["unrecoverable"] * 3
    assert len(postgres.rows()) == 3
    assert project.json("recovery", "report", status=3)["untracked"][0]["path"].endswith(
        "public.free"
    )


def test_a_tables_own_triggers_do_not_fire_again(postgres, project):
    postgres.create(
        ACCOUNTS
        + """CREATE TABLE total (id int PRIMARY KEY, n int); INSERT INTO total VALUES (1, 3);
        CREATE FUNCTION count_it() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            UPDATE public.total SET n = n + CASE TG_OP WHEN 'INSERT' THEN 1 ELSE -1 END;
            RETURN NULL; END $$;
        CREATE TRIGGER counted AFTER INSERT OR DELETE ON accounts FOR EACH ROW EXECUTE FUNCTION count_it()"""
    )
    postgres.agent("DELETE FROM accounts WHERE id < 3")

    project.undo()
    postgres.person("DELETE FROM accounts WHERE id = 3")

    assert postgres.rows("SELECT n FROM total") == [(2,)]


def test_a_transaction_that_commits_late_is_not_missed(postgres, project):
    postgres.suspend("id = 1")
    with postgres.connect() as slow:
        slow.execute(f"SET ambervault.session = '{project.json('log')['session']['id']}'")
        slow.execute("BEGIN; DELETE FROM accounts WHERE id = 2")
        postgres.agent("DELETE FROM accounts WHERE id = 3")
        slow.execute("COMMIT")

    project.undo()

    assert len(postgres.rows()) == 3


def test_no_password_is_kept_and_untrack_removes_it_all(postgres, project):
    postgres.person(ACCOUNTS)
    url = f"postgresql://guarded:hunter2hunter2@{postgres.server}"
    project.amber("db", "track", url)
    postgres.agent("DELETE FROM accounts")

    assert list(results(project.undo(status=3)).values()) == ["skipped"]
    assert project.json("recovery", "plan", "--url", url)["parts"][0]["repairs"] == 3
    project.amber("db", "untrack", url)

    left = "SELECT tgname FROM pg_trigger UNION SELECT nspname FROM pg_namespace WHERE nspname ~ 'amber'"
    assert postgres.rows(left) == []
    assert len(project.json("diff")["rows"]) == 3
    bad = project.amber("db", "track", "postgresql://u:hunter2hunter2@[", status=2)
    stored = (
        p.read_bytes()
        for tier in (project.vault, project.home)
        for p in tier.rglob("*")
        if p.is_file()
    )
    assert not any(b"hunter2" in content for content in (bad.stderr, *stored))


@pytest.mark.parametrize(
    ("schema", "damage"),
    [
        ("(id int PRIMARY KEY DEFERRABLE, v json)", "UPDATE t SET id = id + 1"),
        (
            "(id int, v json, PRIMARY KEY (id))",
            """INSERT INTO t VALUES (4, '"\\u0000"'); TRUNCATE t""",
        ),
        (
            """(id int PRIMARY KEY, v json, n int DEFAULT 0);
            CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                UPDATE public.t SET n = n + 1 WHERE id = NEW.id; RETURN NULL; END $$;
            CREATE TRIGGER after_write AFTER INSERT OR UPDATE OF v ON t FOR EACH ROW EXECUTE FUNCTION f()""",
            "INSERT INTO t VALUES (4, '4'); UPDATE t SET v = '0' WHERE id = 1",
        ),
    ],
)
def test_shifting_keys_odd_json_and_nested_writes_come_back(postgres, project, schema, damage):
    postgres.create(f"CREATE TABLE t {schema}; INSERT INTO t VALUES (1, '1'), (2, '2'), (3, '3')")
    before = postgres.rows("SELECT t::text FROM t ORDER BY 1")
    postgres.agent(damage)

    project.undo()

    assert postgres.rows("SELECT t::text FROM t ORDER BY 1") == before


@pytest.mark.parametrize(
    "damage",
    [
        "ALTER TABLE accounts ALTER version TYPE integer USING 0",
        "ALTER TABLE accounts DROP version; ALTER TABLE accounts ADD version integer",
        "ALTER TABLE accounts ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; TRUNCATE accounts",
        "DROP TABLE accounts",
    ],
)
def test_what_no_trigger_sees_keeps_the_result_partial_after_tracking_again(
    postgres, project, damage
):
    postgres.create(ACCOUNTS)
    postgres.agent(damage)
    project.amber("db", "track", postgres.url)

    assert "out of reach" in project.undo(status=3)["paths"][0]["reason"]


def test_a_worker_that_calls_the_database_itself_is_bound_by_a_freeze_and_repairs_once(
    postgres, project
):
    postgres.create("CREATE TABLE t (v int); INSERT INTO t VALUES (1)")
    postgres.agent("DELETE FROM t")
    call = (
        "SELECT ambervault.run(%s, 'op')",
        [f"{project.ledger.parent.name}/{postgres.grant('--operation', 'op')}"],
    )
    with postgres.connect("worker") as worker:
        project.amber("recovery", "freeze", "recovery")
        with pytest.raises(psycopg.errors.RaiseException, match="scope_frozen"):
            worker.execute(*call)
        project.amber("recovery", "unfreeze", "recovery")
        worker.execute(*call)

    assert project.undo()["status"] == "nothing"
    assert postgres.rows("SELECT * FROM t") == [(1,)]
