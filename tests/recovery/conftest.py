import itertools
import shlex
import sqlite3
import sys

import psycopg
import pytest

from tests import servers

ACCOUNTS = """
CREATE TABLE accounts (id integer PRIMARY KEY, status text, note text, version integer);
INSERT INTO accounts VALUES (1, 'active', 'a', 1), (2, 'active', 'b', 1), (3, 'active', 'c', 1);
"""
_numbers = itertools.count()


class Database:
    """An application's database, which stays open. Its agent works from another process."""

    def __init__(self, project):
        self.project = project

    def rows(self, query="SELECT status, version FROM accounts ORDER BY id"):
        return self.app.execute(query).fetchall()

    def agent(self, script, session="agent"):
        self.project.agent(shlex.join([sys.executable, "-c", self.client, script]), session)

    def suspend(self, which="id < 3"):
        self.create(ACCOUNTS)
        self.agent(f"UPDATE accounts SET status = 'suspended', version = version + 1 WHERE {which}")

    def grant(self, *words):
        plan = self.project.json("recovery", "plan", "agent")["plan"]
        approve = ["recovery", "approve", plan, "--yes", "--principal", "worker", *words]
        return self.project.json(*approve)["grant"]

    def run(self, grant, *words, principal="worker", status=0):
        run = ["recovery", "run", grant, "--principal", principal, *words]
        return self.project.json(*run, status=status)


class Sqlite(Database):
    client = "import sqlite3, sys; sqlite3.connect('app.db').executescript("
    client += "'PRAGMA foreign_keys = ON;' + sys.argv[1])"

    def __init__(self, project):
        super().__init__(project)
        self.app = self.connect()
        self.app.executescript("PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON")

    def connect(self):
        return sqlite3.connect(self.project / "app.db", isolation_level=None, timeout=30)

    def person(self, script):
        self.app.executescript(script)

    create = person


class Postgres(Database):
    def __init__(self, project, port):
        super().__init__(project)
        name = f"app{next(_numbers)}"
        self.server = f"127.0.0.1:{port}/{name}"
        with psycopg.connect(f"postgresql://boss@127.0.0.1:{port}/postgres", autocommit=True) as db:
            db.execute(f"CREATE DATABASE {name} OWNER app")
        self.url = f"postgresql://app@{self.server}"
        self.client = f"import psycopg, sys; psycopg.connect({self.url!r}, autocommit=True)"
        self.client += ".execute(sys.argv[1])"
        self.app = self.connect()

    def connect(self, role="app"):
        return psycopg.connect(f"postgresql://{role}@{self.server}", autocommit=True)

    def person(self, script):
        self.app.execute(script)

    def create(self, script, *tables):
        self.person(script)
        self.project.amber("db", "track", self.url, *tables)


@pytest.fixture(scope="session")
def cluster():
    with servers.postgres("fsync=off") as port:
        with psycopg.connect(f"postgresql://boss@127.0.0.1:{port}/postgres") as db:
            db.execute("CREATE ROLE app LOGIN; CREATE ROLE worker LOGIN; CREATE ROLE other LOGIN")
            db.execute("CREATE ROLE guarded LOGIN PASSWORD 'hunter2hunter2' IN ROLE app")
        yield port


@pytest.fixture
def postgres(project, cluster):
    database = Postgres(project, cluster)
    yield database
    database.app.close()


@pytest.fixture
def sqlite(project):
    database = Sqlite(project)
    yield database
    database.app.close()


@pytest.fixture(params=["sqlite", "postgres"])
def db(request):
    return request.getfixturevalue(request.param)
