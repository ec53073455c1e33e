"""Real servers on loopback, started for the tests. Away from CI, a missing one is a skip."""

import glob
import os
import shutil
import socket
import subprocess
import tempfile
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.harness import wait_until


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


@contextmanager
def minio():
    """Yield the environment that leads a client to a new MinIO, and to nothing else."""
    places = [os.environ.get("TEST_MINIO", ""), str(Path(__file__).parents[1] / ".minio/bin")]
    program = need(shutil.which("minio", path=":".join(places)), "MinIO (`make minio`)")
    address = f"127.0.0.1:{free_port()}"
    with tempfile.TemporaryDirectory(prefix="amber-minio-") as folder:
        settings = {"HOME": folder, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
        settings |= {"MINIO_ROOT_USER": "dummy-user", "MINIO_ROOT_PASSWORD": "dummy-password"}
        command = [program, "server", "--quiet", "--address", address, f"{folder}/data"]
        with subprocess.Popen(command, env=settings, stdout=subprocess.DEVNULL) as server:
            try:
                wait_until(lambda: _is_ready(f"http://{address}/minio/health/cluster"))
                yield {
                    "AWS_ENDPOINT_URL": f"http://{address}",
                    "AWS_ACCESS_KEY_ID": "dummy-user",
                    "AWS_SECRET_ACCESS_KEY": "dummy-password",
                    "AWS_DEFAULT_REGION": "us-east-1",
                    "AWS_EC2_METADATA_DISABLED": "true",
                    "NO_PROXY": "127.0.0.1",
                }
            finally:
                server.kill()


def _is_ready(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url):
            return True
    except OSError:
        return False
