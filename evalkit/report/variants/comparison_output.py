"""A comparison in the terminal and as a page."""

from collections.abc import Iterator

from rich.console import Console

from evalkit.core.result import Tally
from evalkit.core.words import shorten
from evalkit.report import blocks
from evalkit.report.blocks import HTML, Block, Phrase, Section, hint
from evalkit.report.formatting import MEASURE_NAMES
from evalkit.report.html.run import render_sections
from evalkit.report.terminal.run import print_sections
from evalkit.report.variants.comparison import Comparison
from evalkit.report.variants.comparison_table import comparison_table
from evalkit.report.variants.variant import passes_text
from evalkit.stats.intervals import Estimate

_MOST_DISAGREEMENTS = 500
# Local models have no price, and some agents no usage.
_PRICE_AXES = ("cost", "tokens", "latency")


def print_comparison(comparison: Comparison, console: Console) -> None:
    print_sections(_sections(comparison), comparison, comparison.report_path, console)


def comparison_page(comparison: Comparison) -> str:
    return render_sections(
        _sections(comparison),
        comparison,
        styles=["variants.css"],
        title=shorten(" or ".join(each.name for each in comparison.variants), 80),
        folders=[(f"{shorten(each.name, 80)}:", each.folder) for each in comparison.variants if each.folder],
    )


def _sections(comparison: Comparison) -> list[Section[Comparison]]:
    first, axis = shorten(comparison.variants[0].name, 80), MEASURE_NAMES.get(_price_points(comparison)[0])
    return [
        Section("top", f"Compared with {first}", _findings, "banner", menu="Findings"),
        Section("figures", "Side by side", _figures, "first", menu="Figures"),
        Section("chart", f"{axis} against quality", _price_chart, "first", HTML),
        Section("cases", "Where they disagree", _disagreements, "wide", menu="Cases"),
    ]


def _findings(comparison: Comparison) -> Iterator[Block]:
    yield blocks.Findings(comparison.findings)
    yield blocks.Paragraph([("", comparison.size)])
    yield hint(
        "A difference is in points of pass rate, each case set against itself, with its 95% interval. "
        "It is clear only where the interval leaves out 0."
    )
    if comparison.notes:
        yield blocks.Notes(comparison.notes)


def _figures(comparison: Comparison) -> Iterator[Block]:
    rows = [[Phrase(shorten(cell, 60)) for cell in row] for row in comparison_table(comparison).itertuples()]
    yield blocks.Table(_headers(comparison, "Measure"), rows, caption="")
    yield hint(
        "A score is the share of trials that passed that kind of check. A percentage in brackets is a clear "
        "change from the first variant. Time is the median."
    )


def _price_chart(comparison: Comparison) -> Iterator[Block]:
    measure, spots = _price_points(comparison)
    if spots:
        instead = f"Cost is unknown or zero here, so the chart shows {MEASURE_NAMES[measure].lower()}."
        yield hint(
            "Up and to the left is better. Each line is a 95% interval.", instead * (measure != "cost")
        )
        yield blocks.Chart("price_chart", (spots, measure))


def _disagreements(comparison: Comparison) -> Iterator[Block]:
    if not (names := comparison.disagreements):
        yield hint("On no case, among the trials that could be decided.")
        return
    page, columns = comparison.report_path, comparison.columns
    rows = [
        [
            Phrase(shorten(name, 200), "id"),
            *(_badge(c.tallies.get(name), c.variant.link(page, name)) for c in columns),
        ]
        for name in names[:_MOST_DISAGREEMENTS]
    ]
    yield hint("Trials passed, the widest gap first. One case alone may differ by chance.")
    yield blocks.Table(
        _headers(comparison, "Case"), rows, "case", len(names) - len(rows), "Where they disagree"
    )


def _headers(comparison: Comparison, first: str) -> list[blocks.Column]:
    page = comparison.report_path
    names = (blocks.Column(shorten(each.name, 80), "figure", each.link(page)) for each in comparison.variants)
    return [blocks.Column(first), *names]


def _badge(tally: Tally | None, link: str | None) -> Phrase:
    tone = {tally.failed: "fail", tally.passed: "pass"}.get(tally.trials, "flaky") if tally else "plain"
    return Phrase(passes_text(tally), f"badge {tone}", link)


def _price_points(comparison: Comparison) -> tuple[str, list[tuple[str, float, Estimate]]]:
    """The first measure known for every variant not in doubt, and each one's name, amount and pass rate."""
    sound = [
        c
        for c in comparison.columns
        if not c.variant.doubts and c.figures.tally.errors < len(c.figures.samples)
    ]
    for measure in _PRICE_AXES:
        spots = [
            (column.variant.name, mean, column.figures.overall.rate)
            for column in sound
            if column.figures.overall and (mean := column.typical(measure)) is not None
        ]
        if len(spots) == len(sound) > 1 and any(mean for _, mean, _ in spots):
            return measure, spots
    return "", []
