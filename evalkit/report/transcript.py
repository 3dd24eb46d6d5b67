"""A trace laid out for reading: one entry after another, with faults marked and long texts cut."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from evalkit.core.message import Message
from evalkit.core.result import Check, Result
from evalkit.core.steps import Call, Step
from evalkit.core.trace import UNREAD, Ending, Trace
from evalkit.report.formatting import amount, money
from evalkit.scorers.tool_results import worked
from evalkit.text.differences import Excerpt
from evalkit.text.jsontext import as_text, to_json
from evalkit.text.words import plural, shorten

# Texts are split at these here, and not in the browser, which counts offsets in UTF-16 units.
Range = tuple[int, int]

_AROUND_A_MARK = 80
_MOST_MARKS = 50
_ENDINGS = {
    Ending.MAX_STEPS: "Stopped at the cap on steps",
    Ending.MAX_TOKENS: "Stopped at the cap on tokens",
    Ending.CONTEXT_OVERFLOW: "The context overflowed",
    Ending.TIMEOUT: "Ran past its deadline",
    Ending.CRASH: "The agent crashed",
    Ending.ERROR: "Ended by an error that is not the agent's",
}
_SHORTEST_TEXT = 300


@dataclass(slots=True)
class CallEntry:
    name: str
    arguments: Excerpt
    # None: no result was seen.
    result: Excerpt | None
    failed: bool


@dataclass(slots=True)
class Entry:
    kind: Literal["prompt", "user", "step", "aside", "ending", "log", "cut"]
    title: str
    text: Excerpt = field(default_factory=list)
    # Tokens, time and the like.
    detail: str = ""
    step: int | None = None
    reasoning: Excerpt = field(default_factory=list)
    calls: list[CallEntry] = field(default_factory=list)


def transcript(
    trace: Trace, checks: Sequence[Check] = (), room: int | None = None, keep: int | None = None
) -> list[Entry]:
    """The trace in about `room` characters, with what `checks` point at marked. Step `keep` is not cut."""
    limit = None if room is None else _longest_text(trace, room)
    faults: dict[int | None, list[Check]] = defaultdict(list)
    for check in checks:
        if check.status != "pass":
            faults[check.step or (trace.answer_step.number if trace.answer_step else None)].append(check)
    entries = [*_operations(trace, 0, limit), *_conversation(trace, faults, limit)]
    if room is not None:
        named = {keep, *(check.step for check in checks)}
        entries = _cut_entries(entries, max(room // _SHORTEST_TEXT, 12), named)
    if trace.unread:
        entries.append(
            Entry("aside", f"Not read, and could hold a tool call: {shorten('; '.join(trace.unread))}")
        )
    elif not trace.calls_captured:
        entries.append(Entry("aside", "Only the answer was captured, so any tool calls were not seen"))
    if trace.ending != Ending.COMPLETED:
        entries.append(Entry("ending", _ENDINGS[trace.ending], excerpt(trace.ending_detail, limit)))
    if trace.state is not None:
        entries.append(Entry("aside", "End state", excerpt(as_text(trace.state), limit)))
    if trace.printed:
        entries.append(Entry("log", "What the agent printed", excerpt(trace.printed, limit)))
    return entries


def trial_detail(result: Result) -> str:
    """Such as "3 steps · 1,200 tokens · $0.0016 · 2.1 s"."""
    usage = result.usage
    parts = [
        result.steps is not None and plural(result.steps, "step"),
        usage and plural(usage.total_tokens, "token"),
        usage and usage.cost is not None and money(usage.cost),
        result.seconds is not None and amount("latency", result.seconds) + " when recorded" * result.replayed,
        result.judge_usage and f"judge: {plural(result.judge_usage.total_tokens, 'token')}",
        result.replayed and "replayed",
        result.purpose == "rerun" and "a rerun, not counted in rates",
    ]
    return " · ".join(part for part in parts if isinstance(part, str))


def _conversation(trace: Trace, faults: dict[int | None, list[Check]], limit: int | None) -> Iterator[Entry]:
    steps = {step.index: step for step in trace.steps}
    shown_with_call = {id(call.result) for call in trace.calls}
    for index, message in enumerate(trace.messages):
        if step := steps.get(index):
            yield _step_entry(step, step is trace.answer_step, faults[step.number], limit)
            yield from _operations(trace, step.number, limit)
        elif message.role == "system":
            yield Entry("prompt", "System prompt", excerpt(message.text, limit))
        elif message.role == "user":
            yield Entry("user", "User, earlier" if message.given else "User", excerpt(message.text, limit))
        elif id(message) not in shown_with_call:
            calls = [f"{call.function.name}({call.function.arguments or ''})" for call in message.tool_calls]
            title = "Tool result" if message.role == "tool" else "Agent"
            text = "\n".join([message.text, *calls]).strip()
            yield Entry("aside", f"{title}, earlier" if message.given else title, excerpt(text, limit))


def _step_entry(step: Step, is_answer: bool, faults: list[Check], limit: int | None) -> Entry:
    message = step.message
    return Entry(
        "step",
        f"Agent, step {step.number}" + (": the answer" if is_answer else ""),
        excerpt(message.text, limit, [check.span for check in faults if check.span]),
        _step_detail(message),
        step.number,
        excerpt(message.reasoning or "", limit),
        [_call_entry(call, faults, limit) for call in step.calls],
    )


def _step_detail(message: Message) -> str:
    usage = message.usage
    parts = [
        message.name and shorten(message.name, 60),
        message.by_code and "called by the agent's code",
        usage and f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out",
        message.seconds is not None and amount("latency", message.seconds),
        message.request and f"sent its own context of {plural(len(message.request), 'message')}",
        message.finish_reason == "length" and "cut off at the token limit",
    ]
    return " · ".join(part for part in parts if isinstance(part, str))


def _call_entry(call: Call, faults: list[Check], limit: int | None) -> CallEntry:
    if call.args is None:
        arguments = "…" if call.raw_args is None else call.raw_args
    else:
        arguments = ", ".join(f"{key}={to_json(value)}" for key, value in call.args.items())
    result = excerpt(call.result.text or "(empty)", limit) if call.result else None
    marks = [span for check in faults for span in _invented_spans(check, call.name, arguments)]
    return CallEntry(shorten(call.name, 200), excerpt(arguments, limit, marks), result, not worked(call))


def _invented_spans(check: Check, tool: str, arguments: str) -> list[Range]:
    """Where an invented value stands in a call's arguments. The reason begins with `tool(key=value)`."""
    found = re.match(rf"{re.escape(tool)}\(.*?=(.+?)…?\) ", check.reason)
    if check.name != "invented_argument" or found is None:
        return []
    value = re.escape(to_json(found[1])[1:-1])
    return [each.span() for each in re.finditer(rf"(?<![\w-]){value}(?![\w-])", arguments)]


