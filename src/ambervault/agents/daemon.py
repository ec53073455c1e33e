"""The recorder's process: `python -m ambervault.agents.daemon ROOT`."""

import os
import sys
from contextlib import suppress

from ambervault.agents.hook import translate
from ambervault.environment import default_settings
from ambervault.recorder import wire
from ambervault.recorder.recorder import Recorder
from ambervault.recorder.server import Server
from ambervault.system import marks
from ambervault.system.passes import own_writes
from ambervault.workspace.workspace import Workspace


def main(root: str) -> None:
    # An agent's hook may have started it, but it serves every session. It can approve nothing.
    marks.shed()
    os.environ.pop("AMBER_SESSION", None)
    settings = default_settings()
    workspace = Workspace.open(root, settings, create=False)
    home, vault = map(os.fsdecode, settings.tiers)
    with suppress(KeyboardInterrupt), own_writes():
        Server(Recorder(workspace, settings), wire.stamp(vault), translate).serve(
            home, f"w-{workspace.id}"
        )


if __name__ == "__main__":
    main(sys.argv[1])
