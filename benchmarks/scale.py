"""Ten times the usual sizes, with each process's address space capped."""

import os

from benchmarks.harness import AMBER, environment, fresh, stand_alone, table, timed
from benchmarks.ledger import new_and_old

FILES, LINES = 800_000, 200_000
CAP = ["prlimit", f"--as={2 << 30}", AMBER]


def many_files():
    folder, env = fresh("many"), environment()
    stand_alone(folder)
    for number in range(FILES):
        path = f"{folder}/{number // 10_000}/{number // 100}/{number}"
        if not number % 100:
            os.makedirs(os.path.dirname(path))
        with open(path, "w") as file:
            file.write(str(number % 50_000))
    yield "800,000 files: first capture", timed([*CAP, "session", "start", "first"], folder, env)
    yield (
        "a run that deletes 10,000 of them",
        timed([*CAP, "run", "--", "rm", "-r", "7"], folder, env),
    )
    yield "its undo", timed([*CAP, "undo", "--yes"], folder, env)


def long_merge():
    folder, env = fresh("merge"), environment()
    stand_alone(folder)
    (folder / "long").write_text("".join(f"line {n % 50_000}\n" for n in range(LINES)))
    timed([AMBER, "run", "--", "sed", "-i", "10~100s/$/ agent/", "long"], folder, env)
    timed(["sed", "-i", "60~100s/$/ person/", "long"], folder, env)
    yield "200,000 lines: diff", timed([*CAP, "diff"], folder, env)
    yield "a merge of 2,000 edits with 2,000", timed([*CAP, "undo", "--yes"], folder, env)
    text = (folder / "long").read_text()
    assert (text.count("agent"), text.count("person")) == (0, LINES // 100)


def long_history():
    old = new_and_old()[1]
    for words in (
        ["audit", "verify"],
        ["export", "-o", f"{fresh('out')}/bundle"],
        ["vault", "usage"],
    ):
        yield (
            f"a million events: {' '.join(words[:2]).removesuffix(' -o')}",
            timed([*CAP, *words], old.folder, old.env),
        )


def main():
    costs = (found for case in (long_merge, long_history, many_files) for found in case())
    rows = [[name, f"{cost.seconds:.1f}", f"{cost.megabytes:,.0f}"] for name, cost in costs]
    table("Under a cap of 2 GiB", ["Case", "Seconds", "MB"], rows)
