"""Fetching the real trees and the peers, once."""

import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from benchmarks.harness import WORK, stand_alone

WHEELS = {"pip": "pip==26.3.1", "django": "django==5.2.20"}


def tree(name):
    folder = WORK / "trees" / name
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=WORK) as download:
            (_wheel if name in WHEELS else _linux)(name, Path(download)).rename(folder)
    stand_alone(folder)
    return folder


def _wheel(name, download):
    pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", WHEELS[name]]
    subprocess.run(pip, cwd=download, check=True)
    with zipfile.ZipFile(next(download.glob("*.whl"))) as wheel:
        wheel.extractall(download / name)
    return download / name


def _linux(name, download):
    script = "apt-get download linux-source-6.1; dpkg-deb -x *.deb .; tar xf usr/src/*.tar.xz"
    subprocess.run(["sh", "-ec", script], cwd=download, check=True)
    rules = download / "linux-source-6.1/.gitignore"
    rules.write_text(rules.read_text().partition("# Debian packaging")[0])  # which ignores all
    return rules.parent


def peers():
    path = f"{WORK / 'peers/bin'}:{os.environ['PATH']}"
    if shutil.which("jj", path=path) and shutil.which("restic", path=path):
        return
    if not shutil.which("micromamba"):
        sys.exit("The benchmarks need jj and restic on PATH, or micromamba to install them.")
    create = ["micromamba", "create", "-qy", "-p", WORK / "peers", "-c", "conda-forge"]
    subprocess.run([*create, "git", "jujutsu", "restic"], check=True)
