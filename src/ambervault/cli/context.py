"""What every command starts from: a folder, settings, and somewhere to print."""

import os
import sys
from collections.abc import Iterable

from ambervault.cli.output import Output
from ambervault.core.errors import AmberError, IntegrityError, too_large
from ambervault.core.limits import MIB
from ambervault.environment import default_settings
from ambervault.workspace.workspace import Workspace

PARTIAL = 3
REFUSED = 4


class Context:
    def __init__(self, folder: str, output: Output, bundle: str | None = None) -> None:
        self._bundle = bundle
        self.output = output
        self.folder = os.path.realpath(os.path.join(_current_folder(folder), folder))
        self._workspace: Workspace | None = None

    def workspace(self, *, create: bool = False) -> Workspace:
        """Open the workspace. A damaged record can be read, and the command then exits 5."""
        if self._workspace is None and self._bundle is not None:
            from ambervault.workspace.elsewhere import Bundle

            self._workspace = Bundle(os.path.join(self.folder, self._bundle))
        elif self._workspace is None:
            self._workspace = Workspace.open(
                self.folder, default_settings(), create=create, read_damaged=not create
            )
        return self._workspace

    def file(self, given: str) -> str:
        return os.path.join(self.folder, given)

    def paths(self, given: Iterable[str]) -> list[str]:
        """With a bundle there is no folder, so they are relative to the workspace's root."""
        return [path if self._bundle else self.file(path) for path in given]

    def json(self, *records: object, **fields: object) -> None:
        if self._workspace and self._workspace.damage:
            fields["damaged"] = self._workspace.damage.message
        self.output.json(*records, **fields)

    def report_damage(self) -> int | None:
        if self._workspace is None or self._workspace.damage is None:
            return None
        self.output.note(f"The record is damaged. {self._workspace.damage.message}")
        return IntegrityError.exit_status

    @property
    def can_ask(self) -> bool:
        return os.isatty(0) and self.output.is_terminal and not self.output.as_json

    def ask(self, question: str) -> str:
        self.output.flush()
        os.write(2, f"{question} ".encode())
        return sys.stdin.buffer.readline().decode(errors="replace").strip()

    def confirm(self, question: str) -> bool:
        return self.ask(f"{question} [y/N]").lower() in ("y", "yes")

    def read_input(self, limit: int) -> bytes:
        """Read standard input, and refuse more than `limit` bytes without taking them all in."""
        if os.isatty(0):
            self.output.note("Reading from the terminal. End with Ctrl-D.")
        chunks, size = [], 0
        while chunk := sys.stdin.buffer.read(MIB):
            chunks.append(chunk)
            if (size := size + len(chunk)) > limit:
                raise too_large("The input", limit)
        return b"".join(chunks)

    def go_ahead(self, question: str) -> bool:
        """Ask for confirmation of a preview. With no terminal to ask on, the answer is no."""
        if not self.can_ask:
            self.output.note("Nothing was changed. Add --yes to go ahead.")
            return False
        if not (confirmed := self.confirm(question)):
            self.output.line("Nothing was changed.")
        return confirmed

    def close(self) -> None:
        if self._workspace:
            self._workspace.close()


def _current_folder(folder: str) -> str:
    if os.path.isabs(folder):
        return "/"
    try:
        return os.getcwd()
    except FileNotFoundError:
        # The agent may have deleted the folder that the person's shell is in.
        if os.path.isabs(remembered := os.environ.get("PWD", "")):
            return remembered
        raise AmberError(
            "no_folder", "The current folder has been deleted.", "Give its path with -C."
        ) from None
