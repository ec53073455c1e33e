"""Mirroring to a folder, and to a real MinIO."""

import itertools
import shutil
import signal

import boto3
import pytest
from botocore.config import Config

from tests import servers
from tests.custody.conftest import TOKEN
from tests.custody.test_checkpoints import rebuild
from tests.harness import Project, digest, numbered, results, wait_until

_numbers = itertools.count()


@pytest.fixture(scope="session")
def minio():
    with servers.minio() as environment:
        yield environment


class Bucket:
    def __init__(self, project, environment, locked):
        project.env |= environment
        self.name = f"bucket{next(_numbers)}"
        self.url = f"s3://{self.name}/team"
        self.client = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=environment["AWS_ENDPOINT_URL"],
            aws_access_key_id=environment["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=environment["AWS_SECRET_ACCESS_KEY"],
            config=Config(proxies={}),
        )
        self.client.create_bucket(Bucket=self.name, ObjectLockEnabledForBucket=locked)

    def keys(self):
        return [
            entry["Key"]
            for entry in self.client.list_objects_v2(Bucket=self.name).get("Contents", [])
        ]

    def remove(self, key):
        self.client.delete_object(Bucket=self.name, Key=key)


class Folder:
    def __init__(self, project):
        self.url = project.base / "mirror"

    def keys(self):
        return [str(path) for path in self.url.rglob("*") if path.is_file()]

    def remove(self, key):
        (self.url / key).unlink()


@pytest.fixture(params=["folder", "s3"])
def remote(request, project):
    is_folder = request.param == "folder"
    return (
        Folder(project) if is_folder else Bucket(project, request.getfixturevalue("minio"), False)
    )


def lose_both_tiers(project):
    wait_until(lambda: not project.json("status")["mirror"]["lag"])
    project.amber("vault", "mirror")  # which waits for any that runs in the background
    shutil.rmtree(project.vault)
    shutil.rmtree(project.home)


def has(remote, content):
    return any(digest(content) in key for key in remote.keys())  # noqa: SIM118


def test_deleting_both_tiers_loses_nothing_mirrored(history, remote):
    assert history.json("vault", "mirror", remote.url)["held_back"] == 1
    history.agent("echo later >> a", "work")
    lose_both_tiers(history)

    assert history.json("vault", "fetch", remote.url)["held_back"] == 1

    report = history.undo("work", status=3)
    assert results(report) == {".env": "unrecoverable", "a": "restored"}
    assert "not in the mirror" in report["paths"][0]["reason"] and history.read("a") == numbered()
    history.amber("audit", "verify")
    wait_until(lambda: not history.json("status")["mirror"]["lag"])
    assert history.json("vault", "mirror", "--check")["sent_objects"] == 0


def test_secrets_are_sent_when_asked_and_another_workspaces_objects_never(history, remote):
    history.write({"../second/b": "another workspace's"})
    history.amber("-C", "../second", "run", "--", "true")
    history.amber("vault", "mirror", remote.url)
    assert not has(remote, f"API_TOKEN={TOKEN}\n")

    history.amber("vault", "mirror", remote.url, "--secrets")
    lose_both_tiers(history)
    history.amber("vault", "fetch", remote.url)

    assert history.undo("work")["status"] == "complete" and not has(remote, "another workspace's")
    wait_until(lambda: not history.json("status")["mirror"]["lag"])


def test_many_machines_share_a_mirror_and_a_new_one_adopts(history, remote):
    second = Project(history.base / "second")
    second.env |= {name: value for name, value in history.env.items() if "AWS" in name}
    second.agent("echo 2 > b")
    for machine in (history, second):
        machine.amber("vault", "mirror", remote.url)
    third = Project(history.base / "third")
    third.env |= {name: value for name, value in history.env.items() if "AWS" in name}
    second.root.rename(third.base / "gone")

    assert third.json("vault", "fetch", remote.url, status=2)["error"] == "which_workspace"
    workspace = third.json("vault", "fetch", remote.url, "--workspace", second.ledger.parent.name)[
        "workspace"
    ]
    third.amber("adopt", workspace)
    assert "+2" in third.text("diff")


@pytest.mark.parametrize("fault", ["rebuilt", "rolled_back"])
def test_a_rebuilt_or_rolled_back_ledger_is_caught(history, remote, fault):
    history.amber("vault", "mirror", remote.url)
    history.sh("cd ..; cp -a vault vault.old; cp -a state state.old")
    history.amber("session", "start", "later")
    history.amber("vault", "mirror")
    if fault == "rebuilt":
        rebuild(history)
    else:
        history.sh("cd ..; rm -rf vault state; mv vault.old vault; mv state.old state")

    assert history.json("vault", "mirror", status=5)["error"] == f"ledger_{fault}"
    assert "It last failed" in history.text("status")
    history.amber("vault", "fetch", remote.url, status=5 if fault == "rebuilt" else 0)
    if fault == "rolled_back":
        history.amber("log", "later")


