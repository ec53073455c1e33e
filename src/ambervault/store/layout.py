"""Where everything lives in the two tiers."""

from typing import NamedTuple


class Tiers(NamedTuple):
    home: bytes
    vault: bytes

    @property
    def objects(self) -> bytes:
        return self.vault + b"/objects"

    @property
    def ledgers(self) -> bytes:
        return self.vault + b"/workspaces"

    @property
    def registry(self) -> bytes:
        return self.home + b"/workspaces.sqlite"


class Layout:
    """One workspace's places."""

    def __init__(self, tiers: Tiers, workspace: str) -> None:
        self.tiers = tiers
        self.workspace = workspace
        self.forensic = b"%s/%s" % (tiers.ledgers, workspace.encode())
        self.operational = b"%s/workspaces/%s" % (tiers.home, workspace.encode())
        self.ledger = self.forensic + b"/amber.jsonl"
        self.scratch = self.forensic + b"/scratch"
        self.gates = self.forensic + b"/gates"
        self.index = self.operational + b"/index.sqlite"
        self.mirror = self.operational + b"/mirror"
        self.beacons = self.operational + b"/steps"

    def sealed(self, sha256: str) -> bytes:
        return b"%s/sealed-%s.jsonl" % (self.forensic, sha256.encode())

    def beacon(self, session: str, step: int) -> bytes:
        return b"%s/%s.%d" % (self.beacons, session.encode(), step)

    def gate(self, gate: str) -> bytes:
        return b"%s/%s" % (self.gates, gate.encode())
