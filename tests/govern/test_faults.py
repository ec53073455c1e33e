"""Each file operation fails in turn. The oracle is: old state or new state, and `verify` passes."""

import errno
import itertools
import os
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from ambervault import CheckFailedError
from ambervault.system import libc
from tests.faults import FAILED, FAULT_SURVIVED, FINISHED, KILLED, run_with_fault
from tests.harness import Project, digest, numbered
from tests.torture.scenarios import EVERY_KIND, FILES

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def every_kind_of_write(base):
    project = Project(base)
    project.write(FILES)
    new = project.snapshot() | {"merged": ("file", 0o644, numbered(line25="person").encode())}
    with project.open() as workspace, workspace.start_step("work"):
        project.sh(EVERY_KIND)
    project.write({"merged": numbered(line2="agent", line25="person")})
    return project, new


def the_folder_removed(base):
    project = Project(base)
    project.write({"d/a": "a"})
    new = project.snapshot()
    with project.open() as workspace, workspace.start_step("work"):
        shutil.rmtree(project.root)
    return project, new


def undo(project):
    with project.open() as workspace:
        return workspace.undo()


def each_point(tmp_path, scenario, fault, between=lambda project, point: None):
    """Yield, for each point, whether the undo was left done."""
    for point in itertools.count():
        project, new = scenario(tmp_path / str(point))
        old = project.snapshot()
        ending = run_with_fault(lambda: undo(project), point, fault)  # noqa: B023
        assert ending in (FINISHED, FAULT_SURVIVED, FAILED, KILLED), point
        between(project, point)

        with project.open() as workspace:
            workspace.verify()
            state = project.snapshot()
            committed = bool(project.events("transaction_committed"))
            assert state == (new if committed else old), point
            assert committed or ending in (FAILED, KILLED), point
            assert workspace.undo().status == ("nothing" if committed else "complete"), point
            assert project.snapshot() == new, point
        assert list(project.vault.rglob("*.tmp")) == [], point
        if ending == FINISHED:
            return
        yield committed


@pytest.mark.parametrize("fault", ["kill", "EIO", "ENOSPC"])
def test_an_undo_of_the_whole_folder_leaves_the_old_state_or_the_new(tmp_path, fault):
    assert set(each_point(tmp_path, the_folder_removed, fault)) == {False, True}


def test_so_it_does_when_recovery_is_killed_too(tmp_path):
    def kill_recovery(project, point):
        def recover():
            with project.open() as workspace:
                workspace.status()

        for later in itertools.count(point % 3):
            if run_with_fault(recover, later, "kill") == FINISHED:
                break

    assert set(each_point(tmp_path, every_kind_of_write, "kill", kill_recovery)) == {False, True}


def test_so_it_does_without_atomic_exchange_or_bulk_sync(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.EINVAL, "unsupported")

    monkeypatch.setattr(libc, "rename_exchange", unsupported)
    monkeypatch.setattr(libc, "rename_noreplace", unsupported)
    monkeypatch.setattr(libc, "LINUX", False)

    assert set(each_point(tmp_path, every_kind_of_write, "kill")) == {False, True}


@pytest.mark.parametrize("fault", ["kill", "ENOSPC"])
@pytest.mark.parametrize("check", [None, "false"])
def test_a_patch_is_applied_whole_or_not_at_all(tmp_path, fault, check):
    for point in itertools.count():
        project = Project(tmp_path / str(point))
        project.write({"a": "v0", "d/b": "b"})
        old = project.snapshot()
        with project.open() as workspace:
            patch = workspace.start_session("s").propose_files(
                {"a": b"v1", "d/b": None, "e/c": b""}
            )

        def work(project=project, patch=patch):
            with project.open() as workspace, suppress(CheckFailedError):
                workspace.resume_session("s").apply(patch, check=check)

        ending = run_with_fault(work, point, fault)
        assert ending in (FINISHED, FAULT_SURVIVED, FAILED, KILLED), point
        with project.open() as workspace:
            workspace.verify()
            if workspace.patches.get("s", patch.patch).status == "applied":
                assert check is None and project.snapshot().keys() == {"a", "e", "e/c"}, point
                workspace.patches.rollback("s", patch.patch)
        assert project.snapshot() == old, point
        if ending == FINISHED:
            break
    assert point > 15


@pytest.mark.parametrize("fault", ["kill", "EIO"])
def test_a_checkout_grants_a_certified_lease_or_nothing(tmp_path, fault):
    granted = set()
    for point in itertools.count():
        project = Project(tmp_path / str(point))
        project.write({"a": "v0"})
        inode = (project / "a").stat().st_ino

        def work(project=project, inode=inode):
            with project.open() as workspace:
                try:
                    workspace.files.checkout("a", owner="ann").detach()
                finally:
                    assert f":{inode} " not in Path("/proc/locks").read_text()

        ending = run_with_fault(work, point, fault)
        assert ending in (FINISHED, FAULT_SURVIVED, FAILED, KILLED), point
        with project.open() as workspace:
            workspace.verify()
            leases = workspace.status().leases
            granted.add(bool(leases))
            assert not (leases and ending == FAILED), point
            lease = leases[0] if leases else workspace.files.checkout("a", owner="bob").detach()
            workspace.files.write("a", lease.lease, b"v1")
            assert workspace.files.restore("a", lease.lease).served_from == "primary", point
        assert project.read("a") == "v0", point
        if ending == FINISHED:
            break
    assert granted == {False, True}


@pytest.mark.parametrize("fault", ["kill", "ENOSPC"])
def test_a_rescue_leaves_the_old_image_or_the_new_and_says_which(tmp_path, monkeypatch, fault):
    monkeypatch.setattr(os, "isatty", lambda fd: True)
    for point in itertools.count():
        project = Project(tmp_path / str(point))
        project.write({"a": "good"})
        with project.open() as workspace:
            workspace.start_session()
        project.write({"a": "failed"})

        def work(project=project):
            with project.open() as workspace:
                workspace.rescue("a", by="operator", to=digest("good"), expect=digest("failed"))

        ending = run_with_fault(work, point, fault)
        assert ending in (FINISHED, FAULT_SURVIVED, FAILED, KILLED), point
        with project.open() as workspace:
            workspace.verify()
        outcomes = [event["outcome"] for event in project.events("rescue_outcome")]
        assert len(outcomes) == len(project.events("rescue_prepared")), point
        image = b"good" if "restored" in outcomes else b"failed"
        assert project.snapshot() == {"a": ("file", 0o644, image)}, point
        if ending == FINISHED:
            break
    assert point > 15


def test_recovery_leaves_a_path_that_was_edited_after_the_crash(tmp_path):
    for point in itertools.count():
        project, _ = every_kind_of_write(tmp_path / str(point))
        old = project.snapshot()
        assert run_with_fault(lambda: undo(project), point, "kill") == KILLED  # noqa: B023
        if "agent" not in project.read("merged"):
            break
    project.write({"merged": "after the crash"})

    project.amber("status")

    assert project.snapshot() == old | {"merged": ("file", 0o644, b"after the crash")}
    (aborted,) = project.events("transaction_aborted")
    assert [conflict["path"] for conflict in aborted["conflicts"]] == ["merged"]