def _operations(trace: Trace, after_step: int, limit: int | None) -> Iterator[Entry]:
    for operation in trace.operations:
        if operation.after_step == after_step and operation.kind != UNREAD:
            seconds = "" if operation.seconds is None else amount("latency", operation.seconds)
            title = shorten(f"{operation.kind or 'Operation'}: {operation.name}")
            yield Entry("aside", title, excerpt(operation.output or "", limit), seconds)


def _longest_text(trace: Trace, room: int) -> int:
    """The length to cut texts to, so that short ones stay whole and long ones share the rest of the room."""
    sizes = [len(text or "") for message in trace.messages for text in (message.content, message.reasoning)]
    sizes += [len(trace.printed), *(len(call.raw_args or "") for call in trace.calls)]
    for done, size in enumerate(sorted(sizes)):
        if size > (share := room // (len(sizes) - done)):
            return max(share, _SHORTEST_TEXT)
        room -= size
    return max(room, *sizes, _SHORTEST_TEXT)


def _cut_entries(entries: list[Entry], most: int, named_steps: set[int | None]) -> list[Entry]:
    """Of too many entries, keep the first, the last, and the steps that checks name."""
    if len(entries) <= most:
        return entries
    named = [place for place, entry in enumerate(entries) if entry.step and entry.step in named_steps]
    places = sorted({*range(most // 2), *named[:most], *range(len(entries) - most // 2, len(entries))})
    kept = []
    for previous, place in zip([-1, *places], places, strict=False):
        if left_out := place - previous - 1:
            kept.append(Entry("cut", f"{plural(left_out, 'message')} cut"))
        kept.append(entries[place])
    return kept


def excerpt(text: str, limit: int | None = None, marks: Sequence[Range] = ()) -> Excerpt:
    """Past about `limit` characters, keep the start, the end, and the words around each mark."""
    size = len(text)
    if not marks and (limit is None or size <= limit):
        return [("text", text)] if text else []
    marks = sorted({(start, min(end, size)) for start, end in marks if 0 <= start < min(end, size)})[
        :_MOST_MARKS
    ]
    kept = [(0, size)]
    if limit is not None and size > limit + _AROUND_A_MARK:
        kept = [(0, limit * 3 // 4), (size - limit // 4, size)]
        kept += [
            (max(start - _AROUND_A_MARK, 0), min(end + _AROUND_A_MARK, start + limit, size))
            for start, end in marks
        ]
    pieces: Excerpt = []
    for start, end in pairwise(sorted({edge for span in (*kept, *marks) for edge in span})):
        if not _within(start, kept):
            pieces.append(("cut", f"{end - start:,} characters cut"))
        else:
            pieces.append(("mark" if _within(start, marks) else "text", text[start:end]))
    return pieces


def call_excerpt(call: str, path: str | None, limit: int | None = None) -> Excerpt:
    """A call spelled `name(key=value, …)`, with the argument marked in which `path` lies."""
    key = re.split(r"[.\[]", path or "")[0]
    argument = key and re.search(
        rf"(?:(?<=\()|(?<=, )){re.escape(key)}=.*?(?=, [\w$-]+=|\)$)", call, re.DOTALL
    )
    return excerpt(call, limit, [argument.span()] if argument else [])


def _within(offset: int, spans: list[Range]) -> bool:
    return any(start <= offset < end for start, end in spans)
