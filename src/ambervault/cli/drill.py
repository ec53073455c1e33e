"""`amber demo recovery`: four checks of the real executor, on a scratch database."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from ambervault.core.errors import RefusedError
from ambervault.workspace.settings import Settings
from ambervault.workspace.workspace import Workspace

_WORKER = "recovery-worker"
_ACCOUNTS = """
CREATE TABLE accounts (tenant, id, status, note, version INTEGER, PRIMARY KEY (tenant, id));
INSERT INTO accounts VALUES ('acme', 1, 'active', 'pays yearly', 1), ('acme', 2, 'active', '', 1)
"""
_SET = "UPDATE accounts SET status = '{}', version = version + 1 WHERE id = {}"


class Drill:
    def __init__(self, scratch: Path) -> None:
        self._folder = scratch / "project"
        self._folder.mkdir()
        self._settings = Settings(home=scratch / "home", vault=scratch / "vault", owner="operator")
        self.completed = 0

    def _sql(self, script: str) -> dict[int, tuple[str, str, int]]:
        with closing(sqlite3.connect(self._folder / "app.db")) as db:
            db.executescript(script)
            rows = db.execute("SELECT id, status, note, version FROM accounts")
            return {row[0]: row[1:] for row in rows}

    def scenarios(self) -> Iterator[tuple[str, bool, str]]:
        """Yield each one's name, whether it passed, and what it shows."""
        self._sql(_ACCOUNTS)
        with Workspace.open(self._folder, self._settings) as workspace:
            agent, approver = workspace.start_session("agent"), workspace.approver()
            for account in (1, 2):
                with agent.step(f"suspend account {account}"):
                    self._sql(_SET.format("suspended", account))
            workspace.governance.freeze(agent.id)
            plans = (agent.propose_recovery(reason="wrong accounts", step=n) for n in (1, 2))
            first, second = (approver.approve(plan.plan, _WORKER).grant for plan in plans)

            receipt = workspace.executor(_WORKER).run(first)
            repaired = self._sql("")[1] == ("active", "pays yearly", 3)
            yield "scoped_repair", repaired, "account 1 is active at version 3, with its note"

            self._sql(_SET.format("manual-review", 2))
            stale = workspace.executor(_WORKER).run(second)
            kept = self._sql("")[2] == ("manual-review", "", 3) and stale.status == "partial"
            yield "stale_state", kept, "support's change to account 2 stays, as an open conflict"

            try:
                refusal = workspace.executor("agent").run(first).status.upper()
            except RefusedError as error:
                refusal = error.code
            yield "wrong_principal", refusal == "wrong_principal", "the agent cannot use the grant"

        with Workspace.open(self._folder, self._settings) as workspace:
            again = workspace.executor(_WORKER).run(first, receipt.operation)
            same = again.replayed and again.parts == receipt.parts and self._sql("")[1][2] == 3
            yield "replay_after_reconnect", same, "a retry returns the receipt, and writes nothing"
            self.completed = sum(
                part.repaired for part in workspace.approver().report("agent").receipts
            )
