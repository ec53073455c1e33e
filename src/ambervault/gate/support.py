"""What this machine allows. Each answer comes from a real try, in a child."""

import errno
import os
from collections.abc import Callable
from functools import partial

from ambervault.core.errors import RefusedError
from ambervault.core.protection import SandboxKind
from ambervault.core.states import Record
from ambervault.system import libc, passes

_SANDBOXES: tuple[SandboxKind, ...] = ("namespace", "landlock")
_REASONS = {
    errno.EBUSY: "another seccomp supervisor is in place",
    errno.EINVAL: "it needs Linux 5.19 or later",
    errno.ENOSYS: "it needs Linux with seccomp, on x86-64 or arm64",
    errno.EMFILE: "no inotify instance is left",
}


class Available(Record, frozen=True, omit_defaults=False):
    no_gate: str | None
    """Why `amber run` would scan, if it would."""
    sandbox: SandboxKind | None

    @property
    def gate_in_words(self) -> str:
        if self.no_gate:
            return f"off, so writes outside the workspace are not recorded: {self.no_gate}"
        return "on for `amber run`: writes are traced, and saved first"

    @property
    def sandbox_in_words(self) -> str:
        return f"`amber run --confine` {f'uses {self.sandbox}' if self.sandbox else 'cannot run'}"


def available() -> Available:
    try:
        sandbox = best_sandbox()
    except RefusedError:
        sandbox = None
    return Available(gate_obstacle(), sandbox)


def gate_obstacle() -> str | None:
    """Return why no gate can be had, or None if one can."""
    if not libc.LINUX:
        return _REASONS[errno.ENOSYS]
    if passes.is_gated():
        return "this already runs under a gate"
    number = _error_of(_try_gate)
    return _REASONS.get(number, os.strerror(number)) if number else None


def _try_gate() -> None:
    from ambervault.system import inotify, seccomp

    inotify.Inotify()
    if not libc.Memory().is_readable(os.getpid()) or not os.path.exists("/proc/self/cwd"):
        raise OSError(errno.EPERM, "")
    seccomp.install()


def best_sandbox() -> SandboxKind:
    """Landlock comes second: it lets modes be changed, and stops sandboxes within it."""
    from ambervault.system import sandbox

    failures = []
    for kind in _SANDBOXES if libc.LINUX else ():
        if not (number := _error_of(partial(sandbox.enter, kind, {b"/proc": True}))):
            return kind
        failures.append(f"{kind}: {os.strerror(number)}")
    raise RefusedError(
        "no_sandbox",
        f"No kernel sandbox can be had here ({'; '.join(failures) or 'this is not Linux'}).",
        "--confine needs user namespaces, or Landlock on Linux 6.2 or later.",
    )


def _error_of(attempt: Callable[[], None]) -> int:
    pid = os.fork()
    if pid == 0:
        number = errno.EINVAL
        try:
            attempt()
            number = 0
        except OSError as error:
            number = error.errno or number
        finally:
            os._exit(number)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return code if code >= 0 else errno.EPERM  # killed by an outer filter
