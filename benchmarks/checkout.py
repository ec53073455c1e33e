"""What certified checkout costs, through the Python API."""

import os
import statistics
import time
from functools import partial

from benchmarks.harness import disk_megabytes, fresh, median_seconds, table, target
from benchmarks.ledger import Bench, bare_replacement, new_and_old

SIZES = {"4 KiB": (4 << 10, 25), "1 MiB": (1 << 20, 15), "100 MiB": (100 << 20, 3)}


def seconds(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def one_round(bench, workspace, size):
    """Check out new content, write round the gate, and recover. Return the seconds of each."""
    files, path = workspace.files, bench.folder / "file"
    path.write_bytes(os.urandom(size))
    os.sync()
    capture, held = seconds(lambda: files.checkout(path, owner="bench"))
    lease = held.detach()
    path.write_bytes(os.urandom(size))
    os.sync()

    def recover():
        assert held.release().content_mismatch
        with files.checkout(path, owner="bench") as again:
            again.restore(lease.version)

    return capture, seconds(recover)[0]


def amplification(size):
    """Return the bytes that both tiers gain from a checkout and release, over the file's."""
    bench, count = Bench(), max(1, min(100, (50 << 20) // size))
    bench.amber("run", "--", "true")
    before = disk_megabytes(bench.env["HOME"])
    with bench.open() as workspace:
        for _ in range(count):
            (bench.folder / "file").write_bytes(os.urandom(size))
            workspace.files.checkout("file", owner="bench").release()
    return (disk_megabytes(bench.env["HOME"]) - before) * 1e6 / count / size


def replay(bench, size, rounds):
    """Return the median seconds of a restore: the replay, the proof and the write."""
    (bench.folder / "replayed").write_bytes(os.urandom(size))
    with bench.open() as workspace, workspace.files.checkout("replayed", owner="bench") as held:
        times = []
        for _ in range(rounds):
            held.write(b"edited")
            times.append(seconds(held.restore)[0])
    return statistics.median(times)


def checkout_command(bench):
    cost = bench.amber("file", "checkout", "src/m0/f1.py", "--owner", "bench")
    with bench.open() as workspace:
        (lease,) = workspace.status().leases
        workspace.files.release(lease.scope, lease.lease)
    return cost.seconds


def checkout_call(bench):
    with bench.open() as workspace:
        return median_seconds(
            lambda: workspace.files.checkout("src/m0/f2.py", owner="b").release(), 9
        )


def main():
    new, old = new_and_old()
    rows = []
    for name, (size, rounds) in SIZES.items():
        bench, elsewhere = Bench(), fresh("bare")
        with bench.open() as workspace:
            workspace.start_session()
            times = [one_round(bench, workspace, size) for _ in range(rounds)]
        capture, recovery = map(statistics.median, zip(*times, strict=True))
        content = os.urandom(size)
        bare = median_seconds(partial(bare_replacement, elsewhere, content), rounds)
        costs = bare, capture, replay(new, size, 3), replay(old, size, 1), recovery
        rows.append([name, *(f"{s * 1000:,.1f}" for s in costs), f"{amplification(size):.2f}"])
    headings = [
        "Bare write",
        "Capture",
        "Replay",
        "Replay, a million events",
        "Quarantine recovery",
    ]
    table("Certified checkout: milliseconds", ["File", *headings, "Disk amplification"], rows)
    print()
    for way, measure in (("command", checkout_command), ("call", checkout_call)):
        pairs = [(measure(new), measure(old)) for _ in range(9)]
        short, long = map(statistics.median, zip(*pairs, strict=True))
        name = f"checkout {way} on a million events ({long * 1000:.1f} ms) over a new ledger"
        target(name, long / short, at_most=1.5)
