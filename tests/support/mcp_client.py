"""python mcp_client.py COMMAND...: makes the calls on standard input through the official Python SDK, as mcp_client.mjs does."""
import asyncio
import json
import subprocess
import sys

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client


async def main(command, *args):
    answers, progress, session = [], [], ""

    async def on_progress(*report):
        progress.append(report)

    async with stdio_client(StdioServerParameters(command=command, args=list(args))) as streams, ClientSession(*streams) as client:
        await client.initialize()
        for name, values in json.load(sys.stdin):
            if name == "host":
                answers.append(subprocess.check_output(["sh", "-ec", values, "sh", session], text=True))
                continue
            arguments = {**values, "session": session} if "session" in values else values
            answer = await client.call_tool(name, arguments, progress_callback=on_progress)
            session = (answer.structuredContent or {}).get("session") or session
            answers.append(answer.model_dump(mode="json", by_alias=True))
    json.dump({"answers": answers, "progress": len(progress)}, sys.stdout)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
