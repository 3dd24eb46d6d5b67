"""A LangGraph graph, which is also what LangChain's `create_agent` makes."""

import uuid
from collections.abc import Collection
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolMessage, convert_to_messages
from langgraph.errors import GraphBubbleUp
from langgraph.graph import StateGraph
from langgraph.types import Command
from pydantic_core import to_jsonable_python

from evalkit.agents.frameworks.base import FrameworkAgent
from evalkit.agents.inputs import as_chat
from evalkit.capture.tool_decorator import result_text
from evalkit.capture.trial import Trial
from evalkit.errors import Undecided
from evalkit.traces import read_reply
from evalkit.traces.events import ToolCalled, ToolReturned
from evalkit.traces.returned import read_messages_and_answer


class Adapter(FrameworkAgent):
    def __init__(self, agent: Any) -> None:
        super().__init__(agent)
        self._graph: Any = agent.compile() if isinstance(agent, StateGraph) else agent

    async def take_turn(self, input: Any, trial: Trial) -> Any:
        thread, before = trial.memory.setdefault(self, (str(uuid.uuid4()), {}))
        config = {"configurable": {"thread_id": thread}, "callbacks": [_Listener(trial, self.watched_tools)]}
        start, known = self._start(input, before)
        context = {"context": trial.world} if getattr(self._graph, "context_schema", None) else {}
        if await self._can_run_async(config):
            output = await self._graph.ainvoke(start, config, **context)
        else:
            output = await trial.user_code.call(self._graph.invoke, start, config, **context)
        trial.memory[self] = thread, output if isinstance(output, dict) else {}
        return _read_output(output, known) if isinstance(output, dict) else output

    def _start(self, input: Any, before: dict[str, Any]) -> tuple[Any, list[Any]]:
        """The value to invoke the graph with, and the messages that exist before this turn."""
        earlier = _messages_in(before)
        if before.get("__interrupt__"):
            return Command(resume=input), earlier
        if "__start__" in self._graph.channels and "messages" not in self._graph.channels:
            if not isinstance(input, dict):
                keys = ", ".join(self._graph.stream_channels_list)
                raise Undecided(f"the graph's state has no `messages`: make the input an object, of {keys}")
        elif not (isinstance(input, dict) and input.keys() & self._graph.channels.keys()):
            input = {"messages": as_chat(input)}
        asked = _messages_in(input)
        for message in asked:
            message.id = message.id or str(uuid.uuid4())
        # A checkpointer carries the state from turn to turn. Without one, it is handed back in.
        state = {} if self._graph.checkpointer else before
        messages = {"messages": [*_messages_in(state), *asked]} if asked else {}
        return state | input | messages, [*earlier, *asked]

    async def _can_run_async(self, config: dict[str, Any]) -> bool:
        try:
            if hasattr(self._graph.checkpointer, "aget_tuple"):
                await self._graph.checkpointer.aget_tuple(config)
        except NotImplementedError:
            return False
        return True


def _messages_in(state: dict[str, Any]) -> list[Any]:
    messages = state.get("messages") or []
    return convert_to_messages(messages if isinstance(messages, list) else [messages])


def _read_output(output: dict[str, Any], known: list[Any]) -> Any:
    state = to_jsonable_python(
        {k: v for k, v in output.items() if k not in ("messages", "__interrupt__")}, fallback=repr
    )
    questions = [interrupt.value for interrupt in output.get("__interrupt__", ())]
    if "messages" not in output:
        return questions[0] if questions else state
    messages, ids = _messages_in(output), {message.id for message in known} - {None}
    start = max((i + 1 for i, m in enumerate(messages) if m.id in ids or m in known[-1:]), default=0)
    new = [_as_dict(message) for message in messages[start:] if message.type in ("ai", "tool")]
    trace = read_messages_and_answer(
        new, questions[0] if questions else state.pop("structured_response", None)
    )
    return trace.model_copy(update={"state": state or None})


def _as_dict(message: Any) -> Any:
    return to_jsonable_python(message.model_dump(exclude={"artifact", "response_metadata"}), fallback=repr)


class _Listener(BaseCallbackHandler):
    run_inline = True
    raise_error = True

    def __init__(self, trial: Trial, watched_tools: Collection[str]) -> None:
        self._trial = trial
        self._watched_tools = watched_tools
        self._requests: dict[uuid.UUID, tuple[int, str | None, dict[str, Any]]] = {}
        self._running: dict[uuid.UUID, ToolCalled] = {}

    def on_chat_model_start(
        self, serialized: Any, messages: Any, *, run_id: uuid.UUID, **details: Any
    ) -> None:
        metadata, parameters = details.get("metadata") or {}, details.get("invocation_params") or {}
        # "billing:ID|model:ID" is the node `model` of the subgraph `billing`.
        nodes = [place.partition(":")[0] for place in metadata.get("langgraph_checkpoint_ns", "").split("|")]
        speaker = metadata.get("lc_agent_name") or "/".join(nodes[:-1] or nodes) or None
        tools = [tool for tool in parameters.get("tools") or () if isinstance(tool, dict)]
        request = {"messages": [_as_dict(message) for message in messages[0]], "tools": tools}
        self._requests[run_id] = len(self._trial.model_calls.made), speaker, request

    def on_llm_end(self, response: Any, *, run_id: uuid.UUID, **_: Any) -> None:
        if run_id in self._requests:
            since, speaker, request = self._requests.pop(run_id)
            message = response.generations[0][0].message
            body = {
                "choices": [{"message": _as_dict(message)}],
                "usage": message.usage_metadata,
                "model": message.response_metadata.get("model_name"),
            }
            self._trial.model_calls.report(since, speaker, "chat", request, read_reply("chat", body))

    def on_tool_start(self, serialized: Any, input_str: str, *, run_id: uuid.UUID, **details: Any) -> None:
        """A node may run a tool that no model asked for."""
        if (name := serialized["name"]) not in self._watched_tools:
            inputs = details.get("inputs")
            arguments = None if inputs is None else result_text(inputs)
            self._running[run_id] = self._trial.log_tool_call(name, arguments)

    def on_tool_end(self, output: Any, *, run_id: uuid.UUID, **_: Any) -> None:
        if (called := self._running.pop(run_id, None)) and not isinstance(output, Command):
            is_message = isinstance(output, ToolMessage)
            result = result_text(output.content if is_message else output)
            self._trial.log.append(ToolReturned(called, result, is_message and output.status == "error"))

    def on_tool_error(self, error: BaseException, *, run_id: uuid.UUID, **_: Any) -> None:
        if (called := self._running.pop(run_id, None)) and not isinstance(error, GraphBubbleUp):
            self._trial.log.append(ToolReturned(called, f"Error: {error}", is_error=True))
