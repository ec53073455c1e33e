"""Budgets, scopes, granted file undos, and effects on a service that the test runs."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ambervault import Compensation, RefusedError, UsageError


class Service(BaseHTTPRequestHandler):
    """A resource with an ETag, and a stand-in for a Cycles server."""

    def _reply(self, status, body=b"", **headers):
        self.send_response(status)
        for header in {"Content-Length": len(body), **headers}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self._reply(200, self.server.value, ETag=self.server.etag)

    def do_PUT(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        server.seen.append((self.headers["Idempotency-Key"], self.headers["Authorization"]))
        if self.headers["If-Match"] != server.etag:
            return self._reply(412)
        if server.lose != "request":
            server.value, server.etag = body, '"3"'
        return None if server.lose else self._reply(204)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        amount = (body.get("estimate") or body.get("actual") or {}).get("amount")
        self.server.seen.append((self.path.rpartition("/")[2], amount))
        if self.server.lose == "budget":
            return self._reply(409, b'{"error": "BUDGET_EXCEEDED", "message": "no"}')
        return self._reply(200, b'{"decision": "ALLOW", "reservation_id": "held"}')

    def log_message(self, *_):
        pass


@pytest.fixture
def service():
    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as server:
        server.value, server.etag, server.lose, server.seen = b"new", '"2"', None, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_threshold_needs_a_new_approval_and_a_budget_is_final(sqlite, project):
    project.policy("[recovery]\nthreshold = 10\nbudget = 25\npoints = {update = 10}")
    sqlite.suspend("id = 1")
    sqlite.agent("UPDATE accounts SET note = '' WHERE id = 2")
    sqlite.agent("UPDATE accounts SET note = '' WHERE id = 3")

    def approve(step, *words, status=0):
        plan = project.json("recovery", "plan", "--step", step)["plan"]
        return project.json(
            "recovery", "approve", plan, "-y", "--principal", "worker", *words, status=status
        )

    first, second = approve("1"), approve("2")
    sqlite.run(first["grant"])
    assert sqlite.run(second["grant"], status=4)["error"] == "approval_required"
    assert approve("2", status=4)["error"] == "approval_required"
    sqlite.run(approve("2", "--escalate")["grant"])
    assert approve("3", "--escalate", status=4)["error"] == "over_budget"
    (project.base / "again.toml").write_text(project.text("policy", "show"))
    assert project.json("policy", "set", project.base / "again.toml")["recovery"]["budget"] == 25


def test_a_frozen_scope_blocks_all_below_it(sqlite, project):
    sqlite.suspend()
    grant = sqlite.grant("--scope", "acme/billing/repairs")
    project.amber("recovery", "freeze", "acme/bill")
    project.amber("recovery", "freeze", "acme")
    project.amber("recovery", "unfreeze", "acme/billing")

    assert sqlite.run(grant, status=4)["error"] == "scope_frozen"
    project.amber("recovery", "unfreeze", "acme")
    sqlite.run(grant)


@pytest.mark.parametrize(
    ("touched", "settled"),
    [("false", ("commit", 2)), ("id = 1", ("commit", 1)), ("true", ("release", None))],
)
def test_cycles_is_charged_what_really_ran(sqlite, project, service, touched, settled):
    sqlite.suspend()
    (project.home / "config.toml").write_text(f'[cycles]\nurl = "{service.url}"\ntenant = "acme"')
    project.env["CYCLES_API_KEY"] = "dummy"
    grant = sqlite.grant()
    sqlite.person(f"UPDATE accounts SET version = 9 WHERE {touched}")
    service.lose = "budget"
    assert sqlite.run(grant, status=4)["error"] == "over_budget"
    service.lose = None

    sqlite.run(grant, status=0 if touched == "false" else 3)

    assert service.seen[1:] == [("reservations", 2), settled]


def test_a_file_undo_is_granted_and_a_stale_one_is_never_refreshed(sqlite, project):
    project.write({"a": "a", "b": "b"})
    project.agent("echo x > a", "agent")
    grant = sqlite.grant()
    assert sqlite.run(grant)["parts"][0]["repaired"] == 1 and project.read("a") == "a"
    assert project.json("recovery", "report")["receipts"][0]["holding"] == 1
    project.write({"a": "x\n"})
    assert sqlite.run(grant)["replayed"] and project.read("a") == "x\n"

    project.agent("echo x > b", "agent")
    stale = sqlite.grant()
    project.write({"b": "person"})
    assert sqlite.run(stale, status=3)["conflicts"]
    project.write({"b": "x\n"})
    sqlite.run(stale, status=3)
    assert project.read("b") == "x\n"


@pytest.fixture
def granted(project, service):
    with project.open() as workspace:
        agent = workspace.start_session("agent")
        agent.record_effect(
            "changed the plan", Compensation("PUT", f"{service.url}/p", '"2"'), b"old"
        )
        plan = agent.propose_recovery(reason="wrong customer")
        yield workspace, workspace.approver().approve(plan.plan, "worker").grant


def test_a_compensation_is_conditional_and_an_email_stays_sent(granted, project, service):
    workspace, grant = granted
    workspace.resume_session("agent").record_effect("emailed the customer")

    for _ in range(2):
        workspace.executor("worker").run(grant, headers={"Authorization": "Bearer b"})

    assert (service.value, [auth for _, auth in service.seen]) == (b"old", ["Bearer b"])
    assert (
        "emailed"
        in project.json("recovery", "report", "agent", status=3)["irreversible"][0]["reason"]
    )
    assert "irreversible" in project.undo("agent", status=3)["paths"][0]["reason"]


def test_a_resource_that_has_changed_since_is_a_conflict(granted, service):
    workspace, grant = granted
    service.etag = '"9"'

    assert workspace.executor("worker").run(grant).conflicts[0].reason.endswith("(HTTP 412)")
    assert service.value == b"new"


@pytest.mark.parametrize(("lose", "sent"), [("response", 1), ("request", 2)])
def test_after_a_lost_response_nothing_is_sent_until_it_is_reconciled(granted, service, lose, sent):
    (workspace, grant), service.lose = granted, lose
    executor = workspace.executor("worker")
    assert executor.run(grant).parts[0].outcome == "unknown"
    service.lose = None
    with pytest.raises(RefusedError, match="unknown"):
        executor.run(grant)

    workspace.approver().reconcile(grant)

    assert executor.run(grant).status == workspace.approver().report("agent").status == "complete"
    assert (service.value, len(service.seen), len(set(service.seen))) == (b"old", sent, 1)


def test_a_person_settles_what_reading_cannot_tell(granted, project, service):
    (workspace, grant), service.lose = granted, "response"
    workspace.executor("worker").run(grant)
    service.value = b"changed again"

    assert (
        project.json("recovery", "reconcile", grant, status=3)["parts"][0]["outcome"] == "unknown"
    )
    assert (
        project.json("recovery", "reconcile", grant, "--outcome", "applied")["status"] == "complete"
    )


@pytest.mark.parametrize(
    "fields",
    [
        ("PUT", "file:///etc/passwd", '"1"'),
        ("PUT", "http://user:pw@example.invalid/", '"1"'),
        ("PUT", "http://example.invalid/?token=abcdef123456", '"1"'),
        ("PUT", "http://example.invalid/", "*"),
        ("PUT", "http://example.invalid/", '"1"\r\nX: "y"'),
        ("GET", "http://example.invalid/", '"1"'),
    ],
)
def test_a_bad_compensation_is_refused(project, fields):
    with project.open() as workspace, pytest.raises(UsageError):
        workspace.start_session().record_effect("x", Compensation(*fields))


def test_the_drill_passes_with_one_completed_repair(project):
    drill = project.json("demo", "recovery")

    assert ([s["result"] for s in drill["scenarios"]], drill["completed_repairs"]) == (
        ["PASS"] * 4,
        1,
    )
