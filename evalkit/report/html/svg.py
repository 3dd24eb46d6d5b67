"""A matplotlib figure as SVG for a page: its text stays text, and its colours follow the theme."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from xml.etree import ElementTree

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from evalkit.core.words import shorten
from evalkit.report.inert import printable

# Stand-ins. Each becomes a class, such as `fill-accent`, which page.css colours for light or dark.
COLOURS = {
    name: f"#0000{number:02x}" for number, name in enumerate(("ink", "muted", "line", "card", "accent"), 1)
}
_COLOUR_NAMES = {colour: name for name, colour in COLOURS.items()}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_WIDTH = 5.2  # inches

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
    **dict.fromkeys(("axes.edgecolor", "grid.color"), COLOURS["line"]),
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), COLOURS["muted"]),
}


@contextmanager
def drawing(height: float, *, left: float = 0.55, bottom: float = 0.5) -> Iterator[Axes]:
    """Axes to draw on and give to `as_svg`. Margins are in inches, and fixed, since fitting them is slow."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The browser sets the text, so this machine needs no font for it.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(_WIDTH, height))
        yield figure.add_axes(
            (left / _WIDTH, bottom / height, 1 - (left + 0.25) / _WIDTH, 1 - (bottom + 0.35) / height)
        )


def as_svg(axes: Axes, description: str) -> Markup:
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
    return Markup(ElementTree.tostring(root, encoding="unicode"))


def label(text: str, width: int = 20) -> str:
    """A user's text for an axis. A wide character counts as two."""
    from wcwidth import wcswidth

    text = printable(text)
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
