"""Three ways to strike at a scenario. Each returns how many points it tried.

`share` is the part of the points to try, chosen by a seeded chance.
"""

import os
import pickle
import random
import re
import shutil
import subprocess
import sys
import traceback
from collections import Counter
from contextlib import contextmanager

from ambervault import AmberError
from ambervault.cli.main import execute
from tests.faults import FAILED, FAULT_SURVIVED, FINISHED, count_operations, run_with_fault
from tests.harness import AMBER
from tests.torture import power

_CHANGING = "write,pwrite64,fsync,fdatasync,syncfs,ftruncate,rename,renameat,renameat2,link,linkat"
_CHANGING += ",symlinkat,unlink,unlinkat,mkdir,mkdirat,rmdir,fchmod,flock,sendto,?open,openat"


def _in_this_process(scenario):
    """Run the command in a forked child, which is far quicker than a new Python."""
    os.environ.clear()
    os.environ.update(scenario.project.env)
    os.chdir(scenario.project.root)
    with open(scenario.project.base.with_suffix(".out"), "wb") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    sys.stdout = open(1, "w", closefd=False)  # noqa: SIM115
    if status := execute(scenario.words):
        raise AmberError("failed", f"exit {status}", "")


@contextmanager
def _fresh(make, scratch, *point):
    base = scratch / "project"
    scenario = make(base)
    try:
        yield scenario
    except BaseException as error:
        error.add_note(f"In {make.__name__}, at {point}")
        raise
    shutil.rmtree(base)


def _some(points, share):
    return (
        random.Random(10).sample(points, max(2, round(len(points) * share)))
        if share < 1
        else points
    )


def failing_operations(make, scratch, share):
    tried = 0
    for fault in ("EIO", "ENOSPC"):
        with _fresh(make, scratch) as scenario:
            count = count_operations(lambda: _in_this_process(scenario), fault)
        for point in _some(range(count), share):
            with _fresh(make, scratch, fault, point) as scenario:
                ending = run_with_fault(lambda: _in_this_process(scenario), point, fault)
                said = scenario.project.base.with_suffix(".out").read_text()
                assert ending in (FINISHED, FAULT_SURVIVED, FAILED) and "A fault in" not in said, (
                    said
                )
                scenario.judge(acknowledged=ending != FAILED)
            tried += 1
    return tried


def _traced(scenario, *options):
    command = ["strace", "-f", "-qq", *options, *AMBER, *scenario.words]
    project = scenario.project
    return subprocess.run(
        command, cwd=project.root, env=project.env, capture_output=True, text=True
    )


def kills(make, scratch, share):
    """Kill the real command on entering each call that changes anything. Reads add no states."""
    with _fresh(make, scratch) as scenario:
        _traced(scenario, "-e", f"trace={_CHANGING}", "-o", scratch / "trace")
    seen, points = Counter(), set()
    for pid, call, rest in re.findall(r"(?m)^(\d+) +(\w+)\((.*)", (scratch / "trace").read_text()):
        seen[pid, call] += 1
        if not call.startswith("open") or "O_CREAT" in rest:
            points.add((call, seen[pid, call]))
    chosen = _some(sorted(points), share)
    for call, number in chosen:
        with _fresh(make, scratch, call, number) as scenario:
            inject = f"inject={call}:signal=KILL:when={number}"
            done = _traced(scenario, "-e", f"trace={call}", "-e", inject, "-o", os.devnull)
            scenario.judge(acknowledged=done.returncode == 0)
    return len(chosen)


def lost_writes(make, scratch, share, skips=lambda path: False, outcomes=14):
    """Cut the power after each operation, and after the command has reported success."""
    with _fresh(make, scratch) as scenario:
        if (pid := os.fork()) == 0:
            try:
                disk = power.Disk(scenario.project.base)
                disk.attach(skips)
                _in_this_process(scenario)
                disk.finish()
                (scratch / "disk").write_bytes(pickle.dumps(disk))
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)
        os.waitpid(pid, 0)
        disk = pickle.loads((scratch / "disk").read_bytes())
        last = len(disk.cuts) - 1
        moments = [n for n in range(last) if disk.cuts[n][:3] != disk.cuts[n + 1][:3]]
        points = _some([(n, seed) for n in moments for seed in range(outcomes)], share)
        points += [(last, seed) for seed in range(outcomes)]
        for moment, seed in points:
            keep = (0, 1)[seed] if seed < 2 else 0.5
            power.restore(disk, disk.cuts[moment], random.Random(f"{moment} {seed}"), keep)
            try:
                scenario.judge(acknowledged=moment == last, power_was_cut=True)
            except BaseException as error:
                error.add_note(f"At cut {moment} of {last}, outcome {seed}")
                raise
    return len(points)


def plan(scenarios):
    """The disk model follows one process, and the gate is another."""
    return [
        (harness, make)
        for harness in (failing_operations, kills, lost_writes)
        for make in scenarios
        if (harness, make.__name__) != (lost_writes, "gated_capture")
    ]
