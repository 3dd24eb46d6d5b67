"""The sections on a run's rates and averages, each beside the baseline's."""

from collections.abc import Iterator
from urllib.parse import quote

from evalkit.core.result import MEASURES, SHORTEST_SECONDS
from evalkit.report.blocks import Block, Chart, Column, Phrase, Table, hint
from evalkit.report.figures import ScoreRow
from evalkit.report.formatting import amount, interval, passes, points
from evalkit.report.view import RunView
from evalkit.text.words import percent, plural, shorten

_MOST_CHARTED_RATES = 12
_MOST_TAGS = 300


def scores(view: RunView) -> Iterator[Block]:
    moved = None if view.figures.undecided else view.decision.difference
    yield hint(
        "The share of trials that passed each kind of check. A trial is one attempt at one case, and one "
        "that could not be decided (an error) does not count as a pass.",
        "Each line in the chart is a 95% interval.",
        "The baseline, the change and the chart are over the shared cases, with errors left out."
        * (_is_partly_shared(view) and not view.figures.undecided),
        f"Over the cases that the gate compared, the pass rate moved by {points(moved.value)} points "
        f"(interval {points(moved.low)} to {points(moved.high)})."
        if moved and view.verdict
        else "",
    )
    rows = [_rate_row(Phrase(shorten(row.name, 40), link=_findings_link(row)), row) for row in view.scores]
    rows += [_measure_row(view, measure) for measure in MEASURES]
    yield Table(*_score_columns(view, "Score", rows), chart=_rates_chart(view, view.scores, "Scores"))


def tags(view: RunView) -> Iterator[Block]:
    rows = [
        _rate_row(Phrase(shorten(row.name, 60), link=f"#cases?tag={quote(row.name)}"), row)
        for row in view.tags[:_MOST_TAGS]
    ]
    if charted := rows[:_MOST_CHARTED_RATES]:
        yield Table(*_score_columns(view, "Tag", charted), chart=_rates_chart(view, view.tags, "Tags"))
    if rest := rows[_MOST_CHARTED_RATES:]:
        yield Table(
            *_score_columns(view, "Tag", rest), noun="tag", more=len(view.tags) - len(rows), folded=True
        )


def change_phrase(difference: float) -> Phrase:
    moved = points(difference)
    return Phrase(f"{moved} pts", "muted" if moved == "0" else "up" if difference > 0 else "down")


def _findings_link(row: ScoreRow) -> str | None:
    has_findings = row.now and (row.now.counts["fail"] or row.now.counts["warn"])
    return f"#cases?finding={quote(row.dimension)}" if row.dimension and has_findings else None


def _is_partly_shared(view: RunView) -> bool:
    """Whether the run is set beside the baseline with some of its trials left out."""
    return 0 < view.shared.now.tally.trials < view.figures.tally.trials


def _rate_row(name: Phrase, row: ScoreRow) -> dict[str, Phrase]:
    if (now := row.now) is None:
        cells = {"name": name, "now": Phrase("not checked", "muted wraps")}
    else:
        caveats = {"error": now.counts["error"], "warning": now.counts["warn"]}
        cells = {
            "name": name._replace(note=", ".join(plural(n, noun) for noun, n in caveats.items() if n)),
            "passed": Phrase(passes(now.tally), "muted"),
        }
        if now.undecided:
            return cells | {"now": Phrase("not decided", "muted wraps")}
        cells["now"] = Phrase(percent(now.rate.value), "strong")
        cells["interval"] = Phrase(interval(now.rate), "muted")
    for key, score in (("shared", row.shared), ("before", row.before)):
        if score:
            cells[key] = Phrase("not decided" if score.undecided else percent(score.rate.value))
    if row.difference is not None:
        cells["change"] = change_phrase(row.difference)
    return cells


def _measure_row(view: RunView, measure: str) -> dict[str, Phrase]:
    name = Phrase(f"{view.figures.measure_name(measure)} a trial")
    cells = {"name": name, "now": Phrase(amount(measure, view.figures.mean(measure)))}
    before, now = view.shared.before.mean(measure), view.shared.now.mean(measure)
    if before is None or view.figures.undecided:
        return cells
    cells["shared"] = Phrase(amount(measure, now))
    if measure == "latency" and before < SHORTEST_SECONDS:
        return cells | {"before": Phrase(f"under {SHORTEST_SECONDS} s")}
    growth = f"{points(now / before - 1)}%" if now is not None and before else ""
    return cells | {"before": Phrase(amount(measure, before)), "change": Phrase(growth, "muted")}


def _score_columns(
    view: RunView, heading: str, rows: list[dict[str, Phrase]]
) -> tuple[list[Column], list[list[Phrase]]]:
    columns = {
        "name": Column(heading),
        "passed": Column("Passed", "figure"),
        "now": Column("This run", "figure"),
        "interval": Column("95% interval", "wide-only"),
    }
    if any("before" in row for row in rows) and not view.figures.undecided:
        if _is_partly_shared(view):
            columns["shared"] = Column("Shared cases", "figure wide-only")
        # A phone has room for the change alone, which cannot be misread.
        columns |= {"before": Column("Baseline", "figure wide-only"), "change": Column("Change", "figure")}
    return list(columns.values()), [[row.get(key, Phrase("")) for key in columns] for row in rows]


def _rates_chart(view: RunView, rows: list[ScoreRow], title: str) -> Chart | None:
    rates = [
        (row.name, (row.shared or row.now).rate, row.before and row.before.rate)
        for row in rows
        if row.now and not row.now.undecided
    ]
    return Chart("rates_chart", (rates[:_MOST_CHARTED_RATES], title)) if rates else None


def reliability(view: RunView) -> Iterator[Block]:
    every, some = view.figures.pass_hat_k, view.figures.pass_at_k
    if len(every) < 2 or view.figures.undecided:
        return
    ks = [k for k in every if k <= 5 or k == len(every)]
    rows = [[Phrase(str(k)), Phrase(f"{every[k]:.3f}"), Phrase(f"{some[k]:.3f}")] for k in ks]
    yield Table([Column("k"), Column("pass^k"), Column("pass@k", "literal")], rows, formats=("markdown",))
    _, *sideways = zip(*rows, strict=True)
    names = ("pass^k (all k trials pass)", "pass@k (at least one does)")
    yield Table(
        [Column(""), *(Column(f"k={k}", "figure") for k in ks)],
        [[Phrase(name), *cells] for name, cells in zip(names, sideways, strict=True)],
        caption="Reliability",
        formats=("html", "terminal"),
    )


def steps(view: RunView) -> Iterator[Block]:
    return _distribution(view, "steps")


def tokens(view: RunView) -> Iterator[Block]:
    return _distribution(view, "tokens")


def _distribution(view: RunView, measure: str) -> Iterator[Block]:
    before = view.shared.before.values(measure)
    now = (view.shared.now if before else view.figures).values(measure)
    # Where every trial used the same, the average says it all.
    if now and len({*now, *before}) > 1:
        if before and _is_partly_shared(view):
            yield hint("Over the shared cases.")
        yield Chart("distribution_chart", (now, before, measure))
