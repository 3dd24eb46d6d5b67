"""The charts. In each, shape or text says what colour says."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from typing import Any

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter, StrMethodFormatter

from evalkit.core.words import percent
from evalkit.report.html.svg import COLOURS, as_svg, drawing, label
from evalkit.report.wording import MEASURE_NAMES, amount
from evalkit.stats.intervals import Estimate

_MOST_BINS = 30


def rates_chart(rows: Sequence[tuple[str, Estimate | None, Estimate | None]], title: str) -> Markup:
    """Each named rate with its interval, and under it the baseline's."""
    paired = any(before for _, _, before in rows)
    with drawing(0.75 + len(rows) * 0.42, left=1.6, bottom=0.35) as axes:
        offset = 0.15 * paired
        _draw_rates(axes, [(y - offset, now) for y, (_, now, _) in enumerate(rows) if now], "This run")
        if paired:
            _draw_rates(axes, [(y + offset, old) for y, (_, _, old) in enumerate(rows) if old], "Baseline")
            _legend(axes)
        axes.set_yticks(range(len(rows)), [label(name) for name, _, _ in rows], color=COLOURS["ink"])
        axes.set(xlim=(-0.02, 1.02), ylim=(len(rows) - 0.5, -0.5), xticks=(0, 0.25, 0.5, 0.75, 1))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(axis="x")
        return as_svg(axes, f"{title}, with 95% intervals. The table gives the figures.")


def distribution_chart(now: Sequence[float], before: Sequence[float], unit: str) -> Markup:
    """The share of trials that used each amount. The amounts are whole numbers."""
    everything = [*now, *before]
    low, high = min(everything), max(everything)
    span = high - low + 1
    width = 1 if span <= _MOST_BINS else math.ceil(span / min(max(2 * math.sqrt(len(now)), 8), _MOST_BINS))
    edges = [low - 0.5 + width * place for place in range(math.ceil(span / width) + 1)]
    with drawing(2.4) as axes:
        axes.stairs(
            _shares(now, edges), edges, fill=True, color=COLOURS["accent"], alpha=0.7, label="This run"
        )
        if before:
            axes.stairs(_shares(before, edges), edges, color=COLOURS["ink"], linestyle="--", label="Baseline")
            _legend(axes)
        axes.set(xlim=(max(edges[0] - width, -0.5), edges[-1] + width), xlabel=f"{unit} in a trial")
        axes.xaxis.set(
            major_locator=MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]),
            major_formatter=StrMethodFormatter("{x:,.0f}"),
        )
        axes.yaxis.set(
            major_locator=MaxNLocator(4, steps=[1, 2, 5, 10]), major_formatter=PercentFormatter(1, 0)
        )
        axes.grid(axis="y")
        return as_svg(axes, f"Share of trials by {unit}, from {min(now):,.0f} to {max(now):,.0f}.")


def trend_chart(points: Sequence[tuple[str, float]]) -> Markup:
    """The pass rate of each named run, the oldest first."""
    names, rates = zip(*points, strict=True)
    with drawing(2.4, bottom=0.35) as axes:
        axes.plot(rates, "o-", color=COLOURS["accent"], markersize=4, clip_on=False)
        named = range(len(points) - 1, -1, -math.ceil(len(points) / 4))
        axes.set_xticks(named, [label(names[x]) for x in named])
        axes.set(xlim=(-0.4, len(points) - 0.6), ylim=(0, 1), yticks=(0, 0.25, 0.5, 0.75, 1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(axis="y")
        return as_svg(axes, "Pass rates, oldest first: " + ", ".join(map(percent, rates)))


def price_chart(points: Sequence[tuple[str, float, Estimate]], measure: str) -> Markup:
    """Each named variant's pass rate against what a trial of it takes."""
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
        axes.set_xlabel(f"{MEASURE_NAMES[measure]} per trial")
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


def _draw_rates(axes: Axes, rates: list[tuple[float, Estimate]], name: str) -> None:
    colour = COLOURS["muted" if name == "Baseline" else "accent"]
    look: dict[str, Any] = {"markerfacecolor": COLOURS["card"]} if name == "Baseline" else {}
    # One line broken by gaps is much quicker to draw than a line for each interval.
    ends = [end for _, rate in rates for end in (rate.low, rate.high, math.nan)]
    axes.plot(
        ends, [y for y, _ in rates for _ in range(3)], color=colour, linewidth=2, solid_capstyle="round"
    )
    axes.plot([rate.value for _, rate in rates], [y for y, _ in rates], "o", color=colour, label=name, **look)


def _legend(axes: Axes) -> None:
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1.02), ncols=3, borderaxespad=0, handletextpad=0.4)


def _shares(values: Sequence[float], edges: Sequence[float]) -> list[float]:
    bins = Counter(bisect_right(edges, value) for value in values)
    return [bins[place] / len(values) for place in range(1, len(edges))]
