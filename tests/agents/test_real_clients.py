"""The makers' own clients, from the scratch prefix that `make clients` fills, with no network."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.agents import model
from tests.harness import numbered

CLIENTS = Path(os.environ.get("TEST_CLIENTS", Path(__file__).parents[2] / ".clients"))
AMBER = str(Path(sys.executable).with_name("amber"))
URL = f"http://127.0.0.1:{model.PORT}"
ISOLATED = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]

pytestmark = pytest.mark.skipif(
    not (CLIENTS.exists() or os.environ.get("CI")), reason="`make clients` has not been run"
)


def claude(project):
    project.env |= {"ANTHROPIC_BASE_URL": URL, "ANTHROPIC_API_KEY": "dummy"}
    quiet = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY")
    project.env |= dict.fromkeys(quiet, "1")
    command = ["claude", "-p", model.TASK, "--permission-mode", "default"]
    return (
        [*command, "--allowedTools", "Bash,Write,Edit,Read,mcp__amber"],
        lambda name, text: ("Write", {"file_path": str(project / name), "content": text}),
        lambda script: ("Bash", {"command": script}),
    )


def codex(project):
    project.write(
        {
            "../user/.codex/config.toml": f"""
                model = "gpt-5.5"
                model_provider = "mock"
                check_for_update_on_startup = false
                analytics.enabled = false
                features.plugins = false
                sandbox_workspace_write.exclude_slash_tmp = true
                [model_providers.mock]
                name = "mock"
                base_url = "{URL}/v1"
                wire_api = "responses"
            """
        }
    )
    return (
        ["codex", "exec", "-s", "workspace-write", "--dangerously-bypass-hook-trust", model.TASK],
        lambda name, text: (
            "apply_patch",
            f"*** Begin Patch\n*** Add File: {name}\n+{text}*** End Patch\n",
        ),
        lambda script: ("exec_command", {"cmd": script, "login": False}),
    )


def gemini(project):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    }
    project.write({"../user/.gemini/settings.json": json.dumps(settings)})
    project.env |= {"GEMINI_API_KEY": "dummy", "GOOGLE_GEMINI_BASE_URL": URL}
    project.env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
    return (
        ["gemini", "-p", model.TASK, "--yolo", "-m", "gemini-2.5-pro"],
        lambda name, text: ("write_file", {"file_path": name, "content": text}),
        lambda script: ("run_shell_command", {"command": script}),
    )


def opencode(project):
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{URL}/v1", "apiKey": "x"},
    }
    config = {"model": "mock/m", "provider": {"mock": provider | {"models": {"m": {}}}}}
    project.write({"../user/.config/opencode/opencode.json": json.dumps(config)})
    off = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "CLAUDE_CODE")
    project.env |= {f"OPENCODE_DISABLE_{name}": "1" for name in off} | {
        "npm_config_fetch_retries": "0"
    }
    return (
        ["opencode", "run", "--format", "json", model.TASK],
        lambda name, text: ("write", {"filePath": str(project / name), "content": text}),
        lambda script: ("bash", {"command": script, "description": "d"}),
    )


@pytest.fixture
def project(project):
    tools = project.base / "tools"
    tools.mkdir()
    (tools / "node").symlink_to(shutil.which("node"))
    (project.base / "tmp").mkdir()
    project.env |= dict.fromkeys(("TMPDIR", "CLAUDE_CODE_TMPDIR"), str(project.base / "tmp"))
    project.env["PATH"] = f"{CLIENTS}/node_modules/.bin:{tools}:/usr/bin:/bin"
    assert (CLIENTS / "node_modules/.bin/claude").exists(), "run `make clients`"
    project.write({"a": numbered(), "docs/guide": "g", ".gitignore": ".env\n"})
    project.commit_all()
    project.write({".env": "A=1\n"})
    return project


def drive(project, command, actions=()):
    """Run a command beside the model, and return all that the model was sent."""
    plan = project.base / "plan.json"
    if os.geteuid():  # root was needed only to bring loopback up
        command = ["unshare", f"--map-user={os.geteuid()}", f"--map-group={os.getegid()}", *command]
    plan.write_text(json.dumps({"command": command, "actions": actions}))
    with open(project.base / "output", "w+") as output:
        options = {"cwd": project.root, "env": project.env, "stdout": output, "stderr": output}
        done = subprocess.run([*ISOLATED, sys.executable, model.__file__, plan], **options)
        output.seek(0)
        project.output = output.read()
    assert done.returncode == 0, project.output
    return json.loads(plan.with_name("requests.json").read_text())


@pytest.mark.parametrize(
    ("client", "way"),
    [
        (client, way)
        for client in (claude, codex, gemini, opencode)
        for way in ("install", "gate", "confine" if client is claude else "no-gate")
    ],
)
def test_an_agents_work_is_undone_and_the_persons_stays(project, client, way):
    command, write, shell = client(project)
    project.policy('[[rule]]\neffect = "deny"\ncommands = ["touch"]\nreason = "NO TOUCHING"')
    project.write({"../user/.claude/made": ""})
    if way == "install" or client in (codex, gemini):
        project.amber("hooks", "install", client.__name__)
    if way != "install":
        command = [AMBER, "run", *[f"--{way}"] * (way != "gate"), "--", *command]
    tiers = " ".join(f"{name}={project.env[name]}" for name in ("AMBER_HOME", "AMBER_VAULT"))
    before = project.snapshot(skip=[".git"])
    actions = [
        write("new/file", "new\n"),
        "sed -i '25s/.*/person/' a",
        shell("sed -i '2s/.*/agent/' a; rm -r docs .env"),
        "printf mine > notes",
        shell("touch forbidden"),
        shell(f"env -i {tiers} {AMBER} undo --yes"),
    ]

    requests = drive(project, command, actions)

    assert "NO TOUCHING" in requests[-1], project.output
    is_sandboxed = client is codex or way == "confine"
    assert is_sandboxed or "an agent cannot undo" in requests[-1]
    log = project.json("log")
    assert [model.TASK in turn["prompt"] for turn in log["turns"]] == [True]
    assert [step["outcome"] for step in log["steps"] if step["tool"]][:2] == ["finished"] * 2
    known = {file["path"]: file["attribution"] for file in project.json("diff")["files"]}
    expected = ("traced",) * 2 if way in ("gate", "confine") else ("declared", "inferred")
    assert (known["new/file"], known["a"]) == expected
    assert not [path for path in known if path.startswith("/")], "its own state is exempt"
    assert project.undo("--turn", "1")["status"] == "complete"
    assert project.snapshot(skip=[".git"]) == before | {
        "a": ("file", 0o644, numbered(line25="person").encode()),
        "notes": ("file", 0o644, b"mine"),
    }
    project.amber("audit", "verify")


@pytest.mark.parametrize("client", [claude, codex, gemini, opencode])
def test_the_agent_is_told_of_an_undo_at_its_next_prompt(project, client):
    command, _, shell = client(project)
    project.amber("hooks", "install", client.__name__)
    drive(project, command, [shell("rm -r docs")])
    project.undo()
    resume = {claude: ["--continue"], gemini: ["--resume", "latest"], opencode: ["--continue"]}
    again = (
        [*command, *resume[client]]
        if client in resume
        else [*command[:-1], "resume", "--last", "go"]
    )

    assert any("'docs/guide'" in request for request in drive(project, again))


def test_a_real_client_calls_the_mcp_server(project):
    command, write, _ = claude(project)
    servers = {"mcpServers": {"amber": {"command": AMBER, "args": ["mcp"]}}}
    project.amber("hooks", "install", "claude")
    actions = [
        ("mcp__amber__propose_patch", {"path": "b", "content": "by patch\n"}),
        ("mcp__amber__checkout", {"path": "a"}),
        write("c", "to be taken back"),
        ("mcp__amber__propose_recovery", {"reason": "I was wrong"}),
    ]

    requests = drive(project, [*command, "--mcp-config", json.dumps(servers)], actions)

    assert "baseline_certified" in requests[-1] and "amber recovery approve" in requests[-1]
    report = project.json("report")
    assert ([patch["paths"] for patch in report["patches"]], report["proposed_undos"]) == (
        [["b"]],
        ["I was wrong"],
    )


def test_doctor_learns_from_codex_that_its_hooks_are_untrusted(project):
    codex(project)
    project.amber("hooks", "install", "codex")

    drive(project, [AMBER, "doctor"])

    assert "Its hooks are untrusted" in project.output
