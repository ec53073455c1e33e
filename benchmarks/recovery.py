"""Granted repairs against bare conditional updates, and what tracking costs a writer."""

import sqlite3
import statistics
import sys
from contextlib import closing

import psycopg

import ambervault
from benchmarks.harness import (
    AMBER,
    environment,
    fresh,
    median_seconds,
    stand_alone,
    table,
    target,
    timed,
)
from tests import servers

ROWS = 100_000
CREATE = """
CREATE TABLE accounts (id integer PRIMARY KEY, status text, note text, version integer);
WITH RECURSIVE c (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < {})
INSERT INTO accounts SELECT n, 'active', 'note ' || n, 1 FROM c"""
SUSPEND = "UPDATE accounts SET status = 'suspended', version = 2"
BARE = (
    "UPDATE accounts SET status = 'active', version = version + 1"
    " WHERE id = {} AND version = 2 AND status = 'suspended'"
)


class Sqlite:
    name, mark, url = "SQLite", "?", None

    def __init__(self, folder, _):
        self.connect = f"__import__('sqlite3').connect({str(folder / 'app.db')!r})"
        self.open = lambda: closing(sqlite3.connect(folder / "app.db"))
        self.script = sqlite3.Connection.executescript


class Postgres:
    name, mark = "PostgreSQL", "%s"

    def __init__(self, folder, port):
        name = folder.name.replace("-", "_")
        with psycopg.connect(f"postgresql://boss@127.0.0.1:{port}/postgres", autocommit=True) as db:
            db.execute(f"CREATE DATABASE {name}")
        self.url = f"postgresql://boss@127.0.0.1:{port}/{name}"
        self.connect = f"__import__('psycopg').connect({self.url!r})"
        self.open = lambda: closing(psycopg.connect(self.url))
        self.script = psycopg.Connection.execute


def suspended(kind, port, rows, *, tracked=True):
    """Return a workspace and its environment, and a database in which an agent has been at work."""
    folder, env = fresh("rows"), environment()
    stand_alone(folder)
    database = kind(folder, port)
    with database.open() as db:
        database.script(db, CREATE.format(rows))
        db.commit()
    if database.url and tracked:
        timed([AMBER, "db", "track", database.url], folder, env)
    agent = f"db = {database.connect}; db.execute({SUSPEND!r}); db.commit()"
    timed([AMBER, "run", "--", sys.executable, "-c", agent], folder, env)
    return folder, env, database


def bare(kind, port, *, tracked=True):
    database = suspended(kind, port, ROWS, tracked=tracked)[2]
    with database.open() as db:

        def update():
            db.cursor().executemany(BARE.format(kind.mark), ((n + 1,) for n in range(ROWS)))
            db.commit()

        return median_seconds(update, 1)


def granted(kind, port):
    """Return the seconds to plan, to approve and to run."""
    folder, env, _ = suspended(kind, port, ROWS)
    settings = ambervault.Settings(home=env["AMBER_HOME"], vault=env["AMBER_VAULT"], owner="bench")
    with ambervault.open_workspace(folder, settings) as workspace:
        made = []
        steps = (
            workspace.propose_recovery,
            lambda: workspace.approver().approve(made[0].plan, "worker", escalate=True),
            lambda: workspace.executor("worker").run(made[1].grant),
        )
        seconds = [median_seconds(lambda step=step: made.append(step()), 1) for step in steps]
        assert made[2].parts[0].repaired == ROWS
        return seconds


def peak_megabytes(kind, port, rows):
    folder, env, _ = suspended(kind, port, rows)
    return timed([AMBER, "undo", "--yes"], folder, env).megabytes


def main():
    rows, targets = [], []
    with servers.postgres() as port:
        with psycopg.connect(f"postgresql://boss@127.0.0.1:{port}/postgres") as db:
            db.execute("CREATE ROLE worker LOGIN")
        for kind in (Sqlite, Postgres):
            rounds = [(bare(kind, port), *granted(kind, port)) for _ in range(3)]
            alone, plan, approve, run = map(statistics.median, zip(*rounds, strict=True))
            small, large = (peak_megabytes(kind, port, count) for count in (ROWS // 2, ROWS * 2))
            rows.append(
                [kind.name, *(f"{s:.2f}" for s in (alone, run, plan, approve)), f"{large:.0f}"]
            )
            targets += [(f"{kind.name} repairs over bare updates", run / alone, 5)]
            targets += [(f"{kind.name} memory at four times the rows", large / small, 1.25)]
        untracked = statistics.median(bare(Postgres, port, tracked=False) for _ in range(3))
    headings = ["Database", "bare updates", "run", "plan", "approve", "MB to undo 200,000"]
    table("100,000 granted repairs: seconds", headings, rows)
    extra = (alone - untracked) / ROWS * 1e6
    print(f"\nTracking adds {extra:.0f} µs to a PostgreSQL update: {alone / untracked:.2f}x.\n")
    for name, value, bound in targets:
        target(name, value, at_most=bound)
