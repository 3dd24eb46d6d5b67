"""A Pydantic AI `Agent`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import wraps
from typing import Any

from pydantic_ai import Agent
from pydantic_ai import messages as parts
from pydantic_ai.capabilities import AbstractCapability

from evalkit.agents.frameworks.base import FrameworkAgent
from evalkit.capture.hooks.patching import patch
from evalkit.capture.session import Session
from evalkit.capture.trial import Trial, possible_trials
from evalkit.core.message import Message
from evalkit.text.jsontext import as_text
from evalkit.traces import input_messages, read_reply
from evalkit.traces.returned import read_messages_and_answer


class Adapter(FrameworkAgent):
    def problems(self, session: Session) -> list[str]:
        if self._agent.model is None and session.settings.model is None:
            return ["the agent has no model of its own: give --model"]
        return []

    async def take_turn(self, input: Any, trial: Trial) -> Any:
        asked = list(input_messages(input))
        prompt = asked.pop().text if asked and asked[-1].role == "user" else None
        earlier = [*trial.memory.get(self, ()), *_as_history(asked)]
        if asked and self not in trial.memory:
            # Given a history, Pydantic AI takes the agent's system prompt to be in it.
            earlier.insert(0, parts.ModelRequest(await self._agent.system_prompt_parts(deps=trial.world)))
        result = await self._agent.run(
            prompt,
            message_history=[message for message in earlier if message.parts],
            deps=trial.world,
            model=None if self._agent.model else f"openai-chat:{trial.session.settings.model}",
            infer_name=False,
        )
        trial.memory[self] = result.all_messages()
        done = [
            message for message in _as_chat(result.new_messages()) if message["role"] in ("assistant", "tool")
        ]
        return read_messages_and_answer(done, result.output)

    def patch_framework(self) -> AbstractContextManager[None]:
        """An agent that a tool delegates to gets a run of its own, which inherits no capability."""
        return patch(Agent, "iter", _with_listener)


def _with_listener(start: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(start)
    def start_with_listener(*args: Any, **options: Any) -> Any:
        if len(trials := possible_trials()) == 1:
            options["capabilities"] = [*(options.get("capabilities") or ()), _Listener(trials[0])]
        return start(*args, **options)

    return start_with_listener


class _Listener(AbstractCapability[Any]):
    def __init__(self, trial: Trial) -> None:
        self._calls = trial.model_calls

    async def before_model_request(self, ctx: Any, request_context: Any) -> Any:
        self._since = len(self._calls.made)
        return request_context

    async def after_model_request(self, ctx: Any, *, request_context: Any, response: Any) -> Any:
        offered, usage = request_context.model_request_parameters, response.usage
        tools = [
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters_json_schema}
            for tool in (*offered.function_tools, *offered.output_tools)
        ]
        instructions = getattr(request_context.messages[-1], "instructions", None)
        prompt = [{"role": "system", "content": instructions}] if instructions else []
        request = {"messages": [*prompt, *_as_chat(request_context.messages)], "tools": tools}
        counts = {
            "input_tokens": usage.input_tokens,
            "output_tokens": usage.output_tokens,
            "cached_tokens": usage.cache_read_tokens,
            "cache_write_tokens": usage.cache_write_tokens,
        }
        choice = {"message": _as_reply(response)}
        reply = read_reply("chat", {"choices": [choice], "usage": counts, "model": response.model_name})
        self._calls.report(self._since, ctx.agent and ctx.agent.name, "chat", request, reply)
        return response


def _as_chat(messages: Sequence[Any]) -> Iterator[dict[str, Any]]:
    for message in messages:
        if isinstance(message, parts.ModelResponse):
            yield _as_reply(message)
            continue
        for part in message.parts:
            if isinstance(part, parts.SystemPromptPart):
                yield {"role": "system", "content": part.content}
            elif isinstance(part, parts.UserPromptPart):
                pieces = [part.content] if isinstance(part.content, str) else part.content
                yield {"role": "user", "content": "\n".join(p for p in pieces if isinstance(p, str))}
            elif isinstance(part, parts.ToolReturnPart):
                yield _result(part, part.model_response_str(), failed=part.outcome != "success")
            elif isinstance(part, parts.RetryPromptPart):
                text = part.model_response()
                yield (
                    _result(part, text, failed=True) if part.tool_name else {"role": "user", "content": text}
                )


def _result(part: Any, text: str, *, failed: bool) -> dict[str, Any]:
    return {"role": "tool", "tool_call_id": part.tool_call_id, "content": text, "is_error": failed}


def _as_reply(response: Any) -> dict[str, Any]:
    calls = [
        {"id": call.tool_call_id, "name": call.tool_name, "arguments": as_text(call.args or {})}
        for call in response.tool_calls
    ]
    return {"role": "assistant", "content": response.text, "tool_calls": calls}


def _as_history(messages: Sequence[Message]) -> Iterator[Any]:
    tool_names: dict[str | None, str] = {}
    for message in messages:
        if message.role == "assistant":
            tool_names |= {call.id: call.function.name for call in message.tool_calls}
            said = [parts.TextPart(message.text)] if message.text else []
            calls = [
                parts.ToolCallPart(call.function.name, call.function.arguments, call.id or "")
                for call in message.tool_calls
            ]
            yield parts.ModelResponse([*said, *calls])
        elif message.role == "tool":
            call_id = message.tool_call_id
            yield parts.ModelRequest(
                [parts.ToolReturnPart(tool_names.get(call_id, ""), message.text, call_id or "")]
            )
        elif message.role == "system":
            yield parts.ModelRequest([parts.SystemPromptPart(message.text)])
        else:
            yield parts.ModelRequest([parts.UserPromptPart(message.text)])
