"""Arranges the spans of one trace as a tree, with one node for each model call and each tool call."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from evalkit.core.message import Message, Usage
from evalkit.traces.shapes import ShapeError, catch_shape_errors, decode_json
from evalkit.traces.spans.conventions import read_info
from evalkit.traces.spans.span import AGENT, CHAIN, MODEL, REPEAT, TOOL, Span, SpanInfo

MAX_DEPTH = 400

# The clocks of two instrumentations may differ by this many nanoseconds.
_SLACK = 10**7
# A span is held against this many of those that began before it and still run.
_MOST_AT_ONCE = 64


@dataclass(eq=False, slots=True)
class SpanNode:
    span: Span
    info: SpanInfo
    parent: "SpanNode | None" = None
    children: list["SpanNode"] = field(default_factory=list)

    def ancestors(self) -> Iterator["SpanNode"]:
        node = self.parent
        while node is not None:
            yield node
            node = node.parent

    def nearest(self, *kinds: str) -> "SpanNode | None":
        return next((node for node in self.ancestors() if node.info.kind in kinds), None)

    def covers(self, other: "SpanNode", slack: int = 0) -> bool:
        return self.span.start <= other.span.start and other.span.end <= self.span.end + slack

    @property
    def seconds(self) -> float | None:
        return (self.span.end - self.span.start) / 1e9 or None

    @property
    def failed(self) -> bool:
        """A model call that gave no reply."""
        return self.info.error is not None and not self.info.replies

    def usage_parts(self) -> list[Usage | None]:
        """Each model call's usage. A parent's total stands in only where its children's is incomplete."""
        info = self.info
        parts = [part for child in self.children for part in child.usage_parts()]
        if info.kind == MODEL:
            return parts if self.failed and info.usage is None else [info.usage, *parts]
        if info.kind in (AGENT, CHAIN) and info.usage and not (parts and all(parts)):
            return [info.usage]
        return parts


def build_tree(spans: Sequence[Span]) -> list[SpanNode]:
    """Link the spans, and return all the nodes in order of time."""
    by_id = {span.id: SpanNode(span, _read_info(span)) for span in spans}
    nodes = sorted(by_id.values(), key=lambda node: (node.span.start, node.span.end))
    for node in nodes:
        parent = by_id.get(node.span.parent_id)
        if parent and parent is not node and (not node.children or node not in parent.ancestors()):
            _attach(node, parent)
    _attach_orphans(nodes)
    _refuse_if_too_deep(nodes)
    _merge_repeats(nodes)
    return nodes


def _refuse_if_too_deep(nodes: Sequence[SpanNode]) -> None:
    level = [node for node in nodes if node.parent is None]
    for _ in range(MAX_DEPTH):
        if not (level := [child for node in level for child in node.children]):
            return
    raise ValueError(f"spans are nested deeper than the limit of {MAX_DEPTH} levels")


def _read_info(span: Span) -> SpanInfo:
    try:
        with catch_shape_errors():
            return read_info(span)
    except ShapeError as error:
        raise ValueError(f"span {span.id} ({span.name}): {error}") from error


def _attach(node: SpanNode, parent: SpanNode) -> None:
    node.parent = parent
    parent.children.append(node)


def _attach_orphans(nodes: Sequence[SpanNode]) -> None:
    """Where the links were lost, a span belongs to the agent or chain within whose time it ran."""
    around: list[SpanNode] = []
    orphans = (node for node in nodes if node.parent is None)
    for orphan in sorted(orphans, key=lambda node: (node.span.start, -node.span.end)):
        while around and not around[-1].covers(orphan):
            around.pop()
        if around:
            _attach(orphan, around[-1])
        if orphan.info.kind in (AGENT, CHAIN):
            around.append(orphan)


def _merge_repeats(nodes: Sequence[SpanNode]) -> None:
    """Merge spans that report one call twice: a wrapper and its client, or two instrumentations."""
    _merge_nested_tools([node for node in nodes if node.info.kind == TOOL])
    for kind in (MODEL, TOOL):
        _merge_side_by_side([node for node in nodes if node.info.kind == kind])
    _merge_nested_models([node for node in nodes if node.info.kind == MODEL])
    _drop_unlinked_wrappers([node for node in nodes if node.info.kind == MODEL])


def _merge_nested_tools(tools: Sequence[SpanNode]) -> None:
    for outer, inner in _nested(tools, within=(MODEL, TOOL, AGENT)):
        if len(inner) == 1 and _is_same_tool_call(outer.info, inner[0].info):
            _merge(outer, inner[0])


def _merge_nested_models(models: Sequence[SpanNode]) -> None:
    """A model that is called inside a tool is a call of its own."""
    for outer, inner in _nested(models, within=(MODEL, TOOL)):
        calls = [node for node in inner if node.info.kind == MODEL]
        if calls and all(_are_different_calls(outer.info, call.info) for call in calls):
            continue
        if len(inner) == len(calls) == 1:
            # The inner one is nearer to the wire.
            outer.info, calls[0].info = calls[0].info, outer.info
            _merge(outer, calls[0])
            continue
        outer.info.kind = CHAIN  # it wraps a loop, or retries
        if len(answered := [call for call in calls if not call.failed]) == 1 and len(calls) == len(inner):
            _complete(answered[0].info, outer.info)


def _nested(nodes: Sequence[SpanNode], within: Sequence[str]) -> list[tuple[SpanNode, list[SpanNode]]]:
    """Each node that has others of its kind inside it, with those. The deepest come first."""
    inside: dict[SpanNode, list[SpanNode]] = {}
    for node in nodes:
        if (outer := node.nearest(*within)) and outer.info.kind == node.info.kind:
            inside.setdefault(outer, []).append(node)
    return sorted(inside.items(), key=lambda entry: -sum(1 for _ in entry[0].ancestors()))


