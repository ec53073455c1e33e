"""What the gate costs real work, with the capture before and after it included."""

import os
import shutil
import statistics
import sys

from benchmarks import inputs
from benchmarks.harness import AMBER, environment, fresh, stand_alone, table, target, timed

TESTS = ["test_argparse", "test_configparser", "test_csv", "test_json", "test_pathlib"]
TESTS += ["test_shutil", "test_tarfile", "test_tempfile", "test_zipfile"]


def compare(command, prepare, rounds):
    """Return the median seconds of a command alone, with scans, and with the gate as well."""
    times = [], [], []
    for _ in range(rounds):
        for way, prefix in enumerate(([], [AMBER, "run", "--no-gate", "--"], [AMBER, "run", "--"])):
            folder, env = fresh("work"), environment()
            stand_alone(folder)
            prepare(folder)
            timed([AMBER, "run", "--", "true"], folder, env)
            os.sync()
            times[way].append(timed([*prefix, *command], folder, env).seconds)
    return [statistics.median(own) for own in times]


def main():
    django, linux = inputs.tree("django"), inputs.tree("linux")

    def kernel_tools(folder):
        for part in ("tools/lib", "tools/include", "tools/build", "tools/scripts", "tools/arch"):
            shutil.copytree(linux / part, folder / part, symlinks=True)

    build = "for l in api subcmd perf traceevent; do make -s -C tools/lib/$l WERROR=0; done"
    work = {
        "a test suite": ([sys.executable, "-m", "test", "-q", "--tempdir=.", *TESTS], id, 3, 1.05),
        "a C build": (["sh", "-ec", build], kernel_tools, 3, 1.05),
        "cp -r of Django": (["cp", "-r", django / "django", "copy"], id, 5, 4),
    }
    results = {name: compare(*case[:3]) for name, case in work.items()}
    table(
        "Under `amber run`: seconds",
        ["Work", "alone", "--no-gate", "gate"],
        [[name, *(f"{seconds:.2f}" for seconds in found)] for name, found in results.items()],
    )
    print()
    for name, (alone, _, gated) in results.items():
        target(f"{name} under the gate, over alone", gated / alone, at_most=work[name][3])
