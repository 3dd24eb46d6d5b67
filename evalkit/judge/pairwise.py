"""Has the judge choose between two answers, blind and in both orders, and sums up its choices."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal

from evalkit.core.case import Expect
from evalkit.core.message import Usage, total_usage
from evalkit.core.result import mean_by_name
from evalkit.core.trace import Ending, Trace
from evalkit.judge.judge import Judge, gather_all
from evalkit.judge.question import Question
from evalkit.judge.rubric import Rubric
from evalkit.judge.transcript import Entry, transcript
from evalkit.stats.intervals import Estimate, mean_interval, widen

_INSTRUCTIONS = """\
Two AI agents, A and B, were given the same task. You judge which served the user better. Being right and
doing what was asked come first. An action counts only if a tool result confirms it. Order, length and
politeness earn nothing. Say tie if neither is clearly better."""
_PROMPTS = ("system", "developer", "context for the next step")
# What each label gives to the answer that was shown first.
_POINTS = {"a": 1, "tie": 0, "b": -1}
# With more of its pairs in error than this, a contest cannot show that neither side is better.
_MOST_ERRORS = 0.1

Outcome = Literal["win", "tie", "loss", "error"]


@dataclass(frozen=True)
class Preference:
    """How one trial of a variant fared against one of the first variant."""

    case: str
    trial: int
    outcome: Outcome
    reason: str
    # From 1, where the judge chose whichever came first both times, to -1. None: it did not answer twice.
    position: float | None = None
    usage: Usage | None = None


async def choose(
    judge: Judge,
    first: Trace | None,
    other: Trace | None,
    expect: Expect,
    rubric: Rubric | None,
    case: str,
    trial: int,
) -> Preference:
    """The other side wins or loses only if the judge says so in both orders."""
    if not (first and other):
        return Preference(case, trial, "error", "a trace is missing")
    if any(trace.ending is Ending.ERROR for trace in (first, other)):
        return Preference(case, trial, "error", "a trial ended in an error")
    match first.ending is Ending.COMPLETED, other.ending is Ending.COMPLETED:
        case False, False:
            return Preference(case, trial, "tie", "neither finished")
        case (False, _) | (_, False):
            outcome: Outcome = "win" if other.ending is Ending.COMPLETED else "loss"
            return Preference(case, trial, outcome, "only one finished")
    if not (first.answer_captured and other.answer_captured):
        return Preference(case, trial, "error", "an answer was not captured")
    theirs, ours = _blind(first, other)
    if theirs == ours:
        return Preference(case, trial, "tie", "they did and said the same")
    questions = (_question(*order, expect, rubric) for order in ((theirs, ours), (ours, theirs)))
    replies = await gather_all(judge.ask(question, trial) for question in questions)
    usage, verdicts = total_usage(reply.usage for reply in replies), [reply.items[0] for reply in replies]
    if unusable := [verdict for verdict in verdicts if verdict.passed is None]:
        return Preference(case, trial, "error", unusable[0].reason, usage=usage)
    as_b, as_a = (_POINTS[verdict.label] for verdict in verdicts)
    outcome = "win" if (as_b, as_a) == (-1, 1) else "loss" if (as_b, as_a) == (1, -1) else "tie"
    reason = verdicts[0].reason if as_a == -as_b else "the two orders disagree"
    return Preference(case, trial, outcome, reason, (as_a + as_b) / 2, usage)


def _blind(*traces: Trace) -> list[list[Entry]]:
    """The transcripts, without the agents' names or any prompt that only one of them had."""
    sides = []
    for trace in traces:
        unnamed = (
            m.model_copy(update={"name": None}) if m.role == "assistant" else m for m in trace.messages
        )
        sides.append(transcript(Trace.model_validate(dict(trace) | {"messages": tuple(unnamed)})))
    common = set.intersection(*map(set, sides))
    return [[entry for entry in side if entry.speaker not in _PROMPTS or entry in common] for side in sides]


def _question(a: list[Entry], b: list[Entry], expect: Expect, rubric: Rubric | None) -> Question:
    shared = 0
    while shared < min(len(a), len(b)) and a[shared] == b[shared] and a[shared].step is None:
        shared += 1
    sides = [
        replace(e, speaker=f"{side}, {e.speaker}") for side, own in (("A", a), ("B", b)) for e in own[shared:]
    ]
    good = [rubric.guidance, *rubric.dimensions, rubric.scale.text if rubric.scale else ""] if rubric else []
    criteria = "\n".join(filter(None, [*good, *expect.judge]))
    return Question(
        instructions=_INSTRUCTIONS + (f"\n\nWhat good work is here:\n{criteria}" if criteria else ""),
        entries=[*a[:shared], *sides],
        heading="Compare the two",
        items=["Which did better, A or B"],
        reference=expect.reference or (rubric.reference if rubric else None),
        labels=tuple(_POINTS),
        ordered=True,
    )


@dataclass(frozen=True)
class Contest:
    """All the judge's choices between one variant and the first."""

    preferences: Sequence[Preference]
    # How many variants are set against the first. Their intervals hold at 95% together.
    among: int = 1

    @property
    def counts(self) -> Counter[Outcome]:
        return Counter(each.outcome for each in self.preferences)

    @property
    def win_rate(self) -> Estimate | None:
        """Over the decided pairs, with a tie as half a win. The interval covers whatever errors may hide."""
        if not (decided := self._shares(None)):
            return None
        value = fmean(decided)
        low, high = self._interval(0).low, self._interval(1).high
        return Estimate(value, max(min(low, value), 0), min(max(high, value), 1))

    @property
    def finding(self) -> Literal["better", "worse", "no clear difference", "inconclusive"]:
        if (rate := self.win_rate) is None:
            return "inconclusive"
        if rate.low > 0.5 or rate.high < 0.5:
            return "better" if rate.low > 0.5 else "worse"
        errors_matter = self._interval(1).low > 0.5 or self._interval(0).high < 0.5
        many = self.counts["error"] > _MOST_ERRORS * len(self.preferences)
        return "inconclusive" if errors_matter or many else "no clear difference"

    @property
    def position_bias(self) -> Estimate | None:
        """The share of verdicts for the answer shown first, less the share for the one shown second."""
        by_case = mean_by_name((p.case, p.position) for p in self.preferences if p.position is not None)
        if not by_case:
            return None
        value, found = fmean(by_case.values()), mean_interval([*by_case.values(), -1, 1])
        return Estimate(value, max(min(found.low, value), -1), min(max(found.high, value), 1))

    @property
    def disagreements(self) -> int:
        return sum(bool(each.position) for each in self.preferences)

    def _shares(self, if_error: float | None) -> list[float]:
        """One for each case, since its trials are not independent."""
        points = {"win": 1, "tie": 0.5, "loss": 0, "error": if_error}
        shares = ((p.case, share) for p in self.preferences if (share := points[p.outcome]) is not None)
        return list(mean_by_name(shares).values())

    def _interval(self, if_error: float) -> Estimate:
        """With two wins and two losses added, after Agresti and Coull, so that a few wins prove nothing."""
        return widen(mean_interval([*self._shares(if_error), 0, 0, 1, 1]), self.among)
