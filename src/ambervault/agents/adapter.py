"""What an adapter is, and the pieces that several share."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ambervault.workspace.calls import Answer, Call

Payload = Mapping[str, Any]
Reply = dict[str, object]

TIMEOUT_SECONDS = 600
"""The first hook in a workspace waits for its first capture."""


class Adapter(NamedTuple):
    name: str
    programs: tuple[str, ...]
    read: Callable[[Payload], Call | None]
    """Returns None for an event that says nothing new."""
    reply: Callable[[Call, Answer], Reply]
    """An empty reply is not printed."""
    config: Callable[[], str]
    """Returns the path of the user's file in which the hooks are installed."""
    hooks: Callable[[str], dict[str, object]] | None
    """Given the hook's command, returns the entry for each event. None if it takes a plugin."""
    notice_with: str = "prompt"


def in_home(variable: str, default: str, name: str) -> str:
    return os.path.join(os.environ.get(variable) or os.path.expanduser(default), name)


def text(source: Payload, *names: str) -> str:
    """Return the first of some fields that holds a string."""
    found: str = next((source[name] for name in names if isinstance(source.get(name), str)), "")
    return found.encode(errors="replace").decode()


def mapping(source: Payload, name: str) -> Payload:
    value = source.get(name)
    return value if isinstance(value, dict) else {}


def tool_event(payload: Payload) -> tuple[str, str, Payload]:
    """Return the event, the tool and its arguments, which four clients name alike."""
    event, tool = text(payload, "hook_event_name"), text(payload, "tool_name")
    return event, tool, mapping(payload, "tool_input")


def named_paths(arguments: Payload, *names: str) -> tuple[str, ...] | None:
    """Return the path that an edit tool names. If it names none, it may write anything."""
    return (path,) if (path := text(arguments, *names)) else None


def patch_paths(patch: str) -> tuple[str, ...] | None:
    """Return the files that a patch in the `*** Begin Patch` format names."""
    found = re.findall(r"(?m)^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\s*$", patch)
    return tuple(found) or None
