"""The workbench, driven by keys at 80x24."""

import asyncio
import sqlite3
import time

import pytest

from ambervault.tui.app import FIRST_LINES, Workbench
from tests.harness import AMBER, numbered
from tests.terminal import Terminal


class Person:
    def __init__(self, pilot):
        self.pilot = pilot

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.pilot.app.screen._compositor.render_strips())

    async def __call__(self, keys, *expected):
        """Press some keys, and wait until the screen shows some texts."""
        await self.pilot.press(*keys.split())
        deadline = time.monotonic() + 20
        while not all(text in self.screen for text in expected):
            assert time.monotonic() < deadline, self.screen
            await self.pilot.pause(0.02)


def drive(project, story):
    async def main():
        with project.open() as workspace:
            async with Workbench(workspace, workspace.session().id).run_test(
                size=(80, 24)
            ) as pilot:
                await story(Person(pilot))

    asyncio.run(main())


def test_review_undo_a_stale_preview_and_redo(incident):
    async def story(press):
        await press("", "work", "D     +0 -1 .env", "API_TOKEN=[masked]", "traced", "allow")
        await press("tab j", "[b]<img src=x onerror=alert(1)>\\x1b[31m</td>")
        await press("j", "hunk 1", "    2       - line 2", "    2 + agent")
        await press("shift+tab u", "PARTIAL", "before │ line 2", "session │ agent", "now │ person")
        incident.write({"a": numbered(line2="agent", line25="late")})
        await press("y", "The workspace changed", "1 to merge")
        assert not (incident / ".env").exists()
        await press("y", "PARTIAL undo", "undone")
        assert incident.read("a") == numbered(line25="late")
        await press("r", "Redo what")
        await press("y", "Redo complete")
        assert "tok-0123" not in press.screen

    drive(incident, story)

    assert incident.read("a") == numbered(line2="agent", line25="late")
    assert incident.read("b") == numbered(line2="person")


def test_one_file_of_one_step_is_undone_and_a_cancel_changes_nothing(incident):
    async def story(press):
        await press("", "Files: 4")
        await press("j", "Files: 3")
        await press("u", "Undo step 1 of session work")
        await press("n tab u", "Undo .env in step 1")
        await press("y", "Undo complete: 1 restored")

    drive(incident, story)

    assert (incident / ".env").exists() and "agent" in incident.read("a")


def test_a_long_diff_is_bounded_and_its_undo_is_not(project):
    project.agent(f"seq {FIRST_LINES + 500} > long")

    async def story(press):
        await press("", "+2500 -0")
        await press("z end", "503 more lines")
        await press("enter end", "2500 + 2500")
        await press("u", "remove")
        await press("y", "Undo complete")

    drive(project, story)

    assert project.snapshot() == {}


def test_it_follows_a_running_session_and_marks_what_is_ungated(project):
    with project.duet() as agent:

        async def story(press):
            await press("", "running", "Files: 0")
            agent("echo live > made")
            project.write({"mine": "person"})
            await press("", "+ live", "ungated mine")

        drive(project, story)


def test_a_patch_and_a_recovery_plan_are_approved_and_rows_are_a_table(project):
    app = sqlite3.connect(project / "app.db", isolation_level=None)
    app.executescript("CREATE TABLE t (id INTEGER PRIMARY KEY, s); INSERT INTO t VALUES (1, 'on')")
    with project.open() as workspace, workspace.start_step("switch off", session="s"):
        app.execute("UPDATE t SET s = 'off'")
    project.amber("recovery", "plan", "--reason", "a slip")
    project.amber("policy", "set", "review-everything")
    patch = project.propose("new", input="proposed\n")

    async def story(press):
        await press("", "1 row", "~ │ id=1 │ s      │ 'on'   │ 'off'")
        await press("a", f"Approve patch {patch}", "+ proposed")
        await press("y", "is approved")
        while "? patch" in press.screen:
            await press.pilot.pause(0.02)
        await press("a", "a slip", "app.db: 1 rows")
        await press("tab w enter", "Granted. w can run")

    drive(project, story)

    assert project.patch("apply", patch)["status"] == "applied"
    assert project.events("grant_issued")[0]["principal"] == "w"


def test_quarantine_and_a_checks_evidence_stand_out(project):
    project.write({"a": "0\n"})
    project.amber("session", "start", "s")
    held = project.checkout("a", "--session", "s")
    project.write({"a": "round the lease\n"})
    project.file("write", held, input="1\n")
    project.patch("apply", project.propose("b", input="b\n"), "--check", "true")

    async def story(press):
        await press("", "quarantined a", "QUARANTINED")
        await press("tab j", "check passed: true")

    drive(project, story)


@pytest.mark.parametrize("environment", [{}, {"NO_COLOR": "1"}])
def test_it_runs_on_a_real_terminal(incident, environment):
    terminal = Terminal(incident, [*AMBER, "changes"], COLUMNS="80", LINES="24", **environment)
    terminal.expect("masked")
    terminal.type("q")

    assert terminal.finish() == 0
    assert incident.json("changes", status=2)["error"] == "no_terminal"
