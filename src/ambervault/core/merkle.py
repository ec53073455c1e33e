"""The Merkle tree of RFC 6962, over the ledger's lines."""

from collections.abc import Iterable, Sequence
from hashlib import sha256

from msgspec import Struct, field

_SIZE = 32


def leaf_hash(line: bytes) -> bytes:
    return sha256(b"\0" + line).digest()


def _node(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()


class Frontier(Struct):
    """The roots of the full subtrees so far, which is all that it takes to go on."""

    size: int = 0
    offset: int = 0
    """The length of the lines that it covers."""
    peaks: list[bytes] = field(default_factory=list)

    def extend(self, lines: Iterable[bytes]) -> None:
        for line in lines:
            peak, below = leaf_hash(line), self.size
            while below & 1:
                peak, below = _node(self.peaks.pop(), peak), below >> 1
            self.peaks.append(peak)
            self.size += 1
            self.offset += len(line)

    def root(self) -> bytes:
        *others, root = self.peaks or [sha256().digest()]
        for peak in reversed(others):
            root = _node(peak, root)
        return root


class Tree:
    """Every level, for making proofs. A node that has no partner goes up as it is."""

    def __init__(self, leaves: bytes) -> None:
        self.size = len(leaves) // _SIZE
        self._levels = [leaves]
        while len(level := self._levels[-1]) > _SIZE:
            above, paired = bytearray(), len(level) - len(level) % (2 * _SIZE)
            for at in range(0, paired, 2 * _SIZE):
                above += sha256(b"\1" + level[at : at + 2 * _SIZE]).digest()
            self._levels.append(bytes(above + level[paired:]))
        self.root = self._levels[-1]

    def proof(self, index: int) -> list[bytes]:
        starts = (((index >> height) ^ 1) * _SIZE for height in range(len(self._levels)))
        siblings = (level[at : at + _SIZE] for level, at in zip(self._levels, starts, strict=True))
        return list(filter(None, siblings))


def root_from(line: bytes, index: int, size: int, proof: Sequence[bytes]) -> bytes | None:
    """Return the root that an inclusion proof leads to, or None if it has the wrong shape."""
    node, last, siblings = leaf_hash(line), size - 1, list(reversed(proof))
    if not 0 <= index <= last or any(len(sibling) != _SIZE for sibling in proof):
        return None
    while last:
        if index & 1 or index < last:
            if not siblings:
                return None
            node = _node(siblings.pop(), node) if index & 1 else _node(node, siblings.pop())
        index, last = index >> 1, last >> 1
    return None if siblings else node
