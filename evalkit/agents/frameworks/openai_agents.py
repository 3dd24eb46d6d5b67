"""An `Agent` of the OpenAI Agents SDK."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

from agents import FunctionTool, Handoff, RunConfig, RunHooks, Runner

from evalkit.agents.frameworks.base import FrameworkAgent
from evalkit.agents.inputs import as_items
from evalkit.capture.hooks.patching import patch
from evalkit.capture.trial import Trial, possible_trials
from evalkit.errors import Undecided
from evalkit.traces import read_reply
from evalkit.traces.returned import read_messages_and_answer


class Adapter(FrameworkAgent):
    async def take_turn(self, input: Any, trial: Trial) -> Any:
        # After a handoff the next turn goes to the agent that took over, as the SDK's own chat loop has it.
        speaking, earlier = trial.memory.get(self, (self._agent, []))
        result = await Runner.run(
            speaking,
            [*earlier, *as_items(input)],
            context=trial.world,
            # Or each trial would be uploaded to OpenAI, from a replay too.
            run_config=RunConfig(tracing_disabled=True),
        )
        if getattr(result, "interruptions", None):
            raise Undecided("the agent waits for a tool's approval: run it from a function that gives one")
        trial.memory[self] = result.last_agent, result.to_input_list()
        return read_messages_and_answer(
            [item.to_input_item() for item in result.new_items], result.final_output
        )

    @contextmanager
    def patch_framework(self) -> Iterator[None]:
        """An agent that is another's tool gets a run of its own, which inherits no hooks."""
        with patch(Runner, "run", _with_hooks), patch(Runner, "run_streamed", _with_hooks):
            yield


def _with_hooks(method: Any) -> Any:
    run: Callable[..., Any] = method.__func__

    @wraps(run)
    def run_with_hooks(*args: Any, **options: Any) -> Any:
        if options.get("hooks") is None and len(trials := possible_trials()) == 1:
            options["hooks"] = _Listener(trials[0])
        return run(*args, **options)

    return classmethod(run_with_hooks)


class _Listener(RunHooks[Any]):
    def __init__(self, trial: Trial) -> None:
        self._calls = trial.model_calls

    async def on_llm_start(self, context: Any, agent: Any, system_prompt: Any, input_items: Any) -> None:
        self._since = len(self._calls.made)
        self._request = {"instructions": system_prompt, "input": list(input_items), "tools": _tools(agent)}

    async def on_llm_end(self, context: Any, agent: Any, response: Any) -> None:
        usage = response.usage
        counts = {
            "input_tokens": usage.input_tokens,
            "output_tokens": usage.output_tokens,
            "cached_tokens": usage.input_tokens_details.cached_tokens,
            "reasoning_tokens": usage.output_tokens_details.reasoning_tokens,
        }
        reply = read_reply("responses", {"output": response.to_input_items(), "usage": counts})
        self._calls.report(self._since, agent.name, "responses", self._request, reply)


def _tools(agent: Any) -> list[dict[str, Any]] | None:
    """None unless all are known, since a call of any other would count as invented."""
    if agent.mcp_servers or not all(isinstance(tool, FunctionTool) for tool in agent.tools):
        return None
    functions = [
        {"name": tool.name, "description": tool.description, "parameters": tool.params_json_schema}
        for tool in agent.tools
    ]
    names = [h.tool_name if isinstance(h, Handoff) else Handoff.default_tool_name(h) for h in agent.handoffs]
    return [*functions, *({"name": name} for name in names)]
