"""Settings from the environment and from the configuration file."""

import os
import pwd
from typing import TYPE_CHECKING

import msgspec

from ambervault import places
from ambervault.core.errors import UsageError
from ambervault.core.limits import Limits
from ambervault.core.redaction import secrets_in_environment
from ambervault.core.states import Record
from ambervault.workspace.access import system_errors
from ambervault.workspace.settings import Settings, StrPath
from ambervault.workspace.workspace import Workspace

if TYPE_CHECKING:
    from ambervault.recovery.budgets import Budget


class _Cycles(Record, frozen=True):
    url: str
    tenant: str


class _Config(Record, frozen=True):
    limits: Limits = Limits()
    cycles: _Cycles | None = None


def open_workspace(folder: StrPath = ".", settings: Settings | None = None) -> Workspace:
    """Open the workspace that a folder lies in, and put it under record if it is not yet."""
    return Workspace.open(folder, settings or default_settings())


def default_settings(limits: Limits | None = None) -> Settings:
    """Return the settings that the `amber` command uses. `limits` replaces the configured ones."""
    home, vault = places.home(), places.vault()
    with system_errors():
        limits = limits or _read_config(os.path.join(home, "config.toml")).limits
    return Settings(
        home=home,
        vault=vault,
        owner=_user_name(),
        limits=limits,
        user_home=os.path.expanduser("~"),
        exempt=_exempt_places(),
        secrets=secrets_in_environment(os.environb.items()),
        umask=_umask(),
        within_session=os.environ.get("AMBER_SESSION"),
    )


def configured_budget() -> "Budget | None":
    """Return the Cycles budget that the configuration names, if it names one."""
    from ambervault.recovery.budgets import CyclesBudget

    cycles = _read_config(os.path.join(places.home(), "config.toml")).cycles
    key = os.environ.get("CYCLES_API_KEY", "")
    return CyclesBudget(cycles.url, key, cycles.tenant) if cycles else None


def _exempt_places() -> list[str]:
    def folder(variable: str, default: str) -> str:
        chosen = os.environ.get(variable, "")
        return chosen if os.path.isabs(chosen) else default

    cargo, go = folder("CARGO_HOME", "~/.cargo"), folder("GOPATH", "~/go")
    return [
        *("/tmp", "/var/tmp", folder("TMPDIR", "/tmp"), folder("XDG_RUNTIME_DIR", "/tmp")),
        *("~/.cache", folder("XDG_CACHE_HOME", "~/.cache"), folder("npm_config_cache", "~/.npm")),
        *(f"{cargo}/{name}" for name in ("registry", "git", ".package-cache*", ".global-cache*")),
        *(f"{go}/pkg", "~/.gradle/caches", "~/.gradle/daemon", "~/.m2/repository", "~/.ccache"),
        *("~/.bun/install/cache", "~/.yarn/berry/cache", "~/.local/share/pnpm/store"),
        *(folder("CLAUDE_CONFIG_DIR", "~/.claude"), "~/.claude.json*"),
        *("~/.local/share/claude", "~/.local/state/claude", "~/.cursor", "~/.config/cursor"),
        *(folder("CODEX_HOME", "~/.codex"), folder("GEMINI_CLI_HOME", "~") + "/.gemini"),
        folder("XDG_CONFIG_HOME", "~/.config") + "/opencode",
        folder("XDG_DATA_HOME", "~/.local/share") + "/opencode",
        folder("XDG_STATE_HOME", "~/.local/state") + "/opencode",
    ]


def _umask() -> int:
    umask = os.umask(0o077)  # it can be read only by setting it
    os.umask(umask)
    return umask


def _user_name() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # a container's user often has no entry
        return str(os.getuid())


def _read_config(path: str) -> _Config:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return msgspec.toml.decode(file.read(), type=_Config)
    except FileNotFoundError:
        return _Config()
    except (msgspec.DecodeError, UnicodeError) as error:
        raise UsageError(
            "bad_config", f"{path}: {error}.", "It is TOML, in UTF-8. See docs/recording.md."
        ) from None
