"""Charts drawn by matplotlib, as SVG whose text stays text and whose colours follow the page's theme.

Shape or text always says what colour says. Keep the imports light: the chart process loads this file.
"""

import io
import math
import re
import warnings
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any
from xml.etree import ElementTree

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter, StrMethodFormatter

from evalkit.report.escape import escape_controls
from evalkit.report.formatting import amount
from evalkit.stats.intervals import Estimate
from evalkit.text.words import percent, shorten

# Stand-ins. Each becomes a class, such as `fill-accent`, which page.css colours for light or dark.
_COLOURS = {
    name: f"#0000{number:02x}" for number, name in enumerate(("ink", "muted", "line", "card", "accent"), 1)
}
_COLOUR_NAMES = {colour: name for name, colour in _COLOURS.items()}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_WIDTH = 5.2  # inches
_MOST_BINS = 30

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.usetex": False,
    "text.parse_math": False,
    "font.size": 10,
    "figure.facecolor": "none",
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "axes.facecolor": "none",
    "axes.axisbelow": True,
    "legend.frameon": False,
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "axes.spines.left"), False),
    **dict.fromkeys(("xtick.bottom", "ytick.left"), False),
    **dict.fromkeys(("axes.edgecolor", "grid.color"), _COLOURS["line"]),
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), _COLOURS["muted"]),
}


def rates_chart(rows: Sequence[tuple[str, Estimate | None, Estimate | None]], title: str) -> str:
    """Each named rate with its interval, and under it the baseline's."""
    paired = any(before for _, _, before in rows)
    with _new_axes(0.75 + len(rows) * 0.42, left=1.6, bottom=0.35) as axes:
        offset = 0.15 * paired
        _draw_rates(axes, [(y - offset, now) for y, (_, now, _) in enumerate(rows) if now], "This run")
        if paired:
            _draw_rates(axes, [(y + offset, old) for y, (_, _, old) in enumerate(rows) if old], "Baseline")
            _legend(axes)
        axes.set_yticks(range(len(rows)), [_label(name) for name, _, _ in rows], color=_COLOURS["ink"])
        axes.set(xlim=(-0.02, 1.02), ylim=(len(rows) - 0.5, -0.5), xticks=(0, 0.25, 0.5, 0.75, 1))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(axis="x")
        return _as_svg(axes, f"{title}, with 95% intervals. The table gives the figures.")


def distribution_chart(now: Sequence[float], before: Sequence[float], unit: str) -> str:
    """The share of trials that used each amount. The amounts are whole numbers."""
    everything = [*now, *before]
    low, high = min(everything), max(everything)
    span = high - low + 1
    width = 1 if span <= _MOST_BINS else math.ceil(span / min(max(2 * math.sqrt(len(now)), 8), _MOST_BINS))
    edges = [low - 0.5 + width * place for place in range(math.ceil(span / width) + 1)]
    with _new_axes(2.4) as axes:
        axes.stairs(
            _shares(now, edges), edges, fill=True, color=_COLOURS["accent"], alpha=0.7, label="This run"
        )
        if before:
            axes.stairs(
                _shares(before, edges), edges, color=_COLOURS["ink"], linestyle="--", label="Baseline"
            )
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
        return _as_svg(axes, f"Share of trials by {unit}, from {min(now):,.0f} to {max(now):,.0f}.")


