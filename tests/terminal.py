"""A real pseudo-terminal to run commands in."""

import fcntl
import os
import select
import subprocess
import termios
import time

from tests.harness import AMBER


class Terminal:
    def __init__(self, project, command, **env):
        if command[: len(AMBER)] == AMBER:
            command = project.command(command[len(AMBER) :])
        self._master, slave = os.openpty()
        self.screen = ""
        self._seen = 0
        self.process = subprocess.Popen(
            command,
            stdin=slave,
            stdout=slave,
            stderr=slave,
            cwd=project.root,
            env={**project.env, "TERM": "xterm", "PAGER": "", **env},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(slave)

    def _read(self, deadline):
        ready = select.select([self._master], [], [], max(deadline - time.monotonic(), 0))[0]
        if not ready:
            self.process.kill()
        assert ready, f"timed out on: {self.screen}"
        try:
            chunk = os.read(self._master, 65536)
        except OSError:
            return False
        self.screen += chunk.decode(errors="replace")
        return bool(chunk)

    def expect(self, text):
        deadline = time.monotonic() + 30
        while text not in self.screen[self._seen :]:
            assert self._read(deadline), f"{text!r} never came in: {self.screen}"
        self._seen = self.screen.index(text, self._seen) + len(text)

    def type(self, text):
        os.write(self._master, text.encode())

    def finish(self):
        deadline = time.monotonic() + 30
        while self._read(deadline):
            pass
        status = self.process.wait()
        os.close(self._master)
        return status
