import base64
import json
import subprocess

import pytest

from tests.harness import digest

READERS = [
    ["audit"],
    ["audit", "last"],
    ["report"],
    ["items"],
    ["session", "review"],
    ["patch", "list"],
]


def lines(project, *words):
    return [json.loads(line) for line in project.text("--json", *words).splitlines()]


@pytest.fixture
def busy(project):
    project.write({"a": "a0\n"})
    project.amber("session", "start", "s", "--intent", "fix the bug", "--owner", "bot")
    project.agent("echo 1 > other", "other")
    project.agent("seq 20 | split -l 1", "s")
    project.applied = project.propose("a", "--intent", "a better a", input="a1\n")
    project.patch("apply", project.applied)
    project.propose("../x", input="x", status=4)
    project.propose(".git/config", input="x")
    return project


def test_audit_prints_a_sessions_raw_events(busy):
    session = busy.json("log", "s")["session"]["id"]

    assert lines(busy, "audit", "s") == [e for e in busy.events() if e["session"] == session]
    assert lines(busy, "audit", "--all") == busy.events()
    assert len(busy.text("audit", "--all").splitlines()) == len(busy.events())


def test_the_report_has_files_commands_violations_and_gaps(busy):
    busy.undo("s", "--path", "xaa")
    busy.hold("true", "s")(kill=True)

    report = busy.json("report", "s")

    files = {file["path"]: (file["attribution"], file["undone"]) for file in report["files"]}
    assert (len(files), files["a"], files["xaa"]) == (21, ("gated", "no"), ("traced", "yes"))
    assert [step["outcome"] for step in report["commands"]] == ["finished", "committed", "lost"]
    assert [violation["reason"] for violation in report["violations"]] == [
        "it leads out of the workspace"
    ]
    assert [gap["reason"] for gap in report["gaps"]] == ["owner_lost"]
    assert busy.json("session", "review", "s")["attention"] == [
        "patches waiting for approval: 1",
        "actions that policy denied: 1",
        "gaps in the record: 1",
    ]
    assert busy.json("audit", "last")["decisions"] == {"allow": 4, "deny": 1, "ask": 1}


def test_items_have_one_shape_and_resume_at_any_cursor(busy):
    items = lines(busy, "items", "s")

    assert len({tuple(item) for item in items}) == 1
    assert sum(item["type"] == "change" for item in items) == 21
    assert all(item["decision"] and item["step"] for item in items if item["type"] == "change")
    with busy.open() as workspace:
        for number, item in enumerate(items, 1):
            rest = workspace.audit.items("s", cursor=item["cursor"])
            assert [found.cursor for found in rest] == [later["cursor"] for later in items[number:]]
    assert lines(busy, "items", "s", "--cursor", items[4]["cursor"], "--limit", "2") == items[5:7]
    busy.index.unlink()
    assert lines(busy, "items", "s") == items
    assert busy.json("items", "--cursor", "x", status=2)["error"] == "bad_cursor"


def test_watch_follows_what_happens_next(busy):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with busy.start("watch", "s", "--json", "--timeout", "60", **pipes) as watcher:
        watcher.stderr.readline()
        busy.agent("touch unrelated", "other")
        busy.agent("touch new", "s")
        seen = [json.loads(watcher.stdout.readline()) for _ in range(4)]
        watcher.terminate()

    assert [(item["type"], item["path"]) for item in seen] == [
        ("decision", None),
        ("step", None),
        ("change", "new"),
        ("step", None),
    ]


def test_a_paths_log_says_which_agent_task_and_patch(busy):
    (entry,) = busy.json("log", "--path", "a")["changes"]

    (author,) = entry["by"]
    assert (author["owner"], author["intent"], author["patch"]) == (
        "bot",
        "fix the bug",
        busy.applied,
    )
    text = busy.text("log", "--path", "a")
    assert f"by bot, session s (fix the bug), step 2: patch {busy.applied}: a better a" in text


def test_verify_checks_the_objects_of_a_patch_that_is_only_proposed(busy):
    patch = busy.propose("b", input="proposed content")
    busy.corrupt("proposed content")

    assert digest("proposed content") in busy.json("audit", "verify", "s", status=5)["message"]
    busy.amber("audit", "verify", "other")
    busy.patch("apply", patch, status=5)
    assert not (busy / "b").exists()


def test_no_output_has_a_secret_raw_media_or_a_control_character(project):
    secret, image = "Zq8-plain-looking", bytes(range(90))
    encoded = base64.b64encode(image).decode()
    prompt = f"use {secret} \x1b[2J on data:image/png;base64,{encoded}"
    project.write({".env": f"API_TOKEN={secret}\n"})
    project.policy('[[rule]]\neffect = "deny"\ncommands = ["curl"]')
    project.amber("session", "start", "s", "--intent", prompt)
    project.amber("run", "--session", "s", "--", "true", prompt)
    refused = project.amber("run", "--session", "s", "--", "curl", secret, status=125)
    patch = project.propose("config.py", "--intent", prompt, input=f"KEY = '{secret}'\n")
    project.patch("apply", patch, "--check", f"cat .env config.py; : {secret}; printf '\\033[2J'")

    commands = [*READERS, ["log"], ["log", "--path", "."], ["patch", "show", "s", patch], ["diff"]]
    shown = refused.stderr.decode() + project.ledger.read_text()
    shown += "".join(project.text(*words, *form) for words in commands for form in ([], ["--json"]))

    assert [text for text in (secret, encoded, "\x1b") if text in shown] == []
    assert f"[media image/png sha256:{digest(image)}]" in shown
    assert project.amber("cat", digest(image)).stdout == image
