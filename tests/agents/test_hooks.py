"""Payloads through the real `amber hook`, in the orders that clients really send them."""

import json
import os
import signal
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from tests.harness import AMBER, digest, numbered, results, wait_until
from tests.terminal import Terminal


class Claude:
    def __init__(self, project, session="one", client="claude"):
        self.project, self.session, self.client = project, session, client
        self.name, self.cwd = f"{client}-{session}", project.root

    def send(self, event, **fields):
        common = {"session_id": self.session, "cwd": str(self.cwd), "hook_event_name": event}
        return self.project.hook(self.client, **common, **fields)

    def before(self, id, tool="Bash", **arguments):
        arguments = arguments or {"command": "work"}
        return self.send("PreToolUse", tool_use_id=id, tool_name=tool, tool_input=arguments)

    def after(self, id):
        return self.send("PostToolUse", tool_use_id=id)

    @contextmanager
    def call(self, tool="Bash", **arguments):
        assert self.before("call", tool, **arguments) is None
        yield
        assert self.after("call") is None

    def run(self, script):
        with self.call(command=script):
            self.project.sh(script)

    def known(self):
        return {f["path"]: f["attribution"] for f in self.project.json("diff", self.name)["files"]}


@pytest.fixture
def agent(project):
    project.write({"a": numbered(), "d/b": "b"})
    agent = Claude(project)
    agent.send("UserPromptSubmit", prompt="first")
    return agent


def denial(reply):
    assert reply["hookSpecificOutput"]["permissionDecision"] == "deny"
    return reply["hookSpecificOutput"]["permissionDecisionReason"]


def test_a_turn_is_undone_alone_and_the_agent_is_told_once(project, agent):
    agent.run("sed -i '2s/.*/one/' a")
    agent.send("Stop")
    project.sh("sed -i '15s/.*/person/' a")
    agent.send("UserPromptSubmit", prompt="second")
    agent.run("sed -i '28s/.*/two/' a")

    assert "+two" not in project.text("diff", "--turn", "1")
    project.undo("--turn", "1")

    assert project.read("a") == numbered(line15="person", line28="two")
    assert (
        "'a'"
        in agent.send("UserPromptSubmit", prompt="third")["hookSpecificOutput"]["additionalContext"]
    )
    assert agent.send("UserPromptSubmit", prompt="fourth") is None
    assert "Turn 2: second" in project.text("log")


def test_an_edit_claims_only_its_file_and_a_read_claims_nothing(project, agent):
    with agent.call("Write", file_path=str(project / "new/deep/f")):
        project.write({"new/deep/f": "f", "d/b": "the person's"})
    with agent.call("Read", file_path="a"):
        project.write({"a": "the person's"})

    assert agent.known() == dict.fromkeys(["new", "new/deep", "new/deep/f"], "declared")
    assert project.undo()["ungated"] == 2


def test_a_call_that_spans_a_permission_prompt_is_ambiguous(project, agent):
    with agent.call():
        agent.send("PermissionRequest", tool_name="Bash", tool_input={"command": "work"})
        project.write({"a": "whose?"})

    assert agent.known() == {"a": "ambiguous"}


@pytest.mark.parametrize(
    "closer", ["PostToolBatch", "Stop", "UserPromptSubmit", "SessionEnd", "freeze"]
)
def test_a_call_with_no_after_hook_does_not_take_the_persons_edits(project, agent, closer):
    agent.before("refused")
    project.write({"a": "the person's"})
    agent.run("echo x > x")
    assert project.undo(status=4)["error"] == "step_running"
    project.amber("session", "freeze", "last") if closer == "freeze" else agent.send(closer)
    project.index.unlink()

    assert agent.known() == {"a": "ambiguous", "x": "inferred"}
    assert results(project.undo("--step", "2")) == {"x": "removed"}


def test_a_subagents_end_leaves_the_main_agents_call_open(project, agent):
    with agent.call():
        agent.send("PreToolUse", agent_id="sub", tool_use_id="s", tool_name="Read", tool_input={})
        agent.send("SubagentStop", agent_id="sub")
        project.write({"x": "x"})

    assert [step["outcome"] for step in project.json("log")["steps"]] == ["finished", "unreported"]
    assert agent.known() == {"x": "inferred"}


