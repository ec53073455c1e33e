"""Where the two tiers are. The hook client needs this, so it imports nothing that takes time."""

import os
import sys


def _tier(variable: str, xdg: str, default: str, inner: str) -> str:
    if chosen := os.environ.get(variable):
        return os.path.expanduser(chosen)
    base = os.environ.get(xdg, "")
    if not os.path.isabs(base):
        base = "~/Library/Application Support" if sys.platform == "darwin" else default
    return os.path.join(os.path.expanduser(base), inner)


def home() -> str:
    return _tier("AMBER_HOME", "XDG_STATE_HOME", "~/.local/state", "ambervault")


def vault() -> str:
    return _tier("AMBER_VAULT", "XDG_DATA_HOME", "~/.local/share", "ambervault/vault")
