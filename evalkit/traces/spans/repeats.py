"""Spans that tell of one call twice: a wrapper round a client's span, or two instrumentations of it."""

from collections.abc import Sequence

from evalkit.core.message import Message
from evalkit.traces.shapes import decoded
from evalkit.traces.spans.facts import AGENT, CHAIN, MODEL, REPEAT, TOOL, Facts
from evalkit.traces.spans.tree import Branch

# The clocks of two instrumentations may differ by this many nanoseconds.
_SLACK = 10**7
# A span is held against this many of those that began before it and still run.
_MOST_AT_ONCE = 64


def merge_repeats(branches: Sequence[Branch]) -> None:
    """Leaves one branch for each model call and each tool call. The branches go in order of time."""
    _merge_nested_tools([branch for branch in branches if branch.facts.kind == TOOL])
    for kind in (MODEL, TOOL):
        _merge_side_by_side([branch for branch in branches if branch.facts.kind == kind])
    _merge_nested_models([branch for branch in branches if branch.facts.kind == MODEL])
    _drop_unlinked_wrappers([branch for branch in branches if branch.facts.kind == MODEL])


def _merge_nested_tools(tools: Sequence[Branch]) -> None:
    for outer, inner in _nested(tools, within=(MODEL, TOOL, AGENT)):
        if len(inner) == 1 and _is_same_tool_call(outer.facts, inner[0].facts):
            _merge(outer, inner[0])


def _merge_nested_models(models: Sequence[Branch]) -> None:
    """A model that is called inside a tool is a call of its own."""
    for outer, inner in _nested(models, within=(MODEL, TOOL)):
        calls = [branch for branch in inner if branch.facts.kind == MODEL]
        if calls and all(_are_different_calls(outer.facts, call.facts) for call in calls):
            continue
        if len(inner) == len(calls) == 1:
            # The inner one is nearer to the wire.
            outer.facts, calls[0].facts = calls[0].facts, outer.facts
            _merge(outer, calls[0])
            continue
        outer.facts.kind = CHAIN  # it wraps a loop, or retries
        if len(answered := [call for call in calls if not call.failed]) == 1 and len(calls) == len(inner):
            _complete(answered[0].facts, outer.facts)


def _nested(branches: Sequence[Branch], within: Sequence[str]) -> list[tuple[Branch, list[Branch]]]:
    """Each branch that has others of its kind inside it, and those. The deepest come first."""
    inside: dict[Branch, list[Branch]] = {}
    for branch in branches:
        if (outer := branch.nearest(*within)) and outer.facts.kind == branch.facts.kind:
            inside.setdefault(outer, []).append(branch)
    return sorted(inside.items(), key=lambda entry: -sum(1 for _ in entry[0].ancestors()))


def _drop_unlinked_wrappers(models: Sequence[Branch]) -> None:
    """Where the links were lost, a wrapper shows by counting just the tokens of the calls within its time."""
    inside: dict[Branch, list[Branch]] = {}
    for outer, branch in _overlapping(models):
        if outer.covers(branch):
            inside.setdefault(outer, []).append(branch)
    for outer, inner in inside.items():
        if len(inner) > 1 and _is_total(outer, inner):
            outer.facts.kind, outer.facts.usage = CHAIN, None


def _is_total(outer: Branch, inner: Sequence[Branch]) -> bool:
    counts = [_tokens(branch.facts) or (0, 0) for branch in inner]
    return _tokens(outer.facts) == tuple(map(sum, zip(*counts, strict=True)))


def _merge_side_by_side(branches: Sequence[Branch]) -> None:
    """Two instrumentations that do not share a context each report the call."""
    # The names of the spans that each branch stands for. One instrumentation reports a call once.
    names = {branch: {branch.span.name} for branch in branches}
    for one, other in _overlapping(branches):
        if (
            REPEAT in (one.facts.kind, other.facts.kind)
            or one in other.ancestors()
            or other in one.ancestors()
        ):
            continue
        alike = one.covers(other, _SLACK) and other.span.name not in names[one]
        if _are_twins(one.facts, other.facts, alike):
            names[one].add(other.span.name)
            _merge(one, other)


