"""A scratch project with its own HOME and vault, driven through the real command line."""

import ctypes
import hashlib
import json
import os
import stat
import subprocess
import sys
import time
from pathlib import Path

import ambervault
from ambervault.recorder import wire

AMBER = [sys.executable, "-m", "ambervault"]

_PR_CAPBSET_DROP = 24
_FILE_CAPABILITIES = (1, 2, 3)  # DAC_OVERRIDE, DAC_READ_SEARCH, FOWNER
_libc = ctypes.CDLL(None)


def obey_permissions():
    """Make root's children meet file permissions as any owner does."""
    if os.geteuid() == 0:
        for capability in _FILE_CAPABILITIES:
            _libc.prctl(_PR_CAPBSET_DROP, capability, 0, 0, 0)


def numbered(count=30, **edits):
    """Return `count` distinct lines. `line2="x"` replaces the second."""
    return "".join(edits.get(f"line{n}", f"line {n}") + "\n" for n in range(1, count + 1))


def snapshot(root, skip=()):
    """Describe a tree exactly, without any of the product's code."""
    found = {}
    root = os.fsencode(root)
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if os.fsdecode(name) not in skip]
        for name in folders + names:
            path = os.path.join(folder, name)
            mode = os.lstat(path).st_mode
            key = os.fsdecode(os.path.relpath(path, root))
            if stat.S_ISLNK(mode):
                found[key] = ("link", os.readlink(path))
            elif stat.S_ISREG(mode):
                found[key] = ("file", stat.S_IMODE(mode), Path(os.fsdecode(path)).read_bytes())
            else:
                found[key] = ("other", mode)
    return found


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


def results(report):
    return {entry["path"]: entry["result"] for entry in report["paths"]}


def reasons(report):
    return {entry["path"]: entry["reason"] for entry in report["paths"]}


