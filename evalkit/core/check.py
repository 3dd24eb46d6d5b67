"""A scorer's checks, the result of one trial, and the results of all trials of one case."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from evalkit.core.jsontext import Text
from evalkit.core.usage import Usage

# `error`: the check could not be decided. `warn`: shown and counted, but fails nothing.
Status = Literal["pass", "warn", "error", "fail"]
_BEST_TO_WORST: tuple[Status, ...] = ("pass", "warn", "error", "fail")

# In the order that reports show them. A user's own scorer may add more.
DIMENSIONS = ("tools", "completion", "hallucination", "format", "steps", "tokens", "cost", "latency")

FailureKind = Literal[
    "wrong_tool",
    "bad_arguments",
    "invented_tool",
    "drifted",
    "loop",
    "context_overflow",
    "hallucination",
    "format",
    "unsafe_action",
    "over_budget",
    "crash",
]


def worst(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=_BEST_TO_WORST.index, default="pass")


@dataclass(frozen=True, slots=True)
class CallPair:
    """An expected call and the actual call that matched it or came nearest, both as readable text."""

    outcome: Literal["matched", "differs", "out_of_order", "missing", "extra"]
    expected: Text | None = None
    actual: Text | None = None
    step: int | None = None
    # For `differs`: the argument's path, such as `lines[0].sku`, and both sides of it.
    path: Text | None = None
    wanted: Text | None = None
    got: Text | None = None


@dataclass(frozen=True, slots=True)
class Check:
    """Only `name`, `status` and `reason` are needed. The rest helps a report point at the cause."""

    name: str
    status: Status
    reason: Text = ""
    dimension: str = "completion"
    step: int | None = None
    tool: Text | None = None
    kind: FailureKind | None = None
    # Which of a case's `turns` asked for this, from 1.
    turn: int | None = None
    # Character offsets of the offending words in the text of `step`.
    span: tuple[int, int] | None = None
    pairs: tuple[CallPair, ...] = ()
    # Figures from 0 to 1 beside the verdict, such as `precision`.
    scores: dict[str, float] | None = None
    # A judge gave this verdict. Of the checks from one request, the first carries the usage.
    judged: bool = False
    judge_usage: Usage | None = None
    # A judge's reply that could not be used.
    raw_reply: Text | None = None