def test_two_sessions_at_once_are_told_apart_where_they_can_be(project, agent):
    other = Claude(project, "two", "codex")
    agent.run("echo 1 > mine")
    with agent.call():
        with other.call(
            "apply_patch", command="*** Begin Patch\n*** Add File: theirs\n+2\n*** End Patch"
        ):
            project.write({"theirs": "2"})
        with other.call():
            project.write({"whose": "3"})

    assert agent.known() == {"mine": "inferred", "whose": "ambiguous"}
    assert other.known() == {"theirs": "declared", "whose": "ambiguous"}


def test_a_session_stays_with_its_workspace_when_its_cwd_moves(project, agent):
    for number, cwd in enumerate([project / "d", project.base / "user", "/"]):
        agent.cwd = cwd
        agent.run(f"echo x > f{number}")
        project.amber("recorder", "stop")

    assert agent.known().keys() == {"f0", "f1", "f2"}
    assert len(list(project.vault.glob("workspaces/*"))) == 1


def test_policy_leases_and_freezes_reach_the_agent_with_their_reason(project, agent):
    project.policy(
        '[[rule]]\neffect = "deny"\npaths = ["d/"]\nreason = "WHY"\n'
        '[[rule]]\neffect = "ask"\ncommands = ["git"]'
    )
    project.checkout()

    assert "WHY" in denial(agent.before("1", "Edit", file_path="d/b"))
    assert "checked out by ann" in denial(agent.before("2", "Edit", file_path="a"))
    assert (
        agent.before("3", command="git push")["hookSpecificOutput"]["permissionDecision"] == "ask"
    )
    assert "approval" in denial(Claude(project, "two", "codex").before("4", command="git push"))
    project.amber("session", "freeze", agent.name)
    assert "frozen" in denial(agent.before("5"))


def test_a_call_that_cannot_be_recorded_is_denied_with_a_way_out(project, agent):
    project.ledger.write_bytes(project.ledger.read_bytes()[:-5])

    assert "amber hooks uninstall" in denial(agent.before("1"))
    project.amber("recorder", "stop")
    assert "amber hooks uninstall" in denial(agent.before("1"))
    assert "breaks" in agent.send("Stop")["systemMessage"]


@pytest.mark.parametrize(
    "payload", [b"", b"[]", b'{"session_id":"one",', b'{"hook_event_name":"PreToolUse"}']
)
def test_a_payload_that_makes_no_sense_is_denied_and_exits_0(project, agent, payload):
    assert "cannot be handled" in denial(json.loads(project.text("hook", "claude", input=payload)))
    agent.run("true")


def test_a_session_in_the_home_folder_is_told_once_and_not_blocked(project):
    agent = Claude(project)
    agent.cwd = project.env["HOME"]

    assert "not recording" in agent.send("SessionStart")["systemMessage"]
    assert agent.before("1") is None and not project.vault.exists()


def test_a_secret_in_a_later_sessions_environment_is_masked(project, agent):
    project.env["OTHER_TOKEN"] = "plain-looking"

    Claude(project, "two").send("UserPromptSubmit", prompt="use plain-looking")

    assert "plain-looking" not in project.ledger.read_text()


def test_a_resumed_session_brings_its_new_secrets_and_joins_its_new_run(project, agent):
    end = project.hold("true", "outer")
    outer = project.json("log", "outer")["session"]["id"]
    project.env |= {"DB_PASSWORD": "plumtreehorse", "AMBER_SESSION": outer, "AMBER_AGENT": "claude"}
    agent.send("SessionStart")
    project.write({"mine": "between calls"})
    agent.run("echo plumtreehorse > theirs")
    end()

    assert results(project.undo("outer")) == {"theirs": "removed"}
    assert "plumtreehorse" not in project.ledger.read_text()


def test_a_session_can_be_resumed_where_its_folder_was_moved(project, agent):
    project.amber("recorder", "stop")
    agent.cwd = project.root = project.root.rename(project.base / "moved")
    agent.send("SessionStart")

    agent.run("echo x > x")

    assert agent.known() == {"x": "inferred"}


def test_a_repeated_call_is_judged_and_recorded_again(project, agent):
    agent.before("call")
    project.amber("session", "freeze", "last")
    assert "frozen" in denial(agent.before("call"))
    project.amber("session", "unfreeze", "last")

    agent.run("echo x > x")

    assert agent.known() == {"x": "inferred"}


