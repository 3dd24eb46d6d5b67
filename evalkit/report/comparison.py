"""A comparison's figures and findings. Each variant is set against the first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean, median

from evalkit.core.result import MEASURES, CaseResults, Tally
from evalkit.core.run import Run
from evalkit.gate.variants import Contrast, compare_tallies, tallies_of
from evalkit.judge.pairwise import Contest
from evalkit.report.figures import Figures
from evalkit.report.metrics import MetricRow, metric_findings, metric_rows
from evalkit.report.pairwise import contest_notes, contest_sentence
from evalkit.report.variant import Variant, difference_text
from evalkit.stats.intervals import Estimate
from evalkit.stats.paired import paired_growth
from evalkit.text.words import plural, some_of


@dataclass
class VariantView:
    """A variant's figures, over the cases that all the variants share."""

    variant: Variant
    cases: dict[str, CaseResults]
    tallies: dict[str, Tally]

    @cached_property
    def figures(self) -> Figures:
        return Figures(self.cases.values())

    @cached_property
    def tool_choices(self) -> list[float]:
        return [result.tool_choice for result in self.figures.samples if result.tool_choice is not None]

    @property
    def tool_choice(self) -> float | None:
        return fmean(self.tool_choices) if self.tool_choices else None

    @property
    def cost_per_success(self) -> float | None:
        """Failed trials are paid for too. None where a cost is unknown, or nothing passed."""
        costs = [MEASURES["cost"](result) for result in self.figures.samples if not result.was_free]
        passed = self.figures.tally.passed
        return sum(filter(None, costs)) / passed if passed and None not in costs else None

    def typical(self, measure: str) -> float | None:
        """The mean of a trial, or the median for time, since the first trials pay for the start-up."""
        values = self.figures.values(measure)
        return (median if measure == "latency" else fmean)(values) if values else None

    def means(self, measure: str) -> dict[str, float]:
        values = {name: Figures([case]).mean(measure) for name, case in self.cases.items()}
        return {name: value for name, value in values.items() if value is not None}


