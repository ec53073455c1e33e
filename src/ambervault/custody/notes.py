"""Signed notes, as C2SP specifies them, with Ed25519."""

import base64
import binascii
import hashlib
import os
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from ambervault.core.errors import IntegrityError, UsageError
from ambervault.store.layout import Layout
from ambervault.system import durable, files

MAX_BYTES = 64 << 10
_ED25519 = b"\1"
_SEED_BYTES = 32


def encoded(raw: bytes) -> str:
    return base64.b64encode(raw).decode()


def decoded(text: str) -> bytes:
    try:
        return base64.b64decode(text, validate=True)
    except (binascii.Error, ValueError):
        raise malformed("part of it is not base64") from None


def malformed(why: str) -> UsageError:
    return UsageError("bad_checkpoint", f"That is not a checkpoint: {why}.", "See docs/custody.md.")


def _key_id(name: str, public: bytes) -> bytes:
    return hashlib.sha256(name.encode() + b"\n" + public).digest()[:4]


class Signer:
    """A workspace's key is made on first use. The caller holds the workspace's lock."""

    def __init__(self, layout: Layout) -> None:
        path = layout.operational + b"/signing.key"
        if len(seed := files.read_small(path)) != _SEED_BYTES:
            durable.replace_file(path, seed := os.urandom(_SEED_BYTES))
        self._private = Ed25519PrivateKey.from_private_bytes(seed)
        public = _ED25519 + self._private.public_key().public_bytes_raw()
        self.name = f"ambervault/{layout.workspace}"
        self._id = _key_id(self.name, public)
        self.key = f"{self.name}+{self._id.hex()}+{encoded(public)}"
        """The verifier key."""

    def sign(self, text: str) -> str:
        return f"{text}\n— {self.name} {encoded(self._id + self._private.sign(text.encode()))}\n"


class Note(NamedTuple):
    text: str
    signatures: list[tuple[str, bytes]]

    @classmethod
    def parse(cls, content: bytes) -> "Note":
        """A note that was saved with a BOM, CRLF or no last line feed is still the same note."""
        if len(content) > MAX_BYTES:
            raise malformed("it is too long")
        whole = content.decode("utf-8-sig", "replace").replace("\r\n", "\n").strip()
        text, _, rest = whole.rpartition("\n\n")
        lines = [line.split(" ") for line in rest.split("\n")]
        if not text or any(len(words) != 3 or words[0] != "—" for words in lines):
            raise malformed("it has no signature lines, in UTF-8")
        return cls(text + "\n", [(name, decoded(signature)) for _, name, signature in lines])

    def verify(self, key: str) -> None:
        """Raise unless `key` has signed it. Other signatures, such as witnesses', are ignored."""
        name, _, rest = key.partition("+")
        public = decoded(rest.partition("+")[2])
        if len(public) != 1 + _SEED_BYTES or not public.startswith(_ED25519):
            raise malformed("the key is not an Ed25519 verifier key")
        for signer, signature in self.signatures:
            if signer == name and signature[:4] == _key_id(name, public):
                try:
                    return Ed25519PublicKey.from_public_bytes(public[1:]).verify(
                        signature[4:], self.text.encode()
                    )
                except InvalidSignature:
                    break
        message = f"The note does not bear a good signature by {key}."
        raise IntegrityError("bad_signature", message, "It was altered, or another key made it.")
