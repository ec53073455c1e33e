"""Every failure that Ambervault reports: a stable code, what happened, and what to do next."""

from typing import ClassVar


class AmberError(Exception):
    """An operation failed."""

    exit_status: ClassVar[int] = 1

    def __init__(self, code: str, message: str, hint: str) -> None:
        super().__init__(code, message, hint)
        self.code = code
        self.message = message
        self.hint = hint
        self.details: dict[str, object] = {}
        """Further fields for its JSON form."""

    def __str__(self) -> str:
        return self.message


class CheckFailedError(AmberError):
    """A patch's check did not pass."""


class ContentMismatchError(AmberError):
    """A checkout ended on bytes that were written round the gate."""

    exit_status = 3


class UsageError(AmberError):
    """The request makes no sense as it was given."""

    exit_status = 2


class RefusedError(AmberError):
    """Policy, authority or a precondition forbids the request. Nothing was changed."""

    exit_status = 4


class IntegrityError(AmberError):
    """The record, or an object that it names, is missing or is not what was written."""

    exit_status = 5


class RemovedError(IntegrityError):
    """An object is gone on purpose, and the record says so."""

    exit_status = 1


def stale(message: str) -> RefusedError:
    return RefusedError("stale_base", message, "Read the file again, and propose a new patch.")


def not_captured(path: str, why: str) -> RefusedError:
    return RefusedError(
        "not_captured",
        f"{path} is not captured ({why}), so a write to it could not be undone.",
        "`amber status` lists what is skipped.",
    )


def too_large(what: str, limit: int) -> RefusedError:
    hint = "docs/recording.md and docs/patches.md give the limits."
    return RefusedError("too_large", f"{what} is over {limit:,} bytes.", hint)
