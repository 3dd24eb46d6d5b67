"""A run's cases in figures. Every rate is a mean over cases, and leaves reruns out."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from evalkit.core.result import DIMENSIONS, MEASURES, CaseResults, FailureKind, Status, Tally
from evalkit.stats.intervals import Estimate, pass_at_k, pass_hat_k, rate_interval

# How each trial of one case went.
Statuses = tuple[Status, ...]


@dataclass(frozen=True, slots=True)
class Score:
    """The share of trials that passed. A warning passes; an error does not."""

    rate: Estimate
    cases: int
    # Trials, by status.
    counts: Counter[Status]

    @classmethod
    def of(cls, cases: Counter[Statuses]) -> "Score":
        """From how many cases went each way. Most cases of a large run went alike."""
        shares: list[float] = []
        counts: Counter[Status] = Counter()
        for statuses, alike in cases.items():
            shares += [(statuses.count("pass") + statuses.count("warn")) / len(statuses)] * alike
            for status in statuses:
                counts[status] += alike
        return cls(rate_interval(shares), len(shares), counts)


class Figures:
    """Rates and averages over some cases, each worked out when it is first asked for."""

    def __init__(self, cases: Iterable[CaseResults]) -> None:
        self._cases = [(case, samples) for case in cases if (samples := case.samples)]
        self.samples = [result for _, samples in self._cases for result in samples]

    @cached_property
    def tally(self) -> Tally:
        counts = self.overall.counts if self.overall else Counter()
        return Tally(counts["pass"], counts["fail"], counts["error"])

    @cached_property
    def overall(self) -> Score | None:
        """None where no trial ran."""
        return Score.of(Counter(self._outcomes)) if self._cases else None

    @property
    def pass_rate(self) -> float | None:
        return self.overall.rate.value if self.overall else None

    @cached_property
    def dimensions(self) -> dict[str, Score]:
        """Each over the trials in which it was checked."""
        cases = Counter(tuple([tuple(r.dimensions.items()) for r in samples]) for _, samples in self._cases)
        found: dict[str, Counter[Statuses]] = defaultdict(Counter)
        for trials, alike in cases.items():
            checked = [pair for trial in trials for pair in trial]
            for name in dict(checked):
                found[name][tuple(status for dimension, status in checked if dimension == name)] += alike
        return {name: Score.of(found[name]) for name in in_order(found)}

    @cached_property
    def tags(self) -> dict[str, Score]:
        """The lowest rate first."""
        found: dict[str, Counter[Statuses]] = defaultdict(Counter)
        for (case, _), outcomes in zip(self._cases, self._outcomes, strict=True):
            for tag in set(case.tags):
                found[tag][outcomes] += 1
        scores = {tag: Score.of(outcomes) for tag, outcomes in found.items()}
        return dict(sorted(scores.items(), key=lambda item: (item[1].rate.value, item[0])))

    @cached_property
    def pass_hat_k(self) -> dict[int, float]:
        return {k: pass_hat_k(self._counts, k) for k in self._ks}

    @cached_property
    def pass_at_k(self) -> dict[int, float]:
        return {k: pass_at_k(self._counts, k) for k in self._ks}

    @cached_property
    def failure_kinds(self) -> list[tuple[FailureKind, int]]:
        kinds = (result.diagnosis.kind for result in self.samples if result.diagnosis)
        return Counter(kinds).most_common()

    @cached_property
    def failure_tools(self) -> list[tuple[str, int]]:
        tools = (result.diagnosis.tool for result in self.samples if result.diagnosis)
        return Counter(tool for tool in tools if tool).most_common()

    def values(self, measure: str) -> list[float]:
        """One for each trial that was decided, and in which the measure is known."""
        return self._values[measure]

    def mean(self, measure: str) -> float | None:
        values = self.values(measure)
        return fmean(values) if values else None

    @cached_property
    def _values(self) -> dict[str, list[float]]:
        decided = [result for result in self.samples if result.outcome != "error"]
        return {
            measure: [value for value in map(of, decided) if value is not None]
            for measure, of in MEASURES.items()
        }

    @cached_property
    def _outcomes(self) -> list[Statuses]:
        return [tuple([result.outcome for result in samples]) for _, samples in self._cases]

    @cached_property
    def _counts(self) -> list[tuple[int, int]]:
        return [(outcomes.count("pass"), len(outcomes)) for outcomes in self._outcomes]

    @property
    def _ks(self) -> range:
        """Up to the fewest trials that a case has, so that every k covers the same cases."""
        return range(1, min((trials for _, trials in self._counts), default=0) + 1)


def in_order(dimensions: Collection[str]) -> list[str]:
    """The built-in dimensions, then the user's own by name."""
    return [name for name in DIMENSIONS if name in dimensions] + sorted(set(dimensions) - set(DIMENSIONS))
