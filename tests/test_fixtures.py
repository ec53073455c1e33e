"""A vault from each release opens whole in this one."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.harness import reasons

FIXTURES = sorted(Path(__file__).with_name("fixtures").glob("*.tar.gz"))


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.name)
def test_an_earlier_vault_verifies_and_undoes(project, fixture):
    subprocess.run(["tar", "xpf", fixture], cwd=project.base, check=True)
    project.amber("adopt", project.ledger.parent.name)
    oldest = project.json("sessions")["sessions"][-1]["id"]

    assert project.json("audit", "verify", "--checkpoint", "../checkpoint")["removed"] == 1
    assert "+agent" in project.text("diff", "--bundle", "../bundle")
    assert project.json("log", "claude-c")["turns"][0]["prompt"] == "Tidy up"
    assert project.json("recovery", "report", "rows", status=3)["receipts"][0]["holding"] == 1
    assert project.json("patch", "list", "patches")["patches"][0]["check"]["passed"]
    assert "pruned on" in reasons(project.undo(oldest, status=3))["pruned"]
    assert project.undo("files")["status"] == "complete"
    assert project.read("lines").split()[1::23] == ["2", "person"]
    assert (project.read(".env"), project.read("node_modules/m")) == ("A=1\n", "patched\n")
    assert b"odd \xff" in os.listdir(os.fsencode(project.root))