def _drop_unlinked_wrappers(models: Sequence[SpanNode]) -> None:
    """Where links were lost, a wrapper is a span whose tokens are the sum of the calls within its time."""
    inside: dict[SpanNode, list[SpanNode]] = {}
    for outer, node in _overlapping(models):
        if outer.covers(node):
            inside.setdefault(outer, []).append(node)
    for outer, inner in inside.items():
        if len(inner) > 1 and _is_total(outer, inner):
            outer.info.kind, outer.info.usage = CHAIN, None


def _is_total(outer: SpanNode, inner: Sequence[SpanNode]) -> bool:
    counts = [_tokens(node.info) or (0, 0) for node in inner]
    return _tokens(outer.info) == tuple(map(sum, zip(*counts, strict=True)))


def _merge_side_by_side(nodes: Sequence[SpanNode]) -> None:
    """Two instrumentations that do not share a context each report the call."""
    # The names of the spans that each branch stands for. One instrumentation reports a call once.
    names = {node: {node.span.name} for node in nodes}
    for one, other in _overlapping(nodes):
        if REPEAT in (one.info.kind, other.info.kind) or one in other.ancestors() or other in one.ancestors():
            continue
        alike = one.covers(other, _SLACK) and other.span.name not in names[one]
        if _are_duplicates(one.info, other.info, alike):
            names[one].add(other.span.name)
            _merge(one, other)


def _overlapping(nodes: Sequence[SpanNode]) -> list[tuple[SpanNode, SpanNode]]:
    """The pairs that ran at the same time. The first of a pair began first, or else ended last."""
    pairs: list[tuple[SpanNode, SpanNode]] = []
    running: list[SpanNode] = []
    for node in sorted(nodes, key=lambda node: (node.span.start, -node.span.end)):
        running = [one for one in running if one.span.end > node.span.start or one.covers(node)]
        pairs += ((one, node) for one in running[-_MOST_AT_ONCE:])
        running.append(node)
    return pairs


def _are_duplicates(one: SpanInfo, other: SpanInfo, alike: bool) -> bool:
    """`alike`: the spans have the same times and different names. Without that, only an id tells."""
    if one.kind == TOOL:
        if one.call_id and other.call_id:
            return alike and one.call_id == other.call_id and one.tool == other.tool
        return alike and None not in (one.input, other.input) and _is_same_tool_call(one, other)
    tokens = _tokens(one), _tokens(other)
    if one.response_id and one.response_id == other.response_id:
        return alike or (all(tokens) and tokens[0] == tokens[1] and _question(one) == _question(other))
    if not alike or _are_different_calls(one, other) or _have_different_ids(one, other):
        return False
    return tokens[0] == tokens[1] if all(tokens) else bool(_said(one)) and _said(one) == _said(other)


def _have_different_ids(one: SpanInfo, other: SpanInfo) -> bool:
    """LangChain gives a reply an id of its own, which says nothing of the provider's."""
    ids = one.response_id, other.response_id
    return all(id and not id.startswith(("run-", "lc_run")) for id in ids) and ids[0] != ids[1]


def _is_same_tool_call(outer: SpanInfo, inner: SpanInfo) -> bool:
    if outer.call_id and inner.call_id:
        return outer.call_id == inner.call_id
    same_input = None in (outer.input, inner.input) or decode_json(outer.input) == decode_json(inner.input)
    return outer.tool == inner.tool and same_input


def _are_different_calls(one: SpanInfo, other: SpanInfo) -> bool:
    """A wrapper may reword the question or the reply. If both differ, as for a guardrail, it is none."""
    questions = _question(one), _question(other)
    asked_apart = all(questions) and questions[0] not in questions[1] and questions[1] not in questions[0]
    said_apart = bool(_said(one) and _said(other)) and _said(one) != _said(other)
    return asked_apart and said_apart and (_tokens(one) is None or _tokens(one) != _tokens(other))


def _tokens(info: SpanInfo) -> tuple[int, int] | None:
    return (info.usage.input_tokens, info.usage.output_tokens) if info.usage else None


def _question(info: SpanInfo) -> str:
    return next((message.text for message in reversed(info.prompt or ()) if message.role == "user"), "")


def _said(info: SpanInfo) -> list[str]:
    replies = info.replies or ()
    return [*(word for reply in replies for word in reply.text.split()), *_called(replies)]


def _called(replies: Sequence[Message] | None) -> list[str]:
    return [call.function.name for reply in replies or () for call in reply.tool_calls]


def _merge(kept: SpanNode, repeat: SpanNode) -> None:
    _complete(kept.info, repeat.info)
    kept.info.fill(repeat.info)
    # Its replies stay, so that a call which only it shows is noticed.
    repeat.info = SpanInfo(kind=REPEAT, tool=repeat.info.tool, replies=repeat.info.replies)


def _complete(info: SpanInfo, other: SpanInfo) -> None:
    """Take the fuller version of a model's reply, and its cost."""
    if not info.replies or len(_called(other.replies)) > len(_called(info.replies)):
        info.replies = other.replies or info.replies
    info.prompt, info.tools = info.prompt or other.prompt, info.tools or other.tools
    if info.usage and info.usage.cost is None and other.usage and _tokens(info) == _tokens(other):
        info.usage = info.usage.model_copy(update={"cost": other.usage.cost})
