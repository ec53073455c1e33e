"""Cursor. A prompt's hook cannot add context, so a notice goes with the next tool's result."""

import os

from ambervault.agents.adapter import (
    TIMEOUT_SECONDS,
    Adapter,
    Payload,
    Reply,
    named_paths,
    text,
    tool_event,
)
from ambervault.workspace.calls import Answer, Call, CallKind

_KINDS: dict[str, CallKind] = {
    "sessionStart": "start",
    "beforeSubmitPrompt": "prompt",
    "preToolUse": "before",
    "postToolUse": "after",
    "postToolUseFailure": "after",
    "stop": "turn_end",
    "sessionEnd": "end",
}


def read(payload: Payload) -> Call | None:
    event, tool, arguments = tool_event(payload)
    if event not in _KINDS:
        return None
    roots = payload.get("workspace_roots")
    root = roots[0] if isinstance(roots, list) and roots and isinstance(roots[0], str) else ""
    paths = named_paths(arguments, "file_path", "path") if tool in ("Write", "Delete") else None
    return Call(
        kind=_KINDS[event],
        session=text(payload, "conversation_id", "session_id"),
        cwd=os.path.join(root, text(payload, "cwd")),
        id=text(payload, "tool_use_id", "generation_id"),
        tool=tool,
        text=text(payload, "prompt") or text(arguments, "command"),
        paths=() if tool in ("Read", "Grep", "Task") else paths,
        failed=event == "postToolUseFailure",
    )


def reply(call: Call, answer: Answer) -> Reply:
    if call.kind == "before":  # with `failClosed`, anything but a decision blocks the call
        if answer.effect == "allow":
            return {"permission": "allow"}
        return {"permission": "deny", "user_message": answer.reason, "agent_message": answer.reason}
    if call.kind == "prompt":
        return {"continue": True, **({"user_message": answer.message} if answer.message else {})}
    return {"additional_context": answer.notice} if answer.notice else {}


def _hooks(command: str) -> dict[str, object]:
    hook = {"command": command, "timeout": TIMEOUT_SECONDS}
    return dict.fromkeys(_KINDS, hook) | {"preToolUse": hook | {"failClosed": True}}


ADAPTER = Adapter(
    "cursor",
    ("cursor-agent", "cursor"),
    read,
    reply,
    lambda: os.path.expanduser("~/.cursor/hooks.json"),
    _hooks,
    notice_with="after",
)
