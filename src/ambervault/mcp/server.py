"""An agent's tools. None of them approves, rescues or deletes."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec

import msgspec
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from ambervault.core import unified
from ambervault.core.errors import AmberError
from ambervault.core.leases import digest_of
from ambervault.workspace.checkout import Checkout
from ambervault.workspace.files import DEFAULT_TTL
from ambervault.workspace.session import Session
from ambervault.workspace.workspace import Workspace

Arguments = ParamSpec("Arguments")

_MAX_ITEMS = 200
_MAX_DIFF_BYTES = 200_000


class Tools:
    """Paths are relative to the workspace's root."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._checkouts: dict[str, Checkout] = {}
        self._own: Session | None = None

    def _session(self) -> Session:
        """Join the session of the client that runs us, or else keep one of our own."""
        with self._workspace.lock() as locked:
            joined = locked.own_session()
        if joined:
            return self._workspace.resume_session(joined.id)
        self._own = self._own or self._workspace.start_session(owner="mcp")
        return self._own

    def checkout(self, path: str, intent: str = "", ttl: int = DEFAULT_TTL) -> object:
        """Certify a file's baseline and lease it, so that others leave it alone until release."""
        session = self._workspace.session(self._session().id)
        owner = f"{session.owner}-{session.id}"  # two sessions of one client are two owners
        held = self._workspace.files.checkout(
            path, owner=owner, intent=intent, ttl=ttl, session=session.id
        )
        lease = held.lease
        self._checkouts[lease.lease] = held
        fields = {
            name: getattr(lease, name) for name in ("lease", "version", "scope", "expires_at")
        }
        return fields | {"sha256": digest_of(lease.expected), "baseline_certified": True}

    def write(self, path: str, lease: str, content: str) -> object:
        """Replace a checked-out file's whole content."""
        return self._workspace.files.write(path, lease, content.encode())

    def release(self, path: str, lease: str) -> object:
        """End a lease. `content_mismatch` says that something else wrote the file meanwhile."""
        released = self._workspace.files.release(path, lease)
        if held := self._checkouts.pop(lease, None):
            held.detach()
        return released

    def propose_patch(
        self,
        diff: str | None = None,
        path: str | None = None,
        content: str | None = None,
        intent: str = "",
    ) -> object:
        """Propose a unified diff, or a path with its content. A pending patch needs a person."""
        if diff is not None and path is None and content is None:
            return self._session().propose_diff(diff, intent=intent)
        if diff is None and path is not None and content is not None:
            return self._session().propose(path, content.encode(), intent=intent)
        raise ToolError("Give either diff, or both path and content.")

    def apply_patch(self, patch: str) -> object:
        """Apply a proposed patch, whole or not at all."""
        return self._session().apply(patch)

    def history(self, path: str) -> object:
        """List the latest changes to a file or folder: who made each, and when."""
        found = self._workspace.history(path)
        return {"changes": found[-_MAX_ITEMS:], "more": len(found) > _MAX_ITEMS}

    def diff(self, session: str = "last", path: str | None = None) -> object:
        """Show what a session changed. Secrets are masked, so this is for reading only."""
        lines: list[bytes] = []
        size = 0
        for file in self._workspace.diff(session, paths=[path] if path else []):
            body = b"".join(
                unified.text_body(file.source, file.path, file.before, file.after, file.hunks)
            )
            lines.append(f"# {file.path}: {file.status}, {file.attribution}\n".encode() + body)
            if (size := size + len(lines[-1])) > _MAX_DIFF_BYTES:
                break
        text = b"".join(lines)[:_MAX_DIFF_BYTES].decode(errors="backslashreplace")
        return {"diff": text, "truncated": size > _MAX_DIFF_BYTES}

    def propose_recovery(
        self, reason: str, session: str = "last", step: int | None = None
    ) -> object:
        """Propose an undo. It changes nothing: a person starts it by the returned command."""
        plan = self._workspace.propose_recovery(session, reason=reason, step=step)
        whole = not plan.conflicts and all(result.done for result in plan.paths)
        return {
            "applied": False,
            "plan": plan.plan,
            "would_be": "partial" if not whole else "complete" if plan.parts else "nothing",
            "paths": plan.paths[:_MAX_ITEMS],
            "rows": {part.target: part.repairs for part in plan.parts if part.rows},
            "command": f"amber recovery approve {plan.plan}",
        }


def _as_tool(method: Callable[Arguments, object]) -> Callable[Arguments, Any]:
    @functools.wraps(method)
    def tool(*arguments: Arguments.args, **options: Arguments.kwargs) -> Any:
        try:
            return msgspec.json.encode(method(*arguments, **options)).decode()
        except AmberError as error:
            raise ToolError(f"{error.code}: {error.message} {error.hint}") from None

    return tool


def serve(workspace: Workspace) -> None:
    server, tools = MCPServer("ambervault", instructions=Tools.__doc__), Tools(workspace)
    for name in vars(Tools):
        if not name.startswith("_"):
            server.add_tool(_as_tool(getattr(tools, name)), structured_output=False)
    server.run("stdio")
