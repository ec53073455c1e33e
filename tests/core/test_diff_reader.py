import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ambervault import AmberError
from ambervault.core import unified
from ambervault.core.diff import diff_lines, split_lines
from ambervault.core.states import file_of
from tests.fuzzing import apply_diff, fuzz_diffs

OLD = "def f():\n    a = 1\n\n    return a\n\ndef g():\n    return 2\n"
NEW = OLD.replace("a = 1", "a = 3\n    b = 4").replace("return 2", "return 5")
NAMES = "--- a/m.py\n+++ b/m.py\n"
BODY = " def f():\n-    a = 1\n+    a = 3\n+    b = 4\n \n     return a\n \n def g():\n-    return 2\n+    return 5\n"  # noqa: E501
DIFF = f"{NAMES}@@ -1,7 +1,8 @@\n{BODY}"


def patched(diff, old=OLD):
    return apply_diff({"m.py": old.encode()}, diff.encode())["m.py"].decode()


@pytest.mark.parametrize(
    "diff",
    [
        DIFF,
        DIFF.replace("-1,7 +1,8", "-1,2 +1,3"),
        DIFF.replace("-1,7 +1,8", "-1,3 +1,4"),
        DIFF.replace("-1,7 +1,8", "-40,7 +40,8"),
        DIFF.replace("@@ -1,7 +1,8 @@", "@@"),
        DIFF.replace("@@ -1,7 +1,8 @@", "@@ ... @@"),
        DIFF.replace("\n \n", "\n\n"),
        DIFF.replace("a/", "").replace("b/", ""),
        DIFF.replace("a/m.py", "m.py.orig\t2026-01-01 10:00:00").replace("b/m.py", "m.py"),
        DIFF.replace("\n", "\r\n"),
        "\ufeff" + DIFF,
        DIFF.rstrip("\n"),
        DIFF + "\n\n",
        f"```diff\n{DIFF}```\n- changes a\n",
        f"Here is the fix:\n\n- first\n\n```diff\n{DIFF}```\n\nIt:\n- changes a\n+ adds b\n",
        f"```diff\n{DIFF.replace('-1,7 +1,8', '-1,70 +1,80')}```",
        f"{NAMES}@@\n-    return 2\n+    return 5\n@@\n-    a = 1\n+    a = 3\n+    b = 4\n",
    ],
)
def test_a_diff_as_people_and_models_write_it(diff):
    assert patched(diff) == NEW


@pytest.mark.parametrize(
    ("diff", "problem"),
    [
        (DIFF.replace(" def g", "def g"), "cut off"),
        (DIFF.replace("     return a\n", "...\n"), "cut off"),
        (DIFF.removesuffix("+    return 5\n"), "cut off"),
        (DIFF[: DIFF.index(" def g")], "cut off"),
        (f"```diff\n{NAMES}@@\n-    a = 1\n+    a =", "ends in the middle"),
        (f"```diff\n{DIFF}```\nAnd:\n```diff\n-def g():\n+def h():\n```", "not within a hunk"),
        (f"{NAMES}@@\n-    a = 1\n...\n+    a = 2\n", "not within a hunk"),
        ("```diff\n--- /dev/null\n+++ b/n\n@@\n+def f():\nreturn 1\n```", "not within a hunk"),
        ("--- /dev/null\n+++ b/n\n@@ -0,0 +1,40 @@\n+a\n... (39 more lines)\n", "cut off"),
        (f"```diff\n{NAMES}@@\n-def f():\n+def h():\n```\n x\n-a\n+b\n```", "middle of a hunk"),
        (f"```diff\n{DIFF}```\n1. Then:\n\n   --- a/x\n   +++ b/x\n", "indented"),
        (f"```diff\n{DIFF[:-2]}", "ends in the middle"),
        (f"{NAMES}@@ -4 +4 @@\n-def f():\n+def h():\n@@ -5,0 +6 @@\n+x\n", "no context"),
        (NAMES, "no change to it follows"),
        (f"{NAMES}@@\n+import os\n", "no context"),
        (f"{NAMES}@@\n \n+x\n", "both line 3 and line 5"),
        (DIFF.replace("a = 1", "a = 9"), "does not match"),
        (DIFF + "@@ -2 +2 @@\n-    a = 1\n+    a = 8\n", "overlaps"),
        (DIFF + "Binary files a/x and b/x differ\n", "binary"),
        (DIFF + "Only in b: x\n", "-ruN"),
        ("--- a/m.py\n+++ /dev/null\n@@ -1 +0,0 @@\n-def f():\n", "lines that the diff lacks"),
        ("--- /dev/null\n+++ b/m.py\n@@ -0,0 +1 @@\n+x\n", "there already"),
        ("just words", "No unified diff"),
    ],
)
def test_what_cannot_be_applied_rightly_is_refused(diff, problem):
    with pytest.raises(AmberError, match=problem):
        patched(diff)


