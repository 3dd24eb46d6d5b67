"""What an agent did in one trial. Every adapter and importer yields this, and every scorer reads it."""

from collections.abc import Mapping
from enum import StrEnum
from functools import cached_property
from typing import Any, Self

from pydantic import ConfigDict, NonNegativeInt, field_validator

from evalkit.core.base import Model
from evalkit.core.message import Message, Usage
from evalkit.core.steps import Call, Step, read_steps, signs_of_lost_calls, unread_places
from evalkit.text.jsontext import Json, Text, fix_surrogates
from evalkit.text.plain import is_blank


class Ending(StrEnum):
    """Why a trial ended. `COMPLETED` aside, `ERROR` is the only one that is not the agent's fault."""

    COMPLETED = "completed"
    MAX_STEPS = "max_steps"
    MAX_TOKENS = "max_tokens"
    CONTEXT_OVERFLOW = "context_overflow"
    TIMEOUT = "timeout"
    CRASH = "crash"
    ERROR = "error"


# The kind of an operation that names a place in the log which was not read, and could hold a call.
UNREAD = "unread"


class Operation(Model):
    """Something in an imported trace that is neither a model call nor a tool call, such as a retrieval."""

    name: Text
    kind: Text | None = None
    after_step: int = 0
    output: Text | None = None
    seconds: float | None = None


class Trace(Model):
    """Only `messages` is required. The other fields hold what else is known about the trial."""

    model_config = ConfigDict(extra="ignore", coerce_numbers_to_str=True)

    case: Text | None = None
    trial: NonNegativeInt | None = None
    messages: tuple[Message, ...]
    # In OpenAI's chat form. None: not captured.
    tools: tuple[dict[str, Any], ...] | None = None
    # None: not reported.
    state: Json = None
    usage: Usage | None = None
    seconds: float | None = None
    model: Text | None = None

    # False where calls may have gone unseen: an agent that gave only its answer has not "made none".
    calls_captured: bool = True
    # Where calls were seen only because their tools are marked: the tools. No call of another was seen.
    marked_tools: tuple[Text, ...] | None = None
    # False where only model traffic was watched, and no trial of the run showed a tool in it.
    tools_visible: bool = True
    # False where tool calls were recorded and the model's replies were not, so that they cannot be counted.
    steps_captured: bool = True
    # False for an export made with message content off: there was an answer, but its words are not here.
    answer_captured: bool = True
    # The answer is a JSON value, which the last message spells out.
    structured: bool = False
    ending: Ending = Ending.COMPLETED
    ending_detail: Text = ""
    # Where in `messages` each scripted or simulated turn begins. Empty: at each user message.
    turn_starts: tuple[int, ...] = ()
    operations: tuple[Operation, ...] = ()
    simulated_user_usage: Usage | None = None
    # The trial's log: what the agent printed. No check reads it, and a baseline does not keep it.
    printed: Text = ""
    # Every reply came from a recording, so this trial is not a new sample.
    replayed: bool = False
    # Names the first reply, where it was recorded or replayed: trials that share it are the same sample.
    recording: str | None = None

    @field_validator("tools")
    @classmethod
    def _normalize_tools(cls, tools: tuple[dict[str, Any], ...] | None) -> Any:
        return None if tools is None else tuple(map(_chat_tool, tools))

    @cached_property
    def unread(self) -> tuple[str, ...]:
        """The places in the log that could hold a call which is not among `calls`."""
        places = [operation.name for operation in self.operations if operation.kind == UNREAD]
        if held := [each for message in self.messages if not message.given for each in message.unread]:
            places += unread_places(held, self.messages)
        return tuple(dict.fromkeys((*places, *signs_of_lost_calls(self.messages))))

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        return read_steps(self.messages)

    @cached_property
    def calls(self) -> tuple[Call, ...]:
        return tuple([call for step in self.steps for call in step.calls])

    @property
    def shows_tools(self) -> bool:
        return bool(self.tools or self.calls)

    @cached_property
    def answer_step(self) -> Step | None:
        """The last step with text. None if a later message got only thinking in reply."""
        spoken = next((step for step in reversed(self.steps) if not is_blank(step.message.text)), None)
        if spoken is None:
            return None
        last = self.steps[-1]
        told_more = any(message.role != "assistant" for message in self.messages[spoken.index : last.index])
        return None if told_more and last.message.reasoning and not last.calls else spoken

    @property
    def answer(self) -> str | None:
        return self.answer_step.message.text if self.answer_step else None

    @property
    def step_count(self) -> int | None:
        """The number of model replies. None where the replies were not captured."""
        replies = sum(not step.message.by_code for step in self.steps)
        seen = self.steps_captured and (self.calls_captured or bool(replies and self.unread))
        return replies if seen and (replies or not self.steps) else None

    @property
    def prompt(self) -> str | None:
        """The system messages, or None where none was captured."""
        return "\n\n".join(message.text for message in self.messages if message.role == "system") or None

    @cached_property
    def tool_definitions(self) -> dict[str, dict[str, Any]] | None:
        """Each offered tool's `name`, `description` and `parameters`, by name."""
        if not self.tools:
            return None
        return {tool["function"]["name"]: tool["function"] for tool in self.tools}

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        copy = super().model_copy(update=update, deep=deep)
        # pydantic copies cached properties too, and these are the fields that they derive from.
        if update and not update.keys().isdisjoint(("messages", "operations", "tools")):
            for cached in copy.__dict__.keys() - type(self).__pydantic_fields__.keys():
                del copy.__dict__[cached]
        return copy


def _chat_tool(tool: dict[str, Any]) -> dict[str, Any]:
    function = tool.get("function") or tool.get("custom") or {k: v for k, v in tool.items() if k != "type"}
    if not isinstance(function, dict):
        raise ValueError("a tool's `function` must be an object")
    # A provider's own tool, such as web search, has only a type.
    name = function.get("name") or tool.get("type")
    if not isinstance(name, str) or (name == "function" and "name" not in function):
        raise ValueError("a tool definition needs a `name`")
    return {"type": "function", "function": fix_surrogates(function | {"name": name})}
