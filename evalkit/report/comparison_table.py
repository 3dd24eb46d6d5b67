"""A comparison's figures side by side. Every rate has what it was taken over."""

from typing import TYPE_CHECKING

from evalkit.core.result import MEASURES
from evalkit.report.comparison import Comparison
from evalkit.report.figures import Score, in_order
from evalkit.report.formatting import amount, dimension_name, interval, passes, points
from evalkit.report.pairwise import contest_cells
from evalkit.text.words import percent, plural

if TYPE_CHECKING:
    import pandas


def comparison_table(comparison: Comparison) -> "pandas.DataFrame":
    """A row of text for each measure, and a column for each variant. A rate that none has is dropped."""
    import pandas

    columns = comparison.columns
    dimensions = in_order({name for column in columns for name in column.figures.dimensions})
    # The largest k that every variant has trials for.
    k = min((len(column.figures.pass_hat_k) for column in columns if column.tallies), default=0)
    cells = [_cells(comparison, place, dimensions, k) for place in range(len(columns))]
    table = pandas.DataFrame(cells, index=[each.name for each in comparison.variants]).T
    return table.dropna(how="all").fillna("")


def _cells(comparison: Comparison, place: int, dimensions: list[str], k: int) -> dict[str, str | None]:
    column, found = comparison.columns[place], comparison.contrasts[place]
    figures, overall = column.figures, column.figures.overall
    moved = (
        found.difference
        if found and not (figures.undecided or comparison.columns[0].figures.undecided)
        else None
    )
    every = figures.pass_hat_k.get(k) if k > 1 and not figures.undecided else None
    cells = {
        "Pass rate": _rate(overall) or "not run",
        "95% interval": interval(overall.rate) if overall and not overall.undecided else None,
        "Against the first": found.finding if found else None,
        "Difference, in points": points(moved.value) if moved else None,
        "Its 95% interval": f"{points(moved.low)} to {points(moved.high)}" if moved else None,
        f"Passes all {k} (pass^{k})": _share(every, plural(len(column.tallies), "case")),
        "Trials in error": f"{figures.tally.errors:,} of {figures.tally.trials:,}"
        if figures.tally.errors
        else None,
        **{dimension_name(name): _rate(figures.dimensions.get(name)) for name in dimensions},
        "Tool-choice accuracy": _share(column.tool_choice, plural(len(column.tool_choices), "trial")),
        **dict.fromkeys(sorted(f"Metric {row.name}" for rows in comparison.metrics for row in rows)),
        **{f"Metric {row.name}": str(row) for row in comparison.metrics[place]},
        **(contest_cells(comparison.contests[place]) if comparison.contests else {}),
    }
    if not overall:
        return cells
    for measure in MEASURES:
        growth = comparison.growth[place].get(measure)
        is_news = growth and growth.excludes_zero and abs(growth.value) >= 0.005
        change = f" ({growth.value:+.0%})" if growth and is_news else ""
        cells[f"{measure_name(comparison, measure)} per trial"] = (
            amount(measure, column.typical(measure)) + change
        )
    cells["Cost per success"] = (
        amount("cost", column.cost_per_success) if figures.tally.passed else "no success"
    )
    return cells


def _rate(score: Score | None) -> str | None:
    if score is None:
        return None
    return f"{'not decided' if score.undecided else percent(score.rate.value)} ({passes(score.tally)})"


def _share(value: float | None, over: str) -> str | None:
    return None if value is None else f"{percent(value)} (over {over})"


def measure_name(comparison: Comparison, measure: str) -> str:
    """One name for all the variants: times are called recorded if those of any are."""
    return max((column.figures.measure_name(measure) for column in comparison.columns), key=len)
