"""The console's side of a rescue: who may ask for one, and getting past a broken index."""

import os

from ambervault.core.errors import AmberError, RefusedError
from ambervault.govern import rescue, targets
from ambervault.govern.rescue import Rescued
from ambervault.workspace.access import Access
from ambervault.workspace.locked import LockedWorkspace
from ambervault.workspace.settings import StrPath


def rescue_file(access: Access, path: StrPath, by: str, to: str, expect: str | None) -> Rescued:
    try:
        with access.lock() as locked:
            return _rescue(locked, path, by, to, expect)
    except AmberError as error:
        if error.code not in ("io_error", "index_damaged"):
            raise
    with access.lock_without_index() as locked:
        return _rescue(locked, path, by, to, expect)


def _rescue(
    locked: LockedWorkspace, path: StrPath, by: str, to: str, expect: str | None
) -> Rescued:
    store, settings = locked.store, locked.settings
    to, expect = to.lower(), expect and expect.lower()
    for digest in filter(None, (to, expect)):
        store.objects.path(digest)  # which refuses a malformed one
    with locked.request("rescue"):
        locked.caller.require_person("rescue a file")
        if by != "operator" or not (os.isatty(0) and (os.isatty(1) or os.isatty(2))):
            raise RefusedError(
                "console_only",
                "A rescue needs an interactive terminal, and `--by operator`.",
                "A script or an agent checks the file out, and uses `amber file restore`.",
            )
        scope = targets.require_inside(store.root, os.fsencode(path))
        step, checked = rescue.rescue(
            store, settings.limits, scope, to, expect, settings.owner, settings.umask
        )
    images = list(rescue.live_images(store, scope, locked.scrubber.scrub))
    return Rescued(scope, step.session, to, expect, checked, images)
