import json

import pytest

from tests.harness import AMBER
from tests.terminal import Terminal

FILES = {
    "claude": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
    "cursor": ".cursor/hooks.json",
}
LOOKALIKES = [{"command": "chamber hook stop"}, {"command": "notify; amber hook claude"}]
THEIRS = {
    "version": 1,
    "theme": "é",
    "hooks": {
        "PreToolUse": [{"matcher": "Bash", "hooks": [{"command": "mine"}, *LOOKALIKES]}],
        "Empty": [],
    },
}


@pytest.fixture
def project(project):
    """No client that is on this machine may be found."""
    (project.base / "bin").mkdir()
    project.env["PATH"] = str(project.base / "bin")
    return project


@pytest.mark.parametrize("client", FILES)
def test_install_merges_repeats_and_uninstall_takes_out_only_its_own(project, client):
    original = json.dumps(THEIRS, indent=4, ensure_ascii=False) + "\n"
    project.write({"../dotfiles/settings": "\ufeff" + original.replace("\n", "\r\n")})
    path = project.base / "user" / FILES[client]
    path.parent.mkdir()
    path.symlink_to(project.base / "dotfiles/settings")

    changed = [project.json("hooks", "install")["clients"][0]["changed"] for _ in range(2)]

    assert changed == [True, False] and path.is_symlink()
    assert f"hook {client}" in path.read_text() and '"mine"' in path.read_text()
    assert ("onFailure" in path.read_text() or "failClosed" in path.read_text()) == (
        client != "gemini"
    )
    project.amber("hooks", "uninstall")
    assert path.read_text() == original


def test_a_plugin_comes_and_goes(project):
    path = project.base / "user/.config/opencode/plugins/ambervault.js"

    project.amber("hooks", "install", "opencode")
    assert '"hook", "opencode"' in path.read_text()
    project.amber("hooks", "uninstall", "opencode")
    assert not path.exists()


@pytest.mark.parametrize("text", ["{ // mine\n}", "[]", '{"hooks": []}', '{"hooks": {"Stop": {}}}'])
def test_settings_that_cannot_be_merged_are_left_alone(project, text):
    project.write({"../user/.claude/settings.json": text})

    assert project.json("hooks", "install", status=2)["error"] == "bad_settings"
    assert project.read("../user/.claude/settings.json") == text


def test_an_agent_cannot_remove_the_hooks(project):
    project.amber("hooks", "install", "claude")

    project.amber("run", "--", *AMBER, "hooks", "uninstall", status=4)


def test_run_offers_the_install_where_it_cannot_do_without(project):
    stand_in = project.base / "bin/gemini"
    stand_in.write_text("#!/bin/sh\necho x > x\n")
    stand_in.chmod(0o755)
    assert b"amber hooks install gemini" in project.amber("run", "--", "gemini").stderr
    terminal = Terminal(project, [*AMBER, "run", "--", "gemini"])
    terminal.expect("Install hooks")
    terminal.type("y\n")

    assert terminal.finish() == 0
    assert "hook gemini" in project.read("../user/.gemini/settings.json")


def test_doctor_says_what_is_not_protected_and_why(project):
    project.write({"node_modules/m": "m", "../user/.gemini/settings.json": "{}"})
    project.amber("hooks", "install", "claude")
    project.amber("run", "--", "/bin/true")
    project.limit(free_bytes=2**62)

    findings = {found["check"]: found for found in project.json("doctor")["findings"]}

    assert {name for name, found in findings.items() if not found["ok"]} == {
        "disk",
        "gemini",
        "skipped",
    }
    assert "amber hooks install gemini" in findings["gemini"]["detail"]
    assert "too much to record" in project.text("-C", project.env["HOME"], "doctor")
