"""Finds what could be a tool call in spans, beyond the replies and tool spans that were read."""

import re
from collections.abc import Container, Iterator, Sequence
from typing import Any

from evalkit.core.unread import Unread, to_snake_case, unread_keys, unread_values
from evalkit.text.words import shorten
from evalkit.traces.spans.span import AGENT, MODEL, REPEAT, TOOL
from evalkit.traces.spans.tree import SpanNode

# Attributes that the conventions read, and those about what a span was given.
_ALREADY_READ = re.compile(
    r"""(gen_ai\.(operation|usage|output\.messages|completion|tool\.definitions|system_instructions)
        |llm\.(output_messages|tools|invocation_parameters)|ai\.(response|result)\.(toolCalls|text|object)
        |output\.value|retrieval|events|logfire|smolagents|code|exception|http|db|aws|otel|traceloop\.association)(\.|$)
      | .*(input|Inputs|prompt|request)""",
    re.VERBOSE,
)
_NAMESPACES = re.compile(
    r"gen_ai|llm|ai|output|tool|tool_call|openinference|langfuse|traceloop|mlflow|gcp|rpc|service"
)
# What a model or a chain gave back, which may be any data.
_HOLDS_DATA = re.compile(r"(outputs?|response(_data)?|result|messages|metadata(\..*)?)$", re.IGNORECASE)
# What a tool's span says of its own call, and what the tool returned.
_OF_THE_TOOL = re.compile(r"tool|output|result|entity", re.IGNORECASE)
_TOOL_SPAN_NAME = re.compile(r"^tool(_|$)|_tool$|(tools?|function)_call(_|$)|工具")
_NOT_A_CALL = re.compile(
    r"(^|_)(list|load|select|initialize|connect|register|parser?|definitions?|agent|route|router|condition|choice)(_|$)"
)
_READ_EVENTS = re.compile(r"gen_ai\.(choice|\w+\.message|content\.|client\.inference)|exception$")


def find_unread(nodes: Sequence[SpanNode], offered: Container[str]) -> Iterator[Unread]:
    """Most of these repeat a call that was read, and `resolve_calls` drops those."""
    around_tools = {outer for node in nodes if _is_tool(node) for outer in node.ancestors()}
    exported = {node.span.id for node in nodes}
    for node in nodes:
        place = f"the span `{shorten(node.span.name, 60)}`"
        if not exported.issuperset(node.span.child_ids) and not (_is_tool(node) or node.nearest(TOOL)):
            yield Unread(place=f"a span inside {place} that is missing from the export")
        # A tool's own work, and the spans that only lead to a tool's, are that tool's call.
        is_of_a_tool = _is_tool(node) or node in around_tools or node.nearest(TOOL)
        for each in _in_attributes(node):
            if each.tool or not is_of_a_tool:
                yield each.model_copy(update={"place": f"{each.place} of {place}"})
        if not _is_tool(node):
            yield from _in_replies(node, place)
        if node.info.kind not in (MODEL, AGENT, REPEAT) and not is_of_a_tool:
            yield from _in_name(node, place, offered)


def _is_tool(node: SpanNode) -> bool:
    return node.info.kind == TOOL or (node.info.kind == REPEAT and bool(node.info.tool))


def _in_replies(node: SpanNode, place: str) -> Iterator[Unread]:
    for reply in node.info.replies or ():
        yield from reply.unread
        for call in reply.tool_calls:
            yield Unread(place=place, tool=call.function.name, arguments=call.function.arguments)
    if node.info.kind != MODEL or not any(reply.tool_calls for reply in node.info.replies or ()):
        output = node.info.output
        # Calls in plain text are read from the replies that hold them.
        if not isinstance(output, str) or output.startswith(("{", "[")):
            yield from unread_values(f"the output of {place}", output)


def _in_attributes(node: SpanNode) -> Iterator[Unread]:
    span, is_tool = node.span, _is_tool(node)
    yield from _in_fields(span.attributes, "attribute", is_tool)
    yield from _in_fields(span.other_keys, "key", is_tool)
    for event in () if is_tool else span.events:
        if not _READ_EVENTS.match(event.name):
            place = f"the event `{shorten(event.name, 60)}`"
            found = [*_in_fields(event.attributes, "key", False), *unread_values(place, event.body)]
            if _says_tool(event.name) and not any(each.tool for each in found):
                found.append(Unread(place=place, tool=event.attributes.get("name")))
            yield from (each.model_copy(update={"place": place}) for each in found)


def _in_fields(fields: dict[str, Any], what: str, is_tool: bool) -> Iterator[Unread]:
    # `x.tool` and `x.args` belong together.
    groups: dict[str, dict[str, Any]] = {}
    for key, value in _each_once(fields):
        if not value or _ALREADY_READ.match(key) or (is_tool and _OF_THE_TOOL.search(key)):
            continue
        if _HOLDS_DATA.search(key):
            yield from unread_values(f"the {what} `{shorten(key, 60)}`", value)
        else:
            groups.setdefault(key.rpartition(".")[0], {})[key] = value
    for group in groups.values():
        yield from unread_keys(group, (), what)


def _each_once(fields: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield nested attributes once: by their dotted names if they are a convention's, and else whole."""
    parents = {key.rpartition(".")[0] for key in fields}
    for key, value in fields.items():
        root = key.partition(".")[0]
        goes_whole = isinstance(fields.get(root), dict) and not _NAMESPACES.fullmatch(root)
        if key == root if goes_whole else key not in parents:
            yield key, value


def _in_name(node: SpanNode, place: str, offered: Container[str]) -> Iterator[Unread]:
    """A span that no convention calls a tool's may be named as one."""
    name = node.span.name
    last_word = re.split(r"[\s.:/]+", name)[-1]
    if last_word in offered or _says_tool(name) or _says_tool(node.info.kind or ""):
        yield Unread(place=place, tool=last_word)


def _says_tool(label: str) -> bool:
    return bool(_TOOL_SPAN_NAME.search(to_snake_case(label))) and not _NOT_A_CALL.search(to_snake_case(label))
