"""Every command, MCP tool and API call, on a small tree and a large one.

Each round is one story, in which every call has real work to do.
"""

import asyncio
import json
import os
import statistics
import subprocess
import time
from collections import defaultdict
from contextlib import contextmanager

from mcp import Client, StdioServerParameters

import ambervault
from benchmarks import inputs
from benchmarks.harness import AMBER, environment, fresh, table, target

ROUNDS = 5
EVERYDAY = ("diff", "status", "log", "undo", "redo", "sessions", "cat", "run")


class Story:
    def __init__(self, name):
        self.tree, self.env, self.scratch = inputs.tree(name), environment(), fresh("out")
        self.times = defaultdict(list)

    @contextmanager
    def timing(self, name):
        start = time.perf_counter()
        yield
        self.times[name].append(time.perf_counter() - start)

    def amber(self, name, *words, input=b"", statuses=(0,)):
        with self.timing(name):
            command = [AMBER, "--json", *name.split(), *map(str, words)]
            done = subprocess.run(
                command, cwd=self.tree, env=self.env, input=input, capture_output=True
            )
        assert done.returncode in statuses, (command, done.stdout)
        return json.loads(done.stdout.splitlines()[-1])

    def commands(self, number):
        amber, session = self.amber, f"cli{number}"
        amber("session start", session)
        amber("run", "--session", session, "--", "sh", "-c", f"seq {number} 99 > scratch.txt")
        digest = amber("diff")["files"][0]["after"]["sha256"]
        for name in (
            "status",
            "log",
            "sessions",
            "report",
            "items",
            "audit",
            "audit last",
            "doctor",
        ):
            amber(name)
        for name in ("session review", "policy show", "recorder status", "vault checkpoint"):
            amber(name)
        amber("cat", digest)
        amber("policy explain", amber("log")["steps"][0]["decision"])
        amber("undo", "--yes")
        amber("redo", "--yes")
        amber("report --html", self.scratch / "page")
        amber("export", "-o", self.scratch / "bundle")
        amber("diff --bundle", self.scratch / "bundle")
        patch = amber("patch propose", session, "scratch.txt", input=b"patched")["patch"]
        for act in ("show", "approve", "apply"):
            amber(f"patch {act}", session, patch)
        amber("patch list", session)
        amber("patch rollback", session, patch, "--yes")
        lease = (
            "scratch.txt",
            "--lease",
            amber("file checkout", "scratch.txt", "--owner=b", "--no-hold")["lease"],
        )
        for act in ("write", "restore", "release"):
            amber(f"file {act}", *lease, input=b"written")
        amber("file versions", "scratch.txt")
        amber("file sentinel")
        amber("session freeze", session)
        grant = amber("recovery approve", amber("recovery plan", session)["plan"], "--yes")["grant"]
        for act in ("run", "reconcile", "revoke"):
            amber(f"recovery {act}", grant)
        amber("recovery report", session)
        amber("policy set", "default")
        if not number:
            amber("audit verify")
            amber("vault usage")
            amber("vault prune", "--older-than=1d", "--yes")
            amber("vault purge", digest, "--yes")

    async def tools(self):
        server = StdioServerParameters(
            command=AMBER, args=["-C", str(self.tree), "mcp"], env=self.env
        )
        async with Client(server) as client:

            async def call(name, **arguments):
                with self.timing(f"MCP {name}"):
                    result = await client.call_tool(name, arguments)
                return json.loads(result.content[0].text)

            for number in range(ROUNDS):
                path = {"path": "scratch.txt"}
                await call(
                    "apply_patch",
                    patch=(await call("propose_patch", **path, content=str(number)))["patch"],
                )
                lease = path | {"lease": (await call("checkout", **path))["lease"]}
                await call("write", **lease, content="written")
                await call("release", **lease)
                await call("history", **path)
                await call("diff")
                await call("propose_recovery", reason="bench")

    def api(self, workspace, number):
        def call(name, *arguments, on=workspace, **options):
            with self.timing(f"API {name}"):
                found = getattr(on, name)(*arguments, **options)
                return list(found) if hasattr(found, "__next__") else found

        session = call("start_session")
        with self.timing("API step"), session.step("edit"):
            (self.tree / "scratch.txt").write_text(f"api {number}")
        for name in (
            "status",
            "sessions",
            "steps",
            "changes",
            "diff",
            "row_diff",
            "inspect",
            "plan_undo",
        ):
            call(name)
        for name in ("items", "report", "review"):
            call(name, on=workspace.audit)
        call("history", "scratch.txt")
        for name in ("undo", "plan_redo", "redo"):
            call(name)
        call("apply", call("propose", "scratch.txt", b"proposed", on=session), on=session)
        call("checkpoint", on=workspace.vault)
        grant = call("approve", call("propose_recovery").plan, "worker", on=workspace.approver())
        call("run", grant.grant, on=workspace.executor("worker"))

    def tell(self):
        settings = ambervault.Settings(
            home=self.env["AMBER_HOME"], vault=self.env["AMBER_VAULT"], owner="bench"
        )
        try:
            with ambervault.open_workspace(self.tree, settings) as workspace:
                workspace.start_session()
                os.sync()
                for number in range(ROUNDS):
                    self.commands(number)
                    self.api(workspace, number)
            asyncio.run(self.tools())
        finally:
            (self.tree / "scratch.txt").unlink(missing_ok=True)
        return {name: statistics.median(times) * 1000 for name, times in self.times.items()}


def main():
    results = {name: Story(name).tell() for name in ("pip", "django", "linux")}
    rows = [[call, *(f"{own[call]:,.0f}" for own in results.values())] for call in results["pip"]]
    table("Every interface: milliseconds", ["Call", *results], rows)
    print()
    for name in EVERYDAY:
        target(f"milliseconds for `amber {name}` on django", results["django"][name], at_most=100)
