"""The model's replies in a tree of spans, and for each tool span the call that it carried out."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from evalkit.core.message import Message, ToolCall
from evalkit.traces.history import plain_arguments
from evalkit.traces.spans.facts import MODEL, TOOL
from evalkit.traces.spans.tool_facts import call_of
from evalkit.traces.spans.tree import Branch


@dataclass(eq=False, slots=True)
class Turn:
    """One reply of a model, and the span that tells of it."""

    branch: Branch
    start: int
    # What it says. None: that was not captured.
    message: Message | None
    calls: list[ToolCall] = field(default_factory=list)
    # The provider's own calls and results, and results that a retelling gives before this reply.
    before: list[Message] = field(default_factory=list)


# A tool span's call, as a reply and a position in it.
Claims = dict[Branch, tuple[Turn, int]]


def model_turns(branches: Sequence[Branch]) -> list[Turn]:
    return [_turn(b, b.span.start, b.facts.replies or []) for b in branches if b.facts.kind == MODEL]


def retold_turns(teller: Branch, messages: Sequence[Message], tools: Sequence[Branch]) -> list[Turn]:
    """Replies known only from an agent span's output, placed in time by their tool spans.

    Some agents list each block of a reply as a message, so calls whose tools ran together are one reply.
    """
    ran = {call_of(tool.facts).id: tool.span for tool in tools}
    groups: list[list[Message]] = []
    busy_until = 0
    for message in messages:
        spans = [ran[call.id] for call in message.tool_calls if call.id and call.id in ran]
        said = [m for m in groups[-1] if m.role == "assistant"] if groups else []
        overlaps = message.role == "assistant" and not message.text and spans and spans[0].start < busy_until
        if not groups or (any(m.tool_calls for m in said) and not overlaps) or _both_speak(said, message):
            groups.append([])
        groups[-1].append(message)
        busy_until = max([busy_until, *(span.end for span in spans)])
    turns, start = [], teller.span.end
    for group in reversed(groups):
        ids = [call.id for message in group for call in message.tool_calls]
        start = min([start, *(ran[id].start for id in ids if id and id in ran)])
        turns.append(_turn(teller, start, group))
    return turns[::-1]


def claim_calls(turns: Sequence[Turn], tools: Sequence[Branch]) -> Claims:
    """Pair each tool span with a call made before it began: by id, then by arguments, then by name."""
    claims: Claims = {}
    open_calls: dict[str, list[tuple[Turn, int]]] = {}
    latest: dict[Branch | None, Turn] = {}
    upcoming = list(reversed(turns))
    for tool in tools:
        while upcoming and upcoming[-1].start <= tool.span.start and not _follows(upcoming[-1], tool):
            turn = upcoming.pop()
            latest[turn.branch.nearest(TOOL)] = turn
            # The latest reply's calls come first, in their order.
            for position, call in reversed(list(enumerate(turn.calls))):
                open_calls.setdefault(call.function.name, []).insert(0, (turn, position))
        ran = call_of(tool.facts)
        if claim := _best_claim(ran, open_calls):
            turn, position = claims[tool] = claim
            if turn.calls[position].function.arguments is None:
                turn.calls[position] = turn.calls[position].model_copy(update={"function": ran.function})
        elif (asker := latest.get(tool.nearest(TOOL))) and asker.message is None and not asker.branch.failed:
            claims[tool] = asker, len(asker.calls)
            asker.calls.append(ran)
    return claims


def _follows(turn: Turn, tool: Branch) -> bool:
    """With a coarse clock, a quick tool and the next model call begin at the same instant."""
    return turn.branch.span.start == tool.span.start == tool.span.end < turn.branch.span.end


def _best_claim(ran: ToolCall, open_calls: dict[str, list[tuple[Turn, int]]]) -> tuple[Turn, int] | None:
    def likeness(claim: tuple[Turn, int]) -> tuple[bool, bool]:
        call = claim[0].calls[claim[1]]
        return bool(ran.id) and call.id == ran.id, plain_arguments(call) == plain_arguments(ran)

    # A span may name the tool's class, or leave out its plugin, and then only the id tells.
    named = open_calls.get(ran.function.name) or [
        claim for claims in open_calls.values() for claim in claims if likeness(claim)[0]
    ]
    if not named:
        return None
    best = max(named, key=likeness)
    asked = best[0].calls[best[1]]
    if ran.id and asked.id and ran.function.arguments and not any(likeness(best)):
        return None
    open_calls[asked.function.name].remove(best)
    return best


def _both_speak(said: Sequence[Message], message: Message) -> bool:
    return bool(message.text) and any(earlier.text for earlier in said)


def _turn(branch: Branch, start: int, messages: Sequence[Message]) -> Turn:
    """A reply may come as several messages, one for each item or block."""
    said = [message for message in messages if message.role == "assistant" and not message.by_code]
    before = [message for message in messages if message.role == "tool" or message.by_code]
    if not said:
        return Turn(branch, start, None, before=before)
    whole = {
        "content": "\n\n".join(message.text for message in said if message.text) or None,
        "reasoning": "\n".join(message.reasoning for message in said if message.reasoning) or None,
    }
    calls = [call for message in said for call in message.tool_calls]
    return Turn(branch, start, said[-1].model_copy(update=whole), calls, before)
