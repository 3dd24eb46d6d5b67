"""Reads tool calls, their results and tool definitions, however a provider or framework spells them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from evalkit.core.message import Message, ToolCall
from evalkit.core.steps import is_same_call
from evalkit.core.unread import Unread, to_snake_case, unread_keys
from evalkit.text.jsontext import as_text
from evalkit.text.written_calls import ARGUMENT_KEYS, ID_KEYS, NAME_KEYS
from evalkit.traces.shapes import decode_json, dig, first, object_list

# The keys, in snake_case, under which a message or a log lists the calls that were made.
_CALL_LIST = re.compile(
    r"""(invalid_)?(tool|function)_?(call|invocation|use|execution)s
      | (tool|function)_?(call|invocation|use) | intermediate_steps
      | (tools|functions)_(called|used|invoked|executed)
      | (called|used|invoked|executed)_(tools|functions)""",
    re.VERBOSE,
)
# And not a call's id.
_TOOL_NAME = re.compile(r"(?!(call|toolu|tooluse|fc)[_-]\w*\d)[^\W\d][\w.-]*")
_ENVELOPES = (
    "function",
    "toolInvocation",
    "tool_invocation",
    "toolCall",
    "tool_call",
    "functionCall",
    "toolUse",
)
_OUTCOMES = ("output", "outputs", "results", "result", "observation", "response", "tool_output")
_ERRORS = ("errorText", "error_text", "error")
_BOOKKEEPING = ("type", "id", "call_id", "status", "error")
# What a call may hold beside its name: any data at all.
CALL_KEYS = frozenset((*NAME_KEYS, *ARGUMENT_KEYS, *ID_KEYS, *_ENVELOPES, *_OUTCOMES, "custom", "content"))

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema")
# The provider's own tools are offered as `web_search_preview_2025_03_11` and called as `web_search`.
_TOOL_VERSION = re.compile(r"(_use)?(_preview)?(_\d+)*$")


@dataclass(frozen=True, slots=True)
class ParsedCall:
    """A call, and its result where the same entry holds that."""

    call: ToolCall
    result: Message | None = None


@dataclass(slots=True)
class CallList:
    """The calls that the keys of a message or a log list."""

    calls: list[ParsedCall] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)


def read_call_lists(fields: Mapping[str, Any]) -> CallList:
    """Read the calls under keys such as `tool_calls`. One that stands under several keys is read once."""
    listed = CallList()
    for key in sorted(filter(lists_calls, fields), key=lambda key: key != "tool_calls"):
        value = decode_json(fields[key])
        if not value or isinstance(value, int | float) or value in ("auto", "none", "required"):
            continue
        listed.keys.append(key)
        entries = value if isinstance(value, list | tuple) else [value]
        read = [read_call(entry) for entry in entries]
        listed.calls = merge_calls(listed.calls, [parsed for parsed in read if parsed])
        if not all(read):
            listed.unread.append(Unread(place=f"the key `{key}`"))
        for entry in entries:
            listed.unread += (
                unread_keys(entry, CALL_KEYS | {"log", "message_log"}) if _is_object(entry) else []
            )
    return listed


def read_call(entry: Any) -> ParsedCall | None:
    """Read one call. None unless the entry names a tool."""
    if isinstance(entry, str):
        return ParsedCall(_tool_call(None, entry, None)) if _TOOL_NAME.fullmatch(entry) else None
    if isinstance(entry, list | tuple) and len(entry) == 2 and _is_object(entry[0]):
        entry = _unwrap(entry[0]) | {"result": entry[1]}  # LangChain's action and observation
    if not isinstance(entry, dict):
        return None
    fields = _unwrap(entry)
    name = next((fields[key] for key in NAME_KEYS if isinstance(fields.get(key), str)), None)
    if name is None:
        return None
    key = next((key for key in ARGUMENT_KEYS if fields.get(key) is not None), None)
    arguments = fields.get(key or "")
    if key in ("tool_input", "toolInput", "action_input") and not _is_object(decode_json(arguments)):
        arguments = None  # a tool's only argument, without its name
    call = _tool_call(first(fields, *ID_KEYS), name, arguments)
    return ParsedCall(call, _own_result(fields, call))


def read_builtin_call(item: dict[str, Any]) -> ToolCall:
    """Read a `…_call` item of the Responses API, which mostly names its tool by its type."""
    kind, id = item["type"], first(item, "call_id", "id")
    if kind == "mcp_call":
        return _tool_call(id, item.get("name"), item.get("arguments"))
    if kind == "custom_tool_call":
        return _tool_call(id, item.get("name"), {"input": item.get("input")})
    if isinstance(name := first(item, *NAME_KEYS), str):
        return _tool_call(id, name, first(item, *ARGUMENT_KEYS))
    stated = {key: value for key, value in item.items() if key not in _BOOKKEEPING + _OUTCOMES}
    action = item.get("action")
    return _tool_call(id, kind.removesuffix("_call"), action if action and _is_object(action) else stated)


def read_result(part: dict[str, Any]) -> Message:
    """Read a part or an item that holds what a tool returned."""
    error = first(part, *_ERRORS) or None
    value = error or first(part, "content", *_OUTCOMES)
    kind = to_snake_case(part.get("type"))
    failed = bool(error or first(part, "is_error", "isError")) or part.get("status") in ("error", "failed")
    failed |= part.get("outcome") in ("failed", "denied")
    if kind == "tool_result" and _is_object(value) and {"type", "value"} <= value.keys():  # Vercel
        value, failed = value["value"], failed or str(value["type"]).startswith("error")
    elif kind == "image_generation_call" and not error:
        value = "[image]"
    return Message(
        role="tool",
        tool_call_id=first(part, *ID_KEYS),
        name=first(part, *NAME_KEYS[:3]),
        content=None if value is None else result_text(value),
        is_error=failed or str(dig(value, "type")).endswith("_tool_result_error"),
    )


def result_text(value: Any) -> str:
    """A tool's result, without the wrapping of text parts."""
    if isinstance(value, str):
        return value
    if are_plain_parts(value):
        return "\n".join(as_text(first(part, "text", "json", "content", "value")) for part in value)
    return Message(role="tool", content=value).text


