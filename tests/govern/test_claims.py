"""The twelve claims of certified checkout, each with its success and its refusal."""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest
from msgspec.structs import replace

import ambervault
from ambervault.core.events import VaultCheckoutSaved
from ambervault.store import primary
from ambervault.store.store import Store
from ambervault.system import files
from tests.harness import AMBER, digest
from tests.terminal import Terminal


@pytest.fixture
def held(project):
    project.write({"a": "state 0", "b": "other"})
    return project.checkout()


def sidecar(path):
    return path.with_name(path.name + ".sha256")


def captures(project):
    return [(event["kind"], event["sha256"]) for event in project.events("amber_archived")]


def assert_nothing_is_held(project):
    assert project.json("status")["leases"] == []
    assert subprocess.run(["flock", "-n", project / "a", "true"]).returncode == 0


class TestC01ScopeIdentity:
    def test_a_folder_is_named_by_fnv1a_and_bound_by_its_meta(self, project, held):
        folder = project.version(held).parent

        assert folder.name == "af63dc4c8601ec8c"  # the published FNV-1a vector for "a"
        assert json.loads((folder / "meta.json").read_text()) == {"scope": "a", "hash": folder.name}

    @pytest.mark.parametrize("meta", ['{"scope": "b", "hash": "af63dc4c8601ec8c"}', "", None])
    def test_a_folder_that_is_not_the_scopes_is_refused(self, project, held, meta):
        path = project.version(held).with_name("meta.json")
        path.unlink() if meta is None else path.write_text(meta)

        assert project.file("restore", held, status=5)["error"] == "primary_scope_identity_mismatch"
        project.file("release", held)
        assert project.checkout(status=5)["error"] == "primary_scope_identity_mismatch"


class TestC02VersionNames:
    def test_names_keep_their_order_when_the_clock_goes_back(self, project, held, monkeypatch):
        project.file("release", held)
        monkeypatch.setattr(time, "time_ns", lambda: 10**18)
        names = [held["version"]]
        with project.open() as workspace:
            for _ in range(3):
                with workspace.files.checkout("a", owner="ann") as checkout:
                    names.append(checkout.lease.version)

        assert names == sorted(set(names))
        assert all(re.fullmatch(r"\d{13}-\d{6}-[0-9a-f]{8}__a", name) for name in names)

    def test_a_collision_fails_and_overwrites_nothing(self, project, held, monkeypatch):
        project.file("write", held, input="state 1")
        project.file("release", held)
        monkeypatch.setattr(primary.Primary, "_next_name", lambda *_: held["version"])

        with project.open() as workspace, pytest.raises(ambervault.AmberError, match="exists"):
            workspace.files.checkout("a", owner="ann")

        assert project.version(held).read_text() == "state 0"


class TestC03Readback:
    def test_a_version_and_its_sidecar_hold_the_baseline(self, project, held):
        assert project.version(held).read_text() == "state 0"
        assert sidecar(project.version(held)).read_text().strip() == digest("state 0")

    def test_bytes_that_read_back_differently_grant_nothing(self, project, monkeypatch):
        project.write({"a": "state 0"})
        monkeypatch.setattr(files, "copy", lambda source, target: os.write(target, b"garbled"))

        with project.open() as workspace, pytest.raises(ambervault.IntegrityError) as failure:
            workspace.files.checkout("a", owner="ann")

        assert failure.value.code == "primary_readback_mismatch"
        assert_nothing_is_held(project)


