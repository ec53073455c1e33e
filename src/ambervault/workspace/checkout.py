"""A file that is checked out by this process."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from ambervault.capture import native
from ambervault.core.errors import AmberError, ContentMismatchError
from ambervault.core.events import BypassDetected
from ambervault.core.leases import Lease
from ambervault.govern.checkout import Release
from ambervault.govern.writes import Written
from ambervault.system.guard import Guard

if TYPE_CHECKING:
    from ambervault.workspace.files import Files


class Checkout:
    """Holds the lease and the kernel's handle until it is released, as a `with` block does.

    The block raises ContentMismatchError if it finds ungated bytes at its end.
    """

    def __init__(self, files: Files, path: bytes, lease: Lease, guard: Guard | None) -> None:
        self.lease = lease
        """As it was granted."""
        self.released: Release | None = None
        self._files = files
        self._named = (path, lease.lease)
        self._guard = guard
        self._version: object = None
        if guard:
            guard.patrol(self._look)

    @property
    def os_handle(self) -> tuple[str, ...]:
        """Which of `flock` and `lease` the kernel holds for it now."""
        return self._guard.kinds if self._guard else ()

    def write(self, content: bytes) -> Written:
        return self._following(self._files.write(*self._named, content))

    def restore(self, version: str | None = None, *, pin: str | None = None) -> Written:
        """Write a Primary version back. By default it is this checkout's baseline."""
        return self._following(self._files.restore(*self._named, version, pin=pin))

    def _following(self, written: Written) -> Written:
        if self._guard:
            self._guard.follow()  # a gated write puts a new file at the path
        return written

    def check(self) -> BypassDetected | None:
        """Run the sentinel on this file."""
        return next(iter(self._files.sentinel(self.lease.lease)), None)

    def patrol_once(self) -> None:
        """Follow the file. With no handle to tell of a change, look if its times have moved."""
        if self._guard:
            self._guard.follow()
        elif (version := native.unit_version(self._named[0])) != self._version:
            self._version = version
            self._look()

    def _look(self) -> None:
        with suppress(AmberError):  # nobody is there to tell; the release looks again, and raises
            self.check()

    def detach(self) -> Lease:
        """Let go of the kernel's handle, and leave the lease to be used by its id."""
        if self._guard:
            self._guard.release()
        return self.lease

    def release(self) -> Release:
        try:
            self.released = self.released or self._files.release(*self._named)
        finally:
            self.detach()
        return self.released

    def __enter__(self) -> Checkout:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self.released is None and self.release().content_mismatch and kind is None:
            raise ContentMismatchError(
                "released_with_ungated_content",
                f"{self.lease.scope} was changed round the gate. Those bytes are left in place.",
                "They are quarantined too. Check the file out again to restore it.",
            )
