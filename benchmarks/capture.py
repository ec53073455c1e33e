"""Capture and undo through the command line, beside shadow git, jj and restic."""

import os
import statistics
from pathlib import Path

from benchmarks import inputs
from benchmarks.harness import (
    AMBER,
    environment,
    fresh,
    stand_alone,
    table,
    target,
    timed,
)
from benchmarks.peers import TOOLS

ROUNDS = {"pip": 3, "django": 5, "linux": 1}
EDITED = {"pip": "pip/__init__.py", "django": "django/__init__.py", "linux": "Makefile"}


def compare(name):
    """Return each tool's best first capture, its disk, and the seconds to record and undo."""
    tree, runs = inputs.tree(name), {kind: [] for kind in TOOLS}
    for _ in range(ROUNDS[name]):
        for kind, own in runs.items():
            tool = kind(tree)
            os.sync()
            own.append((tool.snapshot(), tool))
    results, path = [], tree / EDITED[name]
    original = path.read_bytes()
    for own in runs.values():
        cost, tool = min(own, key=lambda run: run[0])
        disk, rounds = tool.disk(), []
        os.sync()
        for _ in range(5):
            rounds.append((tool.around(f"echo $$ >> {path}"), tool.undo(EDITED[name]).seconds))
            assert path.read_bytes() == original, tool.name
        results.append((cost, disk, *map(statistics.median, zip(*rounds, strict=True))))
    return results


def huge_file():
    """Return the peak memory over capturing, changing and restoring a 2 GB file."""
    tree, env = fresh("huge"), environment()
    stand_alone(tree)
    Path(env["AMBER_HOME"]).mkdir()
    Path(env["AMBER_HOME"], "config.toml").write_text("[limits]\nfile_bytes = 4_000_000_000\n")
    with open(tree / "huge", "wb") as file:
        for _ in range(200):
            file.write(os.urandom(10**7))
    commands = (
        ["run", "--", "sh", "-c", "echo >> huge"],
        ["diff"],
        ["undo", "--yes"],
        ["audit", "verify"],
    )
    return max(timed([AMBER, *words], tree, env).megabytes for words in commands)


def main():
    inputs.peers()
    found = {name: compare(name) for name in ROUNDS}
    measures = {
        "first capture, s": lambda cost, *_: f"{cost.seconds:.2f}",
        "its memory, MB": lambda cost, *_: f"{cost.megabytes:,.0f}",
        "its disk, MB": lambda _, disk, *__: f"{disk:,.0f}",
        "record a command, ms": lambda *result: f"{result[2] * 1000:,.0f}",
        "undo it, ms": lambda *result: f"{result[3] * 1000:,.0f}",
    }
    rows = [
        [name, measure, *(show(*result) for result in results)]
        for name, results in found.items()
        for measure, show in measures.items()
    ]
    table("Beside the peers", ["Tree", "Measure", *(tool.name for tool in TOOLS)], rows)
    print()
    for name in ("django", "linux"):
        ours, git, jj, _ = (result[0].seconds for result in found[name])
        target(
            f"first capture of {name}, times faster than git and jj",
            min(git, jj) / ours,
            at_least=2,
        )
    target("undo on linux over undo on pip", found["linux"][0][3] / found["pip"][0][3], at_most=1.5)
    target("MB of memory on linux", found["linux"][0][0].megabytes, at_most=250)
    target("MB of memory on a 2 GB file", huge_file(), at_most=250)
