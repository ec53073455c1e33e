"""Timing commands, and reporting each figure as a ratio to a peer in the same run."""

import itertools
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

WORK = Path(os.environ.get("BENCH_DIR", Path(__file__).parent.parent / ".bench")).resolve()
SCRATCH = WORK / "scratch"
AMBER = str(Path(sys.executable).with_name("amber"))

_numbers = itertools.count()


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """The peak resident memory of the largest process."""


def fresh(name):
    """Return a new folder. Nothing is deleted between runs, since that slows ext4 for a while."""
    folder = SCRATCH / f"{name}-{next(_numbers)}"
    folder.mkdir(parents=True)
    return folder


def stand_alone(folder):
    """Keep a folder from being taken for part of an enclosing checkout."""
    (folder / ".git").mkdir(exist_ok=True)
    (folder / ".git/HEAD").write_text("ref: refs/heads/main\n")


def environment():
    """Return an environment with a home folder and a vault of its own."""
    home = fresh("home")
    return {
        "PATH": f"{WORK / 'peers/bin'}:{os.environ['PATH']}",
        "HOME": str(home),
        "AMBER_HOME": str(home / "state"),
        "AMBER_VAULT": str(home / "vault"),
    }


# A child's peak memory starts at its parent's, so a small process stands between.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
pid = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def timed(command, cwd, env):
    launcher = [sys.executable, "-IS", "-c", _LAUNCHER]
    done = subprocess.run([*launcher, *command], cwd=cwd, env=env, capture_output=True)
    if done.returncode:
        sys.exit(f"{command} exited {done.returncode}: {done.stderr.decode(errors='replace')}")
    return Cost(*map(float, done.stdout.split()))


def median_seconds(work, rounds):
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def disk_megabytes(folder):
    return sum(path.lstat().st_blocks for path in Path(folder).rglob("*")) * 512 / 1e6


def table(title, headings, rows):
    print(f"\n## {title}\n")
    for row in (headings, ["---"] * len(headings), *rows):
        print("| " + " | ".join(row) + " |", flush=True)


def target(name, value, *, at_most=None, at_least=None):
    met = value <= at_most if at_least is None else value >= at_least
    bound = f"at most {at_most:,}" if at_least is None else f"at least {at_least:,}"
    print(f"- {'met' if met else 'MISSED'}: {name}: {value:,.2f} ({bound})", flush=True)


def clean_up():
    shutil.rmtree(SCRATCH, ignore_errors=True)