def are_plain_parts(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(map(_is_plain, value))


def merge_calls(known: Sequence[ParsedCall], others: Sequence[ParsedCall]) -> list[ParsedCall]:
    """Join two lists of calls. A call that is in both stands once, with the details of both."""
    merged = list(known)
    for other, index in zip(others, pair_calls([parsed.call for parsed in known], others), strict=True):
        if index is None:
            merged.append(other)
            continue
        call, result = merged[index].call, merged[index].result or other.result
        if call.function.arguments is None or (
            call.function.arguments == "{}" and other.call.function.arguments
        ):
            call = call.model_copy(update={"function": other.call.function})
        merged[index] = ParsedCall(call, result and result.model_copy(update={"tool_call_id": call.id}))
    return merged


def pair_calls(known: Sequence[ToolCall], others: Sequence[ParsedCall]) -> Iterator[int | None]:
    """For each of the others, the index of the known call that it repeats. No index comes twice."""
    free: dict[str, dict[int, ToolCall]] = defaultdict(dict)
    for index, call in enumerate(known):
        free[call.function.name][index] = call
    for other in others:
        named = free[other.call.function.name]
        same = next((index for index, call in named.items() if is_same_call(call, other.call)), None)
        if same is not None:
            del named[same]
        yield same


def lists_calls(key: str) -> bool:
    return bool(_CALL_LIST.fullmatch(to_snake_case(key)))


def _is_object(value: Any) -> bool:
    return isinstance(value, dict)


def _is_plain(part: Any) -> bool:
    return isinstance(part, dict) and (
        part.keys() in ({"text"}, {"json"})
        or (part.keys() in ({"type", "content"}, {"type", "value"}) and part["type"] == "text")
    )


def _unwrap(entry: dict[str, Any]) -> dict[str, Any]:
    if "lc" in entry and _is_object(entry.get("kwargs")):
        return dict(entry["kwargs"])
    if _is_object(entry.get("action")) and "observation" in entry:  # LangChain.js
        return _unwrap(entry["action"]) | {"result": entry["observation"]}
    if isinstance(custom := entry.get("custom"), dict):
        return entry | {"name": custom.get("name"), "arguments": {"input": custom.get("input")}}
    inner: dict[str, Any] = next((entry[key] for key in _ENVELOPES if _is_object(entry.get(key))), {})
    return entry | {key: value for key, value in inner.items() if value is not None}


def _tool_call(id: Any, name: Any, arguments: Any) -> ToolCall:
    return ToolCall.model_validate({"id": id, "function": {"name": name, "arguments": arguments}})


def _own_result(fields: dict[str, Any], call: ToolCall) -> Message | None:
    state = fields.get("state")
    if state == "output-denied":
        fields = {"error": "The call was denied."}
    elif fields.get("type") == "invalid_tool_call":
        return None  # its `error` is the parser's, and nothing ran
    elif first(fields, *_OUTCOMES, *_ERRORS) is None and state not in ("result", "output-available"):
        return None
    return read_result(fields).model_copy(update={"tool_call_id": call.id, "name": call.function.name})


def read_tools(definitions: Any) -> tuple[dict[str, Any], ...]:
    return tuple(
        {"type": "function", "function": function}
        for function in _functions(object_list(definitions, "tool definitions"))
    )


def _functions(definitions: Iterable[dict[str, Any]]) -> Iterable[dict[str, Any]]:
    for tool in definitions:
        if group := first(tool, "function_declarations", "functionDeclarations", "tools"):
            yield from _functions(object_list(group, "tool definitions"))
            continue
        spec = first(tool, "function", "custom", "toolSpec") or tool
        name = spec.get("name") or _TOOL_VERSION.sub("", tool.get("type") or next(iter(tool), ""), count=1)
        if not isinstance(name, str) or not name or (name == "function" and "name" not in spec):
            raise ValueError("a tool definition needs a `name`")
        schema = decode_json(first(spec, *_SCHEMA_KEYS))
        schema = _json_schema(dig(schema, "json") or schema)
        described = {
            "description": spec.get("description"),
            "parameters": schema,
            "strict": spec.get("strict"),
        }
        yield {"name": name} | {key: value for key, value in described.items() if value is not None}


def _json_schema(schema: Any) -> Any:
    """Gemini writes types in capitals, which JSON Schema does not allow."""
    if not (isinstance(schema, dict) and isinstance(kind := schema.get("type"), str) and kind.isupper()):
        return schema
    lowered = schema | {"type": [kind.lower(), "null"] if schema.get("nullable") else kind.lower()}
    if "properties" in schema:
        lowered["properties"] = {name: _json_schema(inner) for name, inner in schema["properties"].items()}
    if "items" in schema:
        lowered["items"] = _json_schema(schema["items"])
    return lowered