class TestC04Binding:
    def test_the_ledger_binds_version_source_digest_size_owner_and_time(self, project, held):
        (binding,) = project.events("vault_checkout_saved")

        assert binding["dest"].endswith(held["version"]) and binding["at"].endswith("Z")
        wanted = {"scope": "a", "content_sha256": digest("state 0"), "bytes": 7, "owner": "ann"}
        assert wanted.items() <= binding.items()

    def test_an_unbound_version_needs_a_pin_that_matches(self, project, held):
        planted = project.version(held).with_name("0000000000001-000000-00000000__a")
        planted.write_text("planted")
        sidecar(planted).write_text(digest("planted"))
        restore = ("restore", held, "--version", planted.name)

        assert [v["bound"] for v in project.json("file", "versions", "a")["versions"]] == [
            False,
            True,
        ]
        assert project.file(*restore, status=4)["error"] == "primary_capture_binding_missing"
        assert (
            project.file(*restore, "--pin", digest("other"), status=4)["error"]
            == "restore_pin_mismatch"
        )
        project.file(*restore, "--pin", digest("planted"))
        assert project.read("a") == "planted"
        assert len(project.events("vault_checkout_saved")) == 1

    def test_a_version_that_is_bound_twice_is_refused(self, project, held):
        with project.open() as workspace:
            (binding,) = (
                e for e in workspace.audit.events(None) if isinstance(e, VaultCheckoutSaved)
            )
            with workspace.lock() as locked:
                locked.store.append(replace(binding, content_sha256=digest("other")))

        assert (
            project.file("restore", held, status=5)["error"] == "primary_capture_binding_conflict"
        )

    def test_a_restore_replays_the_ledger_even_if_it_looks_untouched(
        self, project, held, monkeypatch
    ):
        project.ledger.write_bytes(project.ledger.read_bytes().replace(b'"ann"', b'"eve"', 1))
        monkeypatch.setattr("ambervault.store.ledger.Ledger.is_at", lambda *_: True)

        with project.open() as workspace, pytest.raises(ambervault.IntegrityError, match="breaks"):
            workspace.files.restore("a", held["lease"])


class TestC05FailClosed:
    def test_a_checkout_is_certified(self, held):
        assert held["baseline_certified"] is held["tenancy_granted"] is True

    def test_a_binding_that_does_not_read_back_releases_lease_and_handle(
        self, project, monkeypatch
    ):
        project.write({"a": "state 0"})
        monkeypatch.setattr(Store, "events_at", lambda *_: [])

        with project.open() as workspace, pytest.raises(ambervault.IntegrityError) as failure:
            workspace.files.checkout("a", owner="ann")

        assert failure.value.code == "vault_capture_receipt_unconfirmed"
        assert project.events("request_refused")[0]["code"] == failure.value.code
        assert_nothing_is_held(project)

    def test_the_receipt_of_a_failure_says_that_nothing_was_granted(self, project):
        project.write({"a": "state 0"})
        project.agent("true")
        (project.index.parent / "primary").write_text("in the way")

        receipt = project.checkout(status=1)

        assert receipt["baseline_certified"] is receipt["tenancy_granted"] is False
        assert receipt["manager_lease_released"] is receipt["os_handle_released"] is True
        assert_nothing_is_held(project)


class TestC06RawObjects:
    def test_bytes_are_stored_raw_and_once(self, project, held):
        project.write({"c": "state 0"})
        project.checkout("c")

        assert project.object("state 0").read_bytes() == b"state 0"
        assert [event["deduped"] for event in project.events("amber_archived")] == [False, True]

    def test_a_substituted_object_is_neither_served_nor_certified(self, project, held):
        project.file("release", held)
        project.corrupt("state 0")

        project.amber("cat", digest("state 0"), status=5)
        project.checkout()
        assert (
            project.events("object_repaired") and project.object("state 0").read_text() == "state 0"
        )


class TestC07EditSnapshots:
    def test_each_write_keeps_a_state_and_leaves_primary_alone(self, project, held):
        for number in (1, 2, 3):
            project.file("write", held, input=f"state {number}")

        assert captures(project)[1:] == [("edit_snapshot", digest(f"state {n}")) for n in (0, 1, 2)]
        assert [v["sha256"] for v in project.json("file", "versions", "a")["versions"]] == [
            digest("state 0")
        ]

    def test_ungated_bytes_that_a_write_displaces_are_not_its_snapshot(self, project, held):
        project.write({"a": "ungated"})

        assert project.file("write", held, input="state 1")["quarantined"] is True

        assert captures(project)[1:] == [("quarantine_ungated", digest("ungated"))]
        history = project.json("log", "--path", "a")["changes"]
        assert [entry["attribution"] for entry in history] == ["ungated", "gated"]
        assert len(project.events("bypass_detected")) == 1