class Project:
    def __init__(self, base, gate=True):
        self.gate = gate
        self.base = Path(base)
        self.root = self.base / "project"
        self.home = self.base / "state"
        self.vault = self.base / "vault"
        self.root.mkdir(parents=True)
        (self.base / "user").mkdir()
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.base / "user"),
            "LANG": "C.UTF-8",
            "AMBER_HOME": str(self.home),
            "AMBER_VAULT": str(self.vault),
            "GIT_CONFIG_NOSYSTEM": "1",
            **{f"GIT_{who}_NAME": "Test" for who in ("AUTHOR", "COMMITTER")},
            **{f"GIT_{who}_EMAIL": "test@example.invalid" for who in ("AUTHOR", "COMMITTER")},
        }

    @property
    def by_command(self):
        return "traced" if self.gate else "inferred"

    def __truediv__(self, name):
        return self.root / name

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)

    def read(self, name):
        return (self.root / name).read_text()

    def snapshot(self, skip=()):
        return snapshot(self.root, skip)

    def limit(self, **limits):
        self.home.mkdir(exist_ok=True)
        lines = [f"{name} = {value}" for name, value in limits.items()]
        (self.home / "config.toml").write_text("\n".join(["[limits]", *lines]))

    def _options(self, options):
        cwd = self.root if self.root.is_dir() else self.base
        return {"cwd": cwd, "env": self.env, "preexec_fn": obey_permissions, **options}

    def sh(self, script):
        """Run a shell script as the person."""
        done = subprocess.run(["sh", "-ec", script], capture_output=True, **self._options({}))
        assert done.returncode == 0, done.stderr
        return done.stdout.decode().strip()

    def commit_all(self):
        self.sh("git init -q -b main; git add -A; git commit -qm start")

    def command(self, words):
        words = [os.fspath(word) for word in words]
        if not self.gate and "run" in words[:4] and "--" in words:
            words.insert(words.index("run") + 1, "--no-gate")
        return [*AMBER, *words]

    def amber(self, *words, status=0, input=b"", **options):
        command = self.command(words)
        done = subprocess.run(command, input=input, capture_output=True, **self._options(options))
        assert b"Traceback" not in done.stderr
        assert done.returncode == status, (done.returncode, done.stdout, done.stderr)
        return done

    def start(self, *words, **options):
        options.setdefault("stdin", subprocess.DEVNULL)
        return subprocess.Popen(self.command(words), **self._options(options))

    def json(self, *words, **options):
        return json.loads(self.amber("--json", *words, **options).stdout)

    def text(self, *words, **options):
        return self.amber(*words, **options).stdout.decode()

    def agent(self, script, session=None, status=0):
        """Run a shell script as the agent, and return the summary."""
        name = ["--session", session] if session else []
        return self.json("run", *name, "--", "sh", "-ec", script, status=status)

    def hold(self, script, session):
        """Start an agent that runs a script and then waits. Return a function that ends it."""
        ready, release = self.base / f"{session}.ready", self.base / f"{session}.release"
        wait = f"touch {ready}; while [ ! -e {release} ]; do sleep 0.01; done"
        process = self.start("run", "--session", session, "--", "sh", "-ec", f"{script}\n{wait}")
        wait_until(ready.exists)

        def end(kill=False):
            if kill:
                process.kill()
                process.wait()
            release.touch()
            process.wait()

        return end

    def duet(self, session="s", *flags):
        return Duet(self, session, flags)

    def known(self, session="last"):
        """Return how each path of a session is known to be its work."""
        return {f["path"]: f["attribution"] for f in self.json("report", session)["files"]}

    def undo(self, *words, status=0):
        return self.json("-C", self.root, "undo", "--yes", *words, status=status)

    def redo(self, *words, status=0):
        return self.json("-C", self.root, "redo", "--yes", *words, status=status)

    def policy(self, toml):
        (self.base / "policy.toml").write_text(toml)
        self.amber("policy", "set", self.base / "policy.toml")

    def propose(self, *words, input, session="s", status=0):
        content = input.encode() if isinstance(input, str) else input
        answer = self.json("patch", "propose", session, *words, input=content, status=status)
        return answer if status else answer["patch"]

    def patch(self, action, patch, *words, status=0):
        return self.json("patch", action, "s", patch, *words, status=status)

    def checkout(self, path="a", *words, owner="ann", status=0):
        return self.json(
            "file", "checkout", path, "--owner", owner, "--no-hold", *words, status=status
        )

    def file(self, action, held, *words, input="", status=0):
        """Act on a file under the lease in a checkout's receipt."""
        named = [held["scope"], "--lease", held["lease"]]
        return self.json("file", action, *named, *words, input=input.encode(), status=status)

    def version(self, held):
        (path,) = self.home.glob(f"workspaces/*/primary/*/{held['version']}")
        return path

    def stop_recorders(self):
        for socket in self.home.glob("run/w-*.lock"):
            # A recorder leaves when it is asked by another installation.
            wire.ask(str(self.home), socket.stem, "", "", "", b"")

    def hook(self, client, **payload):
        """Send a hook's payload, and return the reply."""
        answer = self.text("hook", client, input=json.dumps(payload).encode())
        return json.loads(answer) if answer else None

    def open(self, secrets=(), **limits):
        settings = ambervault.Settings(
            home=self.home,
            vault=self.vault,
            owner="tester",
            limits=ambervault.Limits(**limits),
            secrets=secrets,
        )
        return ambervault.open_workspace(self.root, settings)

    @property
    def ledger(self):
        (path,) = self.vault.glob("workspaces/*/amber.jsonl")
        return path

    @property
    def index(self):
        (path,) = self.home.glob("workspaces/*/index.sqlite")
        return path

    def events(self, kind=None):
        events = [json.loads(line) for line in self.ledger.read_bytes().splitlines()]
        return [event for event in events if kind in (None, event["event"])]

    def object(self, content):
        name = digest(content)
        return self.vault / "objects" / name[:2] / f"{name}.obj"

    def corrupt(self, content):
        path = self.object(content)
        path.chmod(0o600)
        path.write_bytes(b"rot" + path.read_bytes()[3:])


class Duet:
    """One running command that does each thing when told, so that a person can act between."""

    def __init__(self, project, session, flags):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self.process = project.start("run", "--session", session, *flags, "--", "sh", **pipes)
        self(":")

    def __call__(self, script, pause=0.15):
        """Return the script's status."""
        self.process.stdin.write(f"{{ {script}\n}} >&2; echo $?\n".encode())
        status = int(self.process.stdout.readline())
        time.sleep(pause)
        return status

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.stdin.close()
        self.process.wait()


def digest(content):
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()
