"""What a report is made of: sections, each a list of blocks. Each format knows only the kinds of block.

Blocks hold plain text, and the formats escape it. In a sentence, words in backticks are shown as code.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from evalkit.core.run import Snapshot, SnapshotChange, Verdict
from evalkit.report.view import CaseView
from evalkit.text.words import shorten

ReportFormat = Literal["html", "markdown", "terminal"]
Formats = tuple[ReportFormat, ...]
ALL: Formats = ("html", "markdown", "terminal")
HTML: Formats = ("html",)

# Where the page puts a section, from top to bottom. `first` and `half` take half of its width,
# and `separate` is a view of its own.
Place = Literal["banner", "first", "wide", "half", "last", "separate"]
Subject = TypeVar("Subject")


class Phrase(NamedTuple):
    """Text, and what the page adds to it: CSS classes, a link, and a small line below."""

    text: str
    style: str = ""
    link: str | None = None
    note: str = ""


@dataclass
class Block:
    formats: Formats = field(default=ALL, kw_only=True)


@dataclass
class Banner(Block):
    """The verdict and its reasons."""

    # None where nothing is being merged.
    verdict: Verdict | None
    advice: str
    reasons: Sequence[str]
    # The page adds the run's time and commit, and its main figure with the lines under it.
    snapshot: Snapshot
    headline: Sequence[Phrase]


@dataclass
class Paragraph(Block):
    # Each sentence, after a state such as "replayed" that colours it. The state may be empty.
    sentences: Sequence[tuple[str, str]]


@dataclass
class Findings(Block):
    # Each sentence, after its result, such as "worse".
    sentences: Sequence[tuple[str, str]]


@dataclass
class Notes(Block):
    sentences: Sequence[str]


@dataclass
class Patterns(Block):
    """What several failures have in common."""

    sentences: Sequence[str]


@dataclass
class Fields(Block):
    values: Mapping[str, str]


@dataclass
class Counts(Block):
    """One line in text, and a card of bars on the page."""

    id: str
    title: str
    counts: Sequence[tuple[Phrase, int]]
    hint: str = ""

    def as_text(self, most: int = 8) -> str:
        """Such as "refund 4, get_order 1"."""
        parts = [f"{shorten(name.text, 40)} {count:,}" for name, count in self.counts[:most]]
        return ", ".join(parts + [f"and {len(self.counts) - most:,} more"] * (len(self.counts) > most))


@dataclass
class Cases(Block):
    """Cases to look at, the most pressing first."""

    cases: Sequence[CaseView]
    # The command that runs the first of them again.
    rerun: str


@dataclass
class Changes(Block):
    changes: Sequence[SnapshotChange]


@dataclass
class Chart(Block):
    # A function of html/charts.py, and its arguments.
    function: str
    arguments: tuple[Any, ...]
    formats: Formats = field(default=HTML, kw_only=True)


@dataclass
class PageText(Block):
    """Text that helps to read the page. Its parts are joined by spaces."""

    parts: Sequence[str | Phrase]
    style: str = ""
    formats: Formats = field(default=HTML, kw_only=True)


@dataclass
class CaseBrowser(Block):
    """The table of all cases, which the page's scripts fill in."""

    compared: bool
    formats: Formats = field(default=HTML, kw_only=True)


class Column(NamedTuple):
    title: str
    # `figure` is set to the right, `wide-only` is hidden on a phone, and `html-only` is left out of text.
    # Markdown escapes the title unless it is `literal`.
    style: str = ""
    # To a file beside the page. It is a link only while the page is where it was written.
    link: str | None = None


@dataclass
class Table(Block):
    columns: Sequence[Column]
    rows: Sequence[Sequence[Phrase]]
    # For a list that can be long, and so may be cut: what a row is, and how many are already left out.
    noun: str = ""
    more: int = 0
    # The terminal shows no titles, so this can head the first column there.
    caption: str | None = None
    # On the page: a chart beside it, and whether it starts folded away.
    chart: Chart | None = None
    folded: bool = False
    # `stacked`: on a phone, each cell gets a line of its own, after the title of its column.
    style: str = ""

    def as_text(self) -> tuple[list[Column], list[list[str]]]:
        """The columns and rows for the terminal and Markdown. Notes on first cells become a last column."""
        kept = [at for at, column in enumerate(self.columns) if "html-only" not in column.style]
        noted = any(row[0].note for row in self.rows)
        columns = [self.columns[at] for at in kept] + [Column("")] * noted
        return columns, [[row[at].text for at in kept] + [row[0].note] * noted for row in self.rows]


@dataclass
class Section(Generic[Subject]):
    # Its address on the page.
    id: str
    title: str
    # A section for which this gives no block is left out.
    build: Callable[[Subject], Iterable[Block]]
    place: Place = "half"
    formats: Formats = ALL
    # Its name in the page's menu, if it has one.
    menu: str = ""


def hint(*sentences: str) -> PageText:
    return PageText(sentences, "hint")


def build_sections(
    sections: Iterable[Section[Subject]], subject: Subject, format: ReportFormat
) -> list[tuple[Section[Subject], list[Block]]]:
    """Each section that has something to show in this format, with its blocks."""
    wanted = (section for section in sections if format in section.formats)
    built = ((each, [block for block in each.build(subject) if format in block.formats]) for each in wanted)
    return [(section, blocks) for section, blocks in built if blocks]
