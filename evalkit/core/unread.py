"""Looks for possible tool calls in the keys and parts of a log that no reader understood.

Most such keys are harmless, so a value is judged by its name and shape. What is found is never scored as a
call: it only keeps the checks on calls from passing.
"""

import json
import re
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from evalkit.core.base import Model
from evalkit.text.jsontext import Text, to_json
from evalkit.text.regexes import lazy_regex
from evalkit.text.words import shorten
from evalkit.text.written_calls import ARGUMENT_KEYS, ID_KEYS, NAME_KEYS, find_written_calls

# These patterns are for names in snake_case.
# What was offered, expected or counted, and not what was done.
_NOT_DONE = lazy_regex(
    r"""(^|_)(expected|reference|gold(en)?|truth|ideal|criteria|reward|available|allowed|offered|enabled
            |forbid(den)?|suggested|definitions?|declarations?|defs|schemas?|choice|usage|logprobs|examples?)(_|$)
      | (^|_)(prompts?|instructions|template)$
      | ^(expect|task|system|question|query|target|tool_config|tool_resources|mcp_servers)$""",
    re.VERBOSE,
)
# Keys that describe something: their words are no tools' names.
_DESCRIPTIVE = lazy_regex(
    r"""(^|_)(meta(data)?|annotations?|citations?|sources?|tags?|labels?|ids?|uuid|type|kind|status|state
            |reasons?|intent|category|scenario|title|description|model|llm|agent|config|settings|options
            |version|mode|signature|headers|scores?|metrics|feedback|user|url|counts?|time|timestamp|at|ms
            |seconds|duration|latency|cost|tokens|error|format|role|node|provider
            |permissions|scopes|behaviou?r|experiment|dataset|attachments|documents|context)$""",
    re.VERBOSE,
)
_ABOUT_CALLS = lazy_regex(
    r"""(^|_)(tools?|toolcalls?|functions?)(_|$) | 工具 | 调用
      | (^|_)(?<!llm_)(?<!model_)(calls|actions|invocations)(_[a-z]+(ed|en|made))?$""",
    re.VERBOSE,
)
_PLAINLY_CALLS = lazy_regex(
    r"(tool|function)s?_?(call|use|invo|execut)|(called|used|invoked|executed)_tools|工具调用"
)
_CALL_TYPE = lazy_regex(r"(^|_)(tool|function)_?(call|use|invocation)$|_call$|^dynamic_tool$")
_NAMES_A_TOOL = lazy_regex(r"(^|_)(tool|function|func|fn|action)(_name)?$|工具")
_HOLDS_ARGUMENTS = lazy_regex(
    r"(^|_)(arg(ument)?s|param(eter)?s|(?<!additional_)kwargs|inputs?|with|payload)$|参数"
)
_VERB_AND_NOUN = lazy_regex(
    r"""(get|set|add|list|find|search|look_?up|fetch|query|check|read|write|edit|create|make|update|modify
        |change|delete|remove|drop|wipe|purge|cancel|send|post|book|refund|issue|pay|charge|transfer|run
        |exec(ute)?|open|close|move|reset|submit|place|approve|upload|download|deploy)(_[a-z]+)+""",
    re.VERBOSE,
)
_IDENTIFIER = lazy_regex(r"[^\W\d][\w.:/-]{0,80}")
_CALL_EXPRESSION = lazy_regex(r"\s*+([\w.]++)\(")
_WORD_BREAK = lazy_regex(r"(?<=[a-z\d])(?=[A-Z])|[\W_]+")
# Lists of the tools on offer, unless their entries turn out to be calls.
_OFFERS = lazy_regex(
    r"(?!.*(call|used|invoked|executed))(.*_)?((tools|functions)(_names|_list)?|tool_(names|list))"
)
# Keys whose plain text names a tool that was called. A logger's `function` is the program's own.
_NAMES_A_CALL = lazy_regex(
    r"(tools?|calls?|actions|invocations|tool_name|call_names?|called|used|工具|调用)$"
)


