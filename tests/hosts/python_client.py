"""Uses `waitfold serve` through the `mcp` package. The mcp_client scenarios run this in that package's venv."""

import asyncio
import json
import os
import sys

from harness.lab import expect, until, watchers
from mcp import Client, StdioServerParameters


async def main(handshake):
    server = StdioServerParameters(command="waitfold", args=["serve"], env=dict(os.environ))
    async with Client(server, mode=handshake) as client:

        async def call(tool, **arguments):
            reply = await client.call_tool(tool, arguments)
            assert not reply.is_error and json.loads(reply.content[0].text) == reply.structured_content, reply
            return reply.structured_content

        async def begin_wait(key):
            wait = asyncio.create_task(call("wait_for", request={"targets": [{"kind": "signal", "key": key}]}))
            await asyncio.to_thread(until, "the wait has begun", watchers)
            return wait

        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert {"wait_for", "list_agents", "signal"} <= tools.keys(), tools
        assert tools["wait_for"].annotations.read_only_hint

        abandoned = await begin_wait("never")
        abandoned.cancel()
        await asyncio.to_thread(until, "the server has dropped the wait", lambda: not watchers())

        wait = await begin_wait("built")
        await call("signal", key="built", data={"tests": 12})
        expect(await wait, "matched", ready=[("ready", {"tests": 12})])


asyncio.run(main(sys.argv[1]))
