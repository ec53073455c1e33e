"""`make torture`: every fault point of every scenario. Name harnesses or scenarios to run fewer."""

import os
import sys
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.torture import harnesses, scenarios

AT_LEAST = 10_000


def strike(job):
    harness, make = job
    with tempfile.TemporaryDirectory(prefix="amber-torture-") as scratch:
        try:
            count = harness(make, Path(scratch), 1)
        except Exception:
            traceback.print_exc()
            count = None
    print(f"{harness.__name__:<20}{make.__name__:<16}{count or 'FAILED':>6}", flush=True)
    return count


os.umask(0o022)
wanted = set(sys.argv[1:])
jobs = [job for job in harnesses.plan(scenarios.SCENARIOS) if wanted <= {f.__name__ for f in job}]
with ProcessPoolExecutor() as pool:
    counts = list(pool.map(strike, jobs))
total = sum(filter(None, counts))
print(f"{total:,} fault points passed.")
sys.exit(None in counts or (not wanted and total < AT_LEAST))
