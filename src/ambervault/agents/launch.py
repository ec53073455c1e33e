"""Turning hooks on for one `amber run`, without editing the user's files."""

import json
import os
from pathlib import Path
from typing import NamedTuple

from ambervault.agents import install
from ambervault.agents.adapter import Adapter
from ambervault.agents.clients import ADAPTERS

_OPENCODE_CONFIG = "OPENCODE_CONFIG_CONTENT"


class Launch(NamedTuple):
    command: list[str]
    environment: dict[str, str]


def adapter_for(command: list[str]) -> Adapter:
    program = os.path.basename(command[0])
    return next(adapter for adapter in ADAPTERS.values() if program in adapter.programs)


def with_hooks(adapter: Adapter, command: list[str], home: str) -> Launch | None:
    """Return how to start a client with hooks on, or None if they have to be installed.

    Codex runs only hooks that were trusted, and Gemini CLI distrusts settings from elsewhere.
    """
    environment = {"AMBER_AGENT": adapter.name}
    if install.is_installed(adapter):
        return Launch(command, environment)
    path = os.path.join(home, "hooks", adapter.name + (".json" if adapter.hooks else ".js"))
    if adapter.name == "claude" and not any(word.startswith("--settings") for word in command):
        content = json.dumps(install.with_hooks(adapter, {}))
        command = [command[0], "--settings", path, *command[1:]]
    elif adapter.name == "opencode":
        content = install.plugin_source(adapter)
        config = install.parse_settings(_OPENCODE_CONFIG, os.environ.get(_OPENCODE_CONFIG, ""))
        plugins = [*config.get("plugin", []), Path(path).as_uri()]
        environment[_OPENCODE_CONFIG] = json.dumps(config | {"plugin": plugins})
    else:
        return None
    if install.read_text(path) != content:
        install.write_text(path, content)
    return Launch(command, environment)
