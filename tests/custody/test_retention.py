import threading

import pytest

from tests.custody.conftest import TOKEN
from tests.harness import AMBER, digest, numbered, reasons


def prune(project, *words, status=0):
    return project.json("vault", "prune", "--yes", *(words or ("--older-than", "0")), status=status)


def test_pruned_content_leaves_a_tombstone_and_the_rest_still_works(project):
    project.write({"a": "v0", "b": "b0"})
    project.agent("printf v1 > a")
    assert project.json("vault", "prune", "--older-than", "0s", status=4)["objects"] == [
        digest("v0")
    ]
    assert prune(project, "--older-than", "1d")["objects"] == []

    prune(project)
    project.index.unlink()

    assert project.json("audit", "verify")["removed"] == 1
    assert "was pruned" in reasons(project.undo(status=3))["a"] and project.read("a") == "v1"
    assert project.json("diff")["files"][0]["form"] == "removed"
    project.object("b0").unlink()
    project.amber("audit", "verify", status=5)


def test_pruning_by_size_takes_the_oldest_and_says_when_it_cannot_get_there(project):
    for letter in "abcd":
        project.agent(f"yes {letter} | head -c 100000 > big")
    usage = project.json("vault", "usage")

    assert (usage["bytes"], usage["largest"][0]["name"]) == (400_000, "big")
    assert {s["name"]: s["objects"] for s in usage["kinds"]} == {"history": 3, "current files": 1}
    assert set(prune(project, "--max-size", "200KiB")["objects"]) == {
        digest(f"{c}\n" * 50_000) for c in "ab"
    }
    assert prune(project, "--max-size", "1k", status=3)["vault_bytes"] == 100_000


@pytest.mark.parametrize(
    "need", ["another tree", "session", "frozen", "running", "lease", "grant", "patch"]
)
def test_what_something_needs_is_never_pruned(project, need):
    project.write({"a": "needed"})
    if need == "lease":
        project.file("write", project.checkout("a"), input="new")
    elif need == "running":
        end = project.hold("echo new > a", "s")
    elif need == "patch":
        project.write({"a": "other"})
        project.amber("session", "start", "s")
        project.propose("a", input="needed")
    else:
        session = project.agent("echo new > a", "s" if need == "session" else None)["session"]
    if need == "another tree":
        project.write({"../second/b": "needed"})
        project.amber("-C", "../second", "run", "--", "true")
    elif need == "frozen":
        project.amber("session", "freeze", session)
    elif need == "grant":
        project.amber("recovery", "approve", project.json("recovery", "plan")["plan"], "-y")

    prune(project)

    assert project.object("needed").exists()
    if need == "running":
        end()
    if need in ("session", "running"):
        project.amber("session", "end", "s")
        assert digest("needed") in prune(project)["objects"]


def test_no_prune_while_any_workspaces_needs_are_unknown_and_none_by_an_agent(history):
    assert history.amber("run", "--", *AMBER, "vault", "prune", "--older-than", "0", "-y", status=4)
    ledger = history.ledger
    history.write({"../second/b": "b"})
    history.amber("-C", "../second", "run", "--", "true")
    ledger.write_bytes(ledger.read_bytes().replace(b"sed", b"cat"))

    history.amber("-C", "../second", "vault", "prune", "--older-than", "0", "-y", status=5)


def test_a_prune_racing_captures_in_another_workspace_loses_nothing(project):
    project.agent("true")
    (second := project.base / "second").mkdir()
    done, pruned = threading.Event(), []

    def keep_pruning():
        while not done.is_set():
            pruned.extend(prune(project)["objects"])

    thread = threading.Thread(target=keep_pruning)
    thread.start()
    try:
        for number in range(12):  # each content has just been history, and so could be pruned
            script = f"for n in $(seq 30); do echo {number % 2} $n > $n; done"
            project.amber("-C", second, "run", "--", "sh", "-c", script)
            assert all(project.object(path.read_bytes()).exists() for path in second.iterdir())
    finally:
        done.set()
        thread.join()

    assert pruned
    project.amber("-C", second, "audit", "verify")


def test_a_purged_secret_is_in_neither_tier_and_the_chain_verifies(history):
    leak = "correct horse battery"
    history.write({"notes": f"{numbered()}{leak}\n", "../second/copy": f"x{leak}"})
    history.amber("-C", "../second", "run", "--", "rm", "copy")
    history.file("release", history.checkout("notes"))
    history.hook("claude", session_id="c", hook_event_name="UserPromptSubmit", prompt=f"use {leak}")
    history.agent("rm notes", "work")

    purged = history.json("vault", "purge", "--secret", "--yes", input=f"{leak}\r\n".encode())

    assert (len(purged["objects"]), purged["remains"]) == (3, [])
    stored = (p for tier in (history.vault, history.home) for p in tier.rglob("*") if p.is_file())
    assert [path for path in stored if leak.encode() in path.read_bytes()] == []
    for folder in (".", "../second"):
        history.amber("-C", folder, "audit", "verify")
    assert "was purged" in reasons(history.undo("work", status=3))["notes"]
    assert TOKEN in history.read(".env")


def test_a_purge_says_where_copies_remain(history):
    history.write({"live": "plain sesame"})
    history.agent("true plain sesame")
    history.amber("vault", "mirror", "../mirror")

    remains = history.json("vault", "purge", "--secret", "-y", input=b"plain sesame", status=3)[
        "remains"
    ]

    assert {place.partition(" ")[0].partition("/workspaces")[0] for place in remains} == {
        f"{history.root}/live:",
        "line",
        f"{history.base}/mirror",
    }


@pytest.mark.parametrize(
    "script",
    [
        "echo plain sesame > f; git init -q; git add f; echo other > f",
        """python -c "import sqlite3; db = sqlite3.connect('d'); db.execute('CREATE TABLE t (v)')
for n in range(60): db.execute('INSERT INTO t VALUES (?)', ['x' * (4500 + n * 67) + 'plain sesame'])
db.commit()" """,
    ],
)
def test_a_secret_is_found_in_a_git_object_and_a_database(project, script):
    project.sh(script.replace("python", AMBER[0]))
    project.agent("rm -rf d .git")

    assert (
        len(project.json("vault", "purge", "--secret", "-y", input=b"plain sesame")["objects"]) == 1
    )


def test_a_purge_takes_a_folder_names_a_quoted_secret_and_refuses_a_typo(project):
    project.write({"s/k": "leak"})
    project.amber("run", "--", "sh", "-c", "rm -r s", "it's\"a\\secret")

    assert project.json("vault", "purge", "--path", "s", "-y")["objects"] == [digest("leak")]
    project.amber("vault", "purge", "--path", "t", "-y", status=2)
    project.amber("vault", "purge", "--secret", "-y", input=b"it's\"a\\secret", status=3)
