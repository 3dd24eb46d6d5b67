"""A run's cases in figures. Every rate is a mean over cases, and leaves reruns out."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

from evalkit.core.result import DIMENSIONS, MEASURES, CaseResults, FailureKind, Result, Status, Tally
from evalkit.core.run import Run
from evalkit.gate.variants import has_many_errors
from evalkit.report.formatting import MEASURE_NAMES, dimension_name, kind_name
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

    @property
    def tally(self) -> Tally:
        return Tally(self.counts["pass"] + self.counts["warn"], self.counts["fail"], self.counts["error"])

    @property
    def undecided(self) -> bool:
        """So many trials are errors that the rate says more about them than about the agent."""
        return has_many_errors(self.tally)


class Figures:
    """Rates and averages over some cases, each worked out when it is first asked for."""

    def __init__(self, cases: Iterable[CaseResults]) -> None:
        self._cases = [(case, samples) for case in cases if (samples := case.samples)]
        self.cases = [case for case, _ in self._cases]
        self.samples = [result for _, samples in self._cases for result in samples]

    @cached_property
    def tally(self) -> Tally:
        return self.overall.tally if self.overall else Tally()

    @property
    def undecided(self) -> bool:
        return has_many_errors(self.tally)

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

    @cached_property
    def hallucinations(self) -> list[tuple[str, int]]:
        """How many trials have a finding of each hallucination check, warnings included."""
        names = (name for result in self.samples for name in _hallucination_checks(result))
        return Counter(names).most_common()

    def measure_name(self, measure: str) -> str:
        """A replayed trial has the time that its model took when it was recorded."""
        is_recorded = measure == "latency" and any(result.replayed for result in self.samples)
        return "Recorded time" if is_recorded else MEASURE_NAMES[measure]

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


@dataclass(frozen=True)
class Shared:
    """Two runs over the cases that both decided, asked alike and scored alike. Errors are left out.

    Every change that a report shows is taken from here, so neither new cases nor an outage can make one.
    """

    before: Figures
    now: Figures

    @classmethod
    def of(cls, before: Run | None, now: Figures) -> "Shared":
        earlier = before.cases if before else {}
        pairs = [
            # By their tags now, so that a tag covers the same cases on both sides.
            (kept_old, kept)
            for case in now.cases
            if (old := earlier.get(case.id)) and is_alike(old, case)
            if (kept_old := _decided(old, case.tags)) and (kept := _decided(case, case.tags))
        ]
        # Most runs share all their trials, whose figures need not be worked out twice.
        is_whole = len(pairs) == len(now.cases) and not now.tally.errors
        return cls(Figures(old for old, _ in pairs), now if is_whole else Figures(new for _, new in pairs))


def is_alike(old: CaseResults, new: CaseResults) -> bool:
    return (old.task_digest, old.scoring_digest) == (new.task_digest, new.scoring_digest)


def _decided(case: CaseResults, tags: tuple[str, ...]) -> CaseResults | None:
    """The case with only the trials that count in a rate and are not errors, if it has any."""
    results = [result for result in case.results if result.outcome != "error" and result.purpose != "rerun"]
    if not results:
        return None
    is_unchanged = len(results) == len(case.results) and tags == case.tags
    return case if is_unchanged else replace(case, results=results, tags=tags)


@dataclass(frozen=True, slots=True)
class ScoreRow:
    """A score over the whole run, and on each side over the shared cases. None: not checked."""

    name: str
    now: Score | None
    before: Score | None = None
    shared: Score | None = None
    # The dimension that it is the score of, if any.
    dimension: str | None = None

    @property
    def difference(self) -> float | None:
        """None also where errors leave it open."""
        if not (self.now and self.before and self.shared):
            return None
        if self.now.undecided or self.before.undecided:
            return None
        return self.shared.rate.value - self.before.rate.value


def score_rows(figures: Figures, shared: Shared, dimensions: Collection[str] = ()) -> list[ScoreRow]:
    """The pass rate, then each dimension that was checked or is named."""
    sides = (figures, shared.before, shared.now)
    rows = [ScoreRow("Pass rate", figures.overall, shared.before.overall, shared.now.overall)]
    for name in in_order({*dimensions, *figures.dimensions, *shared.before.dimensions}):
        now, before, both = (side.dimensions.get(name) for side in sides)
        rows.append(ScoreRow(dimension_name(name), now, before, both, name))
    return rows


def result_findings(result: Result) -> list[str]:
    """Each dimension in which it failed or got a warning, and then each such check of hallucination."""
    names = [name for name, status in result.dimensions.items() if status in ("fail", "warn")]
    return names + [f"hallucination: {name}" for name in _hallucination_checks(result)]


def _hallucination_checks(result: Result) -> list[str]:
    if result.dimensions.get("hallucination", "pass") == "pass":
        return []
    found = (c for c in result.checks if c.dimension == "hallucination" and c.status in ("fail", "warn"))
    return list({kind_name(check.name): None for check in found})


def in_order(dimensions: Collection[str]) -> list[str]:
    """The built-in dimensions, then the user's own by name."""
    return [name for name in DIMENSIONS if name in dimensions] + sorted(set(dimensions) - set(DIMENSIONS))