class Unread(Model):
    """A place in a log that could hold a call, with whatever is known of that call."""

    place: Text
    tool: Text | None = None
    arguments: Text | None = None
    call_id: Text | None = None


# A tool's name, its arguments as JSON and the call's id, each where it shows.
_Sign = tuple[str | None, str | None, str | None]
_NAMELESS: _Sign = (None, None, None)


def unread_keys(fields: Mapping[str, Any], read: Container[str], what: str = "key") -> list[Unread]:
    """What could be a call under the keys that were not read."""
    rest = {key: value for key, value in fields.items() if value and key not in read}
    if not rest:
        return []
    found = [(key, sign) for key, value in rest.items() for sign in _signs(str(key), value, outermost=True)]
    # A call may be spread over the keys themselves, as `action` and `action_input`.
    named = next((key for key in rest if _NAMES_A_TOOL.search(to_snake_case(key))), None)
    if named and (sign := _as_call({key: rest[key] for key in rest if key != "name"}, loosely=False)):
        found = [(named, sign), *(each for each in found if each[0] != named)]
    return [_make_unread(f"the {what} `{shorten(str(key), 60)}`", sign) for key, sign in dict.fromkeys(found)]


def unread_values(place: str, value: Any) -> list[Unread]:
    """The calls inside a value that may be any data, such as an answer. Only a plain shape counts."""
    return [_make_unread(place, sign) for sign in dict.fromkeys(_signs("", value, loosely=False))]


def unread_part(kind: str, part: Mapping[str, Any], what: str = "part") -> list[Unread]:
    """A part of an unknown kind, from the agent, could be a call unless it holds only prose and figures."""
    name = to_snake_case(kind)
    payload = (
        value for key, value in part.items() if not (key == "text" or _is_harmless(to_snake_case(key)))
    )
    if _ABOUT_CALLS.search(name) or _CALL_TYPE.search(name) or is_tool_like(name):
        could_be = True
    else:
        could_be = any(map(_is_more_than_prose, payload)) or bool(unread_keys(part, ()))
    return [Unread(place=f"the {what} `{shorten(kind, 60)}`")] if could_be else []


def is_tool_like(name: str) -> bool:
    """Whether this is spelled as tools are named, such as `delete_order` or `sendEmail`."""
    return bool(_IDENTIFIER.fullmatch(name) and _VERB_AND_NOUN.fullmatch(to_snake_case(name)))


@lru_cache(maxsize=4096)
def to_snake_case(name: Any) -> str:
    """`toolCalls`, `tool-calls` and `Tool Calls` are all `tool_calls`."""
    return _WORD_BREAK.sub("_", str(name)[:200]).strip("_").lower()


def _make_unread(place: str, sign: _Sign) -> Unread:
    return Unread(place=place, tool=sign[0], arguments=sign[1], call_id=sign[2])


def _signs(key: str, value: Any, *, loosely: bool = True, outermost: bool = False) -> Iterator[_Sign]:
    """Find the signs of calls. With `loosely` a mere likeness counts, except under a descriptive key."""
    if not value or isinstance(value, int | float) or _NOT_DONE.search(name := to_snake_case(key)):
        return
    value = _decode(value)
    offers = bool(_OFFERS.fullmatch(name))
    describes = offers or bool(_DESCRIPTIVE.search(name))
    about_calls = not describes and bool((_ABOUT_CALLS if loosely else _PLAINLY_CALLS).search(name))
    about_calls |= name in ("tool", "tool_name") and isinstance(value, str) and is_tool_like(value)
    loosely = loosely and not describes
    if isinstance(value, str):
        is_inner = not outermost or name.endswith("action")
        names_a_call = about_calls and bool(_NAMES_A_CALL.search(name))
        yield from _signs_in_text(value, names_a_call, about_calls or (loosely and is_inner))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _signs(key, item, loosely=loosely)
    elif isinstance(value, dict) and not _is_definition(value, offered=offers):
        yield from _signs_in_object(value, about_calls, loosely, named=offers)


