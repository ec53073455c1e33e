"""What a patch costs, how fast the chain verifies, and whether a long history slows anything."""

import functools
import itertools
import os
import statistics
import subprocess
import time

import ambervault
from ambervault.core import events
from ambervault.core.changes import Change, StepId
from ambervault.core.states import file_of
from ambervault.store.objects import Batch
from benchmarks.harness import (
    AMBER,
    environment,
    fresh,
    median_seconds,
    stand_alone,
    table,
    target,
    timed,
)

EVENTS = 1_000_000
STEPS_IN_A_SESSION = 25
FILES = 500


class Bench:
    """A workspace of small files, with a vault of its own."""

    def __init__(self):
        self.folder, self.env = fresh("project"), environment()
        stand_alone(self.folder)
        for number in range(FILES):
            path = self.folder / f"src/m{number // 20}/f{number}.py"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(b"0")
        settings = ambervault.Settings(
            home=self.env["AMBER_HOME"], vault=self.env["AMBER_VAULT"], owner="bench"
        )
        self.open = functools.partial(ambervault.open_workspace, self.folder, settings)

    def amber(self, *words):
        return timed([AMBER, *words], self.folder, self.env)

    def output(self, *words, input=b""):
        command = [AMBER, *words]
        done = subprocess.run(
            command, cwd=self.folder, env=self.env, input=input, capture_output=True, check=True
        )
        return done.stdout

    def add_history(self, count):
        """Append sessions as an agent's would be recorded: four events for each step."""
        with self.open() as workspace:
            workspace.start_session()
            with workspace.lock() as locked:
                store, batch = locked.store, Batch(locked.store.objects, 1)
                batch.add_bytes(b"1")
                batch.publish()
                sessions = (f"{number:010x}" for number in itertools.count())
                while store.end.seq < count:
                    some = itertools.islice(sessions, 100)
                    store.append(*itertools.chain.from_iterable(map(_session, some)))
                return store.end.seq


def _session(session):
    yield events.SessionStarted(
        session=session,
        kind="agent",
        name=None,
        owner="bench",
        intent="",
        limits=ambervault.Limits(),
    )
    states = file_of(b"0", 0o644), file_of(b"1", 0o644)
    for step in range(1, STEPS_IN_A_SESSION + 1):
        number = (int(session, 16) * STEPS_IN_A_SESSION + step) % FILES
        path, common = f"src/m{number // 20}/f{number}.py", {"session": session, "step": step}
        label = f"sed -i s/0/1/ {path}"
        yield events.PolicyDecided(
            session=session,
            decision="d100000",
            action="run",
            subject=label,
            effect="allow",
            rule="profile default",
            reason="ordinary work within the workspace is allowed",
            policy=0,
            approved_by=None,
        )
        yield events.StepStarted(
            **common, label=label, decision="d100000", branch="main", head="f" * 40
        )
        yield events.ChangesRecorded(
            session=session,
            attribution="inferred",
            steps=(StepId(session, step),),
            decisions=("d100000",),
            changes=[Change(path, *states)],
        )
        yield events.StepFinished(**common, outcome="finished", exit_status=0)


@functools.cache
def new_and_old():
    """Return a new workspace, and one with a million events."""
    new, old = Bench(), Bench()
    old.events = old.add_history(EVENTS)
    os.sync()
    return new, old


def bare_replacement(folder, content):
    with open(folder / "bare.tmp", "wb", buffering=0) as file:
        file.write(content)
        os.fsync(file.fileno())
    os.rename(folder / "bare.tmp", folder / "bare")
    fd = os.open(folder, os.O_RDONLY)
    os.fsync(fd)
    os.close(fd)


def patch_cost():
    """Return the median seconds of a patch and of a bare replacement, taken in turns."""
    bench, elsewhere = Bench(), fresh("bare")
    with bench.open() as workspace:
        session = workspace.start_session()

        def patch():
            session.apply(session.propose("src/m0/f0.py", os.urandom(4096)))

        works = patch, functools.partial(bare_replacement, elsewhere, os.urandom(4096))
        rounds = [[median_seconds(work, 30) for work in works] for _ in range(20)]
    return map(statistics.median, zip(*rounds, strict=True))


def commands(bench):
    """Return the seconds of one round of the commands."""
    bench.amber("session", "start", "now")
    proposal = bench.output("patch", "propose", "now", "new.py", input=str(time.time()).encode())
    words = {
        "patch apply": ["patch", "apply", "now", proposal.split()[1]],
        "log": ["log"],
        "status": ["status"],
    }
    return {name: bench.amber(*command).seconds for name, command in words.items()}


def main():
    patch, bare = patch_cost()
    new, old = new_and_old()
    verify = min(old.amber("audit", "verify") for _ in range(3))
    rounds = [(commands(new), commands(old)) for _ in range(15)]
    times = {
        name: [statistics.median(pair[side][name] for pair in rounds) for side in (0, 1)]
        for name in rounds[0][0]
    }
    table(
        "A long history: milliseconds",
        ["Command", "New ledger", "A million events"],
        [[name, *(f"{s * 1000:.0f}" for s in pair)] for name, pair in times.items()],
    )
    print(
        f"\nPropose and apply: {patch * 1000:.2f} ms. A bare replacement: {bare * 1000:.2f} ms.\n"
    )
    target("propose and apply, in bare durable replacements", patch / bare, at_most=4)
    target("events verified each second", old.events / verify.seconds, at_least=300_000)
    small = new.amber("audit", "verify").megabytes
    target(
        f"verify's {verify.megabytes:.0f} MB over a new ledger's",
        verify.megabytes / small,
        at_most=1.5,
    )
    for name, (short, long) in times.items():
        target(f"{name} on a million events over a new ledger", long / short, at_most=1.5)
