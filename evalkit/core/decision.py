"""The gate's verdict on a run, with its reasons."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from evalkit.core.model import Model
from evalkit.core.result import Tally
from evalkit.stats.intervals import Estimate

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
