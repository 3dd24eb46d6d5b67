"""Sections in the terminal."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from rich.console import Console

from evalkit.core.files import shown
from evalkit.core.words import plural, shorten
from evalkit.report import blocks
from evalkit.report.sections import SECTIONS
from evalkit.report.terminal.printer import STYLES, print_line, print_table
from evalkit.report.view import CaseView, RunView

# A terminal is read from its last line up, so the most pressing kinds of block come last.
_ORDER = (
    *(blocks.Fields, blocks.Table, blocks.Paragraph, blocks.Counts, blocks.Changes, blocks.Patterns),
    *(blocks.Notes, blocks.Findings, blocks.Banner, blocks.Cases),
)
_MOST_CASES = 10
_MOST_ROWS = 15
_MOST_SENTENCES = 20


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
        print_line(console, ("Report: ", "bold"), shown(report_path))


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
            _print_list(console, "Changed: ", [f"{change.subject}: {change.summary}" for change in changes])
        case blocks.Patterns(patterns):
            _print_list(console, "Pattern: ", patterns)
        case blocks.Notes(notes):
            _print_list(console, "Note: ", notes)
        case blocks.Banner(decision, advice):
            verdict = (decision.verdict.upper(), f"bold {STYLES[decision.verdict]}")
            print_line(console, verdict, (f": {advice}", "bold"))
            _print_list(console, "  ", decision.reasons)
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