def _overlapping(branches: Sequence[Branch]) -> list[tuple[Branch, Branch]]:
    """The pairs that ran at the same time. The first of a pair began first, or else ended last."""
    pairs: list[tuple[Branch, Branch]] = []
    running: list[Branch] = []
    for branch in sorted(branches, key=lambda branch: (branch.span.start, -branch.span.end)):
        running = [one for one in running if one.span.end > branch.span.start or one.covers(branch)]
        pairs += ((one, branch) for one in running[-_MOST_AT_ONCE:])
        running.append(branch)
    return pairs


def _are_twins(one: Facts, other: Facts, alike: bool) -> bool:
    """`alike`: the spans have one time and different names. Without that, only an id tells."""
    if one.kind == TOOL:
        if one.call_id and other.call_id:
            return alike and one.call_id == other.call_id and one.tool == other.tool
        return alike and None not in (one.input, other.input) and _is_same_tool_call(one, other)
    tokens = _tokens(one), _tokens(other)
    if one.response_id and one.response_id == other.response_id:
        return alike or (all(tokens) and tokens[0] == tokens[1] and _question(one) == _question(other))
    if not alike or _are_different_calls(one, other) or _have_rival_ids(one, other):
        return False
    return tokens[0] == tokens[1] if all(tokens) else bool(_said(one)) and _said(one) == _said(other)


def _have_rival_ids(one: Facts, other: Facts) -> bool:
    """LangChain gives a reply an id of its own, which says nothing of the provider's."""
    ids = one.response_id, other.response_id
    return all(id and not id.startswith(("run-", "lc_run")) for id in ids) and ids[0] != ids[1]


def _is_same_tool_call(outer: Facts, inner: Facts) -> bool:
    if outer.call_id and inner.call_id:
        return outer.call_id == inner.call_id
    same_input = None in (outer.input, inner.input) or decoded(outer.input) == decoded(inner.input)
    return outer.tool == inner.tool and same_input


def _are_different_calls(one: Facts, other: Facts) -> bool:
    """A wrapper may reword the question or the reply. Where both differ, as for a guardrail, it is none."""
    questions = _question(one), _question(other)
    asked_apart = all(questions) and questions[0] not in questions[1] and questions[1] not in questions[0]
    said_apart = bool(_said(one) and _said(other)) and _said(one) != _said(other)
    return asked_apart and said_apart and (_tokens(one) is None or _tokens(one) != _tokens(other))


def _tokens(facts: Facts) -> tuple[int, int] | None:
    return (facts.usage.input_tokens, facts.usage.output_tokens) if facts.usage else None


def _question(facts: Facts) -> str:
    return next((message.text for message in reversed(facts.prompt or ()) if message.role == "user"), "")


def _said(facts: Facts) -> list[str]:
    replies = facts.replies or ()
    return [*(word for reply in replies for word in reply.text.split()), *_called(replies)]


def _called(replies: Sequence[Message] | None) -> list[str]:
    return [call.function.name for reply in replies or () for call in reply.tool_calls]


def _merge(kept: Branch, repeat: Branch) -> None:
    _complete(kept.facts, repeat.facts)
    kept.facts.fill(repeat.facts)
    # Its replies stay, so that a call which only it shows is noticed.
    repeat.facts = Facts(kind=REPEAT, tool=repeat.facts.tool, replies=repeat.facts.replies)


def _complete(facts: Facts, other: Facts) -> None:
    """Takes the fuller account of a model's reply, and its cost."""
    if not facts.replies or len(_called(other.replies)) > len(_called(facts.replies)):
        facts.replies = other.replies or facts.replies
    facts.prompt, facts.tools = facts.prompt or other.prompt, facts.tools or other.tools
    if facts.usage and facts.usage.cost is None and other.usage and _tokens(facts) == _tokens(other):
        facts.usage = facts.usage.model_copy(update={"cost": other.usage.cost})
