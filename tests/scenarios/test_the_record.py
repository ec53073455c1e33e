import json
import shutil

import pytest

from tests.harness import digest, results


@pytest.fixture
def recorded(project):
    project.write({"a": "version 0", "b": "b0"})
    project.agent("printf 'version 1' > a; printf b1 > b")
    return project


TAMPERING = {
    "edited": (lambda lines: [*lines[:2], lines[2].replace(b"agent", b"undo"), *lines[3:]], 3),
    "removed": (lambda lines: lines[:2] + lines[3:], 3),
    "reordered": (lambda lines: [*lines[:2], lines[3], lines[2], *lines[4:]], 3),
    "extra field": (lambda lines: [*lines[:2], b'{"x":1,' + lines[2][1:], *lines[3:]], 3),
    "respaced": (lambda lines: [*lines[:2], b"{ " + lines[2][1:], *lines[3:]], 3),
    "last edited": (lambda lines: [*lines[:-1], lines[-1].replace(b":0,", b":1,")], 7),
    "tail cut": (lambda lines: lines[:-2], 6),
    "cut mid-line": (lambda lines: [*lines[:-1], lines[-1][:20]], 7),
    "emptied": (lambda lines: [], 1),
    "rubbish added": (lambda lines: [*lines, b"\xff\n"], 8),
}


@pytest.mark.parametrize("kind", TAMPERING)
def test_verify_says_where_the_ledger_was_altered(recorded, kind):
    alter, line = TAMPERING[kind]
    line += recorded.gate and line > 5  # which has one more event
    recorded.ledger.write_bytes(b"".join(alter(recorded.ledger.read_bytes().splitlines(True))))

    assert f"line {line}:" in recorded.json("audit", "verify", status=5)["message"]


def test_a_damaged_record_can_be_read_but_not_written(recorded):
    recorded.ledger.write_bytes(recorded.ledger.read_bytes().replace(b"agent", b"undo"))
    ledger, files = recorded.ledger.read_bytes(), recorded.snapshot()

    diff = recorded.json("diff", status=5)
    assert len(diff["files"]) == 2 and "line 3" in diff["damaged"]
    assert recorded.undo(status=5)["error"] == "ledger_damaged"
    recorded.agent("rm a", status=125)
    assert (recorded.ledger.read_bytes(), recorded.snapshot()) == (ledger, files)


def test_an_event_of_an_unknown_type_stops_a_writer(recorded):
    last = recorded.ledger.read_bytes().splitlines(True)[-1]
    event = {"event": "from_the_future", "seq": 8, "prev": digest(last), "at": "", "session": None}
    with recorded.ledger.open("a") as ledger:
        ledger.write(json.dumps(event) + "\n")

    assert recorded.agent("true", status=125)["error"] == "ledger_unsupported"


@pytest.mark.parametrize("fault", ["object_damaged", "object_missing"])
def test_a_bad_object_is_reported_and_never_restored(recorded, fault):
    if fault == "object_damaged":
        recorded.corrupt("version 0")
    else:
        recorded.object("version 0").unlink()

    error = recorded.json("audit", "verify", status=5)
    assert error["error"] == fault
    assert f"Event 2, a: Object {digest('version 0')}" in error["message"]
    assert recorded.amber("cat", digest("version 0"), status=5).stdout == b""
    assert results(recorded.json("undo", "--dry-run", status=3))["a"] == "unrecoverable"
    assert results(recorded.undo(status=3)) == {"a": "unrecoverable", "b": "restored"}
    assert recorded.read("a") == "version 1"


def test_a_bad_object_is_replaced_before_its_live_source_is_displaced(recorded):
    recorded.corrupt("version 1")

    recorded.undo()

    assert recorded.text("cat", digest("version 1")) == "version 1"
    assert recorded.events("object_repaired")[0]["sha256"] == digest("version 1")
    recorded.amber("audit", "verify")


