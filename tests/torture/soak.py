"""`make soak`: four agents and a person in one workspace, with undos among them.

Each writer has lines of its own in three shared files, and files of its own. At the end every
session is undone. The person's work must all be there, and an agent's only where undo said so.
"""

import itertools
import json
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter

from tests.harness import Project

SHARED = ["one", "two", "three"]
WRITERS = 5


def soak(project, seconds):  # noqa: C901
    """Return how often each thing happened."""
    project.write({name: "".join(f"line {n}\n" for n in range(WRITERS * 10)) for name in SHARED})
    start, deadline = project.snapshot(), time.monotonic() + seconds
    counts, finished, mine, failures = Counter(), [], {}, []

    def edit(writer, text, chance):
        """Writers take turns at a shared file, or they would lose each other's lines themselves."""
        name = chance.choice(SHARED)
        script = f"sed -i '{writer * 10 + 5}s/.*/{text}/' {name}; sleep 0.02"
        return name, f'flock ../turn sh -c "sleep 0.02; {script}"'

    def amber(*words, prefix=()):
        command = [*prefix, *project.command(["--json", *words])]
        done = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True)
        assert done.returncode in (0, 3), (words, done.stdout, done.stderr)
        return json.loads(done.stdout)

    def agent(writer, chance, number):
        own = f"agent{writer}/{number}"
        script = f"mkdir -p agent{writer}; echo {number} > {own}.tmp; mv {own}.tmp {own}"
        run = amber(
            "run", "--", "sh", "-ec", f"{script}; {edit(writer, f'agent {number}', chance)[1]}"
        )
        finished.append(run["session"])
        counts.update(steps=1, ambiguous=run["ambiguous"])

    def person(writer, chance, number):
        name, script = edit(writer, f"person {number}", chance)
        project.sh(f"{script}; echo {number} > person{number % 50}")
        mine[name], mine[f"person{number % 50}"] = f"person {number}\n", f"{number}\n"
        counts["saves"] += 1
        if finished and chance.random() < 0.4:
            undo = amber("undo", chance.choice(finished[-4:]), "--yes", prefix=["flock", "../turn"])
            counts[f"undos {undo['status']}"] += 1
            if undo["undo"] and chance.random() < 0.2:
                amber("redo", undo["undo"], "--yes", prefix=["flock", "../turn"])
                counts["redos"] += 1
        assert all(text in project.read(name) for name, text in mine.items())

    def work(act, writer):
        chance = random.Random(writer)
        try:
            for number in itertools.takewhile(
                lambda _: time.monotonic() < deadline, itertools.count()
            ):
                act(writer, chance, number)
                time.sleep(chance.uniform(0, 1))
        except Exception as error:
            failures.append(error)

    threads = [
        threading.Thread(target=work, args=(agent if n else person, n)) for n in range(WRITERS)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not failures, failures
    with project.open() as workspace:
        left = {
            r.path
            for session in reversed(finished)
            for r in workspace.undo(session).paths
            if not r.done
        }
        counts["events"] = workspace.verify().events
    end = project.snapshot()
    assert all(text.encode() in end[name][2] for name, text in mine.items())
    for name in end.keys() - left:
        assert name in mine.keys() - start.keys() or (
            name in start and b"agent" not in end[name][2]
        ), name
    return counts + Counter({"paths left in conflict": len(left & end.keys())})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="amber-soak-") as scratch:
        sys.stdout.write(f"{dict(soak(Project(scratch), float(sys.argv[1])))}\n")
