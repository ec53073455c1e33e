import mmap
import os
import sqlite3
import subprocess
import threading
import time
from contextlib import closing

import pytest

import ambervault
from ambervault.govern.transaction import Transaction
from ambervault.system.guard import Guard
from tests.harness import digest, reasons, wait_until


@pytest.fixture
def workspace(project):
    project.write({"a": "state 0", "d/b": "b"})
    with project.open() as workspace:
        yield workspace


def test_all_spellings_of_a_path_are_one_scope(project, workspace):
    project.sh("ln -s a link; ln -s . here; ln a hard")
    project.checkout()

    for spelling in ("a", "./d/../a", "link", "here/here/a", "hard", str(project / "a")):
        assert project.checkout(spelling, owner="bob", status=4)["error"] == "lease_held"


@pytest.mark.parametrize(
    ("words", "status", "code"),
    [
        (["missing"], 4, "not_a_file"),
        (["d"], 4, "not_a_file"),
        (["../outside"], 4, "policy_denied"),
        (["node_modules/m"], 4, "not_captured"),
        (["a", "--ttl", "0"], 2, "bad_ttl"),
    ],
)
def test_what_cannot_be_checked_out(project, workspace, words, status, code):
    project.write({"../outside": "x", "node_modules/m": "m"})

    assert project.checkout(*words, status=status)["error"] == code


def test_an_expired_lease_is_fenced_off_and_its_ungated_bytes_are_quarantined(project, workspace):
    old = workspace.files.checkout("a", owner="ann", ttl=0.05).detach()
    stale = {"scope": "a", "lease": old.lease}
    time.sleep(0.05)
    assert project.file("write", stale, input="late", status=4)["error"] == "lease_expired"
    project.write({"a": "ungated"})

    new = project.checkout()

    assert new["fence"] > old.fence
    assert project.events("released_with_ungated_content")[0]["lease"] == old.lease
    assert project.file("write", stale, input="late", status=4)["error"] == "stale_fence"
    assert project.file("release", stale, status=3)["was_held"] is False
    assert [lease["lease"] for lease in project.json("status")["leases"]] == [new["lease"]]


def test_the_fence_is_checked_at_the_write(project, workspace, monkeypatch):
    lease = workspace.files.checkout("a", owner="ann", ttl=60).detach()
    commit, clock = Transaction.commit, time.time_ns

    def commit_late(*arguments, **options):
        monkeypatch.setattr(time, "time_ns", lambda: clock() + 61 * 10**9)
        commit(*arguments, **options)

    monkeypatch.setattr(Transaction, "commit", commit_late)

    with pytest.raises(ambervault.RefusedError, match="expired"):
        workspace.files.write("a", lease.lease, b"late")
    assert project.read("a") == "state 0"


def test_patches_rollback_and_undo_respect_another_owners_lease(project, workspace):
    project.amber("session", "start", "s", "--owner", "bob")
    applied = project.propose("a", input="patched")
    project.patch("apply", applied)
    project.agent("echo x > d/b", "s")
    waiting = project.propose("a", input="again")
    held = project.checkout()

    assert project.patch("apply", waiting, status=4)["error"] == "lease_held"
    assert project.patch("rollback", applied, "--yes", status=4)["error"] == "lease_held"
    assert "checked out by ann" in reasons(project.undo("s", status=3))["a"]
    assert (project.read("a"), project.read("d/b")) == ("patched", "b")
    project.file("release", held)
    assert project.undo("s")["status"] == "complete"


def test_the_owners_own_patch_is_a_gated_write_under_the_lease(project, workspace):
    project.amber("session", "start", "s", "--owner", "ann")
    held = project.checkout()

    project.patch("apply", project.propose("a", input="patched"))

    assert project.events("amber_archived")[-1]["kind"] == "edit_snapshot"
    assert project.file("release", held)["content_check"]["expected_sha256"] == digest("patched")


def test_a_write_is_subject_to_policy_and_to_a_freeze(project, workspace):
    held = project.checkout()
    project.amber("policy", "set", "review-everything")
    assert project.file("write", held, input="x", status=4)["error"] == "approval_required"
    project.file("write", held, "--yes", input="x")

    project.amber("session", "freeze", held["session"])

    assert project.file("restore", held, "--yes", status=4)["error"] == "session_frozen"
    project.file("release", held)


def test_a_lease_survives_the_index(project, workspace):
    held = project.checkout()
    project.file("write", held, input="state 1")
    project.index.unlink()

    assert project.checkout(owner="bob", status=4)["error"] == "lease_held"
    assert project.file("release", held)["content_mismatch"] is False


