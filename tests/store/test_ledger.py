import pytest

from tests.fuzzing import fuzz_ledgers
from tests.harness import digest, results


def test_the_reader_survives_fuzzing(tmp_path):
    outcomes = fuzz_ledgers(seed=1, rounds=400, folder=tmp_path)

    assert outcomes["ledger_damaged"] > 200 and outcomes["read"] > 0


@pytest.mark.parametrize("damage", ["edited", "cut", "deleted"])
def test_sealing_keeps_the_damaged_ledger_and_the_policy_and_starts_anew(project, damage):
    project.policy('[[rule]]\neffect = "deny"\ncommands = ["rm"]')
    project.agent("echo 1 > a")
    assert project.json("audit", "seal", status=4)["error"] == "not_damaged"
    ledger = project.ledger
    content = ledger.read_bytes()
    content = content.replace(b"agent", b"undo") if damage == "edited" else content[:-300]
    if damage == "deleted":
        ledger.unlink()
    else:
        ledger.write_bytes(content)

    sealed = project.json("audit", "seal")["sealed"]

    assert project.events()[0]["sealed"] == sealed
    assert project.events("gap_recorded")[0]["reason"] == "ledger_sealed"
    project.agent("rm a", status=125)
    project.agent("echo 2 > a")
    assert results(project.undo()) == {"a": "restored"}
    project.amber("audit", "verify")
    if damage != "deleted":
        evidence = ledger.with_name(f"sealed-{digest(content)}.jsonl")
        assert evidence.read_bytes() == content
        evidence.unlink()
        assert project.json("audit", "verify", status=5)["error"] == "sealed_ledger_damaged"
