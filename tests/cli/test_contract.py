import base64
import json

import pytest

from tests.harness import digest


def test_help_leads_with_the_everyday_commands(project):
    listed = [line.split()[0] for line in project.text("--help").splitlines() if line[:2] == "  "]

    assert [word for word in listed if word.isalpha()][:4] == ["run", "diff", "undo", "status"]


@pytest.mark.parametrize(
    ("words", "status", "code"),
    [
        (["frobnicate"], 2, "usage"),
        (["run"], 2, "usage"),
        (["undo", "--step", "x"], 2, "usage"),
        (["undo", "--step", "1", "--from-step", "1"], 2, "usage"),
        (["undo", "--step", "0"], 1, "unknown_step"),
        (["diff", "--step", "9"], 1, "unknown_step"),
        (["diff", "nope"], 1, "unknown_session"),
        (["undo", ""], 1, "unknown_session"),
        (["log", "\udcff\x1b"], 1, "unknown_session"),
        (["diff", "wor"], 2, "ambiguous_session"),
        (["redo"], 1, "no_undo"),
        (["redo", "work"], 2, "not_an_undo"),
        (["cat", "../../etc/passwd"], 2, "bad_digest"),
        (["cat", "0" * 64], 5, "object_missing"),
        (["cat", digest("hello\n"), "--max-bytes", "5"], 4, "object_too_large"),
        (["run", "--session", "last", "--", "true"], 125, "bad_name"),
        (["-C", "/nonexistent/folder", "run", "--", "true"], 125, "io_error"),
        (["-C", "/nonexistent/folder", "sessions"], 1, "not_recorded"),
    ],
)
def test_an_error_is_a_code_a_message_and_a_hint(project, words, status, code):
    with project.open() as workspace:
        for name in ("work", "world"):
            with workspace.start_step("write", session=name):
                project.write({"a": "hello\n"})

    error = project.json(*words, status=status)
    text = project.amber(*words, status=status)

    assert error.keys() == {"error", "message", "hint"} and error["error"] == code
    assert text.stderr.decode() == f"amber: {error['message']}\n{error['hint']}\n"


def test_every_command_prints_one_json_document_with_the_flag_on_either_side(project):
    project.agent("echo hello > a")
    commands = [["status"], ["sessions"], ["log"], ["diff"], ["undo", "-n"], ["audit", "verify"]]

    for words in commands:
        before = json.loads(project.text("--json", "-C", project.root, *words, cwd="/"))
        after = json.loads(project.text(*words, "-C", project.root, "--json", cwd="/"))
        assert before.keys() == after.keys() != set()
    assert base64.b64decode(project.json("cat", digest("hello\n"))["base64"]) == b"hello\n"


def test_what_an_agent_names_cannot_drive_the_terminal(project):
    project.amber("run", "--intent", "\x1b[2J\u202e", "--", "touch", "\x1b[2J\x9b")

    for words in (
        ["status"],
        ["sessions"],
        ["log"],
        ["log", "--path", "."],
        ["diff", "--stat"],
        ["undo", "-n"],
    ):
        for form in ([], ["--json"]):
            assert not set(project.text(*words, *form)) & set("\x1b\x9b\u202e")


def test_reading_an_unrecorded_folder_does_not_put_it_under_record(project):
    assert project.json("status")["recorded"] is False
    assert project.json("diff", status=1)["error"] == "not_recorded"
    assert not project.vault.exists()


def test_the_tiers_default_to_the_platforms_folders(project):
    del project.env["AMBER_HOME"], project.env["AMBER_VAULT"]
    project.agent("true")

    assert list((project.base / "user/.local/share/ambervault/vault").rglob("amber.jsonl"))
    assert list((project.base / "user/.local/state/ambervault").rglob("index.sqlite"))


def test_the_demo_checks_its_own_story_and_leaves_nothing(project):
    assert len(project.json("demo")["checks"]) == 2
    assert project.snapshot() == {} and not project.vault.exists()