@pytest.mark.parametrize(
    "dress",
    [lambda text: text.replace("\n", "\r\n"), lambda text: "\ufeff" + text, lambda text: text[:-1]],
)
def test_the_files_line_ends_and_bom_are_kept_where_the_diff_ignores_them(dress):
    assert patched(DIFF, dress(OLD)) == dress(NEW)


lines = st.sampled_from(
    [b"a\n", b"b\r\n", b"\n", b"-- x\n", b"++ y\n", b"@@\n", b"```\n", b"\\ z\n"]
)
texts = st.tuples(st.lists(lines, max_size=25), st.sampled_from([b"", b"end"])).map(
    lambda parts: b"".join(parts[0]) + parts[1]
)


def diff_of(old, new):
    before, after = split_lines(old), split_lines(new)
    hunks = unified.make_hunks(before, after, diff_lines(before, after))
    state = file_of(b"", 0o644)
    return b"".join(unified.text_body("f", "f", state, state, hunks))


@settings(max_examples=400)
@given(texts, texts)
def test_a_right_diff_gives_the_exact_bytes(old, new):
    if old != new:
        assert apply_diff({"f": old}, diff_of(old, new)) == {"f": new}


@settings(max_examples=400)
@given(texts, texts, st.data())
def test_a_miscounted_hunk_is_applied_rightly_or_refused(old, new, data):
    def miscount(header):
        counts = data.draw(st.tuples(st.integers(0, 12), st.integers(0, 12)))
        return b"@@ -%s,%d +%s,%d @@" % (header[1], counts[0], header[2], counts[1])

    diff = re.sub(rb"(?m)^@@ -(\d+)\S* \+(\d+)\S* @@", miscount, diff_of(old, new))
    try:
        result = apply_diff({"f": old}, diff)
    except AmberError:
        return
    assert result == {"f": new}


def test_the_reader_survives_fuzzing():
    outcomes = fuzz_diffs(seed=1, rounds=5000)

    assert outcomes["applied"] > 100 and outcomes["bad_diff"] > 100


def test_a_plain_section_after_a_git_header_is_its_own():
    diff = b"diff --git a/r1 b/r2\nrename from r1\nrename to r2\n\n"
    diff += b"--- a/r3\n+++ b/r3\n@@ -1 +1 @@\n-a\n+b\n"

    assert apply_diff({"r1": b"a\n", "r3": b"a\n"}, diff) == {"r2": b"a\n", "r3": b"b\n"}


def test_a_hunk_that_fits_both_its_line_and_the_drift_is_refused():
    diff = b"--- a/f\n+++ b/f\n@@ -4 +4 @@\n-k\n+K\n@@ -5 +5 @@\n-x\n+X\n"

    with pytest.raises(AmberError, match="both line"):
        apply_diff({"f": b"h\nk\nx\nA\nx\nB\n"}, diff)
