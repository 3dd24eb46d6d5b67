"""The built-in agent, for people who have only a prompt and tools."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from evalkit.agents.base import Agent
from evalkit.agents.endings import Ended, ending_of
from evalkit.agents.loop.dialects import Chat, Responses, repair_call
from evalkit.agents.loop.tools import FunctionTool, Tool, list_mcp_tools
from evalkit.capture.context import Context, context_of
from evalkit.capture.hooks import watch
from evalkit.capture.mocks import run_mock
from evalkit.capture.session import Session
from evalkit.capture.tool_decorator import result_text
from evalkit.capture.trial import Trial
from evalkit.core.message import Message, ToolCall, total_usage
from evalkit.core.steps import parse_arguments
from evalkit.core.trace import Ending
from evalkit.errors import Undecided, UsageError, collect_problems
from evalkit.files.disk import read_text
from evalkit.llm.gateway import SLOW_IMPORTS
from evalkit.llm.request import ModelResponse
from evalkit.text.jsontext import to_json

_DIALECTS: dict[str, Chat | Responses] = {"chat": Chat(), "responses": Responses()}


class ToolLoop:
    """Asks the model, runs the tools that it calls, and asks again until it answers in words.

    Args:
        prompt: The file that holds the system prompt, relative to the project's folder.
        tools: Typed functions, plain or async. A parameter named `ctx` gets the trial's context.
        max_steps: The most model replies in one turn.
        max_tokens: No further request is made once the trial has used more than this.
        mcp: Commands that start MCP servers on standard input and output, whose tools are offered too.
        api: Chat Completions or Responses.
        stream: Ask for each reply as a stream, as some models require.
    """

    def __init__(
        self,
        prompt: str | Path,
        tools: Sequence[Callable[..., Any]] = (),
        *,
        max_steps: int = 10,
        max_tokens: int | None = None,
        mcp: str | Sequence[str] = (),
        api: Literal["chat", "responses"] = "chat",
        stream: bool = False,
    ) -> None:
        if api not in _DIALECTS:
            raise ValueError(f"api is 'chat' or 'responses', not {api!r}")
        self._tools = _by_name([FunctionTool(tool) for tool in tools])
        self._servers = [mcp] if isinstance(mcp, str) else list(mcp)
        self._options = _Options(Path(prompt), max_steps, max_tokens, api, stream)

    async def __call__(self, input: Any, ctx: Context) -> str:
        session = ctx._trial.session
        agent = session.get_or_create(self, lambda: self._agent_in(session.settings.root))
        return await agent.converse(input, ctx._trial)

    def _agent_in(self, root: Path) -> "LoopAgent":
        served = [tool for command in self._servers for tool in list_mcp_tools(command, root)]
        try:
            return LoopAgent(_by_name([*self._tools.values(), *served]), self._options)
        except ValueError as error:
            raise UsageError(f"the loop's MCP servers: {error}") from None


class _Options(NamedTuple):
    prompt: Path
    max_steps: int
    max_tokens: int | None
    api: Literal["chat", "responses"]
    stream: bool


class LoopAgent(Agent):
    """A `ToolLoop` within one run."""

    def __init__(self, tools: Mapping[str, Tool], options: _Options) -> None:
        self._tools = tools
        self._options = options
        self._dialect = _DIALECTS[options.api]

    @property
    def tools(self) -> list[dict[str, Any]]:
        return [{"type": "function", "function": tool.definition} for tool in self._tools.values()]

    @property
    def watched_tools(self) -> Collection[str]:
        return self._tools.keys()

    @property
    def slow_imports(self) -> Collection[str]:
        return SLOW_IMPORTS

    def identity(self, session: Session) -> Any:
        options = self._options
        return [self.prompt(session), self.tools, options.max_steps, options.max_tokens, options.api]

    def problems(self, session: Session) -> list[str]:
        problems = [] if session.settings.model else ["the built-in loop needs a model: give --model"]
        with collect_problems(problems):
            self.prompt(session)
        return problems + session.gateway.problems(session.endpoint)

    async def reply(self, input: Any, trial: Trial) -> str:
        await watch(trial.session)  # A tool may have a model client of its own.
        return await self.converse(input, trial)

    async def converse(self, input: Any, trial: Trial) -> str:
        dialect, max_steps = self._dialect, self._options.max_steps
        conversation = trial.memory.setdefault(self, [])
        conversation += dialect.input_entries(input)
        for _ in range(max_steps):
            self._check_tokens(trial)
            answer = await self._ask(conversation, trial)
            reply = answer.message
            calls = [
                repair_call(call, len(conversation) + 1, place) for place, call in enumerate(reply.tool_calls)
            ]
            conversation += dialect.reply_entries(answer.http.body, reply, calls)
            if not calls:
                return _final_text(reply)
            for call, sent in zip(reply.tool_calls, calls, strict=True):
                conversation.append(dialect.result_entry(sent["id"], await self._run_tool(call, trial)))
        raise Ended(Ending.MAX_STEPS, f"the loop reached its cap of {max_steps} steps with no answer")

    def prompt(self, session: Session) -> str:
        return session.get_or_create(
            self, lambda: read_text(session.settings.root / self._options.prompt).strip()
        )

    def _check_tokens(self, trial: Trial) -> None:
        if (cap := self._options.max_tokens) is None:
            return
        usage = total_usage(answer.message.usage for answer in trial.model_calls.answers)
        if usage and usage.total_tokens > cap:
            raise Ended(
                Ending.MAX_TOKENS, f"the loop used {usage.total_tokens:,} tokens, over its cap of {cap:,}"
            )

    async def _ask(self, conversation: list[Any], trial: Trial) -> ModelResponse:
        """Ask the model. The openai client is not used, since it drops fields that it does not know."""
        session, context, options = trial.session, context_of(trial), self._options
        session.require_endpoint()
        asked = self._dialect.request_body(self.prompt(session), conversation, self.tools, options.stream)
        body = to_json({"model": context.model, **asked, **session.settings.params}).encode()
        url, headers = session.endpoint.base_url + self._dialect.path, session.endpoint.headers
        return await session.run_on_workers_loop(trial.model_calls.send(options.api, url, headers, body))

    async def _run_tool(self, call: ToolCall, trial: Trial) -> str:
        name, args = call.function.name, parse_arguments(call.function.arguments or "")
        try:
            with trial.running_tool(name, call.function.arguments) as run:
                if name not in self._tools:
                    raise LookupError(f"there is no tool {name}; the tools are {', '.join(self._tools)}")
                if args is None:
                    raise ValueError("the arguments are not a JSON object")
                checked = self._tools[name].check(args)
                mock = trial.mocks.take(name, args)
                run.result = result_text(
                    run_mock(mock) if mock else await self._tools[name].run(checked, trial)
                )
        except Exception as error:
            # A tool's own failure goes back to the model. An outage inside it ends the trial.
            if trial.model_calls.closed or ending_of(error)[0] is Ending.ERROR:
                raise
        return run.result or ""


def _by_name(tools: Sequence[Tool]) -> dict[str, Tool]:
    names = [tool.name for tool in tools]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f"two tools have the same name, {twice!r}")
    return dict(zip(names, tools, strict=True))


def _final_text(reply: Message) -> str:
    reason = reply.finish_reason
    if reason == "length":
        raise Ended(Ending.MAX_TOKENS, "the model's reply was cut off at its token limit")
    if reason not in ("stop", "tool_calls", "content_filter", "end_turn", "eos", None):
        raise Undecided(f"the model stopped for a reason that is not a clean end: {reason!r}")
    return reply.text
