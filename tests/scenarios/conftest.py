import pytest


@pytest.fixture(autouse=True)
def _with_and_without_the_gate(both_ways):
    pass
