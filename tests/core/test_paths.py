from hypothesis import example, given
from hypothesis import strategies as st

from ambervault.core import paths


@given(st.binary())
@example(b"\\xff")
@example(b"\\\xff\\\\x5c")
@example(b"\xed\xa0\x80")
def test_any_bytes_have_a_spelling_that_leads_back(raw):
    assert paths.to_bytes(paths.spell(raw)) == raw


def test_ordinary_names_are_spelled_as_they_are():
    assert paths.spell("src/日本 100%.py".encode()) == "src/日本 100%.py"