def trend_chart(points: Sequence[tuple[str, float | None, str, str]]) -> str:
    """Runs, the oldest first.

    Each has a name, a pass rate (None: not decided), a digest of its suite, and its model or agent where
    that is another.
    """
    own = [
        (x, rate, suite) for x, (_, rate, suite, other) in enumerate(points) if rate is not None and not other
    ]
    others = [(x, rate, other) for x, (_, rate, _, other) in enumerate(points) if rate is not None and other]
    undecided = [x for x, (_, rate, _, _) in enumerate(points) if rate is None]
    with _new_axes(2.4, bottom=0.35) as axes:
        for _, alike in groupby(own, lambda point: point[2]):
            xs, rates, _ = zip(*alike, strict=True)
            axes.plot(xs, rates, "o-", color=_COLOURS["accent"], markersize=4, clip_on=False)
        if others:
            xs, rates, names = zip(*others, strict=True)
            label = f" {_label(names[0], 30)}" if len(set(names)) == 1 else " other models or agents"
            axes.plot(xs, rates, "s", color=_COLOURS["muted"], fillstyle="none", clip_on=False, label=label)
        for x in undecided:
            label = " not decided" if x == undecided[0] else ""
            axes.axvline(x, color=_COLOURS["muted"], linestyle=":", label=label)
        if others or undecided:
            _legend(axes)
        named = range(len(points) - 1, -1, -math.ceil(len(points) / 4))
        axes.set_xticks(named, [_label(points[x][0]) for x in named])
        axes.set(xlim=(-0.4, len(points) - 0.6), ylim=(0, 1), yticks=(0, 0.25, 0.5, 0.75, 1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(axis="y")
        described = (
            "not decided" if rate is None else percent(rate) + f" ({_label(other, 60)})" * bool(other)
            for _, rate, _, other in points
        )
        return _as_svg(axes, "Pass rates, oldest first: " + ", ".join(described))


def price_chart(points: Sequence[tuple[str, float, Estimate]], measure: str, title: str) -> str:
    """Each named variant's pass rate against what a trial of it takes."""
    # Variants that are alike fall on one spot, so a legend names them and not a label beside each.
    legend_height = 0.22 * len(points)
    with _new_axes(3 + legend_height, bottom=0.65 + legend_height) as axes:
        for place, (name, mean, rate) in enumerate(points):
            colour = _COLOURS["accent" if place else "ink"]
            axes.plot([mean, mean], [rate.low, rate.high], color=colour, alpha=0.35, linewidth=2)
            marker = "osD^vPX*<>"[place % 10]
            # A label that begins with an underscore would be dropped.
            axes.plot(mean, rate.value, marker, color=colour, clip_on=False, label=f" {_label(name, 60)}")
        axes.set(xlim=(0, 1.15 * max(mean for _, mean, _ in points)), ylim=(0, 1))
        axes.set_xlabel(f"{title} per trial")
        axes.set_title("Pass rate", loc="left", fontsize=10)
        axes.xaxis.set(
            major_locator=MaxNLocator(4),
            major_formatter=FuncFormatter(lambda x, _: amount(measure, max(x, 0))),
        )
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(axis="y")
        axes.legend(loc="upper left", bbox_to_anchor=(0, -0.25), borderaxespad=0, handletextpad=0)
        described = (
            f"{name}: {percent(rate.value)} at {amount(measure, mean)}" for name, mean, rate in points
        )
        return _as_svg(axes, f"Pass rate against {measure} per trial. {'; '.join(described)}.")


def _draw_rates(axes: Axes, rates: list[tuple[float, Estimate]], name: str) -> None:
    colour = _COLOURS["muted" if name == "Baseline" else "accent"]
    look: dict[str, Any] = {"markerfacecolor": _COLOURS["card"]} if name == "Baseline" else {}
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


@contextmanager
def _new_axes(height: float, *, left: float = 0.55, bottom: float = 0.5) -> Iterator[Axes]:
    """Axes to draw on and give to `_as_svg`. Margins are in inches, and fixed, since fitting them is slow."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The browser sets the text, so this machine needs no font for it.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(_WIDTH, height))
        yield figure.add_axes(
            (left / _WIDTH, bottom / height, 1 - (left + 0.25) / _WIDTH, 1 - (bottom + 0.35) / height)
        )


def _as_svg(axes: Axes, description: str) -> str:
    """`description` stands for the picture where it cannot be seen."""
    figure, source = axes.get_figure(), io.StringIO()
    assert isinstance(figure, Figure)
    with matplotlib.rc_context({"svg.hashsalt": description}):
        FigureCanvasSVG(figure).print_svg(source, metadata=_NO_METADATA)  # type: ignore[no-untyped-call]
    root = ElementTree.fromstring(source.getvalue())
    for element in list(root.iter()):
        _fit_for_page(element)
    root.attrib = {
        "viewBox": root.attrib["viewBox"],
        "class": "chart",
        "role": "img",
        "aria-label": description,
    }
    return ElementTree.tostring(root, encoding="unicode")


def _label(text: str, width: int = 20) -> str:
    """A user's text for an axis. A wide character counts as two."""
    from wcwidth import wcswidth

    text = escape_controls(text)
    return next(line for limit in range(width, 1, -1) if wcswidth(line := shorten(text, limit)) <= width)


def _fit_for_page(element: ElementTree.Element) -> None:
    """Drop namespaces, and turn styles into attributes, since the page's policy allows no inline style."""
    element.tag = element.tag.rpartition("}")[2]
    element[:] = [child for child in element if not child.tag.endswith("}style")]
    element.tail = None
    attributes = {name.rpartition("}")[2]: value for name, value in element.attrib.items()}
    if element.tag == "g":
        attributes.pop("id", None)
    attributes |= dict(re.findall(r"([\w-]+): ([^;]+)", attributes.pop("style", "")))
    for unwanted in ("font", "font-family"):
        attributes.pop(unwanted, None)
    themed = [paint for paint in ("fill", "stroke") if attributes.get(paint) in _COLOUR_NAMES]
    if themed:
        attributes["class"] = " ".join(f"{paint}-{_COLOUR_NAMES[attributes.pop(paint)]}" for paint in themed)
    element.attrib = attributes
