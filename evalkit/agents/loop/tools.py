"""The built-in loop's tools: typed Python functions, and the tools of MCP servers."""

import asyncio
import inspect
import os
import re
import tempfile
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol, get_type_hints

from pydantic import ConfigDict, Field, ValidationError, create_model
from pydantic.fields import FieldInfo

from evalkit.agents.command.process import fixture_variables, split_command
from evalkit.capture.context import context_of
from evalkit.capture.tool_decorator import unwrap_tool
from evalkit.capture.trial import Trial
from evalkit.core.base import WithoutTitles
from evalkit.errors import Undecided, UsageError
from evalkit.text.jsontext import to_json
from evalkit.text.words import shorten

_START_SECONDS = 60


class Tool(Protocol):
    name: str
    # `name`, `description` and `parameters`.
    definition: dict[str, Any]

    def check(self, args: dict[str, Any]) -> dict[str, Any]:
        """The arguments as `run` takes them. A ValueError says to the model what is wrong."""

    async def run(self, args: dict[str, Any], trial: Trial) -> Any: ...


class FunctionTool:
    """A Python function, whose type hints give the definition and check the arguments."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = function.__name__
        if not (self.name.isascii() and self.name.isidentifier() and len(self.name) <= 64):
            raise ValueError(f"providers refuse the tool name {self.name!r}: use up to 64 ASCII letters")
        self._function = unwrap_tool(function)
        parameters = dict(inspect.signature(function).parameters)
        self._takes_ctx = parameters.pop("ctx", None) is not None
        hints = get_type_hints(function, include_extras=True)
        # Fields go by their aliases, since pydantic keeps names such as `schema` and `copy` for itself.
        fields: dict[str, Any] = {
            f"argument_{name}": (hints.get(name, Any), _field(parameter))
            for name, parameter in parameters.items()
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        }
        self._arguments = create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)
        schema = self._arguments.model_json_schema(schema_generator=WithoutTitles)
        del schema["title"]
        self.definition = {
            "name": self.name,
            "description": inspect.getdoc(function) or "",
            "parameters": schema,
        }

    def check(self, args: dict[str, Any]) -> dict[str, Any]:
        try:
            checked = self._arguments.model_validate(args)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            raise ValueError(f"bad arguments: {'; '.join(faults)}") from None
        return {name.removeprefix("argument_"): value for name, value in checked}

    async def run(self, args: dict[str, Any], trial: Trial) -> Any:
        context = {"ctx": context_of(trial)} if self._takes_ctx else {}
        return await trial.user_code.call(self._function, **args, **context)


def _field(parameter: inspect.Parameter) -> Any:
    if isinstance(parameter.default, FieldInfo):
        raise TypeError(
            f"write {parameter.name!r} as Annotated[type, Field(…)], not with Field as its default"
        )
    return Field(... if parameter.default is parameter.empty else parameter.default, alias=parameter.name)


def list_mcp_tools(command: str, root: Path) -> list[Tool]:
    """Start the MCP server once, to ask for its tools."""
    if find_spec("mcp") is None:
        raise UsageError("tools from an MCP server need the extra: pip install 'evalkit-agents[mcp]'")
    try:
        server = _McpServer(split_command(command, root), root)
        # On a thread, since the caller may be inside an event loop.
        with ThreadPoolExecutor(1) as pool:
            return [_McpTool(server, listed) for listed in pool.submit(asyncio.run, server.tools()).result()]
    except (ValueError, Undecided) as error:
        raise UsageError(f"MCP server {command!r}: {error}") from None


class _McpTool:
    def __init__(self, server: "_McpServer", listed: Any) -> None:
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
        result = await trial.session.run_on_workers_loop(self._server.call(self._own_name, args, trial))
        text = "\n".join(map(_text_of, result.content))
        fields = _fields(result)
        if fields["isError"]:
            raise RuntimeError(text)
        return text or ("" if fields["structuredContent"] is None else to_json(fields["structuredContent"]))


class _McpServer:
    """An MCP server on standard input and output. Each trial starts a process of its own."""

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
        """Call a tool, and first start the trial's server if need be. For the worker's loop only."""
        if self not in trial.memory:
            trial.memory[self] = asyncio.get_running_loop().create_future()
            trial.background.append(asyncio.create_task(self._serve(trial, trial.memory[self])))
        client = await asyncio.shield(trial.memory[self])
        return await client.call_tool(name, args)

    async def _serve(self, trial: Trial, started: asyncio.Future[Any]) -> None:
        """Keep the server running until cancelled. One task must both open and close its client."""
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
                last_line = stderr.read().strip().rpartition("\n")[2] or repr(error)
                raise Undecided(f"it failed: {shorten(last_line, 300)}") from None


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
    """A message's fields by their names in the protocol, which are the same in mcp 1.x and 2.x."""
    return message.model_dump(by_alias=True)


def _text_of(block: Any) -> str:
    text = getattr(getattr(block, "resource", block), "text", None)
    return str(getattr(block, "uri", f"[{block.type}]")) if text is None else str(text)
