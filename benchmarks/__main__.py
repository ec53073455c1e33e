"""Run the named benchmarks, or all: `make bench BENCH=capture`."""

import sys
from importlib import import_module

from benchmarks.harness import clean_up

SUITES = [
    "capture",
    "ledger",
    "checkout",
    "recorder",
    "gate",
    "recovery",
    "workbench",
    "custody",
    "interfaces",
    "scale",
]

clean_up()
try:
    for name in sys.argv[1:] or SUITES:
        import_module(f"benchmarks.{name}").main()
finally:
    clean_up()
