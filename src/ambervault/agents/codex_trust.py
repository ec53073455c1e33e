"""Asking Codex whether its user has trusted our hooks. It skips others without a word."""

import json
import shutil
import subprocess
import threading
from contextlib import suppress

_SECONDS = 10


def untrusted_hooks(folder: str) -> int | None:
    """Return how many of our hooks Codex would skip, or None if it cannot be asked."""
    if not shutil.which("codex"):
        return None
    hello = {"clientInfo": {"name": "ambervault", "version": "0"}}
    requests = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "initialized"},
        {"id": 2, "method": "hooks/list", "params": {"cwds": [folder]}},
    ]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        ["codex", "app-server"], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
    ) as server:
        assert server.stdin and server.stdout
        timer = threading.Timer(_SECONDS, server.terminate)
        timer.start()
        try:
            with suppress(OSError, ValueError, KeyError, TypeError):
                server.stdin.write(
                    "".join(json.dumps(request) + "\n" for request in requests).encode()
                )
                server.stdin.flush()
                for message in map(json.loads, server.stdout):
                    if message.get("id") == 2:
                        hooks = [
                            hook for place in message["result"]["data"] for hook in place["hooks"]
                        ]
                        ours = [
                            hook
                            for hook in hooks
                            if str(hook.get("command")).endswith("hook codex")
                        ]
                        return sum(
                            hook["trustStatus"] not in ("trusted", "managed") for hook in ours
                        )
        finally:
            timer.cancel()
            server.terminate()
    return None
