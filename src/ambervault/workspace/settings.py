"""Everything that a workspace needs to know of the world outside it."""

import os
from collections.abc import Iterable

from ambervault.core.limits import Limits
from ambervault.store.layout import Tiers

StrPath = str | bytes | os.PathLike[str]


def real_path(path: StrPath) -> bytes:
    return os.path.realpath(os.fsencode(path))


class Settings:
    """`ambervault.open_workspace` makes these from the environment unless it is given some."""

    def __init__(
        self,
        *,
        home: StrPath,
        vault: StrPath,
        owner: str,
        limits: Limits | None = None,
        user_home: StrPath | None = None,
        exempt: Iterable[StrPath] = (),
        secrets: Iterable[bytes] = (),
        umask: int = 0o022,
        within_session: str | None = None,
    ) -> None:
        self.tiers = Tiers(real_path(home), real_path(vault))
        self.owner = owner
        self.limits = limits or Limits()
        self.user_home = None if user_home is None else real_path(user_home)
        """A folder that is never taken as a workspace."""
        self.exempt = exempt
        """Places outside the workspace that the gate does not record. A last `*` is a wildcard."""
        self.secrets = frozenset(secrets)
        """Values to mask wherever they appear."""
        self.umask = umask
        """For the files and folders that a patch creates."""
        self.within_session = within_session
        """The session that started this process. It counts only where marks cannot be used."""

    def expand(self, path: StrPath) -> bytes:
        """Return the real path of one that is absolute, or starts with `~/`."""
        raw = os.fsencode(path)
        return real_path(self.user_home + raw[1:] if self.user_home and raw[:2] == b"~/" else raw)
