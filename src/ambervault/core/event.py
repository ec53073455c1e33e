"""What every line of the ledger has."""

from ambervault.core.states import Record


class Event(Record, frozen=True, kw_only=True, omit_defaults=False, tag_field="event"):
    """The ledger fills in `seq`, `prev` and `at` when it appends an event."""

    seq: int = 0
    prev: str = ""
    at: str = ""
    session: str | None = None
