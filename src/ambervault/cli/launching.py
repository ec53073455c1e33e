"""Starting a known agent with its hooks on, or offering to install them."""

import os

from ambervault.cli.context import Context
from ambervault.core.errors import UsageError
from ambervault.workspace.workspace import Workspace

_AGENTS = ("claude", "codex", "gemini", "opencode", "cursor-agent")


def prepare_launch(context: Context, command: list[str]) -> tuple[list[str], dict[str, str]]:
    """Return the command to run, and the variables that make its calls steps, if any do."""
    if os.path.basename(command[0]) not in _AGENTS:  # the adapters take time to import
        return command, {}
    from ambervault.agents import install, launch

    adapter = launch.adapter_for(command)
    home = os.fsdecode(context.workspace().settings.tiers.home)
    question = f"Install hooks in {adapter.config()}?"
    try:
        hooked = launch.with_hooks(adapter, command, home)
        if hooked is None and context.can_ask and context.confirm(question):
            install.install(adapter)
            hooked = launch.with_hooks(adapter, command, home)
    except UsageError as error:
        context.output.note(error.message)
        hooked = None
    if hooked is None:
        advice = f"`amber hooks install {adapter.name}` makes each tool call one."
        context.output.note(f"This run is one step. {advice}")
    return hooked or (command, {})


def keep_recorder(workspace: Workspace) -> dict[str, str]:
    """Start the recorder outside the gate and the sandbox. Return what leads hooks to it."""
    from ambervault.recorder.client import RecorderClient
    from ambervault.recorder.requests import Stay

    recorder = RecorderClient(workspace)
    recorder.control(Stay(os.getpid()))
    return {"AMBER_RECORDER": recorder.socket_name}