def test_a_missing_list_of_changes_is_reported(project):
    project.write({f"f{n}": str(n) for n in range(40)})
    project.agent("rm f*")
    name = project.events("changes_recorded")[0]["changes"]["sha256"]
    (project.vault / "objects" / name[:2] / f"{name}.obj").unlink()

    assert name in project.json("audit", "verify", status=5)["message"]


@pytest.mark.parametrize("what", ["ledger", "vault"])
def test_a_deleted_ledger_is_an_error_and_not_an_empty_history(recorded, what):
    if what == "ledger":
        recorded.ledger.unlink()
    else:
        shutil.rmtree(recorded.vault)

    for command in (["sessions"], ["status"], ["log"], ["undo"], ["audit", "verify"]):
        assert recorded.json(*command, status=5)["error"] == "ledger_missing"
    recorded.agent("true", status=125)


def test_a_torn_write_is_set_aside_and_recorded(recorded):
    with recorded.ledger.open("ab") as ledger:
        ledger.write(b'{"event":"step_sta')

    recorded.amber("audit", "verify")

    (gap,) = recorded.events("gap_recorded")
    assert recorded.text("cat", gap["evidence"]["sha256"]) == '{"event":"step_sta'


@pytest.mark.parametrize("loss", ["index deleted", "index corrupt", "index behind", "whole tier"])
def test_the_index_is_rebuilt_from_the_ledger(recorded, loss):
    old = recorded.index.read_bytes()
    recorded.agent("seq 50 | split -l 1")
    recorded.undo()
    questions = (["sessions"], ["log", "--path", "."], ["diff"])
    answers = [recorded.json(*question) for question in questions]
    if loss == "whole tier":
        shutil.rmtree(recorded.home)
    elif loss == "index deleted":
        recorded.index.unlink()
    else:
        recorded.index.write_bytes(old if loss == "index behind" else b"rubbish" * 1000)

    assert [recorded.json(*question) for question in questions] == answers
    assert recorded.undo()["status"] == "nothing"
    assert recorded.agent("true")["changes"] == 0


def test_a_step_whose_owner_was_killed_is_ambiguous_and_leaves_a_gap(recorded):
    end = recorded.hold("printf late > a", "killed")
    assert recorded.undo(status=4)["error"] == "step_running"
    assert recorded.json("diff")["files"][0]["path"] == "a"
    recorded.write({"b": "whose?"})
    end(kill=True)

    if recorded.gate:  # which outlives its owner
        assert results(recorded.undo()) == {"a": "restored"}
    else:
        assert results(recorded.undo(status=3)) == {"a": "restored", "b": "skipped"}
    assert recorded.json("log")["steps"][0]["outcome"] == "lost"
    assert recorded.events("gap_recorded")[0]["reason"] == "owner_lost"


def test_secrets_stay_out_of_the_ledger_and_the_diff(project):
    in_file, in_environment, flagged = "Zq8-plain-looking", "envValue42xyz", "hunter2"
    project.write({".env": f"API_TOKEN={in_file}\n", "notes": "clean\n"})
    project.env["MY_SECRET"] = in_environment
    script = f"echo {in_file} {in_environment} >> notes; rm .env; : --password {flagged}"
    project.amber("run", "--intent", f"use {in_file}", "--", "sh", "-c", script)

    commands = (
        ["diff"],
        ["diff", "--json"],
        ["log"],
        ["sessions", "--json"],
        ["status"],
        ["undo", "-n"],
    )
    shown = project.ledger.read_text() + "".join(project.text(*words) for words in commands)
    assert not [secret for secret in (in_file, in_environment, flagged) if secret in shown]
    assert in_file in project.text("diff", "--reveal")
    project.undo()
    assert project.read(".env") == f"API_TOKEN={in_file}\n"


def test_both_tiers_are_for_their_owner_alone(recorded):
    recorded.undo()
    everything = [
        recorded.home,
        recorded.vault,
        *recorded.home.rglob("*"),
        *recorded.vault.rglob("*"),
    ]

    assert [path for path in everything if path.stat().st_mode & 0o077] == []
