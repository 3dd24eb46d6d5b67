"""One message of a conversation in OpenAI's chat form, and the tokens that it used."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import (
    AliasChoices,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    model_validator,
)

from evalkit.core.base import Model
from evalkit.core.unread import Unread, unread_keys, unread_values
from evalkit.text.jsontext import Text, as_text, fix_surrogates


class Usage(Model):
    """Cached tokens lie inside `input_tokens` and reasoning inside `output_tokens`, for every provider."""

    input_tokens: NonNegativeInt
    output_tokens: NonNegativeInt
    cached_tokens: NonNegativeInt = 0
    cache_write_tokens: NonNegativeInt = 0
    reasoning_tokens: NonNegativeInt = 0
    cost: NonNegativeFloat | None = None  # US dollars. None: unknown.

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens


def total_usage(parts: Iterable[Usage | None]) -> Usage | None:
    """The sum, which is unknown if there is no part or any part is unknown."""
    parts = list(parts)
    known = [part for part in parts if part is not None]
    if not known or len(known) < len(parts):
        return None
    costs = [part.cost for part in known if part.cost is not None]
    return Usage(
        input_tokens=sum(part.input_tokens for part in known),
        output_tokens=sum(part.output_tokens for part in known),
        cached_tokens=sum(part.cached_tokens for part in known),
        cache_write_tokens=sum(part.cache_write_tokens for part in known),
        reasoning_tokens=sum(part.reasoning_tokens for part in known),
        cost=sum(costs) if len(costs) == len(known) else None,
    )


def _part_text(part: Any) -> str:
    if not isinstance(part, dict) or "type" not in part:
        return as_text(part)
    text = part.get("text", part.get("refusal"))
    if isinstance(text, str):
        return text
    if part["type"] in ("tool_use", "tool_result", "tool_call", "function_call"):
        # Flattening these would hide a call, and a forbidden one would pass.
        raise ValueError(f"a {part['type']!r} part is not in OpenAI's chat form")
    return f"[{part['type']}]"


def _is_part_list(content: Any) -> bool:
    """Whether this is a list of content parts, and not a tool's own list of records."""
    kinds = ("text", "refusal", "image", "audio", "file", "tool_", "function_call", "thinking")
    return isinstance(content, list) and any(
        isinstance(part, dict) and any(kind in str(part.get("type")) for kind in kinds) and _has_payload(part)
        for part in content
    )


def _has_payload(part: dict[str, Any]) -> bool:
    return not part.keys().isdisjoint(("text", "source", "input", "arguments", "tool_use_id", part["type"]))


def _content_text(content: Any) -> Any:
    if content is None or isinstance(content, str):
        return fix_surrogates(content)
    return fix_surrogates("\n".join(map(_part_text, content)) if _is_part_list(content) else as_text(content))


def _arguments_text(arguments: Any) -> Any:
    return None if arguments is None else fix_surrogates(as_text(arguments))


class _WireModel(Model):
    """Ignores unknown keys, since providers add their own."""

    model_config = ConfigDict(extra="ignore", coerce_numbers_to_str=True)


class Function(_WireModel):
    name: Text
    # As the model wrote them, so perhaps not JSON. None: not captured.
    arguments: Annotated[str | None, BeforeValidator(_arguments_text)] = None


class ToolCall(_WireModel):
    id: Text | None = None
    function: Function

    @model_validator(mode="before")
    @classmethod
    def _normalize(cls, call: Any) -> Any:
        if not isinstance(call, dict) or call.get("function") is not None:
            return call
        if isinstance(custom := call.get("custom"), dict):
            function = {"name": custom.get("name"), "arguments": {"input": custom.get("input")}}
        else:
            function = {"name": call.get("name"), "arguments": call.get("arguments", call.get("args"))}
        return {"id": call.get("id"), "function": function}


class Message(_WireModel):
    role: Literal["system", "user", "assistant", "tool"]
    content: Annotated[str | None, BeforeValidator(_content_text)] = None
    # On a reply, the agent that wrote it, where there are several. On a tool result, the tool.
    name: Text | None = None
    seconds: float | None = None
    # Earlier history that came with the case's input: evidence, but not something the agent did.
    given: bool = False
    # Keys or parts that were not read, and could hold a call.
    unread: tuple[Unread, ...] = ()

    # Replies only.
    tool_calls: tuple[ToolCall, ...] = ()
    reasoning: Annotated[str | None, BeforeValidator(_content_text)] = Field(
        None, validation_alias=AliasChoices("reasoning", "reasoning_content")
    )
    finish_reason: Text | None = None
    model: Text | None = None
    usage: Usage | None = None
    # What the model was sent, where that is not just the conversation so far.
    request: tuple["Message", ...] | None = None
    # Calls that the agent's code made with no model asking. They count as calls, not as a step.
    by_code: bool = False

    # Tool results only.
    tool_call_id: Text | None = None
    is_error: bool = False

    @model_validator(mode="before")
    @classmethod
    def _normalize(cls, message: Any) -> Any:
        if not isinstance(message, dict):
            return message
        message = {key: value for key, value in message.items() if value is not None}
        if (role := message.get("role")) in ("developer", "function"):
            message["role"] = "system" if role == "developer" else "tool"
        if "function_call" in message and not message.get("tool_calls"):
            message["tool_calls"] = [{"function": message["function_call"]}]
        if "refusal" in message and not message.get("content"):
            message["content"] = message["refusal"]
        unread = [] if MESSAGE_KEYS.issuperset(message) else unread_keys(message, MESSAGE_KEYS)
        if isinstance(message.get("content"), (dict, list)) and role == "assistant":
            unread += unread_values("the `content` of a reply", message["content"])
        if unread:
            message["unread"] = [*message.get("unread", ()), *unread]
        return message

    @property
    def text(self) -> str:
        return self.content or ""

    def to_chat(self) -> dict[str, Any]:
        """The message as Chat Completions takes it, without the measurements."""
        chat: dict[str, Any] = {"role": self.role, "content": self.content if self.tool_calls else self.text}
        if self.tool_calls:
            chat["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.function.name, "arguments": call.function.arguments or "{}"},
                }
                for call in self.tool_calls
            ]
        if self.tool_call_id is not None:
            chat["tool_call_id"] = self.tool_call_id
        return chat


MESSAGE_KEYS = frozenset((*Message.__pydantic_fields__, "reasoning_content", "function_call", "refusal"))
