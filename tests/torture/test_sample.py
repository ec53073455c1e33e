"""A seeded sample of what `make torture` runs in full."""

import shutil

import pytest

from ambervault import AmberError
from tests.servers import need
from tests.torture import harnesses, scenarios

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.mark.parametrize(("harness", "make"), harnesses.plan(scenarios.SCENARIOS))
def test_old_state_or_new_and_nothing_acknowledged_is_lost(tmp_path, harness, make):
    need(harness is not harnesses.kills or shutil.which("strace"), "strace")

    assert harness(make, tmp_path, 0.03) >= 2


@pytest.mark.parametrize(
    ("make", "without"),
    [
        (scenarios.patch, lambda path: path.endswith("amber.jsonl")),
        (scenarios.capture, lambda path: path.endswith(".tmp")),
        (scenarios.capture, lambda path: "/objects/" in path and not path.endswith(".tmp")),
        (scenarios.patch, lambda path: "/.amber-" in path),
        (scenarios.patch, lambda path: path.endswith("/project/project")),
        (scenarios.checkout, lambda path: "/primary/" in path),
        (scenarios.bulk_undo, lambda path: not path),
    ],
    ids=["ledger", "object", "shard", "new file", "folder", "primary", "bulk"],
)
def test_the_disk_model_finds_a_sync_that_is_taken_out(tmp_path, make, without):
    with pytest.raises((AssertionError, AmberError)):
        harnesses.lost_writes(make, tmp_path, 0, without)
