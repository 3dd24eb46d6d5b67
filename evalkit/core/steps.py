"""A conversation as scorers read it: numbered steps, each call joined to its result."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from evalkit.core.jsontext import to_json, well_formed
from evalkit.core.message import Message, ToolCall
from evalkit.core.thinking import without_thinking
from evalkit.core.words import shorten


@dataclass(frozen=True, slots=True)
class Call:
    """Known by its step and position, since providers omit, reuse and duplicate ids."""

    step: int
    position: int
    name: str
    # None where they were not captured (`raw_args` is None too) or are not a JSON object.
    args: dict[str, Any] | None
    raw_args: str | None
    result: Message | None

    @property
    def malformed(self) -> bool:
        return self.args is None and self.raw_args is not None

    def __str__(self) -> str:
        if self.args is None:
            return f"{self.name}({shorten(self.raw_args or '…')})"
        return call_text(self.name, self.args)


@dataclass(frozen=True, slots=True)
class Step:
    """One assistant message, with its thinking apart from its text, and its calls."""

    number: int  # from 1
    index: int  # in `Trace.messages`
    turn: int  # how many user messages came before it
    message: Message
    calls: tuple[Call, ...]


def call_text(name: str, args: dict[str, Any]) -> str:
    """A call as people read it: `refund(order_id="A-1002", amount=59.9)`."""
    return f"{name}({', '.join(f'{key}={shorten(to_json(value), 80)}' for key, value in args.items())})"


def parse_arguments(raw: str | None) -> dict[str, Any] | None:
    if raw is None:
        return None
    try:
        # Some servers send "" for a tool that takes no arguments.
        args = json.loads(raw.strip() or "{}")
    except (ValueError, RecursionError):
        return None
    if not isinstance(args, dict):
        return None
    return well_formed(args) if "\\u" in raw else args


def read_steps(messages: Sequence[Message]) -> tuple[Step, ...]:
    results = _results_by_call(messages)
    steps: list[Step] = []
    turn = 0
    for index, message in enumerate(messages):
        turn += message.role == "user"
        if message.role != "assistant" or message.given:
            continue
        number = len(steps) + 1
        calls = tuple(
            Call(
                step=number,
                position=position,
                name=call.function.name,
                args=parse_arguments(call.function.arguments),
                raw_args=call.function.arguments,
                result=results.get((index, position)),
            )
            for position, call in enumerate(message.tool_calls)
        )
        steps.append(Step(number, index, turn, without_thinking(message), calls))
    return tuple(steps)


def _results_by_call(messages: Sequence[Message]) -> dict[tuple[int, int], Message]:
    """Give each tool result to a call that still waits for one, the latest step's first."""
    results: dict[tuple[int, int], Message] = {}
    waiting: dict[tuple[int, int], ToolCall] = {}
    for index, message in enumerate(messages):
        if message.tool_calls:
            waiting = {(index, position): call for position, call in enumerate(message.tool_calls)} | waiting
        elif message.role == "tool" and waiting:
            place = _place_of(message, waiting)
            results[place] = message
            del waiting[place]
    return results


def _place_of(result: Message, waiting: dict[tuple[int, int], ToolCall]) -> tuple[int, int]:
    places = [place for place, call in waiting.items() if call.id == result.tool_call_id] or list(waiting)
    return next((place for place in places if waiting[place].function.name == result.name), places[0])