class TestC08Retention:
    def test_a_hundred_versions_are_kept_with_their_sidecars(self, project, held):
        folder = project.version(held).parent
        project.file("release", held)
        with project.open() as workspace:
            for number in range(104):
                with workspace.files.checkout("a", owner="ann") as checkout:
                    checkout.write(b"%d" % number)
            versions = workspace.files.versions("a")

        assert [v.sha256 for v in versions] == [digest(str(number)) for number in range(3, 103)]
        assert len(list(folder.iterdir())) == 201
        again = project.checkout()
        assert (
            project.file("restore", again, "--version", held["version"])["served_from"] == "amber"
        )
        assert project.read("a") == "state 0"

    def test_pruning_never_takes_a_live_baseline(self, project, held):
        path = project.version(held)
        for number in range(150):
            path.with_name(f"9{number:012}-000000-00000000__a").write_text("later")

        assert project.checkout(owner="bob", status=4)["error"] == "lease_held"
        with project.open() as workspace, workspace.lock() as locked:
            primary.Primary(locked.store.layout, "a").prune(held["version"])

        assert path.exists() and sidecar(path).exists()
        assert len(project.json("file", "versions", "a")["versions"]) == 100


class TestC09Sentinel:
    @pytest.mark.parametrize(
        ("script", "changed"),
        [
            ("cp -p a ../model; printf 'state X' > a; touch -r ../model a", True),
            ("cp -p a ../model; echo x > a; cp -p ../model a", False),
            ("rm a", True),
        ],
    )
    def test_a_bypass_is_signalled_once_even_with_a_forged_mtime(
        self, project, held, script, changed
    ):
        project.sh(f"sleep 0.02; {script}")

        for _ in range(2):
            (bypass,) = project.json("file", "sentinel")["bypasses"]

        assert (bypass["path"], bypass["owner"], bypass["content_changed"]) == ("a", "ann", changed)
        assert {
            "resolved_path",
            "lock_started_at",
            "mtime_approx_ms",
            "last_gated_write_ms",
            "ts",
        } <= {*bypass}
        assert len(project.events("bypass_detected")) == 1

    def test_a_gated_write_under_any_spelling_is_no_bypass(self, project, held):
        project.sh("mkdir d; ln -s ../a d/link; echo x > b")
        for spelling in ("./a", "d/../a", "d/link", str(project / "a")):
            project.file("write", held | {"scope": spelling}, input=spelling)

            assert project.json("file", "sentinel")["bypasses"] == []


class TestC10Release:
    def test_authorised_bytes_are_a_post_edit(self, project, held):
        project.file("write", held, input="state 1")

        receipt = project.file("release", held)

        assert (receipt["amber_kind"], receipt["content_mismatch"]) == ("post_edit", False)
        assert captures(project)[-1] == ("post_edit", digest("state 1"))

    @pytest.mark.parametrize("written", [False, True])
    def test_ungated_bytes_are_quarantined_and_left_in_place(self, project, held, written):
        if written:
            project.file("write", held, input="state 1")
        project.write({"a": "state X"})

        receipt = project.file("release", held, status=3)

        assert (receipt["released"], receipt["owner"], receipt["was_held"]) == ("a", "ann", True)
        assert (receipt["amber_kind"], receipt["content_mismatch"]) == ("quarantine_ungated", True)
        assert receipt["content_check"] == {
            "status": "mismatch",
            "baseline_source": "gated_write_post_sha256" if written else "checkout_sha256",
            "expected_sha256": digest("state 1" if written else "state 0"),
            "actual_sha256": digest("state X"),
        }
        assert project.read("a") == project.text("cat", digest("state X")) == "state X"
        assert project.file("release", held, status=3)["was_held"] is False
        assert len(project.events("released_with_ungated_content")) == 1


