import hashlib
import json
import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from ambervault.core.merkle import Frontier, Tree, leaf_hash, root_from
from tests.servers import need


@pytest.fixture
def witnessed(history):
    history.write({"../held": history.amber("vault", "checkpoint").stdout})
    return history


def verify(project, *words, status=0):
    return project.json("audit", "verify", "--checkpoint", "../held", *words, status=status)


def test_a_ledger_that_has_grown_extends_its_checkpoint(witnessed):
    size = len(witnessed.events())
    witnessed.agent("touch b")

    assert "consistent, unwitnessed" in witnessed.text("audit", "verify")
    assert verify(witnessed)["witnessed"] == size


def test_an_older_copy_of_both_tiers_is_caught(history):
    history.sh("cd ..; cp -a vault vault.old; cp -a state state.old")
    history.agent("touch b")
    history.write({"../held": history.amber("vault", "checkpoint").stdout})
    history.sh("cd ..; rm -rf vault state; mv vault.old vault; mv state.old state")

    history.amber("audit", "verify")
    assert verify(history, status=5)["error"] == "ledger_rolled_back"
    history.agent("touch c; touch d")
    history.agent("true")
    assert verify(history, status=5)["error"] == "ledger_rebuilt"


def rebuild(project):
    lines, previous = [], "0" * 64
    for event in project.events():
        lines.append(json.dumps(event | {"prev": previous}).replace("sed", "cat").encode() + b"\n")
        previous = hashlib.sha256(lines[-1]).hexdigest()
    project.ledger.write_bytes(b"".join(lines))
    project.index.unlink()


def test_a_rebuilt_chain_is_caught(witnessed):
    rebuild(witnessed)

    witnessed.amber("audit", "verify")
    assert verify(witnessed, status=5)["error"] == "ledger_rebuilt"


@pytest.mark.parametrize(
    ("alter", "status"),
    [
        (lambda note: b"\xef\xbb\xbf" + note.replace(b"\n", b"\r\n"), 0),
        (lambda note: note.strip(), 0),
        (lambda note: note + "— witness AAAAAAAAAAA=\n".encode(), 0),
        (lambda note: note.replace(b"\n1", b"\n2", 1), 5),
        (lambda note: note.decode().encode("utf-16"), 2),
        (lambda note: note[:60], 2),
        (lambda note: b"", 2),
    ],
)
def test_a_checkpoint_as_people_keep_it(witnessed, alter, status):
    witnessed.write({"../held": alter((witnessed.base / "held").read_bytes())})

    verify(witnessed, status=status)


def test_a_key_can_be_pinned(witnessed):
    key = witnessed.json("vault", "checkpoint")["key"]
    verify(witnessed, "--key", key)
    next(witnessed.home.glob("workspaces/*/signing.key")).unlink()
    other = witnessed.json("vault", "checkpoint")["key"]

    assert verify(witnessed, "--key", other, status=5)["error"] == "bad_signature"


def test_every_proof_of_every_small_tree_leads_to_its_root_and_no_other_does():
    lines, frontier = [], Frontier()
    for size in range(1, 34):
        lines.append(b"%d\n" % size)
        frontier.extend(lines[-1:])
        tree = Tree(b"".join(map(leaf_hash, lines)))
        assert tree.root == frontier.root()
        for index, line in enumerate(lines):
            proof = tree.proof(index)
            assert root_from(line, index, size, proof) == tree.root
            assert root_from(line, index + 1, size, proof) != tree.root
            assert root_from(line, index, size, [*proof, tree.root]) is None


def test_go_agrees_on_roots_proofs_and_notes(history):
    need(
        shutil.which("go") and os.path.isdir("/usr/share/gocode/src/golang.org/x/mod"), "Go's x/mod"
    )
    go = {"GO111MODULE": "off", "GOPATH": "/usr/share/gocode", "GOPROXY": "off", "GOFLAGS": ""}
    source, program = Path(__file__).with_name("crosscheck.go"), history.base / "crosscheck"
    subprocess.run(["go", "build", "-o", program, source], env=history.env | go, check=True)
    for steps in (0, 1, 90):
        with history.open() as workspace:
            for _ in range(steps):
                with workspace.start_step("step", session="work"):
                    pass
        checkpoint = history.json("vault", "checkpoint")
        count = history.json("export", "work", "-o", "../bundle")["events"]
        zipfile.ZipFile(history.base / "bundle").extractall(history.base / "parts")
        parts = [history.base / "parts" / n for n in ("checkpoint", "events.jsonl", "proofs.jsonl")]

        assert parts[0].read_text() == checkpoint["checkpoint"]
        checked = subprocess.check_output([program, checkpoint["key"], history.ledger, *parts])
        assert int(checked) == count
