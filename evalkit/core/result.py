"""A scorer's checks, the result of one trial, and the results of all trials of one case."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from statistics import fmean
from typing import Literal

from evalkit.core.case import FailureStatus
from evalkit.core.message import Usage, total_usage
from evalkit.core.trace import Ending
from evalkit.text.jsontext import Text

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


def mean_by_name(numbers: Iterable[tuple[str, float]]) -> dict[str, float]:
    grouped: dict[str, list[float]] = {}
    for name, number in numbers:
        grouped.setdefault(name, []).append(number)
    return {name: fmean(grouped[name]) for name in sorted(grouped)}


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
    # With a value, it gives the metric of its name and no verdict. `scorers.scorer.measurement` makes one.
    value: float | None = None


Outcome = Literal["pass", "fail", "error"]

# `extra`: one more pass over the suite, which the gate asked for. `rerun`: one more trial of a suspect.
# Only failing cases are rerun, so reruns count in no rate.
Purpose = Literal["planned", "extra", "rerun"]

_EXCEPTION = re.compile(r"\b[A-Z]\w{0,60}(?:Error|Exception)\b")

# Below this, a trial's time says more about the machine than about the agent.
SHORTEST_SECONDS = 0.1


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """Where a failed trial first went wrong."""

    kind: FailureKind
    reason: str
    step: int | None = None
    tool: str | None = None


@dataclass(frozen=True, slots=True)
class Result:
    case: str
    trial: int
    outcome: Outcome
    # The worst status in each dimension that was checked.
    dimensions: dict[str, Status]
    # A baseline keeps none: its traces can be scored again.
    checks: tuple[Check, ...] = ()
    diagnosis: Diagnosis | None = None
    purpose: Purpose = "planned"
    # The share of the expected and actual calls whose tool was the right one, where calls were expected.
    tool_choice: float | None = None
    calls_captured: bool = True
    steps: int | None = None
    seconds: float | None = None
    usage: Usage | None = None
    judge_usage: Usage | None = None
    simulated_user_usage: Usage | None = None
    replayed: bool = False
    recording: str | None = None
    ending: Ending = Ending.COMPLETED
    # The numbers that scorers gave it, by name. One that several turns have is their mean.
    metrics: dict[str, float] | None = None

    @property
    def crashed(self) -> bool:
        return self.ending is Ending.CRASH or (self.diagnosis is not None and self.diagnosis.kind == "crash")

    @property
    def crash_kind(self) -> str | None:
        """The exception's class, or empty if none is named. None if the trial did not crash."""
        named: list[str] = _EXCEPTION.findall(self.reason) if self.crashed else []
        return named[-1] if named else "" if self.crashed else None

    @property
    def crashed_or_hung(self) -> bool:
        return self.crashed or self.ending is Ending.TIMEOUT

    @property
    def cut_short(self) -> bool:
        """The trial did not run to its end, so most scorers never saw it."""
        return self.crashed or self.ending is not Ending.COMPLETED

    @property
    def paid(self) -> Usage | None:
        """What the agent, the judge and the simulated user used together."""
        return total_usage([self.usage, *filter(None, (self.judge_usage, self.simulated_user_usage))])

    @property
    def was_free(self) -> bool:
        """The trial ended before its first reply, so its cost is zero and not unknown."""
        if self.usage or self.outcome == "pass":
            return False
        return self.steps == 0 or (self.steps is None and (self.crashed or self.outcome == "error"))

    @property
    def reason(self) -> str:
        """Why the trial failed or could not be decided; empty for a pass."""
        if self.diagnosis:
            return self.diagnosis.reason
        return next((check.reason for check in self.checks if check.status == self.outcome != "pass"), "")


# What a trial used. None: unknown.
MEASURES: dict[str, Callable[[Result], float | None]] = {
    "steps": lambda result: result.steps,
    "tokens": lambda result: result.usage.total_tokens if result.usage else None,
    "cost": lambda result: result.usage.cost if result.usage else None,
    "latency": lambda result: result.seconds,
}


@dataclass(frozen=True, slots=True)
class Tally:
    passed: int = 0
    failed: int = 0
    errors: int = 0

    @property
    def trials(self) -> int:
        return self.passed + self.failed + self.errors

    @staticmethod
    def of(results: list[Result]) -> "Tally":
        outcomes = [result.outcome for result in results]
        return _shared_tally(outcomes.count("pass"), outcomes.count("fail"), outcomes.count("error"))


# Most cases of a large run have the same tally, and can share one object.
_shared_tally = lru_cache(maxsize=1024)(Tally)


@dataclass(slots=True)
class CaseResults:
    """All that the gate needs to know of a case: one line of a baseline."""

    id: str
    # Of the agent's task, and of how it is scored. If either differs from the baseline, the case is edited.
    task_digest: str
    scoring_digest: str
    tags: tuple[str, ...] = ()
    critical: bool = False
    failure_status: FailureStatus | None = None
    # In order of trial number.
    results: list[Result] = field(default_factory=list)
    # In a baseline, whose cases are renewed one by one: the `Snapshot.code` of the run that they came from.
    code: str | None = None

    @property
    def samples(self) -> list[Result]:
        """The trials that rates are taken over."""
        return [result for result in self.results if result.purpose != "rerun"]

    @property
    def tally(self) -> Tally:
        return Tally.of(self.results)

    @property
    def metrics(self) -> dict[str, float]:
        """The mean of each metric, over the samples that have it."""
        return mean_by_name(item for result in self.samples for item in (result.metrics or {}).items())

    @property
    def dimensions(self) -> dict[str, Status]:
        found: dict[str, Status] = {}
        for result in self.results:
            for dimension, status in result.dimensions.items():
                found[dimension] = worst((status, found.get(dimension, "pass")))
        return found


def metric_names(cases: Iterable[CaseResults]) -> set[str]:
    results = (result for case in cases for result in case.results if result.metrics)
    return {name for result in results if result.purpose != "rerun" for name in result.metrics or ()}


def mean_metrics(cases: Iterable[CaseResults]) -> dict[str, float]:
    """Each metric's mean over the cases that have it. As in the pass rate, open failures do not count."""
    counted = (case for case in cases if case.failure_status != "open")
    return mean_by_name(item for case in counted for item in case.metrics.items())
