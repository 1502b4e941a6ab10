"""python mcp_client.py COMMAND...: makes the calls on standard input through the official Python SDK."""
import asyncio
import json
import sys

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client


async def main(command, *args):
    calls = json.load(sys.stdin)
    async with stdio_client(StdioServerParameters(command=command, args=list(args))) as streams, ClientSession(*streams) as client:
        await client.initialize()
        answers = [await client.call_tool(name, arguments) for name, arguments in calls]
    json.dump({"answers": [answer.model_dump(mode="json", by_alias=True) for answer in answers]}, sys.stdout)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
