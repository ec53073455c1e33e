"""Runs the real commands on a scratch project with a scratch vault, and checks the outcome."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ambervault.cli.context import Context
from ambervault.cli.output import Output
from ambervault.core.errors import AmberError

_APP = """\
TIMEOUT = 30


def fetch(url):
    return download(url, TIMEOUT)


def greet(name):
    return f"Helo, {name}"
"""
_PROJECT = {
    "app.py": _APP,
    "docs/guide.md": "# Guide\n\nStart with app.py.\n",
    ".gitignore": ".env\n",
    ".env": "API_TOKEN=an-example-value-1234\n",
}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "which", nargs="?", choices=["recovery"], help="the drill of granted repairs"
    )


def _drill(context: Context) -> int:
    from ambervault.cli.drill import Drill

    with tempfile.TemporaryDirectory(prefix="amber-demo-") as scratch:
        drill = Drill(Path(scratch))
        rows = [(name, "PASS" if ok else "FAIL", shows) for name, ok, shows in drill.scenarios()]
    if context.output.as_json:
        scenarios = [dict(zip(("scenario", "result", "shows"), row, strict=True)) for row in rows]
        context.json(scenarios=scenarios, completed_repairs=drill.completed)
    else:
        context.output.table(rows)
        context.output.line(f"Completed repairs: {drill.completed}")
    return int(drill.completed != 1 or any(row[1] != "PASS" for row in rows))


def run(context: Context, arguments: Namespace) -> int:
    if arguments.which:
        return _drill(context)
    with tempfile.TemporaryDirectory(prefix="amber-demo-") as scratch:
        story = _Story(Path(scratch), context.output)
        story.tell()
    if context.output.as_json:
        context.json(commands=story.commands, checks=story.checks)
    return 0


class _Story:
    def __init__(self, scratch: Path, output: Output) -> None:
        self.commands: list[dict[str, object]] = []
        self.checks: list[str] = []
        self._output = output
        self._project = scratch / "project"
        self._environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith("GIT_")},
            "AMBER_HOME": str(scratch / "home"),
            "AMBER_VAULT": str(scratch / "vault"),
            "PAGER": "",
        }

    def tell(self) -> None:
        clean = self._set_up()
        self._say("An agent edits a file, cleans out the ignored ones, and removes a folder.")
        self._amber("run", "--", "sh", "-c", f"sed -i.bak s/30/0/ app.py; {clean}; rm -r docs")
        self._say("Then you fix a typo in the same file, by hand.")
        app = self._project / "app.py"
        app.write_text(app.read_text().replace("Helo", "Hello"))
        damaged = self._files()
        self._amber("diff")
        self._amber("undo", "--yes")
        self._check(
            "The agent's changes are gone, your fix is kept, and .env is back.",
            self._files() == _PROJECT | {"app.py": _APP.replace("Helo", "Hello")},
        )
        self._amber("redo", "--yes")
        self._check("The undo is taken back: nothing was erased.", self._files() == damaged)
        self._amber("audit", "verify")

    def _set_up(self) -> str:
        """Make the project, and return the command that removes its untracked files."""
        for name, text in _PROJECT.items():
            (self._project / name).parent.mkdir(parents=True, exist_ok=True)
            (self._project / name).write_text(text)
        if not shutil.which("git"):
            return "rm .env app.py.bak"
        for words in (["init", "-q"], ["add", "app.py", "docs", ".gitignore"]):
            subprocess.run(["git", *words], cwd=self._project, env=self._environment, check=True)
        return "git clean -fdxq"

    def _files(self) -> dict[str, str]:
        found = (path.relative_to(self._project) for path in self._project.rglob("*"))
        return {
            str(path): (self._project / path).read_text()
            for path in found
            if path.parts[0] != ".git" and (self._project / path).is_file()
        }

    def _say(self, text: str) -> None:
        if not self._output.as_json:
            self._output.line()
            self._output.line((f"# {text}", "cyan"))

    def _amber(self, *words: str) -> None:
        shown = shlex.join(["amber", *words])
        if not self._output.as_json:
            self._output.line()
            self._output.line((f"$ {shown}", "bold"))
            self._output.flush()
        done = subprocess.run(
            [sys.executable, "-m", "ambervault", *words],
            cwd=self._project,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE if self._output.as_json else None,
            stderr=subprocess.STDOUT,
            check=False,
        )
        output = (done.stdout or b"").decode(errors="replace")
        self.commands.append({"command": shown, "exit_status": done.returncode, "output": output})
        if done.returncode:
            raise AmberError("demo_failed", f"`{shown}` exited {done.returncode}.", output.strip())

    def _check(self, claim: str, holds: bool) -> None:
        if not holds:
            raise AmberError("demo_failed", f"This did not hold: {claim}", "Please report it.")
        self.checks.append(claim)
        self._say(f"Checked: {claim}")
