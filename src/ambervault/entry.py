"""The `amber` program. A hook runs twice for each tool call, so it must not load the rest."""

import os
import sys

from ambervault import places
from ambervault.recorder import wire

_SESSION_KEYS = (b'"conversation_id"', b'"session_id"', b'"sessionID"')
_INTRODUCTIONS = (b'"SessionStart"', b'"sessionStart"', b'"chat.message"')
"""A session may be resumed by another process, with other secrets, under another `amber run`."""


def main() -> None:
    if len(sys.argv) == 3 and sys.argv[1] == "hook" and not sys.argv[2].startswith("-"):
        payload = sys.stdin.buffer.read()
        answer = _through_recorder(sys.argv[2], payload)
        if answer is None:
            from ambervault.agents.hook import answer_hook

            answer = answer_hook(sys.argv[2], payload)
        sys.stdout.buffer.write(answer)
        sys.stdout.buffer.flush()
        os._exit(0)
    from ambervault.cli.main import main

    main()


def _through_recorder(client: str, payload: bytes) -> bytes | None:
    """Try the recorder that this session has used before. The recorder checks our guess."""
    if any(event in payload for event in _INTRODUCTIONS):
        return None
    for key in _SESSION_KEYS:
        if (start := payload.find(key)) >= 0:
            session = payload[start + len(key) : start + 300].partition(b'"')[2].partition(b'"')[0]
            route = wire.route_name(session)
            name = os.environ.get("AMBER_RECORDER") or route
            return wire.ask(places.home(), name, wire.stamp(places.vault()), client, route, payload)
    return None
