"""Gathering the secrets that are known by value."""

from collections.abc import Iterable
from contextlib import suppress

from ambervault.core.errors import IntegrityError
from ambervault.core.limits import MIB
from ambervault.core.redaction import Redactor, secrets_in_env_file
from ambervault.core.states import File, State
from ambervault.store.store import Store


def redactor_for(store: Store, known: Iterable[bytes]) -> Redactor:
    """Mask `known`, and what the workspace's environment files hold or have lately held."""
    states: set[State] = {store.tree.state(path) for path in store.tree.landmarks("env")}
    states.update(store.history.former_env_files())
    values = set(known)
    for state in states:
        if isinstance(state, File) and state.size <= MIB:
            with suppress(IntegrityError):  # `audit verify` reports it; it must not stop a step
                values.update(secrets_in_env_file(store.objects.read(state.sha256)))
    return Redactor(values)
