"""Each tool's way to snapshot a tree into a store of its own, and to take back the last edit."""

from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness import AMBER, disk_megabytes, environment, timed


class Tool:
    def __init__(self, tree):
        self.tree, self.env = tree, environment()
        self.home = Path(self.env["HOME"])

    def run(self, *command):
        return timed(command, self.tree, self.env)

    def disk(self):
        return disk_megabytes(self.home)

    def around(self, script):
        """Return the seconds to record a command. The last snapshot is taken to be current."""
        return self.run("sh", "-c", script).seconds + self.snapshot().seconds


class Amber(Tool):
    name = "amber"

    def snapshot(self):
        return self.run(AMBER, "session", "start", "first")

    def around(self, script):
        return self.run(AMBER, "run", "--", "sh", "-c", script).seconds

    def undo(self, path):
        return self.run(AMBER, "undo", "--yes")


class ShadowGit(Tool):
    name = "shadow git"

    def __init__(self, tree):
        super().__init__(tree)
        self.env["GIT_DIR"] = str(self.home / "shadow")
        timed(["git", "init", "-q"], self.home, self.env)
        self.env["GIT_WORK_TREE"] = "."

    def snapshot(self):
        return self.run("sh", "-c", "git add -A && git write-tree >> $HOME/trees")

    def undo(self, path):
        return self.run("sh", "-c", "git read-tree --reset -u $(head -1 $HOME/trees)")


class Jujutsu(Tool):
    name = "jj"

    def __init__(self, tree):
        super().__init__(tree)
        self.env |= {"JJ_USER": "bench", "JJ_EMAIL": "bench@example.invalid"}
        timed(["jj", "git", "init", "--no-colocate"], self.home, self.env)

    @contextmanager
    def _in_place(self):
        (self.home / ".jj").rename(self.tree / ".jj")
        try:
            yield
        finally:
            (self.tree / ".jj").rename(self.home / ".jj")

    def _jj(self, *words):
        with self._in_place():
            return self.run("jj", "--config=snapshot.max-new-file-size=1GiB", *words)

    def snapshot(self):
        return self._jj("log", "-r@", "-Tcommit_id")

    def undo(self, path):
        return self._jj("op", "restore", "@-")


class Restic(Tool):
    name = "restic"

    def __init__(self, tree):
        super().__init__(tree)
        self.env |= {"RESTIC_REPOSITORY": str(self.home / "store"), "RESTIC_PASSWORD": "bench"}
        self.run("restic", "init", "-q")
        self._tags = ["first"]

    def snapshot(self):
        return self.run(
            "restic", "backup", "-q", "--tag", self._tags.pop() if self._tags else "later", "."
        )

    def undo(self, path):
        """It has to be told which file."""
        return self.run(
            "restic", "restore", "latest", "--tag=first", "--target=.", f"--include=/{path}"
        )


TOOLS = (Amber, ShadowGit, Jujutsu, Restic)
