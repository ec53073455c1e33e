"""Codex. Its hooks follow Claude Code's, but it lets a call run when told to ask."""

from msgspec.structs import replace

from ambervault.agents import claude
from ambervault.agents.adapter import Adapter, Payload, in_home, patch_paths
from ambervault.workspace.calls import Call

_EVENTS = [event for event in claude.KINDS if event not in ("PostToolUseFailure", "PostToolBatch")]
_NOT_WRITING = {
    "spawn_agent",
    "wait_agent",
    "send_input",
    "close_agent",
    "update_plan",
    "view_image",
}


def read(payload: Payload) -> Call | None:
    call = claude.read(payload)
    if call is None or (call.kind == "prompt" and call.agent):  # a subagent's task is not a turn
        return None
    paths = patch_paths(call.text) if call.tool == "apply_patch" else None
    return replace(call, paths=() if call.tool in _NOT_WRITING else paths, can_ask=False)


def _hooks(command: str) -> dict[str, object]:
    entries: dict[str, object] = {event: claude.entry(command, event) for event in _EVENTS}
    return entries | {"SessionEnd": claude.entry(command, "SessionEnd", timeout=1)}


ADAPTER = Adapter(
    "codex",
    ("codex",),
    read,
    claude.reply,
    lambda: in_home("CODEX_HOME", "~/.codex", "hooks.json"),
    _hooks,
)
