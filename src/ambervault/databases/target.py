"""What recovery asks of a database. Each engine does it in its own way."""

from typing import NamedTuple, Protocol

from ambervault.core.errors import AmberError
from ambervault.core.rows import RowSet


class Ticket(NamedTuple):
    """What a database is told of a grant."""

    grant: str
    """Unique across workspaces."""
    operation: str
    principal: str | None
    """None stands for whoever connects: a person's own undo."""
    expires_at: str
    incident: str
    scope: str = ""
    sources: tuple[int, ...] = ()


class Completion(NamedTuple):
    """The receipt that a database keeps."""

    conflicts: dict[int, str]
    """By group."""
    mark: int = 0


class NotRunError(AmberError):
    """The database was not changed, and the repair may be tried again."""


class Target(Protocol):
    def preview(self, repairs: RowSet, incident: str) -> dict[int, str]:
        """Return the groups that would be in conflict now."""

    def grant(self, ticket: Ticket, repairs: RowSet) -> None: ...
    def revoke(self, ticket: Ticket) -> None: ...
    def run(self, ticket: Ticket, repairs: RowSet) -> Completion:
        """Check the grant, write, and keep the receipt, in one transaction."""

    def completion(self, ticket: Ticket) -> Completion | None: ...
    def count_holding(self, changes: RowSet) -> int:
        """Count the changes whose rows are still as they left them."""


def is_postgres(target: str) -> bool:
    return target.startswith("postgresql://")


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