def test_an_edit_that_never_ran_does_not_hide_another_sessions_change(project, agent):
    agent.before("refused", "Edit", file_path="a")
    Claude(project, "two").run("rm a")
    agent.send("PostToolBatch")

    assert results(project.undo("claude-two", status=3)) == {"a": "skipped"}


def test_a_prompt_for_one_call_puts_an_open_command_in_doubt_too(project, agent):
    with agent.call():
        agent.before("edit", "Edit", file_path="a")
        agent.send("PermissionRequest", tool_name="Edit", tool_input={"file_path": "a"})
        project.write({"d/b": "the person's"})

    assert agent.known() == {"d/b": "ambiguous"}


def test_every_hard_link_of_a_changed_file_is_seen(project, agent):
    project.sh("ln a d/link")
    agent.run("echo x >> a")

    assert agent.known().keys() == {"a", "d/link"}


def test_half_a_character_in_a_payload_loses_nothing(project, agent):
    assert agent.send("UserPromptSubmit", prompt="x\ud83d") is None
    assert agent.before("1", command="echo \ud83d") is None
    project.write({"x": "x"})
    assert agent.send("PostToolUse", tool_use_id="1", tool_response="\ud83d") is None

    assert results(project.undo("--turn", "2")) == {"x": "removed"}


def test_cursor_on_payloads_from_its_documentation(project):
    def send(event, client="cursor", **fields):
        common = {
            "conversation_id": "c",
            "generation_id": "g",
            "cursor_version": "3",
            "user_email": "me@x.test",
        }
        return project.hook(
            client, hook_event_name=event, workspace_roots=[str(project.root)], **common, **fields
        )

    shell = {"tool_name": "Shell", "tool_input": {"command": "work"}, "tool_use_id": "1"}
    for client in ("cursor", "claude"):  # it can load Claude Code's hooks as well
        assert send("beforeSubmitPrompt", client, prompt="go") == {"continue": True}
        assert send("preToolUse", client, **shell) == {"permission": "allow"}
    project.write({"x": "x"})
    for client in ("cursor", "claude"):
        send("postToolUse", client, **shell)
    send("stop", status="completed")

    log = project.json("log")
    assert (len(log["turns"]), len(log["steps"])) == (1, 1)
    assert results(project.undo()) == {"x": "removed"} and "me@x" not in project.ledger.read_text()
    project.hook(
        "cursor", hook_event_name="beforeSubmitPrompt", conversation_id="c", generation_id="h"
    )
    send("preToolUse", **shell)
    assert "'x'" in send("postToolUse", **shell)["additional_context"]
    project.amber("policy", "set", "read-only")
    assert send("preToolUse", **shell)["permission"] == "deny"


