"""The workbench on a real terminal: opening a large session, and scrolling a long diff."""

import os
import select
import statistics
import subprocess
import termios
import time

from benchmarks.harness import AMBER, environment, fresh, stand_alone, table, target, timed

FILES = "for d in $(seq 100); do mkdir $d; for f in $(seq 99); do seq $d $f 500 > $d/$f; done; done"
LONG = "for n in $(seq 50000); do echo \"value_$n = compute($n, 'text')\"; done > long.py"


class Workbench:
    def __init__(self, script):
        self._folder, self._env = fresh("bench"), environment() | {"TERM": "xterm-256color"}
        stand_alone(self._folder)
        timed([AMBER, "run", "--", "sh", "-c", script], self._folder, self._env)

    def open(self, expected):
        self._terminal, other = os.openpty()
        termios.tcsetwinsize(other, (40, 120))
        streams, start = dict.fromkeys(("stdin", "stdout", "stderr"), other), time.perf_counter()
        self._process = subprocess.Popen(
            [AMBER, "changes"], cwd=self._folder, env=self._env, **streams
        )
        os.close(other)
        self.press(b"", expected)
        return time.perf_counter() - start

    def press(self, keys, expected):
        """Return the seconds until some text is drawn."""
        start, seen = time.perf_counter(), b""
        os.write(self._terminal, keys)
        while expected not in seen:
            assert select.select([self._terminal], [], [], 10)[0], seen[-2000:]
            seen = seen[-100:] + os.read(self._terminal, 1 << 16)
        return time.perf_counter() - start

    def close(self):
        self._process.kill()
        self._process.wait()
        os.close(self._terminal)


def main():
    many, opens = Workbench(FILES), []
    for _ in range(5):
        opens.append(many.open(b"1/1"))
        many.close()
    long = Workbench(LONG)
    first = long.open(b"value_1")
    long.press(b"z", b"value_30")
    long.press(b"G", b"more lines")
    long.press(b"\r", b"value_1998")
    long.press(b"G", b"value_50000")
    pages = [long.press(b"b", b"value_%d" % (49_960 - 34 * n)) for n in range(50)]
    long.close()
    opening, page = statistics.median(opens), statistics.median(pages)
    figures = [f"{seconds * 1000:.0f}" for seconds in (opening, first, page, max(pages))]
    headings = ["Open 10,000 paths", "Open 50,000 lines", "Scroll a page", "Slowest page"]
    table("The workbench at 120x40: milliseconds", headings, [figures])
    print()
    target("seconds to open 10,000 changed paths", opening, at_most=1)
    target("frames at 60 Hz to scroll a page of 50,000 lines", page * 60, at_most=3)