@pytest.mark.parametrize("script", ["rm -r d", "rm d/b; ln -s ../a d/b"])
def test_a_file_that_was_removed_or_replaced_by_a_link_is_restored(project, workspace, script):
    before = project.snapshot()
    held = project.checkout("d/b")
    project.sh(script)

    assert project.file("restore", held)["quarantined"] is True
    assert project.snapshot() == before


def test_a_write_through_a_mapping_is_found_by_its_digest(project, workspace):
    held = project.checkout()
    with open(project / "a", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        mapping[:1] = b"s"
        time.sleep(0.1)
        project.agent("true")
        mapping[:1] = b"X"  # the page is dirty already, so no time changes

        assert project.file("release", held, status=3)["content_check"]["actual_sha256"] == digest(
            "Xtate 0"
        )


def test_a_database_is_certified_by_a_native_snapshot_and_restored_under_its_application(project):
    with closing(sqlite3.connect(project / "a", isolation_level=None)) as app:
        app.executescript("PRAGMA journal_mode = wal; CREATE TABLE t (n); INSERT INTO t VALUES (1)")
        with project.open() as workspace, workspace.files.checkout("a", owner="ann") as checkout:
            assert (checkout.os_handle, checkout.check()) == ((), None)
            app.execute("DELETE FROM t")

            assert checkout.restore().quarantined
        assert app.execute("SELECT n FROM t").fetchall() == [(1,)]
    assert project.events("amber_archived")[0]["kind"] == "native_snapshot"


def is_locked(path):
    return subprocess.run(["flock", "-n", path, "true"]).returncode != 0


def test_the_kernels_handle_follows_the_file_for_as_long_as_the_block(project, workspace):
    with workspace.files.checkout("a", owner="ann") as checkout:
        assert checkout.os_handle == ("flock", "lease") and is_locked(project / "a")
        checkout.write(b"state 1")
        assert checkout.os_handle == ("flock", "lease") and is_locked(project / "a")
        assert project.read("a") == "state 1"

    assert not is_locked(project / "a") and checkout.released.amber_kind == "post_edit"


@pytest.mark.parametrize("holder", ["writer", "locker"])
def test_a_file_that_is_being_written_or_is_locked_is_not_checked_out(project, workspace, holder):
    with open(project / "a", "a" if holder == "writer" else "r") as file:
        if holder == "locker":
            subprocess.run(["flock", str(file.fileno())], pass_fds=[file.fileno()], check=True)

        assert project.checkout(status=4)["error"] == "file_busy"


def test_a_foreign_open_for_writing_waits_until_the_holder_has_looked(project, workspace):
    looking, may_finish, seen = threading.Event(), threading.Event(), []

    def look():
        looking.set()
        may_finish.wait()
        seen.append(project.read("a"))

    guard = Guard(os.fsencode(project / "a"))
    guard.patrol(look)
    try:
        with subprocess.Popen(["sh", "-c", "printf foreign > a"], cwd=project.root) as writer:
            assert looking.wait(30)
            time.sleep(0.1)
            assert writer.poll() is None
            may_finish.set()
        wait_until(lambda: "foreign" in seen and guard.kinds == ("flock", "lease"))
    finally:
        may_finish.set()
        guard.release()

    assert seen[0] == "state 0"


def test_a_holder_signals_a_bypass_unasked_and_its_block_ends_in_an_error(project, workspace):
    with pytest.raises(ambervault.ContentMismatchError), workspace.files.checkout("a", owner="ann"):
        project.sh("printf foreign > a")
        wait_until(lambda: b"bypass_detected" in project.ledger.read_bytes())

    assert project.read("a") == "foreign" and workspace.status().leases == []


def test_an_error_in_the_block_releases_the_lease_and_is_not_hidden(project, workspace):
    with pytest.raises(ZeroDivisionError), workspace.files.checkout("a", owner="ann"):
        project.write({"a": "by the holder itself, round the gate"})
        raise ZeroDivisionError

    assert workspace.status().leases == []


def test_a_rollback_does_not_make_ungated_bytes_the_owners(project, workspace):
    project.amber("session", "start", "s", "--owner", "ann")
    held = project.checkout()
    project.write({"a": "ungated"})

    project.patch("apply", project.propose("a", input="mine"), "--check", "false", status=1)

    assert project.file("release", held, status=3)["content_check"]["actual_sha256"] == digest(
        "ungated"
    )


def test_a_rule_on_a_links_name_holds_for_a_write_under_a_lease(project, workspace):
    project.sh("ln -s a prod.yml")
    project.policy('[[rule]]\neffect = "ask"\npaths = ["prod.yml"]')
    held = project.checkout("prod.yml") | {"scope": "prod.yml"}

    assert project.file("write", held, input="x", status=4)["error"] == "approval_required"
