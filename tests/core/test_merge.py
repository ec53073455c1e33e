import random
import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

from ambervault.core.diff import diff_lines, split_lines
from ambervault.core.merge import merge

repetitive = st.lists(st.sampled_from([b"a\n", b"b\n", b"\n", b"c\r\n"]), max_size=12)
texts = st.tuples(repetitive, st.sampled_from([b"", b"end"])).map(lambda t: b"".join(t[0]) + t[1])


def apply(old, new, edits):
    lines, done = [], 0
    for edit in edits:
        lines += old[done : edit.old_start] + new[edit.new_start : edit.new_end]
        done = edit.old_end
    return lines + old[done:]


@given(st.binary())
def test_lines_join_to_the_same_bytes(content):
    assert b"".join(split_lines(content)) == content


@given(repetitive, repetitive)
def test_a_diff_turns_old_into_new(old, new):
    assert apply(old, new, diff_lines(old, new)) == new


def test_a_diff_of_long_files_is_small_with_or_without_unique_lines():
    chance = random.Random(1)
    for vocabulary in (10**9, 5):
        old = [b"%d\n" % chance.randrange(vocabulary) for _ in range(40_000)]
        new = list(old)
        for place in chance.sample(range(len(old)), 50):
            new[place] = b"changed\n"

        edits = diff_lines(old, new)

        assert apply(old, new, edits) == new
        assert sum(edit.old_end - edit.old_start for edit in edits) <= 100


@given(texts, texts)
def test_a_side_that_changed_nothing_or_the_same_adds_nothing(base, side):
    assert merge(base, side, base) == merge(base, base, side) == merge(base, side, side) == side


@given(texts, texts, texts)
def test_the_order_of_the_sides_does_not_matter(base, ours, theirs):
    assert merge(base, ours, theirs) == merge(base, theirs, ours)


def edited(base, edits, side):
    lines = list(base)
    for number, (place, removed, added) in enumerate(sorted(edits, reverse=True)):
        lines[place : place + removed] = [b"%s %d %d\n" % (side, number, n) for n in range(added)]
    return b"".join(lines)


def git_merge(folder, base, ours, theirs):
    for name, content in (("ours", ours), ("base", base), ("theirs", theirs)):
        (folder / name).write_bytes(content)
    done = subprocess.run(
        ["git", "merge-file", "-p", "ours", "base", "theirs"], cwd=folder, capture_output=True
    )
    return None if done.returncode else done.stdout


edits = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 2), st.integers(0, 2)), max_size=3)


@settings(max_examples=200)
@given(edits, edits)
def test_on_distinct_lines_it_agrees_with_git(tmp_path, our_edits, their_edits):
    base = [b"line \xe9 %d\r\n" % n for n in range(30)]
    sides = b"".join(base), edited(base, our_edits, b"ours"), edited(base, their_edits, b"theirs")

    assert merge(*sides) == git_merge(tmp_path, *sides)


def test_a_deletion_that_could_lie_on_either_side_of_an_edit_is_a_conflict():
    base = b"x\n" * 6 + b"end\n"

    assert merge(base, b"x\n" * 5 + b"end\n", b"x\nx\nmine\nx\nx\nx\nx\nend\n") is None
