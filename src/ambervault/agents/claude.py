"""Claude Code."""

from ambervault.agents.adapter import (
    TIMEOUT_SECONDS,
    Adapter,
    Payload,
    Reply,
    in_home,
    named_paths,
    text,
    tool_event,
)
from ambervault.workspace.calls import Answer, Call, CallKind

KINDS: dict[str, CallKind] = {
    "SessionStart": "start",
    "UserPromptSubmit": "prompt",
    "PreToolUse": "before",
    "PermissionRequest": "permission",
    "PostToolUse": "after",
    "PostToolUseFailure": "after",
    "PostToolBatch": "settle",
    "SubagentStop": "settle",
    "Stop": "turn_end",
    "SessionEnd": "end",
}
_EDITING = {"Write", "Edit", "MultiEdit", "NotebookEdit"}
_NOT_WRITING = {"Read", "Glob", "Grep", "LS", "WebFetch", "WebSearch", "TodoWrite", "Agent", "Task"}
_NOT_WRITING |= {"AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "Skill", "ToolSearch"}


def read(payload: Payload) -> Call | None:
    event, tool, arguments = tool_event(payload)
    if event not in KINDS:
        return None
    paths = named_paths(arguments, "file_path", "notebook_path") if tool in _EDITING else None
    return Call(
        kind=KINDS[event],
        session=text(payload, "session_id"),
        cwd=text(payload, "cwd"),
        agent=text(payload, "agent_id"),
        id=text(payload, "tool_use_id"),
        tool=tool,
        text=text(payload, "prompt") or text(arguments, "command"),
        paths=() if tool in _NOT_WRITING else paths,
        failed=event == "PostToolUseFailure",
        can_ask=True,
    )


def reply(call: Call, answer: Answer) -> Reply:
    """An allowed call gets no decision: "allow" would skip the client's own permission prompt."""
    if answer.effect != "allow":
        decision = {"permissionDecision": answer.effect, "permissionDecisionReason": answer.reason}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}
    if answer.notice:
        return {
            "hookSpecificOutput": {
                "hookEventName": "UserPromptSubmit",
                "additionalContext": answer.notice,
            }
        }
    return {"systemMessage": answer.message} if answer.message else {}


def entry(command: str, event: str, timeout: int = TIMEOUT_SECONDS) -> dict[str, object]:
    blocking = {"onFailure": "block"} if event == "PreToolUse" else {}
    return {"hooks": [{"type": "command", "command": command, "timeout": timeout, **blocking}]}


ADAPTER = Adapter(
    "claude",
    ("claude",),
    read,
    reply,
    lambda: in_home("CLAUDE_CONFIG_DIR", "~/.claude", "settings.json"),
    lambda command: {event: entry(command, event) for event in KINDS},
)
