"""Lines, tables and sections in the terminal. No text is read as markup, an escape or a command."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from rich.console import Console
from rich.text import Text

from evalkit.core.run import SnapshotChange
from evalkit.files.disk import display_path
from evalkit.report import blocks
from evalkit.report.diff_lines import diff_lines
from evalkit.report.escape import escape_controls, escape_log
from evalkit.report.sections import SECTIONS
from evalkit.report.view import CaseView, RunView
from evalkit.text.words import plural, shorten

# A terminal is read from its last line up, so the most pressing kinds of block come last.
_ORDER = (
    *(blocks.Fields, blocks.Table, blocks.Paragraph, blocks.Counts, blocks.Changes, blocks.Patterns),
    *(blocks.Notes, blocks.Findings, blocks.Banner, blocks.Cases),
)
_MOST_CASES = 10
_MOST_DIFF_LINES = 6
_MOST_ROWS = 15
_MOST_SENTENCES = 20
STYLES = {
    **dict.fromkeys(("pass", "improved", "better", "needed"), "green"),
    **dict.fromkeys(("fail", "regressed", "back", "worse", "harmful"), "red"),
    **dict.fromkeys(("error", "inconclusive", "warn", "suspect", "flaky", "unclear"), "yellow"),
    "replayed": "cyan",
}


def print_line(console: Console, *parts: str | tuple[str, str]) -> None:
    """Each part is text, or text and its style. Long lines are left whole, so that paths can be copied."""
    styled = [(part, "") if isinstance(part, str) else part for part in parts]
    line = Text.assemble(*((escape_log(text), style) for text, style in styled))
    # Two parts that are harmless apart could still make a command together.
    safe = escape_log(line.plain)
    console.print(line if safe == line.plain else Text(safe), soft_wrap=True)


def print_table(
    console: Console,
    rows: Iterable[Sequence[str]],
    headers: Sequence[str] = (),
    *,
    figures: Iterable[int] = (),
) -> None:
    """The columns numbered in `figures` are set to the right."""
    from tabulate import tabulate

    cells = [[escape_log(" ".join(cell.split())) for cell in row] for row in rows]
    if not cells:
        return
    right = set(figures)
    table = tabulate(
        cells,
        [escape_controls(header) for header in headers],
        tablefmt="simple" if headers else "plain",
        disable_numparse=True,
        colalign=["right" if column in right else "left" for column in range(len(cells[0]))],
    )
    for number, line in enumerate(table.split("\n")):
        print_line(console, (line, "dim" if headers and number < 2 else ""))


def print_summary(view: RunView, console: Console) -> None:
    print_sections(SECTIONS, view, view.report_path, console)


def print_sections(
    sections: Iterable[blocks.Section[blocks.Subject]],
    subject: blocks.Subject,
    report_path: Path | None,
    console: Console,
) -> None:
    built = [
        block for _, content in blocks.build_sections(sections, subject, "terminal") for block in content
    ]
    for block in sorted(built, key=lambda block: _ORDER.index(type(block))):
        if isinstance(block, blocks.Fields | blocks.Table | blocks.Paragraph | blocks.Banner):
            print_line(console)
        _print_block(block, console)
    if report_path:
        print_line(console, ("Report: ", "bold"), display_path(report_path))


def _print_block(block: blocks.Block, console: Console) -> None:  # noqa: C901 - one branch for each kind
    match block:
        case blocks.Fields(values):
            print_table(console, values.items())
        case blocks.Table():
            _print_table_block(block, console)
        case blocks.Paragraph(sentences) | blocks.Findings(sentences):
            weight = "bold " * isinstance(block, blocks.Findings)
            for state, sentence in sentences:
                print_line(console, (sentence, weight + STYLES.get(state, "")))
        case blocks.Counts():
            print_line(console, f"{block.title}: {block.as_text()}")
        case blocks.Changes(changes):
            _print_changes(changes, console)
        case blocks.Patterns(patterns):
            _print_list(console, "Pattern: ", patterns)
        case blocks.Notes(notes):
            _print_list(console, "Note: ", notes)
        case blocks.Banner(verdict, advice, reasons):
            word = (f"{verdict.upper()}: ", f"bold {STYLES[verdict]}") if verdict else ""
            print_line(console, word, (advice, "bold"))
            _print_list(console, "  ", reasons)
        case blocks.Cases(cases):
            _print_cases(cases, console)


def _print_table_block(table: blocks.Table, console: Console) -> None:
    columns, rows = table.as_text()
    headers = [shorten(column.title, 40) for column in columns]
    if table.caption is not None:
        headers[0] = table.caption
    kept = [[shorten(cell, 60) for cell in row] for row in (rows[:_MOST_ROWS] if table.noun else rows)]
    print_table(console, kept, headers, figures=[at for at, c in enumerate(columns) if "figure" in c.style])
    if more := len(rows) - len(kept) + table.more:
        print_line(console, f"and {plural(more, f'more {table.noun}')}")


def _print_changes(changes: Sequence[SnapshotChange], console: Console) -> None:
    for change in changes[:_MOST_SENTENCES]:
        print_line(console, "Changed: " + shorten(f"{change.subject}: {change.summary}", 600))
        changed = [line for line in diff_lines(change.diff, 160) if line.sign in ("+", "-")]
        # The summary says how large a longer change is, and the page shows it.
        for line in changed if len(changed) <= _MOST_DIFF_LINES else ():
            print_line(console, (f"  {line.text}", "green" if line.sign == "+" else "red"))
    if len(changes) > _MOST_SENTENCES:
        print_line(console, f"Changed: and {len(changes) - _MOST_SENTENCES:,} more")


def _print_cases(cases: Sequence[CaseView], console: Console) -> None:
    print_line(console, ("Look at", "bold"), (" (evalkit show CASE prints a trace):", "dim"))
    width = max(len(case.label) for case in cases[:_MOST_CASES])
    above = None
    for case in cases[:_MOST_CASES]:
        said = shorten(case.reason or case.decision.sentence, 200) if case.outcome != "not run" else ""
        reason, above = "likewise" if said and said == above else said, said
        label = (case.label.ljust(width), STYLES.get(case.label, ""))
        print_line(console, "  ", label, "  ", (shorten(case.id, 200), "bold"), reason and f": {reason}")
    if len(cases) > _MOST_CASES:
        print_line(console, f"  and {len(cases) - _MOST_CASES:,} more")


def _print_list(console: Console, prefix: str, sentences: Sequence[str]) -> None:
    for sentence in sentences[:_MOST_SENTENCES]:
        print_line(console, prefix + shorten(sentence, 600))
    if len(sentences) > _MOST_SENTENCES:
        print_line(console, f"{prefix}and {len(sentences) - _MOST_SENTENCES:,} more")
