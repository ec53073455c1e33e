"""Running a command as if nothing stood between it and its caller."""

import os
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

_FROM_TERMINAL = {signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP}
_RELAYED = {
    *_FROM_TERMINAL,
    signal.SIGTERM,
    signal.SIGHUP,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
    signal.SIGCONT,
}
_HELD = {*_RELAYED, signal.SIGCHLD}
_SI_KERNEL = 0x80


@contextmanager
def signals_held() -> Iterator[None]:
    """Hold signals for `run_command` to relay. Those left over at the end are dropped.

    That lets the caller finish its record of a command that was just interrupted.
    """
    signal.signal(signal.SIGCHLD, lambda *_: None)  # an ignored SIGCHLD could not be waited for
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, _HELD)
    try:
        yield
    finally:
        while pending := signal.sigpending() & _HELD:
            signal.sigwait(pending)
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def run_command(
    command: Sequence[str], environment: Mapping[str, str], *, output_to_stderr: bool = False
) -> int:
    """Run a command under `signals_held`, and return its status as a shell would."""
    pid = os.posix_spawnp(
        command[0],
        list(command),
        environment,
        file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)] if output_to_stderr else [],
        setsigmask=(),
        setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # Python ignores these, and that is inherited
    )
    while True:
        number, reached_both = _next_signal()
        if number != signal.SIGCHLD:
            if not reached_both:
                os.kill(pid, number)
            continue
        changed, status = os.waitpid(pid, os.WNOHANG | os.WUNTRACED)
        if changed and os.WIFSTOPPED(status):
            if os.WSTOPSIG(status) != signal.SIGSTOP or os.isatty(0):
                os.kill(os.getpid(), signal.SIGSTOP)  # the shell sees a stopped job only if we stop
        elif changed:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code


def _next_signal() -> tuple[int, bool]:
    """Return a signal, and whether the terminal sent it to the command as well."""
    if sys.platform == "darwin":
        number = signal.sigwait(_HELD)
        return number, number in _FROM_TERMINAL and os.isatty(0)
    info = signal.sigwaitinfo(_HELD)
    return info.si_signo, info.si_signo in _FROM_TERMINAL and info.si_code == _SI_KERNEL
