"""A comparison as JSON, and as sections for the terminal and the page."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from rich.console import Console

from evalkit.core.result import MEASURES, Tally
from evalkit.files.disk import display_path
from evalkit.report import blocks
from evalkit.report.blocks import HTML, Block, Phrase, Section, hint
from evalkit.report.choice import choose
from evalkit.report.comparison import Comparison, VariantView
from evalkit.report.comparison_table import comparison_table, measure_name
from evalkit.report.formatting import MEASURE_NAMES
from evalkit.report.html import side_by_side
from evalkit.report.html.page import render_sections
from evalkit.report.html.side_by_side import SideBySide, side_by_side_data
from evalkit.report.pairwise import choices, contest_json
from evalkit.report.terminal import print_sections
from evalkit.report.variant import passes_text
from evalkit.stats.intervals import Estimate
from evalkit.text.words import shorten

_MOST_DISAGREEMENTS = 500
# Local models have no price, and some agents no usage.
_PRICE_AXES = ("cost", "tokens", "latency")


def comparison_json(comparison: Comparison) -> dict[str, Any]:
    """What is unknown is null."""
    return {
        "verdict": "inconclusive" if comparison.is_inconclusive else "complete",
        "choice": choose(comparison)._asdict(),
        "findings": [sentence for _, sentence in comparison.findings],
        "notes": comparison.notes,
        "report": display_path(comparison.report_path),
        "cases": len(comparison.case_ids),
        "left_out": comparison.left_out,
        "variants": [_variant_json(comparison, place) for place in range(len(comparison.columns))],
        "disagreements": [
            {"id": name, "variants": [_tally_json(column, name) for column in comparison.columns]}
            for name in comparison.disagreements
        ],
    }


def _variant_json(comparison: Comparison, place: int) -> dict[str, Any]:
    column, found = comparison.columns[place], comparison.contrasts[place]
    variant, figures, overall = column.variant, column.figures, column.figures.overall
    metrics, contest = comparison.metrics[place], comparison.contests[place] if comparison.contests else None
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
        "score_counts": {name: asdict(score.tally) for name, score in figures.dimensions.items()},
        "undecided": figures.undecided,
        "metrics": {row.name: row.mean for row in metrics if row.mean is not None},
        "metric_differences": {row.name: asdict(row.change) for row in metrics if row.change},
        "pairwise": contest_json(contest) if contest else None,
        "tool_choice": column.tool_choice,
        "tool_choice_trials": len(column.tool_choices),
        **{measure: column.typical(measure) for measure in MEASURES},
        "cost_per_success": column.cost_per_success,
        "growth": {measure: asdict(growth) for measure, growth in comparison.growth[place].items()},
    }


def _tally_json(column: VariantView, case_id: str) -> dict[str, int] | None:
    return asdict(column.tallies[case_id]) if case_id in column.tallies else None


def print_comparison(comparison: Comparison, console: Console) -> None:
    print_sections(_sections(comparison), comparison, comparison.report_path, console)


def comparison_page(comparison: Comparison) -> str:
    return render_sections(
        _sections(comparison),
        comparison,
        styles=side_by_side.STYLES,
        scripts=side_by_side.SCRIPTS,
        data=side_by_side_data(
            [
                SideBySide(name, comparison.variants)
                for name in comparison.disagreements[:_MOST_DISAGREEMENTS]
            ],
            comparison.report_path,
        ),
        title=shorten(" or ".join(each.name for each in comparison.variants), 80),
        folders=[(f"{shorten(each.name, 80)}:", each.folder) for each in comparison.variants if each.folder],
    )


def _sections(comparison: Comparison) -> list[Section[Comparison]]:
    measure = _price_points(comparison)[0]
    axis = measure and measure_name(comparison, measure)
    first = comparison.variants[0].name
    title = choose(comparison).headline if len(comparison.variants) > 2 else f"Compared with {first}"
    return [
        Section("top", shorten(title), _findings, "banner", menu="Findings"),
        Section("figures", "Side by side", _figures, "first", menu="Figures"),
        Section("chart", f"{axis} against quality", _price_chart, "first", HTML),
        Section("cases", "Where they disagree", _disagreements, "wide", menu="Cases"),
        Section("choices", "What the judge chose", lambda each: choices(each.named_contests), "wide", HTML),
    ]


def _findings(comparison: Comparison) -> Iterator[Block]:
    choice = choose(comparison) if len(comparison.variants) > 2 else None
    if choice:
        yield blocks.PageText([choice.reason], "lead")
    yield blocks.Findings(comparison.findings)
    if choice:
        yield blocks.Findings([("", f"{choice.headline}. {choice.reason}")], formats=("terminal",))
    yield blocks.Paragraph([("", comparison.size)])
    yield hint(
        "A difference is in points of pass rate, each case set against itself, with its 95% interval. "
        "It is clear only where the interval leaves out 0."
    )
    if comparison.notes:
        yield blocks.Notes(comparison.notes)


def _figures(comparison: Comparison) -> Iterator[Block]:
    rows = [[Phrase(shorten(cell, 60)) for cell in row] for row in comparison_table(comparison).itertuples()]
    yield blocks.Table([blocks.Column("Measure"), *_headers(comparison)], rows, caption="", style="stacked")
    yield hint(
        "A score is the share of trials that passed that kind of check. After an amount, a percentage is a "
        "clear change from the first variant, and a metric has any change in brackets. Time is the median."
    )


def _price_chart(comparison: Comparison) -> Iterator[Block]:
    measure, spots = _price_points(comparison)
    if spots:
        instead = f"Cost is unknown or zero here, so the chart shows {MEASURE_NAMES[measure].lower()}."
        yield hint(
            "Up and to the left is better. Each line is a 95% interval.", instead * (measure != "cost")
        )
        yield blocks.Chart("price_chart", (spots, measure, measure_name(comparison, measure)))


def _disagreements(comparison: Comparison) -> Iterator[Block]:
    if not (names := comparison.disagreements):
        yield hint("On no case, among the trials that could be decided.")
        return
    rows = [_disagreement(name, comparison) for name in names[:_MOST_DISAGREEMENTS]]
    yield hint("Trials passed, the widest gap first. One case alone may differ by chance.")
    yield blocks.Table(
        [blocks.Column("Case"), *(column._replace(link=None) for column in _headers(comparison))],
        rows,
        "case",
        len(names) - len(rows),
        "Where they disagree",
        style="stacked",
    )


def _disagreement(case_id: str, comparison: Comparison) -> list[Phrase]:
    link = SideBySide(case_id, comparison.variants).link
    badges = (_badge(column.tallies.get(case_id), link) for column in comparison.columns)
    return [Phrase(shorten(case_id, 200), "id", link), *badges]


def _headers(comparison: Comparison) -> list[blocks.Column]:
    page = comparison.report_path
    return [blocks.Column(shorten(each.name, 80), "figure", each.link(page)) for each in comparison.variants]


def _badge(tally: Tally | None, link: str | None) -> Phrase:
    tone = {tally.failed: "fail", tally.passed: "pass"}.get(tally.trials, "flaky") if tally else "plain"
    return Phrase(passes_text(tally), f"badge {tone}", link)


def _price_points(comparison: Comparison) -> tuple[str, list[tuple[str, float, Estimate]]]:
    """The first measure known for every variant not in doubt, and each one's name, amount and pass rate."""
    sound = [c for c in comparison.columns if c.tallies and not (c.variant.doubts or c.figures.undecided)]
    for measure in _PRICE_AXES:
        spots = [
            (column.variant.name, mean, column.figures.overall.rate)
            for column in sound
            if column.figures.overall and (mean := column.typical(measure)) is not None
        ]
        if len(spots) == len(sound) > 1 and any(mean for _, mean, _ in spots):
            return measure, spots
    return "", []
