"""Metrics in reports: each one's mean, and its change case by case from another run."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from statistics import fmean
from urllib.parse import quote

from evalkit.core.result import CaseResults, mean_metrics, metric_names
from evalkit.gate.evidence import originals_of
from evalkit.report.blocks import HTML, Block, Column, Phrase, Table, hint
from evalkit.report.figures import is_alike
from evalkit.report.view import RunView
from evalkit.stats.intervals import Estimate, mean_interval, widen
from evalkit.text.words import figure, shorten

_MOST_METRICS = 100
_MOST_MOVES = 100
Cases = Mapping[str, CaseResults]


@dataclass(frozen=True)
class MetricRow:
    name: str
    # Over all the run's cases that have it. None: only the other run has it.
    mean: float | None
    cases: int
    # The means before and now, of each case that has it in both runs, asked alike and scored alike.
    pairs: dict[str, tuple[float, float]]

    @property
    def before(self) -> float | None:
        return fmean(old for old, _ in self.pairs.values()) if self.pairs else None

    @property
    def changes(self) -> dict[str, float]:
        """The last digits of a mean are no change."""
        return {c: 0 if math.isclose(old, new) else new - old for c, (old, new) in self.pairs.items()}

    @property
    def change(self) -> Estimate | None:
        """One case gives no interval."""
        return mean_interval(self.changes.values()) if len(self.pairs) > 1 else None

    @property
    def change_text(self) -> str:
        return signed(fmean(self.changes.values())) if self.pairs else ""

    def __str__(self) -> str:
        """Such as "0.82 (-0.04)"."""
        change = f" ({self.change_text})" if self.change_text not in ("", "0") else ""
        return "" if self.mean is None else figure(self.mean) + change


def metric_rows(cases: Cases, before: Cases | None = None) -> list[MetricRow]:
    """By name. A replay is set against the trial that it repeats."""
    if not metric_names((*cases.values(), *(before or {}).values())):
        return []
    means, counts = mean_metrics(cases.values()), Counter[str]()
    pairs: dict[str, dict[str, tuple[float, float]]] = {name: {} for name in means}
    for case in (case for case in cases.values() if case.failure_status != "open"):
        counts.update(list(now := case.metrics))
        if before and (old := before.get(case.id)) and is_alike(old, case):
            originals = originals_of(case.samples, old)
            for name, mean in (replace(old, results=originals) if originals else old).metrics.items():
                pairs.setdefault(name, {}).update({case.id: (mean, now[name])} if name in now else {})
    return [MetricRow(name, means.get(name), counts[name], pairs[name]) for name in sorted(pairs)]


def signed(change: float) -> str:
    return "+" * (change > 0) + figure(float(f"{change:.3g}"))


def change_interval(change: Estimate | None) -> str:
    return f"{signed(change.low)} to {signed(change.high)}" if change else ""


def metric_findings(rows: list[MetricRow], name: str, first: str, variants: int) -> Iterator[str]:
    """A sentence for each clear change. The intervals hold together, over this many `variants` as well."""
    for row in rows:
        if row.change and (change := widen(row.change, len(rows) * variants)).excludes_zero:
            way, moved = (
                "higher" if change.value > 0 else "lower",
                f"{row.change_text} ({change_interval(change)})",
            )
            yield f"{name} has a {way} `{shorten(row.name, 60)}` than {first}: {moved}."


def metrics(view: RunView) -> Iterator[Block]:
    if not (rows := metric_rows(view.run.cases, view.baseline.run.cases if view.baseline else None)):
        return
    columns = [Column("Metric"), Column("Cases", "figure"), Column("This run", "figure")]
    if is_compared := any(row.pairs for row in rows):
        columns += [Column("Baseline", "figure wide-only"), Column("Change", "figure")]
        columns += [Column("Its 95% interval", "wide-only")]
    yield hint(
        "The numbers that scorers gave, averaged over each case's trials and then over the cases.",
        "The baseline and the change are over the cases that have the metric on both sides." * is_compared,
    )
    cells = [_cells(row)[: len(columns)] for row in rows[:_MOST_METRICS]]
    yield Table(columns, cells, "metric", len(rows) - len(cells))
    yield from _furthest_moves(rows)


def _cells(row: MetricRow) -> list[Phrase]:
    return [
        Phrase(shorten(row.name, 60)),
        Phrase(f"{row.cases:,}", "muted"),
        Phrase("missing", "muted") if row.mean is None else Phrase(figure(row.mean), "strong"),
        Phrase("" if row.before is None else figure(row.before)),
        Phrase(row.change_text),
        Phrase(change_interval(row.change), "muted"),
    ]


def _furthest_moves(rows: list[MetricRow]) -> Iterator[Block]:
    """For each metric that clearly changed, the cases that moved furthest the same way."""
    moved = [(row, change.value) for row in rows if (change := row.change) and change.excludes_zero]
    cells = []
    for row, way in moved[:_MOST_METRICS]:
        changes = row.changes
        cases = sorted((c for c in changes if changes[c] * way > 0), key=lambda case: -abs(changes[case]))
        cells += [
            [
                Phrase(shorten(case, 200), "id", f"#case?id={quote(case, safe='')}"),
                Phrase(shorten(row.name, 60)),
                *(Phrase(figure(mean)) for mean in row.pairs[case]),
            ]
            for case in cases[: max(_MOST_MOVES // len(moved), 1)]
        ]
    if cells:
        columns = [
            Column("Moved furthest"),
            Column("Metric"),
            Column("Baseline", "figure"),
            Column("Now", "figure"),
        ]
        yield Table(columns, cells, "case", folded=True, formats=HTML)
