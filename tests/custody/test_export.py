import os
import random
import shutil
import sqlite3
import zipfile
from contextlib import closing

import pytest

import ambervault
from tests.custody.conftest import TOKEN
from tests.harness import digest, numbered


@pytest.fixture
def exported(history):
    history.amber("export", "work", "-o", "../bundle")
    history.bundle = history.base / "bundle"
    return history


def test_a_bundle_is_verified_and_read_with_no_vault(history):
    history.undo("work")
    expected = {words: history.json(words, "work") for words in ("log", "report")}
    history.write({"../held": history.amber("vault", "checkpoint").stdout})
    history.amber("export", "work", "-o", "../bundle")
    for folder in (history.vault, history.home, history.root):
        shutil.rmtree(folder)

    def read(*words, status=0):
        return history.amber(*words, "--bundle", "bundle", status=status).stdout.decode()

    assert "consistent, unwitnessed" in read("audit", "verify")
    assert "witnessed to event" in read("audit", "verify", "--checkpoint", "held")
    assert "-line 2\n+agent" in read("diff", "--path", "a") and "only its digests" in read("diff")
    assert read("cat", digest(numbered())) == numbered()
    assert "withheld" in read("--json", "cat", digest(f"API_TOKEN={TOKEN}\n"), status=1)
    assert {w: history.json("--bundle", "bundle", w) for w in expected} == expected
    read("report", "--html", "page.html")
    assert "Recovery complete" in (history.base / "page.html").read_text()
    assert not history.vault.exists() and not history.root.exists()


def test_it_reveals_no_other_session_and_no_secret_unless_asked(exported):
    other = exported.json("log", "other")["session"]["id"]

    assert not any(
        text.encode() in exported.bundle.read_bytes() for text in (TOKEN, other, "other plan")
    )
    exported.amber("export", "work", "-o", "../bundle", "--secrets")
    assert TOKEN in exported.text("diff", "--reveal", "--bundle", "../bundle")


def test_a_running_step_is_exported_and_reading_it_touches_nothing(history):
    with history.duet("live") as agent:
        agent("echo 1 > made")
        history.amber("export", "-o", "../bundle")
    history.write({"later": "x"})

    assert [file["path"] for file in history.json("diff", "--bundle", "../bundle")["files"]] == [
        "made"
    ]
    assert history.json("audit", "seal", "--bundle", "../bundle", status=2)["error"] == "read_only"


@pytest.mark.parametrize("damage", ["ledger", "object"])
def test_a_damaged_record_still_exports_marked_so(history, damage):
    if damage == "ledger":
        history.ledger.write_bytes(
            history.ledger.read_bytes().replace(b"other plan", b"other ploy")
        )
    else:
        history.corrupt(numbered())

    assert history.json("export", "work", "-o", "../bundle", status=5)["damage"]
    assert history.json("log", "--bundle", "../bundle", status=5)["steps"]
    history.amber("audit", "verify", "--bundle", "../bundle", status=5)


def first_object(entries):
    return next(name for name in entries if name.startswith("objects/"))


@pytest.mark.parametrize(
    "alter",
    [
        lambda e: e.update({"events.jsonl": e["events.jsonl"].replace(b"sed", b"cat")}),
        lambda e: e.update({"proofs.jsonl": e["proofs.jsonl"].replace(b'"index":0', b'"index":1')}),
        lambda e: e.update(
            {"manifest.json": e["manifest.json"].replace(b'"secret"', b'"removed"')}
        ),
        lambda e: e.update({"manifest.json": b"[" * 100_000}),
        lambda e: e.update({first_object(e): b"other"}),
        lambda e: e.update({"objects/../../../escaped": e.pop(first_object(e))}),
        lambda e: e.pop("manifest.note"),
        lambda e: e.clear(),
    ],
)
def test_an_altered_bundle_is_refused_and_writes_nothing(exported, alter):
    with zipfile.ZipFile(exported.bundle) as bundle:
        entries = {name: bundle.read(name) for name in bundle.namelist()}
    alter(entries)
    with zipfile.ZipFile(exported.bundle, "w") as bundle:
        for entry in entries.items():
            bundle.writestr(*entry)
    (scratch := exported.base / "deep/tmp").mkdir(parents=True)
    exported.env["TMPDIR"] = str(scratch)

    assert exported.json("diff", "--bundle", "../bundle", status=5)["error"] == "bad_bundle"
    assert os.listdir(scratch) == [] and not list(exported.base.rglob("escaped"))


def test_a_bundle_with_any_byte_changed_is_refused_or_reads_the_same(exported):
    whole, chance = exported.bundle.read_bytes(), random.Random(9)
    with ambervault.Bundle(exported.bundle) as bundle:
        expected = list(bundle.diff())
    for _ in range(400):
        at = chance.choice([chance.randrange(len(whole)), len(whole) - chance.randrange(1, 700)])
        rest = whole[at + 1 :] if chance.random() < 0.9 else b""
        exported.bundle.write_bytes(whole[:at] + bytes([chance.randrange(256)]) + rest)
        try:
            with ambervault.Bundle(exported.bundle) as bundle:
                assert list(bundle.diff()) == expected
        except ambervault.IntegrityError as error:
            assert error.code == "bad_bundle"


def test_a_copy_of_a_secret_file_and_a_password_column_are_withheld(project):
    project.write({".netrc": "password swordfishy\n"})
    with closing(sqlite3.connect(project / "app.db")) as db:
        db.executescript("CREATE TABLE u (password); INSERT INTO u VALUES ('zebrahorse')")
    project.agent("cp .netrc copy; rm app.db")

    project.amber("export", "-o", "../bundle")

    shown = (project.base / "bundle").read_bytes() + project.amber("diff", "--json").stdout
    assert b"swordfishy" not in shown and b"zebrahorse" not in shown