def rescue(project, *words, to="state 0", expect="failed", command=AMBER):
    digests = ["--to", digest(to), "--expect", digest(expect) if expect else "absent"]
    words = words or ("--by", "operator")
    terminal = Terminal(project, [*command, "--json", "file", "rescue", "a", *digests, *words])
    status = terminal.finish()
    return status, json.loads(re.search(r"\{.*\}", terminal.screen)[0])


class TestC11RestoreAndRescue:
    def test_a_restore_keeps_what_it_displaces_and_can_be_undone(self, project, held):
        project.file("write", held, input="state 1")
        project.sh("printf ungated > a; chmod 600 a")

        done = project.file("restore", held, "--pin", digest("state 0"))

        assert project.snapshot()["a"] == ("file", 0o644, b"state 0")
        assert captures(project)[-1] == ("quarantine_ungated", digest("ungated"))
        project.file("release", held)
        project.undo(done["session"], "--step", "last")
        assert project.read("a") == "ungated"

    def test_a_restore_needs_the_pin_the_scope_and_a_current_lease(self, project, held):
        other = project.checkout("b")
        for path in (project.version(other), sidecar(project.version(other))):
            shutil.copy(path, project.version(held).parent)
        attempts = {
            "restore_pin_mismatch": (held, "--pin", digest("other")),
            "primary_capture_binding_missing": (held, "--version", other["version"]),
            "wrong_scope": (held | {"lease": other["lease"]},),
        }
        for code, words in attempts.items():
            assert project.file("restore", *words, status=4)["error"] == code
        assert (
            project.file("restore", held, "--version", "../../x", status=2)["error"]
            == "bad_version"
        )
        project.file("release", held)
        assert project.file("restore", held, status=4)["error"] == "lease_released"

    @pytest.mark.parametrize("damage", ["version", "sidecar", "both files", "object", "all"])
    def test_a_damaged_copy_is_served_from_the_other_tier(self, project, held, damage):
        project.file("write", held, input="state 1")
        if damage in ("version", "both files", "all"):
            project.version(held).write_text("forged")
        if damage in ("sidecar", "both files"):
            sidecar(project.version(held)).write_text(digest("forged"))
        if damage in ("object", "all"):
            project.corrupt("state 0")

        done = project.file("restore", held, status=5 if damage == "all" else 0)

        if damage == "all":
            assert (done["error"], project.read("a")) == ("version_damaged", "state 1")
        else:
            (served,) = project.events("vault_copy_served")
            assert served["tier"] == ("primary" if damage == "object" else "amber")
            assert project.read("a") == "state 0"
            project.amber("audit", "verify")

    @pytest.mark.parametrize(
        "broken", ["policy", "config", "index corrupt", "index unusable", "object"]
    )
    def test_a_rescue_passes_lease_and_policy_and_whatever_is_broken(self, project, held, broken):
        project.amber("policy", "set", "read-only")
        project.write({"a": "failed"})
        index = project.index
        if broken == "policy":
            with closing(sqlite3.connect(index, isolation_level=None)) as database:
                database.execute("UPDATE position SET body = replace(body, 'read-only', '?')")
        elif broken == "config":
            (project.home / "config.toml").write_text("[")
        elif broken == "index corrupt":
            index.write_bytes(index.read_bytes()[:4096] + b"\xff" * 90_000)
        elif broken == "index unusable":
            index.unlink()
            index.mkdir()
        else:
            project.corrupt("state 0")

        status, receipt = rescue(project)

        assert (status, project.read("a")) == (0, "state 0"), receipt
        assert project.object("failed").read_text() == "failed"
        kinds = [event["event"] for event in project.events()]
        assert (
            kinds.index("rescue_prepared")
            < kinds.index("transaction_committed")
            < kinds.index("rescue_outcome")
        )
        assert captures(project)[-1] == ("quarantine_ungated", digest("failed"))

    def test_a_rescue_is_refused_unless_all_is_as_the_operator_expects(self, project, held):
        project.write({"a": "failed"})
        as_script = [
            "file",
            "rescue",
            "a",
            "--by",
            "operator",
            "--to",
            digest("state 0"),
            "--expect",
            digest("failed"),
        ]

        assert project.json(*as_script, status=4)["error"] == "console_only"
        assert rescue(project, "--by", "agent")[1]["error"] == "console_only"
        assert rescue(project, expect="stale")[1]["error"] == "refused_intervening_change"
        assert rescue(project, expect=None)[1]["error"] == "refused_intervening_change"
        assert rescue(project, to="never stored")[1]["error"] == "object_missing"
        with open(project / "a"):
            status, error = rescue(project)
        assert (status, error["error"]) == (4, "handle_open") and str(os.getpid()) in error[
            "message"
        ]
        assert project.read("a") == "failed"

    @pytest.mark.parametrize(
        ("launcher", "answer", "said"),
        [
            (["sh", "-c", '"$@"; exit $?', "-"], "\n", "not confirmed"),
            ([*AMBER, "run", "--"], "y\n", "an agent cannot"),
        ],
    )
    def test_a_script_or_an_agent_at_a_terminal_cannot_rescue(
        self, project, held, launcher, answer, said
    ):
        words = [
            "file",
            "rescue",
            "a",
            "--by",
            "operator",
            "--to",
            digest("other"),
            "--expect",
            digest("state 0"),
        ]
        terminal = Terminal(project, [*launcher, *AMBER, *words])
        terminal.expect("[y/N]")
        terminal.type(answer)

        assert terminal.finish() == 4 and said in terminal.screen
        assert project.read("a") == "state 0"

    def test_a_rescue_lists_who_still_runs_the_old_image(self, project):
        program = open(shutil.which("sleep"), "rb").read()  # noqa: SIM115
        project.write({"a": program + b"old"})
        (project / "a").chmod(0o755)
        project.agent("true")
        old = subprocess.Popen(["sleep", "60"], executable=project / "a")
        script = subprocess.Popen(
            [AMBER[0], "-c", "input()", "a"], cwd=project.root, stdin=subprocess.PIPE
        )
        try:
            project.write({"new": program + b"failed", "good": program})
            project.sh("chmod 755 new; mv new a")
            project.agent("true")

            _, receipt = rescue(project, to=program, expect=program + b"failed")
        finally:
            for process in (old, script):
                process.kill()
                process.communicate()

        images = {image["pid"]: image for image in receipt["live_images"]}
        assert images.keys() == {old.pid, script.pid}
        assert (images[old.pid]["image_sha256"], images[old.pid]["matches_disk"]) == (
            digest(program + b"old"),
            False,
        )


