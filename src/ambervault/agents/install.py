"""Putting our hooks into a client's settings, and taking only those out again."""

import json
import os
import re
import shlex
import shutil
import sys
from typing import Any

from ambervault.agents.adapter import Adapter
from ambervault.core.errors import UsageError
from ambervault.system import durable

_OURS = re.compile(r"(?:'/[^']*'|[\w@%+=:,./-]+)(?: -P -m ambervault)? hook \w+")
_DROPPED = object()
_PLUGIN_MARK = "// Written by Ambervault."


def hook_words(adapter: Adapter) -> list[str]:
    """The program is named in full, since a client's PATH may lack it."""
    script = os.path.join(os.path.dirname(sys.executable), "amber")
    program = [script] if os.access(script, os.X_OK) else [sys.executable, "-P", "-m", "ambervault"]
    return [*program, "hook", adapter.name]


def plugin_source(adapter: Adapter) -> str:
    with open(os.path.join(os.path.dirname(__file__), "opencode.js"), encoding="utf-8") as file:
        return file.read().replace("COMMAND", json.dumps(hook_words(adapter)))


def is_present(adapter: Adapter) -> bool:
    """Say whether the client seems to be on this machine."""
    folder = os.path.dirname(adapter.config()).removesuffix("/plugins")
    return os.path.isdir(folder) or any(map(shutil.which, adapter.programs))


def is_installed(adapter: Adapter) -> bool:
    """Say whether the hooks are there, all of them, and lead to this installation."""
    text = read_text(adapter.config())
    if adapter.hooks is None:
        return text == plugin_source(adapter)
    hooks = parse_settings(adapter.config(), text).get("hooks", {})
    wanted = adapter.hooks(shlex.join(hook_words(adapter)))
    return all(entry in hooks.get(event, []) for event, entry in wanted.items())


def install(adapter: Adapter) -> bool:
    """Say whether anything had to change."""
    if is_installed(adapter):
        return False
    path = adapter.config()
    text = read_text(path)
    if adapter.hooks is not None:
        write_text(path, _formatted(with_hooks(adapter, parse_settings(path, text)), text))
    elif text and not text.startswith(_PLUGIN_MARK):
        raise UsageError("bad_settings", f"{path} is someone else's plugin.", "Rename it.")
    else:
        write_text(path, plugin_source(adapter))
    return True


def uninstall(adapter: Adapter) -> bool:
    path = adapter.config()
    text = read_text(path)
    if adapter.hooks is None:
        if ours := text.startswith(_PLUGIN_MARK):
            os.unlink(path)
        return ours
    settings = parse_settings(path, text)
    remaining = _without_hooks(settings)
    if remaining != settings:
        write_text(path, _formatted(remaining, text))
    return remaining != settings


def with_hooks(adapter: Adapter, settings: dict[str, Any]) -> dict[str, Any]:
    assert adapter.hooks is not None
    hooks = _without_hooks(settings).get("hooks", {})
    for event, entry in adapter.hooks(shlex.join(hook_words(adapter))).items():
        hooks[event] = [*hooks.get(event, []), entry]
    return ({"version": 1} if adapter.name == "cursor" else {}) | settings | {"hooks": hooks}


def _without_hooks(settings: dict[str, Any]) -> dict[str, Any]:
    """Drop our entries, and any list or table that held nothing else."""

    def pruned(value: Any) -> Any:
        if isinstance(value, list):
            kept = [item for item in map(pruned, value) if item is not _DROPPED]
            return kept if kept or not value else _DROPPED
        if not isinstance(value, dict):
            return value
        if _is_ours(str(value.get("command", ""))):
            return _DROPPED
        inner = pruned(value["hooks"]) if "hooks" in value else None
        return _DROPPED if inner is _DROPPED else value | ({"hooks": inner} if inner else {})

    before = settings.get("hooks", {})
    hooks = {
        event: kept
        for event, entries in before.items()
        if (kept := pruned(entries)) is not _DROPPED
    }
    if hooks or not before:
        return settings | ({"hooks": hooks} if "hooks" in settings else {})
    return {name: value for name, value in settings.items() if name != "hooks"}


def _is_ours(command: str) -> bool:
    """Recognise the command of this or any other installation, and nothing that only holds it."""
    if not _OURS.fullmatch(command):
        return False
    words = shlex.split(command)
    return os.path.basename(words[0]) == "amber" or "ambervault" in words


def read_text(path: str) -> str:
    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            return file.read()
    except FileNotFoundError:
        return ""


def parse_settings(path: str, text: str) -> dict[str, Any]:
    try:
        settings = json.loads(text if text.strip() else "{}")
        hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
        if not isinstance(hooks, dict) or any(isinstance(v, dict | str) for v in hooks.values()):
            raise ValueError("its hooks are not a table of lists")
    except (ValueError, RecursionError) as error:
        raise UsageError(
            "bad_settings",
            f"{path} is not plain JSON ({error}), so it was left as it is.",
            "Mend it, or take its comments out: they would be lost.",
        ) from None
    return dict(settings)


def _formatted(settings: dict[str, Any], old: str) -> str:
    indent = re.search(r"\n([ \t]+)", old)
    return json.dumps(settings, indent=indent[1] if indent else 2, ensure_ascii=False) + "\n"


def write_text(path: str, text: str) -> None:
    """Replace a file whole. A link into someone's dotfiles stays one, and the mode is kept."""
    real = os.fsencode(os.path.realpath(path))
    mode = os.stat(real).st_mode & 0o777 if os.path.exists(real) else 0o600
    durable.make_folder(os.path.dirname(real))
    durable.replace_file(real, text.encode("utf-8", "surrogateescape"))
    os.chmod(real, mode)