@dataclass
class Comparison:
    variants: Sequence[Variant]
    report_path: Path
    # With --pairwise, the judge's choices for each column but the first, and its models.
    contests: Sequence[Contest | None] = ()
    pairwise_judges: tuple[str, ...] = ()

    @cached_property
    def case_ids(self) -> list[str]:
        return [name for name in self._all_case_ids if name not in self.left_out]

    @cached_property
    def left_out(self) -> dict[str, str]:
        """The cases that cannot be paired, and why."""
        found = {}
        for name in self._all_case_ids:
            records = [run.cases[name] for run in self._runs if name in run.cases]
            if len(records) < len(self._runs):
                found[name] = "not in every run"
            elif len({record.task_digest for record in records}) > 1:
                found[name] = "asked differently"
            elif len({record.scoring_digest for record in records}) > 1:
                found[name] = "scored differently"
        return found

    @cached_property
    def columns(self) -> list[VariantView]:
        return [
            VariantView(each, {c: run.cases[c] for c in self.case_ids}, tallies_of(run, self.case_ids))
            if (run := each.stored and each.stored.run)
            else VariantView(each, {}, {})
            for each in self.variants
        ]

    @cached_property
    def contrasts(self) -> list[Contrast | None]:
        """One for each column. The first has none."""
        first, *others = self.columns
        return [None, *(self.contrast(first, other) for other in others)]

    @cached_property
    def growth(self) -> list[dict[str, Estimate]]:
        """How much more each variant uses than the first. Times are left out, since the runs were apart."""
        before = {measure: self.columns[0].means(measure) for measure in ("steps", "tokens", "cost")}
        return [{}, *(dict(_growth(before, column)) for column in self.columns[1:])]

    @cached_property
    def metrics(self) -> list[list[MetricRow]]:
        """For each column, with their change from the first."""
        first, *others = self.columns
        against = (None if first.variant.doubts or c.variant.doubts else first.cases for c in others)
        return [metric_rows(first.cases), *map(metric_rows, (c.cases for c in others), against)]

    @property
    def is_inconclusive(self) -> bool:
        findings = [each.finding for each in (*self.contrasts, *self.contests) if each]
        return "inconclusive" in findings

    @cached_property
    def disagreements(self) -> list[str]:
        """The cases whose decided trials pass at different rates, the widest gap first."""
        gaps = {}
        for name in self.case_ids:
            tallies = [c.tallies[name] for c in self.columns if name in c.tallies and not c.variant.doubts]
            rates = [t.passed / (t.passed + t.failed) for t in tallies if t.passed + t.failed]
            gaps[name] = max(rates, default=0) - min(rates, default=0)
        return sorted((name for name, gap in gaps.items() if gap), key=lambda name: -gaps[name])

    @property
    def findings(self) -> list[tuple[str, str]]:
        """For each variant after the first, its finding and a sentence that says it."""
        first = self.variants[0]
        findings = [
            (found.finding, _sentence(first, variant, found))
            for variant, found in zip(self.variants, self.contrasts, strict=True)
            if found
        ]
        moved = (
            ("", sentence)
            for variant, rows in zip(self.variants, self.metrics, strict=True)
            for sentence in metric_findings(rows, variant.name, first.name, len(self.variants) - 1)
        )
        chosen = (
            (each.finding, contest_sentence(each, name, first.name)) for name, each in self.named_contests
        )
        return [*findings, *moved, *chosen]

    @property
    def named_contests(self) -> list[tuple[str, Contest]]:
        return [(v.name, each) for v, each in zip(self.variants, self.contests, strict=False) if each]

    @property
    def size(self) -> str:
        trials = sum(len(column.figures.samples) for column in self.columns)
        return (
            f"{len(self.variants)} variants, {plural(len(self.case_ids), 'case')}, {plural(trials, 'trial')}."
        )

    @cached_property
    def notes(self) -> list[str]:
        notes = [*self._unpaired()]
        notes += [f"{each.name}: {each.errors_text}" for each in self.variants if each.errors_text]
        for each in self.variants:
            if replayed := sum(result.replayed for result in each.results):
                notes.append(f"{each.name}: {plural(replayed, 'trial')} replayed from recordings.")
        judges = {model for run in self._runs if run.snapshot.judge for model in run.snapshot.judge.models}
        judges.update(self.pairwise_judges)
        notes += (note for name, each in self.named_contests for note in contest_notes(each, name))
        models = {run.snapshot.model for run in self._runs}
        if len(models) > 1 and (both := sorted(model for model in judges if model in models)):
            notes.append(
                f"The judge, {both[0]}, is also one of the models, and may favour its own answers. "
                "--judge-model names another."
            )
        return notes

    def _unpaired(self) -> Iterator[str]:
        cures = {"scored differently": " `evalkit score RUN` scores a run again, by today's cases and judge."}
        for why in dict.fromkeys(self.left_out.values()):
            names = [name for name, reason in self.left_out.items() if reason == why]
            yield f"Left out, as {why}: {plural(len(names), 'case')} ({some_of(names)}).{cures.get(why, '')}"

    def contrast(self, first: VariantView, other: VariantView) -> Contrast:
        if first.variant.doubts or other.variant.doubts or first.tallies.keys() != other.tallies.keys():
            return Contrast("inconclusive")
        return compare_tallies(first.tallies, other.tallies, among=len(self.variants) - 1)

    @cached_property
    def _runs(self) -> list[Run]:
        return [each.stored.run for each in self.variants if each.stored]

    @cached_property
    def _all_case_ids(self) -> list[str]:
        return list(dict.fromkeys(name for run in self._runs for name in run.cases))


def _sentence(first: Variant, other: Variant, found: Contrast) -> str:
    moved = difference_text(found.difference)
    if found.finding == "no clear difference":
        return f"{other.name} shows no clear difference from {first.name}: {moved}."
    if found.finding != "inconclusive":
        return f"{other.name} is {found.finding} than {first.name}: {moved}."
    doubts = [*other.doubts, *(f"{first.name}: {doubt}" for doubt in first.doubts)]
    has_errors = first.errors_text or other.errors_text
    why = " ".join(doubts) or ("Errors leave it open." if has_errors else "Some cases ran on one side only.")
    return f"{other.name} against {first.name} is inconclusive. {why}"


def _growth(before: dict[str, dict[str, float]], column: VariantView) -> Iterator[tuple[str, Estimate]]:
    for measure, means in before.items():
        pairs = [(means[name], mean) for name, mean in column.means(measure).items() if name in means]
        if len(pairs) > 1 and any(old for old, _ in pairs) and not column.variant.doubts:
            yield measure, paired_growth(pairs)
