"""Real servers on loopback, started for the tests. Away from CI, a missing one is a skip."""

import glob
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager

import pytest


def need(found, what):
    if not found:
        assert not os.environ.get("CI"), f"CI must install {what}"
        pytest.skip(f"{what} is not installed")
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def postgres(*settings):
    """Yield a new cluster's port. Its superuser is `boss`, and only `guarded` needs a password."""
    debian = glob.glob("/usr/lib/postgresql/*/bin/initdb")
    initdb = need(shutil.which("initdb") or max(debian, default=None), "PostgreSQL")
    user = {"user": "postgres", "group": "postgres"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(prefix="amber-pg-") as folder:
        if user:
            shutil.chown(folder, **user)

        def run(program, *words):
            command = [
                os.path.join(os.path.dirname(initdb), program),
                "-D",
                f"{folder}/data",
                *words,
            ]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL, **user)

        run("initdb", "--no-sync", "-U", "boss", "-A", "trust", "-E", "UTF8", "--locale=C")
        with open(f"{folder}/data/pg_hba.conf", "w") as rules:
            rules.write("host all guarded 127.0.0.1/32 password\nhost all all 127.0.0.1/32 trust\n")
        port = free_port()
        options = " ".join([f"-p {port} -h 127.0.0.1 -k {folder}", *(f"-c {s}" for s in settings)])
        run("pg_ctl", "-w", "-l", f"{folder}/log", "-o", options, "start")
        try:
            yield port
        finally:
            run("pg_ctl", "-m", "immediate", "stop")