class TestTheRecorder:
    def test_killed_in_a_step_it_leaves_a_gap_and_is_started_again(self, project, agent):
        agent.run("echo 1 > before")
        pid = project.json("recorder", "status")["pid"]
        with agent.call():
            os.kill(pid, signal.SIGKILL)
            project.write({"during": "2"})
        agent.run("echo 3 > after")

        assert project.json("recorder", "status")["pid"] != pid
        assert agent.known() == {"before": "inferred", "during": "ambiguous", "after": "inferred"}
        assert [gap["reason"] for gap in project.json("report")["gaps"]] == ["owner_lost"]
        project.amber("audit", "verify")

    def test_an_overflow_means_a_full_scan(self, project, agent):
        queue = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
        with agent.call():
            for number in range(queue + 10):
                os.utime(project / ("a", "d/b")[number % 2])
            project.write({"d/late": "after the queue was full"})

        assert project.json("recorder", "status")["overflows"] == 1
        assert agent.known() == {"d/late": "inferred"}

    @pytest.mark.parametrize(
        "scripts",
        [
            ["mkdir -p n/deep", "echo x > n/deep/x", "mv n m", "echo y >> m/deep/x"],
            ["mkdir e; echo e > e/b", "mv d t; mv e d; mv t e", "echo x >> d/b; rm e/b"],
            ["rm -r d; echo file > d", "rm d; mkdir d", "echo x > d/x; chmod 700 d ."],
            ["cd ..; mv project old; cp -a old project", "echo x > d/x"],
            ["mv d ../out", "echo x > ../out/x", "mv ../out back; rm back/x", "echo y >> back/b"],
        ],
    )
    def test_the_watch_sees_what_a_full_scan_would(self, project, agent, scripts):
        before = project.snapshot()
        for script in scripts:
            agent.run(script)
        events = len(project.events("changes_recorded"))

        agent.send("Stop")

        assert len(project.events("changes_recorded")) == events
        project.undo()
        assert project.snapshot() == before
        agent.run("echo again > d/b")
        assert results(project.undo("--step", "last")) == {"d/b": "restored"}

    def test_the_watch_follows_a_root_that_an_undo_has_made_again(self, project, agent):
        shell = os.open(project.root, os.O_RDONLY)
        agent.run(f"rm -r {project.root}")
        project.undo()

        agent.run("echo x >> d/b")

        os.close(shell)
        assert results(project.undo("--step", "last")) == {"d/b": "restored"}

    def test_a_commit_to_the_wal_alone_is_seen(self, project, agent):
        with closing(sqlite3.connect(project / "app.db", isolation_level=None)) as app:
            app.executescript("PRAGMA journal_mode = wal; CREATE TABLE t (n)")
            with agent.call():
                app.execute("INSERT INTO t VALUES (1)")

            assert agent.known() == {"app.db": "inferred"}

    def test_what_the_watch_misses_is_found_at_the_turns_end(self, project, agent):
        os.link(project / "a", project.base / "elsewhere")
        agent.run("true")
        project.sh("echo x >> ../elsewhere")

        agent.send("Stop")

        assert project.json("log", "--path", "a")["changes"][0]["attribution"] == "ungated"

    def test_with_no_watches_left_it_scans(self, project):
        project.write({"d/e/f": "f"})
        agent = Claude(project)
        payload = json.dumps({"session_id": "one", "hook_event_name": "SessionStart"}).encode()
        script = 'echo 1 > /proc/sys/user/max_inotify_watches; exec "$@"'
        limited = [
            "unshare",
            "--user",
            "--map-root-user",
            "sh",
            "-ec",
            script,
            "-",
            *AMBER,
            "hook",
            "claude",
        ]
        if subprocess.run(limited, input=payload, cwd=project.root, env=project.env).returncode:
            pytest.skip("user namespaces are not available")

        agent.run("echo x >> d/e/f")

        assert agent.known() == {"d/e/f": "inferred"}
        assert "no more folders can be watched" in project.text("doctor")

    def test_its_socket_is_private_even_at_a_long_path_and_an_upgrade_replaces_it(self, project):
        project.home = project.base / ("long" * 30)
        project.env["AMBER_HOME"] = str(project.home)
        agent = Claude(project)
        agent.run("echo 1 > x")
        (socket,) = (path for path in project.home.glob("run/w-*") if path.is_socket())
        pid = project.json("recorder", "status")["pid"]
        assert socket.stat().st_mode & 0o077 == socket.parent.stat().st_mode & 0o077 == 0

        project.stop_recorders()
        agent.run("echo 2 > y")

        assert project.json("recorder", "status")["pid"] != pid and agent.known().keys() == {
            "x",
            "y",
        }

    def test_it_leaves_when_idle(self, project):
        project.agent("true")
        impatient = "from ambervault.agents import daemon; from ambervault.recorder import server;"
        impatient += f"server.IDLE_SECONDS = 1; daemon.main({str(project.root)!r})"
        subprocess.Popen([AMBER[0], "-c", impatient], env=project.env)

        wait_until(lambda: project.json("recorder", "status")["running"])
        wait_until(lambda: not any(path.is_socket() for path in project.home.glob("run/*")))

    def test_it_holds_a_command_line_checkout_and_runs_the_sentinel(self, project):
        def is_locked():
            return subprocess.run(["flock", "-n", project / "a", "true"]).returncode != 0

        project.write({"a": "state 0"})
        held = project.json("file", "checkout", "a", "--owner", "ann")
        assert held["os_handle_held"] and is_locked()
        project.file("write", held, input="state 1")
        assert is_locked()

        project.sh("printf foreign > a")
        wait_until(lambda: b"bypass_detected" in project.ledger.read_bytes())
        rescue = ["file", "rescue", "a", "--by", "operator", "--to", digest("state 0")]
        assert Terminal(project, [*AMBER, *rescue, "--expect", digest("foreign")]).finish() == 0
        assert is_locked()

        project.file("release", held)
        assert not is_locked()
