"""The built-in agent, for people who have only a prompt and tools."""

import json
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from evalkit.agents.base import Agent
from evalkit.agents.context import Context, context_of
from evalkit.agents.endings import Ended, ending_of
from evalkit.agents.mocks import mocked_result
from evalkit.agents.session import Session
from evalkit.agents.tool_decorator import result_text
from evalkit.agents.trial import Trial
from evalkit.agents.typed_tools import FunctionTool, Tool
from evalkit.core.errors import Undecided, UsageError
from evalkit.core.files import read_text
from evalkit.core.jsontext import to_json
from evalkit.core.message import Message, ToolCall
from evalkit.core.steps import parse_arguments
from evalkit.core.trace import Ending
from evalkit.core.usage import total_usage
from evalkit.traces import input_messages, read_reply


class ToolLoop:
    """Asks the model, runs the tools that it calls, and asks again until it answers in words.

    Args:
        prompt: The file that holds the system prompt, relative to the project's folder.
        tools: Typed functions, plain or async. A parameter named `ctx` gets the trial's context.
        max_steps: The most model replies in one turn.
        max_tokens: No further request is made once the trial has used more than this.
    """

    def __init__(
        self,
        prompt: str | Path,
        tools: Sequence[Callable[..., Any]] = (),
        *,
        max_steps: int = 10,
        max_tokens: int | None = None,
    ) -> None:
        self._agent = LoopAgent(Path(prompt), [FunctionTool(tool) for tool in tools], max_steps, max_tokens)

    async def __call__(self, input: Any, ctx: Context) -> str:
        return await self._agent.reply(input, ctx._trial)


class LoopAgent(Agent):
    def __init__(self, prompt: Path, tools: Sequence[Tool], max_steps: int, max_tokens: int | None) -> None:
        self._prompt_file = prompt
        self._tools = {tool.name: tool for tool in tools}
        if len(self._tools) < len(tools):
            raise ValueError("two tools have the same name")
        self._max_steps = max_steps
        self._max_tokens = max_tokens

    @property
    def tools(self) -> list[dict[str, Any]]:
        return [{"type": "function", "function": tool.definition} for tool in self._tools.values()]

    @property
    def watched_tools(self) -> Collection[str]:
        return self._tools.keys()

    def identity(self, session: Session) -> Any:
        return [self._prompt(session), self.tools, self._max_steps, self._max_tokens]

    def problems(self, session: Session) -> list[str]:
        problems = [] if session.settings.model else ["the built-in loop needs a model: give --model"]
        try:
            self._prompt(session)
        except UsageError as error:
            problems += error.problems
        return problems + session.gateway.problems(session.endpoint)

    async def reply(self, input: Any, trial: Trial) -> str:
        messages = trial.memory.setdefault(self, [{"role": "system", "content": self._prompt(trial.session)}])
        # Messages go as the case wrote them, images and all.
        asked = input_messages(input)
        is_chat = isinstance(input, list) and len(asked) == len(input) and all(map(_has_role, input))
        messages += input if is_chat else [message.to_chat() for message in asked]
        for _ in range(self._max_steps):
            self._check_tokens(trial)
            reply, as_received = await self._ask(messages, trial)
            calls = [_sendable(call, len(messages), place) for place, call in enumerate(reply.tool_calls)]
            messages.append(_as_history(as_received, calls))
            if not calls:
                return _final_text(reply)
            for call, sent in zip(reply.tool_calls, calls, strict=True):
                result = await self._run_tool(call, trial)
                messages.append({"role": "tool", "tool_call_id": sent["id"], "content": result})
        raise Ended(Ending.MAX_STEPS, f"the loop reached its cap of {self._max_steps} steps with no answer")

    def _prompt(self, session: Session) -> str:
        return session.once(self, lambda: read_text(session.settings.root / self._prompt_file).strip())

    def _check_tokens(self, trial: Trial) -> None:
        usage = total_usage(answer.message.usage for answer in trial.model_calls.answers)
        if usage and self._max_tokens is not None and usage.total_tokens > self._max_tokens:
            detail = f"the loop used {usage.total_tokens:,} tokens, over its cap of {self._max_tokens:,}"
            raise Ended(Ending.MAX_TOKENS, detail)

    async def _ask(self, messages: list[Any], trial: Trial) -> tuple[Message, dict[str, Any]]:
        import httpx2

        context = context_of(trial)
        body = {"model": context.model, "messages": messages, **context.params}
        if self._tools:
            body["tools"] = self.tools
        # `post` skips the client's conversion to and from its own types, which would drop unknown fields.
        response = await context.async_client.post(
            "/chat/completions", content=to_json(body).encode(), cast_to=httpx2.Response
        )
        return read_reply("chat", response.content), json.loads(response.content)["choices"][0]["message"]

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
                    mocked_result(mock) if mock else await self._tools[name].run(checked, trial)
                )
        except Exception as error:
            # A tool's own failure goes back to the model. An outage inside it is not the model's to mend.
            if trial.model_calls.closed or ending_of(error)[0] is Ending.ERROR:
                raise
        return run.result or ""


def _has_role(message: Any) -> bool:
    return isinstance(message, dict) and "role" in message


def _sendable(call: ToolCall, step: int, place: int) -> dict[str, Any]:
    """Servers omit ids, and some refuse a history that holds arguments which they cannot parse."""
    arguments = call.function.arguments
    return {
        "id": call.id or f"call_{step}_{place}",
        "type": "function",
        "function": {
            "name": call.function.name,
            "arguments": arguments if parse_arguments(arguments) else "{}",
        },
    }


def _as_history(received: dict[str, Any], calls: list[dict[str, Any]]) -> dict[str, Any]:
    """Unknown fields go back too: DeepSeek needs its `reasoning_content`, and Gemini its signatures."""
    message = {key: value for key, value in received.items() if key not in ("tool_calls", "function_call")}
    if calls:
        originals = received.get("tool_calls") or [{}] * len(calls)
        message["tool_calls"] = [original | call for original, call in zip(originals, calls, strict=False)]
    return message | {"role": "assistant"}


def _final_text(reply: Message) -> str:
    reason = reply.finish_reason
    if reason == "length":
        raise Ended(Ending.MAX_TOKENS, "the model's reply was cut off at its token limit")
    if reason not in ("stop", "tool_calls", "content_filter", "end_turn", "eos", None):
        raise Undecided(f"the model stopped for a reason that is not a clean end: {reason!r}")
    return reply.text
