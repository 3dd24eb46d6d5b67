"""A comparison as JSON, and as sections for the terminal and the page."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from evalkit.core.files import shown
from evalkit.core.result import MEASURES
from evalkit.core.words import percent
from evalkit.report.figures import in_order
from evalkit.report.formatting import MEASURE_NAMES, amount, dimension_name, interval, points
from evalkit.report.variants.comparison import Comparison, VariantView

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


def comparison_json(comparison: Comparison) -> dict[str, Any]:
    """What is unknown is null."""
    return {
        "verdict": "inconclusive" if comparison.is_inconclusive else "complete",
        "findings": [sentence for _, sentence in comparison.findings],
        "notes": comparison.notes,
        "report": shown(comparison.report_path),
        "cases": len(comparison.case_ids),
        "left_out": comparison.left_out,
        "variants": [_variant_json(comparison, place) for place in range(len(comparison.columns))],
        "disagreements": [
            {"id": name, "variants": [_tally_json(column, name) for column in comparison.columns]}
            for name in comparison.disagreements
        ],
    }


def _cells(comparison: Comparison, place: int, dimensions: list[str], k: int) -> dict[str, str | None]:
    column, found = comparison.columns[place], comparison.contrasts[place]
    figures, overall = column.figures, column.figures.overall
    scores = {name: score.rate.value for name, score in figures.dimensions.items()}
    moved = found.difference if found else None
    cells = {
        "Pass rate": percent(overall.rate.value) if overall else "not run",
        "95% interval": interval(overall.rate) if overall else None,
        "Against the first": found.finding if found else None,
        "Difference, in points": points(moved.value) if moved else None,
        "Its 95% interval": f"{points(moved.low)} to {points(moved.high)}" if moved else None,
        f"Passes all {k} (pass^{k})": _share(figures.pass_hat_k.get(k) if k > 1 else None),
        "Trials in error": f"{figures.tally.errors:,}" if figures.tally.errors else None,
        **{dimension_name(name): _share(scores.get(name)) for name in dimensions},
        "Tool-choice accuracy": _share(column.tool_choice),
    }
    if not overall:
        return cells
    for measure, title in MEASURE_NAMES.items():
        growth = comparison.growth[place].get(measure)
        is_news = growth and growth.excludes_zero and abs(growth.value) >= 0.005
        change = f" ({growth.value:+.0%})" if growth and is_news else ""
        cells[f"{title} per trial"] = amount(measure, column.typical(measure)) + change
    cells["Cost per success"] = (
        amount("cost", column.cost_per_success) if figures.tally.passed else "no success"
    )
    return cells


def _share(value: float | None) -> str | None:
    return None if value is None else percent(value)


def _variant_json(comparison: Comparison, place: int) -> dict[str, Any]:
    column, found = comparison.columns[place], comparison.contrasts[place]
    variant, figures, overall = column.variant, column.figures, column.figures.overall
    return {
        "name": variant.name,
        "run": variant.folder,
        "doubts": list(variant.doubts),
        "finding": found.finding if found else None,
        "difference": asdict(found.difference) if found and found.difference else None,
        "pass_rate": figures.pass_rate,
        "interval": [overall.rate.low, overall.rate.high] if overall else None,
        "pass_hat_k": {str(k): chance for k, chance in figures.pass_hat_k.items()},
        **asdict(figures.tally),
        "scores": {name: score.rate.value for name, score in figures.dimensions.items()},
        "tool_choice": column.tool_choice,
        **{measure: column.typical(measure) for measure in MEASURES},
        "cost_per_success": column.cost_per_success,
        "growth": {measure: asdict(growth) for measure, growth in comparison.growth[place].items()},
    }


def _tally_json(column: VariantView, case_id: str) -> dict[str, int] | None:
    return asdict(column.tallies[case_id]) if case_id in column.tallies else None
