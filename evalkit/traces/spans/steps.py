"""Finds the model's replies in a tree of spans, and matches each tool span with the call that it ran."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from evalkit.core.message import Message, ToolCall
from evalkit.traces.history import plain_arguments
from evalkit.traces.spans.payloads import read_tool_call
from evalkit.traces.spans.span import MODEL, TOOL
from evalkit.traces.spans.tree import SpanNode


@dataclass(eq=False, slots=True)
class SpanStep:
    """One reply of a model, and the span that reports it."""

    node: SpanNode
    start: int
    # What it says. None: that was not captured.
    message: Message | None
    calls: list[ToolCall] = field(default_factory=list)
    # The provider's own calls and results, and results that an agent span's output gives before this reply.
    before: list[Message] = field(default_factory=list)


# A tool span's call, as a reply and a position in it.
Matches = dict[SpanNode, tuple[SpanStep, int]]


def steps_from_models(nodes: Sequence[SpanNode]) -> list[SpanStep]:
    return [_make_step(n, n.span.start, n.info.replies or []) for n in nodes if n.info.kind == MODEL]


def steps_from_output(
    agent: SpanNode, messages: Sequence[Message], tools: Sequence[SpanNode]
) -> list[SpanStep]:
    """Replies known only from an agent span's output, placed in time by their tool spans.

    Some agents list each block of a reply as a message, so calls whose tools ran together are one reply.
    """
    ran = {read_tool_call(tool.info).id: tool.span for tool in tools}
    groups: list[list[Message]] = []
    busy_until = 0
    for message in messages:
        spans = [ran[call.id] for call in message.tool_calls if call.id and call.id in ran]
        said = [m for m in groups[-1] if m.role == "assistant"] if groups else []
        overlaps = message.role == "assistant" and not message.text and spans and spans[0].start < busy_until
        if not groups or (any(m.tool_calls for m in said) and not overlaps) or _both_have_text(said, message):
            groups.append([])
        groups[-1].append(message)
        busy_until = max([busy_until, *(span.end for span in spans)])
    steps, start = [], agent.span.end
    for group in reversed(groups):
        ids = [call.id for message in group for call in message.tool_calls]
        start = min([start, *(ran[id].start for id in ids if id and id in ran)])
        steps.append(_make_step(agent, start, group))
    return steps[::-1]


def match_tools(steps: Sequence[SpanStep], tools: Sequence[SpanNode]) -> Matches:
    """Pair each tool span with a call made before it began: by id, then by arguments, then by name."""
    matches: Matches = {}
    open_calls: dict[str, list[tuple[SpanStep, int]]] = {}
    latest: dict[SpanNode | None, SpanStep] = {}
    upcoming = list(reversed(steps))
    for tool in tools:
        while upcoming and upcoming[-1].start <= tool.span.start and not _follows(upcoming[-1], tool):
            step = upcoming.pop()
            latest[step.node.nearest(TOOL)] = step
            # The latest reply's calls come first, in their order.
            for position, call in reversed(list(enumerate(step.calls))):
                open_calls.setdefault(call.function.name, []).insert(0, (step, position))
        ran = read_tool_call(tool.info)
        if match := _take_best_match(ran, open_calls):
            step, position = matches[tool] = match
            if step.calls[position].function.arguments is None:
                step.calls[position] = step.calls[position].model_copy(update={"function": ran.function})
        elif (asker := latest.get(tool.nearest(TOOL))) and asker.message is None and not asker.node.failed:
            matches[tool] = asker, len(asker.calls)
            asker.calls.append(ran)
    return matches


def _follows(step: SpanStep, tool: SpanNode) -> bool:
    """Whether the step follows a quick tool that, by a coarse clock, began at the same instant."""
    return step.node.span.start == tool.span.start == tool.span.end < step.node.span.end


def _take_best_match(
    ran: ToolCall, open_calls: dict[str, list[tuple[SpanStep, int]]]
) -> tuple[SpanStep, int] | None:
    def likeness(match: tuple[SpanStep, int]) -> tuple[bool, bool]:
        call = match[0].calls[match[1]]
        return bool(ran.id) and call.id == ran.id, plain_arguments(call) == plain_arguments(ran)

    # A span may name the tool's class, or leave out its plugin, and then only the id tells.
    named = open_calls.get(ran.function.name) or [
        match for matches in open_calls.values() for match in matches if likeness(match)[0]
    ]
    if not named:
        return None
    best = max(named, key=likeness)
    asked = best[0].calls[best[1]]
    if ran.id and asked.id and ran.function.arguments and not any(likeness(best)):
        return None
    open_calls[asked.function.name].remove(best)
    return best


def _both_have_text(said: Sequence[Message], message: Message) -> bool:
    return bool(message.text) and any(earlier.text for earlier in said)


def _make_step(node: SpanNode, start: int, messages: Sequence[Message]) -> SpanStep:
    """Join a reply that may come as several messages, one for each item or block."""
    said = [message for message in messages if message.role == "assistant" and not message.by_code]
    before = [message for message in messages if message.role == "tool" or message.by_code]
    if not said:
        return SpanStep(node, start, None, before=before)
    whole = {
        "content": "\n\n".join(message.text for message in said if message.text) or None,
        "reasoning": "\n".join(message.reasoning for message in said if message.reasoning) or None,
    }
    calls = [call for message in said for call in message.tool_calls]
    return SpanStep(node, start, said[-1].model_copy(update=whole), calls, before)
