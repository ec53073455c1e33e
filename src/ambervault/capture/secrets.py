"""Keeping secrets and media out of the text that goes into the ledger."""

import binascii
import re
import shlex
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property

from ambervault.core.errors import IntegrityError
from ambervault.core.limits import MIB
from ambervault.core.redaction import Redactor, secrets_in_env_file
from ambervault.core.states import File, State
from ambervault.store.objects import Batch
from ambervault.store.store import Store

_MEDIA = r"data:([\w.+-]{1,60}/[\w.+-]{1,60})(?:;[\w=.-]{1,60}){0,4};base64,([A-Za-z0-9+/]{8,}+)=*"


class Scrubber:
    """Masks `known`, and what the workspace's environment files hold or have lately held."""

    def __init__(self, store: Store, known: Iterable[bytes]) -> None:
        self._store = store
        self._known = known

    @cached_property
    def redactor(self) -> Redactor:
        store = self._store
        states: set[State] = {store.tree.state(path) for path in store.tree.landmarks("env")}
        states.update(store.history.former_env_files())
        values = set(self._known)
        for state in states:
            if isinstance(state, File) and state.size <= MIB:
                with suppress(IntegrityError):  # `audit verify` reports it; it must not stop a step
                    values.update(secrets_in_env_file(store.objects.read(state.sha256)))
        return Redactor(values, store.history.secret_files())

    def scrub(self, text: str | Sequence[str]) -> str:
        """Take a text, or the words of a command. Inline media is archived, and named by digest."""
        if not isinstance(text, str):
            # Word by word, since quoting would hide a secret that holds a quote.
            text = shlex.join(map(self.scrub, self.redactor.mask_arguments(text)))
        if ";base64," in text:
            text = re.sub(_MEDIA, self._archive, text)
        return text and self.redactor.mask_text(text)

    def mask_known(self, text: str) -> str:
        return self.redactor.mask_known(text.encode()).decode(errors="backslashreplace")

    def _archive(self, media: re.Match[str]) -> str:
        digits = media[2][:-1] if len(media[2]) % 4 == 1 else media[2]
        batch = Batch(self._store.objects, 1)
        sha256 = batch.add_bytes(binascii.a2b_base64(digits + "=="))
        self._store.publish(batch)
        return f"[media {media[1]} sha256:{sha256}]"
