"""A run or a baseline in memory, and the gate's decision on it. Traces stay on disk."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from evalkit.core.base import Model
from evalkit.core.result import CaseResults, Result, Tally
from evalkit.core.settings import Mode
from evalkit.core.trace import Trace
from evalkit.stats.intervals import Estimate
from evalkit.text.jsontext import Text

# Gives the trace of a case's trial, or None where it was not kept.
TraceLookup = Callable[[str, int], Trace | None]


class JudgeSnapshot(Model):
    models: tuple[str, ...]
    # The text of each rubric in use, by name.
    rubrics: dict[str, Text] = {}
    # Its agreement with people's labels, if it has been calibrated since it last changed.
    kappa: float | None = None


class Snapshot(Model):
    """What a run tested: the agent, the model and the settings."""

    # None for recorded traces.
    agent: str | None = None
    model: str | None = None
    params: dict[str, Any] = {}
    judge: JudgeSnapshot | None = None
    mode: Mode = "live"
    # Planned for each case.
    trials: int = 1
    # Only part of the suite was asked for, so a case that is missing was not removed.
    filtered: bool = False
    # Which of how many, from 1.
    shard: tuple[int, int] | None = None
    commit: str | None = None
    # A digest of the agent's code and settings. Trials are joined only where it is the same.
    code: str | None = None
    # A baseline has none.
    started: datetime | None = None

    # Read off the traces, the most used first.
    models_seen: tuple[str, ...] = ()
    prompts: tuple[Text, ...] = ()
    tools: tuple[dict[str, Any], ...] = ()

    # Why the run cannot pass whatever its trials say: it stopped early, or its model reached no agent.
    doubts: tuple[Text, ...] = ()

    @property
    def partial(self) -> bool:
        """The suite has cases that this run was not meant to cover."""
        return self.filtered or self.shard is not None

    @property
    def whole(self) -> bool:
        """The run covers the whole suite and has no `doubts`, so its rates can be compared with others."""
        return not (self.partial or self.doubts)


class Acceptance(Model):
    """Why worse results were accepted into a baseline."""

    reason: Text
    # The gate's objections, as sentences.
    given_up: tuple[Text, ...]
    # The pass rate that each case had before it fell.
    rates: dict[str, float] = {}


@dataclass
class Run:
    snapshot: Snapshot
    # In the suite's order. A run that stopped early has cases with fewer trials than planned.
    cases: dict[str, CaseResults]
    # Only a baseline has these: the reasons for what it gave up, and the stored tallies of the cases
    # whose traces have been scored again for a comparison.
    accepted: tuple[Acceptance, ...] = ()
    rescored: dict[str, Tally] = field(default_factory=dict)
    # The metrics that those cases had as stored, and no longer have.
    dropped_metrics: frozenset[str] = frozenset()

    @property
    def results(self) -> list[Result]:
        return [result for case in self.cases.values() for result in case.results]


Verdict = Literal["pass", "fail", "inconclusive"]
Change = Literal["same", "regressed", "improved", "flaky", "suspect", "new", "edited", "removed"]


@dataclass(frozen=True, slots=True)
class CaseDecision:
    # None without a baseline.
    change: Change | None = None
    before: Tally | None = None
    # This case is a cause of a verdict other than `pass`.
    blocking: bool = False
    # "refund-twice passed 5 of 5 and now 0 of 10". Empty where there is nothing to say.
    sentence: str = ""


class SnapshotChange(Model):
    """Something that differs from the baseline: `model`, `prompt`, `tool refund`, `rubric completion`."""

    subject: str
    summary: str
    # Lines that start with "+", "-" or a space.
    diff: tuple[str, ...] = ()


class Divergence(Model):
    """The first step at which a failing trial differs from a passing trial of the baseline."""

    trial: int
    baseline_trial: int
    step: int
    before: str
    now: str


class Cause(Model):
    """Regressions that went wrong in one way: "7 cases now call `refund` before `get_order`"."""

    sentence: str
    cases: tuple[str, ...]


class Explanation(Model):
    changes: tuple[SnapshotChange, ...] = ()
    divergences: dict[str, Divergence] = {}
    causes: tuple[Cause, ...] = ()


class Decision(Model):
    verdict: Verdict
    # Why, in plain words, most important first. Never empty.
    reasons: tuple[str, ...]
    # What else a reader should know, such as how large a drop could have been missed.
    notes: tuple[str, ...] = ()
    # Every case of the run, then the removed ones.
    cases: dict[str, CaseDecision]
    # The change in pass rate over the cases that both sides share.
    difference: Estimate | None = None
    explanation: Explanation = Field(default_factory=Explanation)
