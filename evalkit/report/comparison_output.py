"""A comparison in the terminal and as a page."""

from collections.abc import Sequence

from markupsafe import Markup
from rich.console import Console

from evalkit.core.files import shown
from evalkit.core.words import percent, plural, shorten
from evalkit.report.comparison import Comparison
from evalkit.report.comparison_table import comparison_table
from evalkit.report.printer import print_line, print_table
from evalkit.report.variant import passes_text
from evalkit.report.wording import amount
from evalkit.stats.intervals import Estimate

_STYLES = {"better": "green", "worse": "red", "inconclusive": "yellow"}
_MOST_PRINTED = 15
_MOST_ON_THE_PAGE = 500
# Local models have no price, and some agents no usage.
_PRICE_AXES = {"cost": "Cost", "tokens": "Tokens", "latency": "Time"}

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
    from evalkit.report.page import render_page

    measure, points = _points(comparison)
    return render_page(
        "comparison.html",
        styles=["variants.css"],
        comparison=comparison,
        rows=list(comparison_table(comparison).itertuples()),
        passes_text=passes_text,
        shown=_MOST_ON_THE_PAGE,
        axis=_PRICE_AXES.get(measure),
        chart=_chart(points, measure) if points else None,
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


def _chart(points: Sequence[Point], measure: str) -> Markup:
    from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

    from evalkit.report.svg import COLOURS, as_svg, drawing, label

    # Variants that are alike fall on one spot, so a legend names them and not a label beside each.
    legend_height = 0.22 * len(points)
    with drawing(3 + legend_height, bottom=0.65 + legend_height) as axes:
        for place, (name, mean, rate) in enumerate(points):
            colour = COLOURS["accent" if place else "ink"]
            axes.plot([mean, mean], [rate.low, rate.high], color=colour, alpha=0.35, linewidth=2)
            marker = "osD^vPX*<>"[place % 10]
            # A label that begins with an underscore would be dropped.
            axes.plot(mean, rate.value, marker, color=colour, clip_on=False, label=f" {label(name, 60)}")
        axes.set(xlim=(0, 1.15 * max(mean for _, mean, _ in points)), ylim=(0, 1))
        axes.set_xlabel(f"{_PRICE_AXES[measure]} per trial")
        axes.set_title("Pass rate", loc="left", fontsize=10)
        axes.xaxis.set(
            major_locator=MaxNLocator(4),
            major_formatter=FuncFormatter(lambda x, _: amount(measure, max(x, 0))),
        )
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(axis="y")
        axes.legend(loc="upper left", bbox_to_anchor=(0, -0.25), borderaxespad=0, handletextpad=0)
        told = (f"{name}: {percent(rate.value)} at {amount(measure, mean)}" for name, mean, rate in points)
        return as_svg(axes, f"Pass rate against {measure} per trial. {'; '.join(told)}.")