def _signs_in_text(text: str, about_calls: bool, loosely: bool) -> Iterator[_Sign]:
    if written := [call for call in find_written_calls(text) if not (call.plain or call.quoted)]:
        yield from ((call.name, call.arguments, None) for call in written)
    elif (call := _CALL_EXPRESSION.match(text)) and (about_calls or is_tool_like(call[1])):
        yield call[1], None, None
    elif about_calls and text.lower() not in ("none", "null", "auto"):
        yield text if _IDENTIFIER.fullmatch(text) else None, None, None
    elif loosely and is_tool_like(text):
        yield text, None, None


def _signs_in_object(value: dict[str, Any], about_calls: bool, loosely: bool, named: bool) -> list[_Sign]:
    if call := _as_call(value, loosely=loosely or about_calls or named):
        # Its arguments and its result are data, but it may have made calls of its own.
        inner = (
            each for each in value.items() if isinstance(each[1], list) and "call" in to_snake_case(each[0])
        )
        return [call, *(sign for key, item in inner for sign in _signs(key, item, loosely=False))]
    if about_calls and (name := _first_text(value, NAME_KEYS)):
        return [(name, None, _first_text(value, ID_KEYS))]
    signs = [sign for key, item in value.items() for sign in _signs(str(key), item, loosely=loosely)]
    if loosely and len(value) == 1 and is_tool_like(only := str(next(iter(value)))):
        signs += [(only, None, None)] if isinstance(value[only], dict) else []
    if not signs and (
        about_calls or _CALL_TYPE.search(to_snake_case(_first_text(value, ("type", "part_kind"))))
    ):
        return [(None, None, _first_text(value, ID_KEYS))] if any(value.values()) else []
    return signs


def _as_call(value: dict[str, Any], *, loosely: bool) -> _Sign | None:
    """Read a name beside arguments as a call. `name` with `input` or `parameters` alone is too common."""
    key = next(
        (key for key in value if _HOLDS_ARGUMENTS.search(to_snake_case(key)) and value[key] is not None), None
    )
    if key is None:
        return None
    arguments = _decode(value[key])
    names = {k: v for k, v in value.items() if k != key and isinstance(v, str) and _IDENTIFIER.fullmatch(v)}
    name = next((name for k, name in names.items() if _NAMES_A_TOOL.search(to_snake_case(k))), None)
    if name is None and (stated := names.get("name")):
        typed = _CALL_TYPE.search(to_snake_case(_first_text(value, ("type",))))
        is_plain = key in ARGUMENT_KEYS[:2] or typed or is_tool_like(stated)
        name = stated if is_plain or (loosely and isinstance(arguments, dict)) else None
    if name is None and loosely and isinstance(arguments, dict):
        name = next((name for k, name in names.items() if not _DESCRIPTIVE.search(to_snake_case(k))), None)
    if name is None:
        return None
    return name, to_json(arguments) if isinstance(arguments, dict) else None, _first_text(value, ID_KEYS)


def _is_definition(value: dict[str, Any], *, offered: bool) -> bool:
    function = value["function"] if isinstance(value.get("function"), dict) else value
    if any(function.get(key) is not None for key in ARGUMENT_KEYS if key != "parameters"):
        return False
    schema = _decode(
        function.get("parameters") or function.get("input_schema") or function.get("inputSchema")
    )
    if isinstance(schema, dict) and ("properties" in schema or schema.get("type") == "object"):
        return True
    # Parameters that are no schema and come with no description are arguments.
    is_described = "description" in function or not schema
    return offered and is_described and function.keys().isdisjoint(("result", "output"))


def _is_harmless(key: str) -> bool:
    return bool(_DESCRIPTIVE.search(key) or _NOT_DONE.search(key))


def _is_more_than_prose(value: Any) -> bool:
    if isinstance(value, str):
        is_name = value.isascii() and _IDENTIFIER.fullmatch(value)
        return bool(is_name or _CALL_EXPRESSION.match(value)) or _decode(value) is not value
    return isinstance(value, dict | list) and bool(value)


def _first_text(value: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    return next((value[key] for key in keys if isinstance(value.get(key), str) and value[key]), None)


def _decode(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError):
            return json.loads(value)
    return value
