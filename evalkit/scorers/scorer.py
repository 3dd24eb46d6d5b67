"""The one protocol that every scorer follows: rules, hallucination, the judge and the user's own."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple

from evalkit.core.case import Case, Expect
from evalkit.core.masked import expectations
from evalkit.core.result import Check
from evalkit.core.trace import Trace
from evalkit.text.words import shorten

# Advice for a check that cannot be decided.
NO_ANSWER_CAPTURED = "the answer was not captured; export the trace with message content on"
HOW_TO_CAPTURE = (
    "return the agent's messages, call the model through ctx.client, or let it use the OPENAI_BASE_URL "
    "that evalkit gives a cmd: agent"
)

# Squares and sums of a larger number could overflow.
_LARGEST_METRIC = 1e100


def measurement(name: str, value: float, dimension: str = "completion", reason: str = "") -> Check:
    """The check that gives a trial the metric `name`. It is an error if the value is NaN or infinite."""
    if not abs(value) <= _LARGEST_METRIC:
        why = f"it must be a finite number within ±{_LARGEST_METRIC:g}"
        return Check(name, "error", f"the metric {name} is {shorten(str(value), 20)}; {why}", dimension)
    return Check(name, "pass", reason or f"{name} is {float(value):g}", dimension, value=float(value))


class FinishedTrial(NamedTuple):
    """What is scored: a whole conversation, or one turn of it as a case and a trace of its own."""

    case: Case
    trace: Trace
    number: int
    # From 1. None for the whole conversation.
    turn: int | None = None


class Scorer(ABC):
    """Turns a trial into checks. A new one needs only `name`, `dimension` and `score`.

    `Scoring` does the rest: it applies the case's levels, and turns an exception into an error.
    """

    name: str
    dimension: str
    # It is about the finished work, so it does not run on a trial that was cut short.
    needs_end = True
    # It runs once on every conversation, and each finding takes the levels of the turn that it is in.
    # Otherwise it runs on the conversation, and on each turn, that requests one of its checks.
    runs_by_default = True

    @abstractmethod
    async def score(self, trial: FinishedTrial) -> list[Check]:
        """Return each check at its default level. A metric is a check too: see `measurement`."""

    def requested_checks(self, expect: Expect) -> list[str]:
        """The names of its checks that the keys of `expect` ask for."""
        return []

    def applies_to(self, trial: FinishedTrial) -> bool:
        return self.runs_by_default or bool(self.requested_checks(trial.case.expect))

    def check_names(self) -> Iterable[tuple[str, str]]:
        """The name and dimension of each check that it can give."""
        return [(self.name, self.dimension)]

    def is_off(self, expect: Expect) -> bool:
        return all(expect.level_of(*check) == "off" for check in self.check_names())

    # The rest is used only for a trial that holds secrets. See `masking.SavedChecks`.

    @property
    def saved_name(self) -> str | None:
        """The name under which a masked trace saves its checks. None if masking cannot change them."""
        return self.name

    def inputs(self, trial: FinishedTrial) -> Any:
        """What it reads from the case, as JSON. Its saved checks hold for as long as this is the same."""
        return [expectations(trial.case), trial.case.metadata]

    def fingerprint(self, case: Case) -> Any:
        """What else decides its checks, such as the judge's model or the user's code."""
        return None

    def holds_for_any_inputs(self, trial: FinishedTrial) -> bool:
        """Whether it would give this trace the same checks whatever the case expected."""
        return False

    def reads_secret(self, check: Check, trial: FinishedTrial) -> bool:
        """Whether a placeholder in the masked trace could have changed this check."""
        return True