class TestC12Ceilings:
    def test_other_systems_get_both_signals_and_a_restore_erases_neither(self, project, held):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with (
            project.open() as workspace,
            project.start("watch", "--json", "--timeout", "60", **pipes) as watcher,
        ):
            watcher.stderr.readline()
            subscription = workspace.files.signals(timeout=60)
            project.write({"a": "ungated"})
            project.amber("file", "sentinel")
            project.file("release", held, status=3)
            items = (json.loads(line) for line in watcher.stdout)
            signals = (item for item in items if item["type"] == "signal")
            watched = [next(signals)["event"] for _ in range(2)]
            subscribed = [next(subscription).event for _ in range(2)]
            watcher.terminate()
        project.file("restore", project.checkout(), "--version", held["version"])

        assert watched == subscribed == ["bypass_detected", "released_with_ungated_content"]
        assert [
            v["reason"] for v in project.json("report", held["session"])["violations"]
        ] == watched

    def test_what_is_deleted_from_both_tiers_is_reported_lost_and_not_restored(self, project, held):
        project.file("write", held, input="state 1")
        shutil.rmtree(project.version(held).parent)
        project.object("state 0").unlink()

        assert project.file("restore", held, status=5)["error"] == "version_damaged"
        assert project.json("audit", "verify", status=5)["error"] == "object_missing"
        assert project.read("a") == "state 1"
