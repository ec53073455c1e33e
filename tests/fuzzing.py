"""Mutation fuzzers for the diff reader and the ledger reader.

The tests run a seeded sample. For a longer run: `python -m tests.fuzzing SEED ROUNDS`.
"""

import hashlib
import itertools
import json
import random
import re
import sys
import tempfile
from collections import Counter

from ambervault import AmberError
from ambervault.core import paths
from ambervault.core.diff_reader import read_diff
from ambervault.core.proposal import Proposal, Section, names_of
from ambervault.core.reversal import Contents
from ambervault.core.states import ABSENT, File
from tests.harness import Project

FILES = {"a": b"1\n2\n3\n4\n5\n", "b c": b"x\r\ny", "d/e": b"", "f": b"gone\n"}
DIFFS = [
    b"--- a/a\n+++ b/a\n@@ -1,3 +1,3 @@\n 1\n-2\n+two\n 3\n@@ -5 +5,2 @@\n 5\n+6\n",
    b'diff --git "a/b c" "b/\\303\\251"\nold mode 100644\nnew mode 100755\nrename from b c\n'
    b'rename to "\\303\\251"\n--- a/b c\t\n+++ "b/\\303\\251"\n@@ -1,2 +1,2 @@\n x\r\n-y\n'
    b"\\ No newline at end of file\n+z\n",
    b"diff --git a/f b/f\ndeleted file mode 100644\n--- a/f\n+++ /dev/null\n@@ -1 +0,0 @@\n-gone\n"
    b"diff --git a/l b/l\nnew file mode 120000\n--- /dev/null\n+++ b/l\n@@ -0,0 +1 @@\n+a\n",
    b"Prose\n```diff\n--- a\n+++ a\n@@ ... @@\n 3\n+x\n 4\n```\ndiff --git a/a b/g\ncopy from a\ncopy to g\n",  # noqa: E501
]
ODD_VALUES = [None, -1, 0, 2**70, "", "..", "/", "zz", "d1", "p1", [], {}, True, [{}], "0" * 64]


class _Files:
    def __init__(self, files, contents):
        self.states = {path: contents.add(content, 0o644) for path, content in files.items()}

    def state(self, path):
        return self.states.get(path, ABSENT)


def apply_diff(files, diff):
    """Apply a diff to files in memory, as a proposal does to the workspace."""
    contents = Contents(None)
    base = _Files(files, contents)
    proposal = Proposal(base, contents, 0o022)
    sections = []
    for file in read_diff(diff):
        names = names_of(file, lambda name: paths.spell(name) in files)
        sections.append(Section(file, *(name and paths.spell(name) for name in names)))
    proposal.add_diff(sections)
    states = base.states | {change.path: change.after for change in proposal.changes()}
    return {path: contents.read(state) for path, state in states.items() if isinstance(state, File)}


def mutate(chance, content, donors):
    tokens = re.findall(rb"\w+|\W", content)
    for _ in range(chance.randint(1, 3)):
        at, length = chance.randrange(len(tokens) + 1), chance.choice([0, 1, 1, 3, 30])
        donor = re.findall(rb"\w+|\W", chance.choice(donors))
        start = chance.randrange(len(donor))
        tokens[at : at + length] = chance.choice(
            [
                [],
                [chance.randbytes(1)],
                [b"9" * 30],
                donor[start : start + chance.choice([1, 4, 20])],
            ]
        )
    return b"".join(tokens)


def fuzz_diffs(seed, rounds):
    """Anything but a result or an AmberError escapes."""
    chance, outcomes = random.Random(seed), Counter()
    for _ in range(rounds):
        try:
            apply_diff(FILES, mutate(chance, chance.choice(DIFFS), DIFFS))
            outcomes["applied"] += 1
        except AmberError as error:
            outcomes[error.code] += 1
    return outcomes


def _forge(chance, lines):
    """Put an odd value in one event, or move one, and rebuild the chain so that it is read."""
    events = [json.loads(line) for line in lines]
    holder = chance.choice(events[1:])
    if chance.random() < 0.3:
        events.insert(chance.randrange(1, len(events)), dict(holder))
    else:
        while True:
            key = chance.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if not (isinstance(holder[key], dict | list) and holder[key] and chance.random() < 0.7):
                break
            holder = holder[key]
        holder[key] = chance.choice(ODD_VALUES)
    previous = "0" * 64
    for seq, event in enumerate(events, 1):
        line = json.dumps(event | {"seq": seq, "prev": previous}).encode() + b"\n"
        previous = hashlib.sha256(line).hexdigest()
        yield line


def fuzz_ledgers(seed, rounds, folder):
    """Altered bytes must be caught. A forged chain may be read, but must crash nothing."""
    chance, outcomes = random.Random(seed), Counter()
    project = Project(folder)
    project.write({"a": "0"})
    with project.open() as workspace:
        session = workspace.start_session("s")
        with session.step("work"):
            project.write({"a": "1"})
        session.apply(session.propose("b", b"2"), check="true")
        workspace.undo()
        with workspace.files.checkout("a", owner="o") as held:
            held.write(b"3")
    ledger, index = project.ledger, project.index
    original, indexed = ledger.read_bytes(), index.read_bytes()
    for forged in itertools.islice(itertools.cycle([False, True]), rounds):
        if forged:
            ledger.write_bytes(b"".join(_forge(chance, original.splitlines())))
            index.unlink()
        else:
            ledger.write_bytes(altered := mutate(chance, original, [original]))
            index.write_bytes(indexed)
        try:
            with project.open() as workspace:
                workspace.verify()
                list(workspace.audit.items(None))
                workspace.audit.report("s")
                workspace.history(".")
            assert forged or altered.startswith(original)
            outcomes["read"] += 1
        except AmberError as error:
            outcomes[error.code] += 1
    return outcomes


if __name__ == "__main__":
    seed, rounds = map(int, sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        results = fuzz_diffs(seed, rounds), fuzz_ledgers(seed, rounds // 50, scratch)
    sys.stdout.write(f"{results}\n")
