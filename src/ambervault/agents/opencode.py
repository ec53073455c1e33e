"""opencode. It has plugins in place of hooks; ours passes its callbacks' arguments on."""

from ambervault.agents.adapter import (
    Adapter,
    Payload,
    Reply,
    in_home,
    mapping,
    named_paths,
    patch_paths,
    text,
)
from ambervault.workspace.calls import Answer, Call, CallKind

_KINDS: dict[str, CallKind] = {
    "chat.message": "prompt",
    "tool.execute.before": "before",
    "event.permission.asked": "permission",
    "tool.execute.after": "after",
    "event.message.part.updated": "after",
    "event.session.idle": "turn_end",
}
_NOT_WRITING = {
    "read",
    "glob",
    "grep",
    "list",
    "webfetch",
    "websearch",
    "todowrite",
    "task",
    "question",
    "skill",
}


def read(payload: Payload) -> Call | None:
    event = text(payload, "hook_event_name")
    details = mapping(payload, "input") or mapping(mapping(payload, "event"), "properties")
    part = mapping(details, "part")
    failed = mapping(part, "state").get("status") == "error"  # which gets no after-hook
    own = text(details, "sessionID")
    session = text(payload, "sessionID") or own  # the plugin gives a subagent's root
    kind = _KINDS.get(event)
    if kind is None or (part and not failed) or (kind == "prompt" and own != session):
        return None
    tool = text(details, "tool")
    arguments = mapping(mapping(payload, "output"), "args")
    paths = named_paths(arguments, "filePath") if tool in ("write", "edit", "multiedit") else None
    if tool in ("apply_patch", "patch"):
        paths = patch_paths(text(arguments, "patchText"))
    return Call(
        kind="settle" if kind == "turn_end" and own != session else kind,
        session=session,
        cwd=text(payload, "cwd"),
        agent="" if own == session else own,
        id=text(part or mapping(details, "tool") or details, "callID"),
        tool=tool,
        text=text(payload, "prompt") or text(arguments, "command"),
        paths=() if tool in _NOT_WRITING else paths,
        failed=failed,
    )


def reply(call: Call, answer: Answer) -> Reply:
    fields = {"deny": answer.reason, "notice": answer.notice, "message": answer.message}
    return {name: value for name, value in fields.items() if value}


ADAPTER = Adapter(
    "opencode",
    ("opencode",),
    read,
    reply,
    lambda: in_home("XDG_CONFIG_HOME", "~/.config", "opencode/plugins/ambervault.js"),
    None,
)
