"""Running a command to its end with no terminal, and keeping the end of what it prints."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress

KEPT_BYTES = 1 << 20


def run_captured(command: Sequence[str], folder: bytes, timeout: float) -> tuple[int | None, bytes]:
    """Return the status as a shell would, or None if time ran out. Nothing is left running."""
    with tempfile.TemporaryFile() as output:
        try:
            process = subprocess.Popen(
                command,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        except OSError as error:
            return 127, f"Cannot run {command[0]}: {error.strerror}\n".encode(errors="replace")
        status: int | None
        try:
            status = process.wait(timeout)
            status = status if status >= 0 else 128 - status
        except subprocess.TimeoutExpired:
            status = None
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        if output.seek(0, os.SEEK_END) > KEPT_BYTES:
            output.seek(-KEPT_BYTES, os.SEEK_END)
            output.readline()  # half a secret would not be recognised
        else:
            output.seek(0)
        return status, output.read(KEPT_BYTES)
