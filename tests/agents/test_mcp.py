import asyncio
import json

from mcp import Client, StdioServerParameters

from tests.harness import AMBER

TOOLS = {
    "checkout",
    "write",
    "release",
    "propose_patch",
    "apply_patch",
    "history",
    "diff",
    "propose_recovery",
}


def test_an_agent_can_write_and_propose_and_nothing_more(project):
    project.write({"a": "a0\n", ".env": "TOKEN=hidden-value\n"})
    server = StdioServerParameters(
        command=AMBER[0], args=[*AMBER[1:], "mcp"], env=project.env, cwd=project.root
    )

    async def converse():
        async with Client(server) as client:

            async def call(tool, **arguments):
                result = await client.call_tool(tool, arguments)
                return (
                    result.content[0].text
                    if result.is_error
                    else json.loads(result.content[0].text)
                )

            assert {tool.name for tool in (await client.list_tools()).tools} == TOOLS
            lease = (await call("checkout", path="a"))["lease"]
            await call("write", path="a", lease=lease, content="a1\n")
            own = await call(
                "propose_patch", diff="--- a/a\n+++ b/a\n@@ -1 +1 @@\n-a1\n+hidden-value\n"
            )
            assert (await call("apply_patch", patch=own["patch"]))["status"] == "applied"
            assert (await call("release", path="a", lease=lease))["content_mismatch"] is False
            assert "policy_denied" in await call("propose_patch", path="../x", content="x")
            assert len((await call("history", path="a"))["changes"]) == 2
            assert "+[masked]" in (await call("diff"))["diff"]
            return await call("propose_recovery", reason="it was wrong")

    proposal = asyncio.run(converse())

    assert project.read("a") == "hidden-value\n"
    assert (
        "recovery plans waiting for approval: 1" in project.json("session", "review")["attention"]
    )
    grant = project.json(*proposal["command"].split()[1:], "--yes")["grant"]
    project.amber("recovery", "run", grant)
    assert project.read("a") == "a0\n"
