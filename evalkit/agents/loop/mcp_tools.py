"""Tools from an MCP server on standard input and output. Each trial gets a server of its own."""

import asyncio
import os
import re
import tempfile
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from evalkit.agents.command.agent import split_command
from evalkit.agents.command.process import fixture_variables
from evalkit.agents.loop.typed_tools import Tool
from evalkit.capture.trial import Trial
from evalkit.core.errors import Undecided, UsageError
from evalkit.core.jsontext import to_json
from evalkit.core.words import shorten

_START_SECONDS = 60


def mcp_tools(command: str, root: Path) -> list[Tool]:
    """Starts the server once, to ask for its tools."""
    if find_spec("mcp") is None:
        raise UsageError("tools from an MCP server need the extra: pip install 'evalkit-agents[mcp]'")
    try:
        server = _Server(split_command(command, root), root)
        # On a thread, since the caller may be inside an event loop.
        with ThreadPoolExecutor(1) as pool:
            return [_McpTool(server, listed) for listed in pool.submit(asyncio.run, server.tools()).result()]
    except (ValueError, Undecided) as error:
        raise UsageError(f"MCP server {command!r}: {error}") from None


class _McpTool:
    def __init__(self, server: "_Server", listed: Any) -> None:
        self._server = server
        self._own_name = listed.name
        # MCP allows names, such as `files.read`, that providers refuse.
        self.name = re.sub(r"[^A-Za-z0-9_-]", "_", listed.name)[:64]
        self.definition = {
            "name": self.name,
            "description": listed.description or "",
            "parameters": _fields(listed)["inputSchema"],
        }

    def check(self, args: dict[str, Any]) -> dict[str, Any]:
        return args  # The server does that.

    async def run(self, args: dict[str, Any], trial: Trial) -> str:
        result = await trial.session.on_runners_loop(self._server.call(self._own_name, args, trial))
        text = "\n".join(map(_text_of, result.content))
        fields = _fields(result)
        if fields["isError"]:
            raise RuntimeError(text)
        return text or ("" if fields["structuredContent"] is None else to_json(fields["structuredContent"]))


class _Server:
    def __init__(self, words: list[str], root: Path) -> None:
        self._words = words
        self._root = root

    async def tools(self) -> list[Any]:
        async with self._running({}) as client:
            pages = [await client.list_tools()]
            while cursor := _fields(pages[-1])["nextCursor"]:
                pages.append(await client.list_tools(cursor=cursor))
        return [tool for page in pages for tool in page.tools]

    async def call(self, name: str, args: dict[str, Any], trial: Trial) -> Any:
        """For the runner's loop only."""
        if self not in trial.memory:
            trial.memory[self] = asyncio.get_running_loop().create_future()
            trial.background.append(asyncio.create_task(self._serve(trial, trial.memory[self])))
        client = await asyncio.shield(trial.memory[self])
        return await client.call_tool(name, args)

    async def _serve(self, trial: Trial, started: asyncio.Future[Any]) -> None:
        """Until it is cancelled. The client must be entered and left by one task."""
        try:
            async with self._running(fixture_variables(trial.world)) as client:
                started.set_result(client)
                await asyncio.Event().wait()
        except Undecided as error:
            if not started.done():
                started.set_exception(Undecided(f"MCP server {self._words[-1]}: {error}"))

    @asynccontextmanager
    async def _running(self, variables: dict[str, str]) -> AsyncIterator[Any]:
        from mcp import StdioServerParameters, stdio_client

        program, *args = self._words
        server = StdioServerParameters(command=program, args=args, env=os.environ | variables, cwd=self._root)
        with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as stderr:
            try:
                async with (
                    asyncio.timeout(_START_SECONDS) as starting,
                    _connect(stdio_client(server, stderr)) as client,
                ):
                    starting.reschedule(None)
                    yield client
            except Exception as error:  # noqa: BLE001 - the client raises groups of whatever the pipes did
                stderr.seek(0)
                last_words = stderr.read().strip().rpartition("\n")[2] or repr(error)
                raise Undecided(f"it failed: {shorten(last_words, 300)}") from None


@asynccontextmanager
async def _connect(transport: Any) -> AsyncIterator[Any]:
    """mcp 1.x has no `Client`."""
    import mcp

    if hasattr(mcp, "Client"):
        async with mcp.Client(transport) as client:
            yield client
    else:
        async with transport as streams, mcp.ClientSession(*streams) as session:
            await session.initialize()
            yield session


def _fields(message: Any) -> Any:
    """By their names in the protocol, since mcp 1.x and 2.x spell them differently."""
    return message.model_dump(by_alias=True)


def _text_of(block: Any) -> str:
    text = getattr(getattr(block, "resource", block), "text", None)
    return str(getattr(block, "uri", f"[{block.type}]")) if text is None else str(text)
