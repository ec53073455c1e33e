"""States in words."""

from ambervault.cli.output import size
from ambervault.core.states import Database, Directory, File, State, Symlink, Unknown


def describe(state: State) -> str:
    match state:
        case File():
            kind = "database" if isinstance(state, Database) else "file"
            return f"{kind} {state.sha256} ({size(state.size)}, mode {state.mode:04o})"
        case Symlink():
            return f"link to {state.target}"
        case Directory():
            return f"folder (mode {state.mode:04o})"
        case Unknown():
            return f"not captured ({state.explanation})"
        case _:
            return "absent"
