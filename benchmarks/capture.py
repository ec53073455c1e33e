"""Capture and undo through the command line, beside shadow git and jj."""

import os
import statistics
from pathlib import Path

from benchmarks import inputs
from benchmarks.harness import (
    AMBER,
    disk_megabytes,
    environment,
    fresh,
    stand_alone,
    table,
    target,
    timed,
)

ROUNDS = {"pip": 5, "django": 5, "linux": 2}
EDITED = {"pip": "pip/__init__.py", "django": "django/__init__.py", "linux": "Makefile"}
SNAPSHOT = "git add -A && git write-tree"


def amber(tree):
    env = environment()
    return timed([AMBER, "run", "--", "true"], tree, env), env["HOME"]


def shadow_git(tree):
    env = environment()
    env["GIT_DIR"] = f"{env['HOME']}/shadow"
    timed(["git", "init", "-q"], env["HOME"], env)
    return timed(["sh", "-c", SNAPSHOT], tree, env | {"GIT_WORK_TREE": "."}), env["HOME"]


def jj(tree):
    env = environment() | {"JJ_USER": "bench", "JJ_EMAIL": "bench@example.invalid"}
    home = Path(env["HOME"])
    timed(["jj", "git", "init", "--no-colocate"], home, env)
    (home / ".jj").rename(tree / ".jj")
    try:
        unlimited = "--config=snapshot.max-new-file-size=1GiB"
        return timed(["jj", unlimited, "log", "-r@", "-Tcommit_id"], tree, env), home
    finally:
        (tree / ".jj").rename(home / ".jj")


def first_capture(name):
    """Return each tool's best time, with its memory and disk use. The tools take turns."""
    tree, runs = inputs.tree(name), {amber: [], shadow_git: [], jj: []}
    for _ in range(ROUNDS[name]):
        for tool, results in runs.items():
            os.sync()
            results.append(tool(tree))
    best = (min(results) for results in runs.values())
    return [(cost, disk_megabytes(folder)) for cost, folder in best]


def everyday(name):
    """Return the median seconds of each command, around an edit of one file."""
    tree, env = inputs.tree(name), environment()
    timed([AMBER, "run", "--", "true"], tree, env)
    os.sync()
    commands = {
        "run": ["run", "--", "sh", "-c", f"echo $$ >> {EDITED[name]}"],
        **{verb: [verb] for verb in ("diff", "status", "log")},
        "undo": ["undo", "--yes"],
    }
    rounds = [[timed([AMBER, *c], tree, env).seconds for c in commands.values()] for _ in range(9)]
    return dict(zip(commands, map(statistics.median, zip(*rounds, strict=True)), strict=True))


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
    first = {name: first_capture(name) for name in ROUNDS}
    table(
        "First capture: seconds, memory, disk",
        ["Tree", "amber", "shadow git", "jj"],
        [
            [name, *(f"{c.seconds:.2f} s, {c.megabytes:.0f} MB, {d:.0f} MB" for c, d in results)]
            for name, results in first.items()
        ],
    )
    daily = {name: everyday(name) for name in ROUNDS}
    table(
        "After an edit of one file: milliseconds",
        ["Tree", *daily["pip"]],
        [[name, *(f"{s * 1000:.0f}" for s in times.values())] for name, times in daily.items()],
    )
    print()
    for name in ("django", "linux"):
        ours, *theirs = (cost.seconds for cost, _ in first[name])
        target(f"first capture of {name}, times faster than both", min(theirs) / ours, at_least=2)
    target(
        "undo on linux over undo on pip", daily["linux"]["undo"] / daily["pip"]["undo"], at_most=1.5
    )
    target("MB of memory on linux", first["linux"][0][0].megabytes, at_most=250)
    target("MB of memory on a 2 GB file", huge_file(), at_most=250)
