"""Whether a long history slows a checkpoint, or the mirror after one step."""

import statistics

from benchmarks.harness import fresh, table, target
from benchmarks.ledger import new_and_old


def after_one_step(bench):
    with bench.open() as workspace:
        workspace.vault.set_mirror(fresh("mirror"))
        first = bench.amber("vault", "mirror").seconds
        rounds = []
        for number in range(9):
            with workspace.start_step("edit"):
                (bench.folder / "edited").write_text(str(number))
            rounds.append([bench.amber("vault", act).seconds for act in ("checkpoint", "mirror")])
        workspace.vault.set_mirror(None)
    return *map(statistics.median, zip(*rounds, strict=True)), first


def main():
    new, old = (after_one_step(bench) for bench in new_and_old()[:2])
    rows = [
        [name, *(f"{s * 1000:,.0f}" for s in found)]
        for name, found in (("new", new), ("a million events", old))
    ]
    table(
        "Custody: milliseconds", ["Ledger", "checkpoint", "mirror one step", "first mirror"], rows
    )
    print()
    for n, name in enumerate(("a checkpoint", "a step's mirror")):
        target(f"{name} on a million events, over a new ledger", old[n] / new[n], at_most=2)