def test_an_interrupted_mirror_resumes(project, remote):
    project.agent("for n in $(seq 700); do echo $n > $n; done")
    process = project.start("vault", "mirror", remote.url)
    wait_until(lambda: len(remote.keys()) > 300)
    process.send_signal(signal.SIGKILL)
    assert process.wait() == -signal.SIGKILL and project.json("status")["mirror"]["lag"]

    assert 0 < project.json("vault", "mirror")["sent_objects"] < 500
    lose_both_tiers(project)
    assert project.json("vault", "fetch", remote.url)["objects"] > 700


def test_what_has_gone_from_a_mirror_is_named_and_sent_again(history, remote):
    history.amber("vault", "mirror", remote.url)
    for key in remote.keys():  # noqa: SIM118
        if digest(numbered()) in key or "/pieces/" in key:
            remote.remove(key)

    assert len(history.json("vault", "mirror", "--check", status=5)["tampering"]) == 2
    lose_both_tiers(history)
    history.amber("vault", "fetch", remote.url)


def test_a_locked_bucket_survives_overwrites_and_delete_markers(history, minio):
    bucket = Bucket(history, minio, locked=True)
    history.amber("vault", "mirror", bucket.url, "--secrets")
    keys, client = bucket.keys(), bucket.client
    version = client.head_object(Bucket=bucket.name, Key=keys[0])["VersionId"]
    with pytest.raises(client.exceptions.ClientError):
        client.delete_object(Bucket=bucket.name, Key=keys[0], VersionId=version)
    for key in keys:
        client.put_object(Bucket=bucket.name, Key=key, Body=b"forged\n")
        bucket.remove(key)

    assert len(history.json("vault", "mirror", "--check", status=5)["tampering"]) == 2 * len(keys)
    assert (
        ", version "
        in history.json("vault", "purge", "--path", ".env", "-n", status=3)["remains"][0]
    )
    shutil.rmtree(history.vault)
    shutil.rmtree(history.home)
    assert len(history.json("vault", "fetch", bucket.url)["tampering"]) == 2 * len(keys)
    assert history.undo("work")["status"] == "complete"
    wait_until(lambda: not history.json("status")["mirror"]["lag"])


def test_a_mirror_that_is_down_holds_up_nothing_and_shows_as_lag(history):
    history.amber("vault", "mirror", "../drive")
    (history.base / "drive").rename(history.base / "unplugged")
    history.agent("echo 1 > b")
    history.agent("rm b")
    wait_until(lambda: history.json("status")["mirror"]["error"])

    assert "events behind" in history.text("status") and not (history.base / "drive").exists()
    assert digest("1\n") not in history.json("vault", "prune", "--older-than", "0", "-y")["objects"]


def test_a_sealed_ledger_goes_with_its_successor(history, remote):
    history.amber("vault", "mirror", remote.url)
    history.ledger.write_bytes(history.ledger.read_bytes().replace(b"sed", b"cat"))
    history.amber("audit", "seal")
    history.agent("touch b", "after")
    lose_both_tiers(history)

    history.amber("vault", "fetch", remote.url)

    assert history.known("after") == {"b": "traced"}


def test_a_fetch_keeps_later_events_and_brings_back_nothing_that_was_purged(history):
    history.amber("vault", "mirror", "../mirror")
    history.amber("vault", "mirror", "--off")
    history.amber("vault", "purge", digest(numbered()), "-y", status=3)
    history.agent("touch b", "later")
    history.ledger.write_bytes(history.ledger.read_bytes().replace(b"sed", b"cat"))

    assert history.json("vault", "fetch", "../mirror")["lost"] == 0
    assert history.known("later") and not history.object(numbered()).exists()
    history.ledger.write_bytes(history.ledger.read_bytes().replace(b"touch b", b"touch c"))
    assert history.json("vault", "fetch", "../mirror", status=3)["lost"]


def test_a_check_reads_a_folder_and_mends_it(history):
    history.amber("vault", "mirror", "../mirror")
    history.sh("find ../mirror -name '*.obj' -o -name '*-0*' | xargs truncate -s 1")

    history.amber("vault", "mirror", "--check", status=5)
    history.amber("vault", "mirror", "--check")
    lose_both_tiers(history)
    history.amber("vault", "fetch", "../mirror")
