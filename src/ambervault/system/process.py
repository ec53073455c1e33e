"""Running a command as if nothing stood between it and its caller."""

import os
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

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
    """Hold signals for `wait` to relay. Those left over at the end are dropped.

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


class Command(NamedTuple):
    words: Sequence[str]
    environment: Mapping[str, str]
    output_to_stderr: bool
    confine: Callable[[], None]
    on_failure: Callable[[OSError], int]
    """Is called in the child if the command cannot be run, and returns its status."""

    def start(self, prepare: Callable[[], None] = lambda: None) -> int:
        if pid := os.fork():
            return pid
        status = 1
        try:
            self.confine()
            prepare()
            if self.output_to_stderr:
                os.dup2(2, 1)
            for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
                signal.signal(number, signal.SIG_DFL)
            if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
                signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            os.execvpe(self.words[0], list(self.words), self.environment)
        except OSError as error:
            status = self.on_failure(error)
        finally:
            os._exit(status)


def poll_child(pid: int) -> int | None:
    changed, status = os.waitpid(pid, os.WNOHANG | os.WUNTRACED)
    return status if changed else None


def wait(pid: int, poll: Callable[[], int | None]) -> int:
    """Relay signals to a command, under `signals_held`. Return its status as a shell would.

    `poll` gives each of its wait statuses, after a SIGCHLD.
    """
    while True:
        number, reached_both = _next_signal()
        if number != signal.SIGCHLD and not reached_both:
            with suppress(ProcessLookupError):
                os.kill(pid, number)
        while number == signal.SIGCHLD and (status := poll()) is not None:
            if not os.WIFSTOPPED(status):
                code = os.waitstatus_to_exitcode(status)
                return code if code >= 0 else 128 - code
            if os.WSTOPSIG(status) != signal.SIGSTOP or os.isatty(0):
                os.kill(os.getpid(), signal.SIGSTOP)  # the shell sees a stopped job only if we stop


def _next_signal() -> tuple[int, bool]:
    """Return a signal, and whether the terminal sent it to the command as well."""
    if sys.platform == "darwin":
        number = signal.sigwait(_HELD)
        return number, number in _FROM_TERMINAL and os.isatty(0)
    info = signal.sigwaitinfo(_HELD)
    return info.si_signo, info.si_signo in _FROM_TERMINAL and info.si_code == _SI_KERNEL


def start_detached(arguments: Sequence[str], variables: Mapping[str, str]) -> None:
    """Start this Python as an orphan, with no tie to our terminal, pipes or folder."""
    import subprocess

    subprocess.run(
        ["/bin/sh", "-c", '"$@" &', "sh", sys.executable, "-P", *arguments],
        env=os.environ | dict(variables),
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        check=False,
    )
