"""A comparison in the terminal and as a page."""

from rich.console import Console

from evalkit.core.files import shown
from evalkit.core.words import plural, shorten
from evalkit.report.terminal.printer import print_line, print_table
from evalkit.report.variants.comparison import Comparison
from evalkit.report.variants.comparison_table import comparison_table
from evalkit.report.variants.variant import passes_text
from evalkit.report.wording import MEASURE_NAMES
from evalkit.stats.intervals import Estimate

_STYLES = {"better": "green", "worse": "red", "inconclusive": "yellow"}
_MOST_PRINTED = 15
_MOST_ON_THE_PAGE = 500
# Local models have no price, and some agents no usage.
_PRICE_AXES = ("cost", "tokens", "latency")

# A variant's name, what a trial of it takes, and its pass rate.
Point = tuple[str, float, Estimate]


def print_comparison(comparison: Comparison, console: Console) -> None:
    names = [shorten(variant.name, 40) for variant in comparison.variants]
    figures = range(1, len(names) + 1)
    print_line(console)
    print_table(console, comparison_table(comparison).itertuples(), ["", *names], figures=figures)
    print_line(console)
    if disputed := comparison.disagreements:
        rows = [
            [shorten(name, 60), *(passes_text(column.tallies.get(name)) for column in comparison.columns)]
            for name in disputed[:_MOST_PRINTED]
        ]
        print_table(console, rows, ["Where they disagree", *names], figures=figures)
        if len(disputed) > _MOST_PRINTED:
            print_line(console, f"and {plural(len(disputed) - _MOST_PRINTED, 'more case')}")
        print_line(console)
    print_line(console, comparison.size)
    for note in comparison.notes:
        print_line(console, f"Note: {note}")
    for finding, sentence in comparison.findings:
        print_line(console, (sentence, f"bold {_STYLES.get(finding, '')}"))
    print_line(console, ("Report: ", "bold"), shown(comparison.report_path))


def comparison_page(comparison: Comparison) -> str:
    from evalkit.report.html.charts import price_chart
    from evalkit.report.html.page import render_page

    measure, points = _points(comparison)
    return render_page(
        "comparison.html",
        styles=["variants.css"],
        comparison=comparison,
        rows=list(comparison_table(comparison).itertuples()),
        passes_text=passes_text,
        shown=_MOST_ON_THE_PAGE,
        axis=MEASURE_NAMES.get(measure),
        chart=price_chart(points, measure) if points else None,
    )


def _points(comparison: Comparison) -> tuple[str, list[Point]]:
    """By the first measure that is known for every variant that says what it was meant to."""
    sound = [
        c
        for c in comparison.columns
        if not c.variant.doubts and c.figures.tally.errors < len(c.figures.samples)
    ]
    for measure in _PRICE_AXES:
        points = [
            (column.variant.name, mean, column.figures.overall.rate)
            for column in sound
            if column.figures.overall and (mean := column.typical(measure)) is not None
        ]
        if len(points) == len(sound) > 1 and any(mean for _, mean, _ in points):
            return measure, points
    return "", []
