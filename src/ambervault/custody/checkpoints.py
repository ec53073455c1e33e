"""Checkpoints: a ledger's size and Merkle root, as a signed C2SP tlog-checkpoint."""

from itertools import islice
from typing import NamedTuple

from ambervault.core.errors import IntegrityError
from ambervault.core.merkle import Frontier
from ambervault.custody.notes import Note, Signer, decoded, encoded, malformed
from ambervault.store.ledger import Ledger
from ambervault.store.store import Store

_KEY = "key "
_HINT = "Treat this as an incident. `amber vault fetch` can bring back a mirrored ledger."


class Checkpoint(NamedTuple):
    origin: str
    size: int
    root: bytes
    key: str
    """It carries its own, so that it can be checked when the machine is gone."""

    @classmethod
    def parse(cls, content: bytes, key: str | None = None) -> "Checkpoint":
        """Raise unless it is signed by `key`, or else by the key that it carries."""
        note = Note.parse(content)
        lines = note.text.split("\n")
        if len(lines) < 5 or not lines[3].startswith(_KEY):
            raise malformed("it lacks an origin, a size, a root or a key")
        if not (lines[1].isascii() and lines[1].isdecimal() and len(lines[1]) < 19):
            raise malformed("its size is not a number")
        signer = key or lines[3].removeprefix(_KEY)
        note.verify(signer)
        return cls(lines[0], int(lines[1]), decoded(lines[2]), signer)


def sign(signer: Signer, size: int, root: bytes) -> str:
    return signer.sign(f"{signer.name}\n{size}\n{encoded(root)}\n{_KEY}{signer.key}\n")


def of_store(store: Store) -> str:
    store.require_intact()
    frontier = store.frontier()
    return sign(Signer(store.layout), frontier.size, frontier.root())


def require_extension(ledger: Ledger, workspace: str, checkpoint: Checkpoint) -> None:
    """Raise unless the ledger starts with the very lines that a checkpoint was made from."""
    if checkpoint.origin != f"ambervault/{workspace}":
        message = f"The checkpoint is for {checkpoint.origin[:80]}, and this is {workspace}."
        raise IntegrityError("other_workspace", message, "The history here is not that one.")
    frontier = Frontier()
    frontier.extend(islice(ledger.lines(), checkpoint.size))
    if frontier.size < checkpoint.size:
        message = (
            f"The ledger has {frontier.size} events, but had {checkpoint.size}: it was rolled back."
        )
        raise IntegrityError("ledger_rolled_back", message, _HINT)
    if frontier.root() != checkpoint.root:
        message = f"The ledger's first {checkpoint.size} events are not those of the checkpoint."
        raise IntegrityError("ledger_rebuilt", message, _HINT)
