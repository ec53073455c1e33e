"""Gemini CLI. It gives a call no id, and does not say which subagent made it."""

import hashlib
import json

from ambervault.agents.adapter import (
    TIMEOUT_SECONDS,
    Adapter,
    Payload,
    Reply,
    in_home,
    mapping,
    named_paths,
    text,
    tool_event,
)
from ambervault.workspace.calls import Answer, Call, CallKind

_KINDS: dict[str, CallKind] = {
    "SessionStart": "start",
    "BeforeAgent": "prompt",
    "BeforeTool": "before",
    "Notification": "permission",
    "AfterTool": "after",
    "AfterAgent": "turn_end",
    "SessionEnd": "end",
}
_NOT_WRITING = {
    "read_file",
    "read_many_files",
    "list_directory",
    "glob",
    "grep_search",
    "web_fetch",
}
_NOT_WRITING |= {"google_web_search", "write_todos", "ask_user", "invoke_agent", "complete_task"}


def read(payload: Payload) -> Call | None:
    event, tool, arguments = tool_event(payload)
    if event not in _KINDS:
        return None
    paths = named_paths(arguments, "file_path") if tool in ("write_file", "replace") else None
    # The person can alter an edit at the prompt, so an edit is known by its path alone.
    identity = json.dumps([tool, paths or arguments], sort_keys=True).encode()
    return Call(
        kind=_KINDS[event],
        session=text(payload, "session_id"),
        cwd=text(payload, "cwd"),
        id=hashlib.sha256(identity).hexdigest() if tool else "",
        tool=tool,
        text=text(payload, "prompt") or text(arguments, "command"),
        paths=() if tool in _NOT_WRITING else paths,
        failed=bool(mapping(payload, "tool_response").get("error")),
    )


def reply(call: Call, answer: Answer) -> Reply:
    if answer.effect != "allow":
        return {"decision": "deny", "reason": answer.reason}
    if answer.notice:
        return {
            "hookSpecificOutput": {
                "hookEventName": "BeforeAgent",
                "additionalContext": answer.notice,
            }
        }
    return {"systemMessage": answer.message} if answer.message else {}


def _hooks(command: str) -> dict[str, object]:
    hook = {"type": "command", "command": command, "timeout": TIMEOUT_SECONDS * 1000}
    return {event: {"hooks": [hook]} for event in _KINDS}


ADAPTER = Adapter(
    "gemini",
    ("gemini",),
    read,
    reply,
    lambda: in_home("GEMINI_CLI_HOME", "~", ".gemini/settings.json"),
    _hooks,
)
