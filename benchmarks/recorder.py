"""What recording costs an agent: a whole step, one hook, and the idle recorder."""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import ambervault
from ambervault import Call
from benchmarks import inputs
from benchmarks.capture import EDITED
from benchmarks.harness import AMBER, environment, median_seconds, table, target
from benchmarks.peers import Jujutsu, ShadowGit

FASTER = {"pip": 4, "django": 10, "linux": 40}


def edit(path):
    with open(path, "a") as file:
        file.write("# edited\n")


def peer_snapshots(tree, path):
    """Yield the median seconds of a snapshot after one edit, by shadow git and by jj."""
    for tool in (ShadowGit(tree), Jujutsu(tree)):
        tool.snapshot()
        os.sync()
        yield statistics.median((edit(path), tool.snapshot())[1].seconds for _ in range(9))


def hook_over_python(tree, path, env):
    """Return the median seconds of a hook, before and after an edit, and of a bare interpreter."""

    def run(command, payload=b""):
        return median_seconds(
            lambda: subprocess.run(command, input=payload, cwd=tree, env=env, check=True), 1
        )

    def hook(event):
        payload = {
            "session_id": "s",
            "cwd": str(tree),
            "hook_event_name": event,
            "tool_use_id": "1",
        }
        payload |= {"tool_name": "Bash", "tool_input": {"command": "edit"}}
        return run([AMBER, "hook", "claude"], json.dumps(payload).encode())

    hook("SessionStart")
    rounds = [
        (
            hook("PreToolUse") + (edit(path) or hook("PostToolUse")),
            run([sys.executable, "-c", "pass"]),
        )
        for _ in range(25)
    ]
    both, bare = map(statistics.median, zip(*rounds, strict=True))
    return both / 2, bare


def at_rest(pid):
    """Return the clock ticks that a process uses in two seconds, and its resident megabytes."""

    def fields():
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()

    before = fields()
    time.sleep(2)
    after = fields()
    ticks = sum(int(after[n]) - int(before[n]) for n in (11, 12))
    return ticks, int(after[21]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def ours(tree, path):
    env = environment()
    settings = ambervault.Settings(home=env["AMBER_HOME"], vault=env["AMBER_VAULT"], owner="bench")
    with ambervault.open_workspace(tree, settings) as workspace:
        recorder = ambervault.RecorderClient(workspace)

        def step():
            assert (
                recorder.call(Call(kind="before", session="1", id="1", text="edit")).effect
                == "allow"
            )
            edit(path)
            recorder.call(Call(kind="after", session="1", id="1"))

        try:
            step()
            os.sync()
            seconds = median_seconds(step, 101)
            assert workspace.session().changes == 102
            return seconds, *hook_over_python(tree, path, env), *at_rest(recorder.status().pid)
        finally:
            recorder.stop()


def main():
    inputs.peers()
    results = {}
    for name in FASTER:
        tree = inputs.tree(name)
        path = tree / EDITED[name]
        original = path.read_bytes()
        try:
            results[name] = (*peer_snapshots(tree, path), *ours(tree, path))
        finally:
            path.write_bytes(original)
    table(
        "After an edit of one file: milliseconds",
        ["Tree", "shadow git", "jj", "amber, a whole step", "amber hook", "python -c pass"],
        [[name, *(f"{s * 1000:.1f}" for s in found[:5])] for name, found in results.items()],
    )
    print()
    for name, (git, jj, step, hook, bare, ticks, _) in results.items():
        target(
            f"a step on {name}, times faster than both", min(git, jj) / step, at_least=FASTER[name]
        )
        target(f"a hook on {name} over a bare Python", hook / bare, at_most=1.5)
        target(f"clock ticks used by the idle recorder on {name}", ticks, at_most=0)
    target("MB of the idle recorder on linux", results["linux"][-1], at_most=150)
