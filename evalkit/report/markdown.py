"""A run's sections as a comment on a pull request."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from evalkit.core.run import SnapshotChange
from evalkit.files.disk import display_path
from evalkit.report import blocks
from evalkit.report.diff_lines import diff_lines
from evalkit.report.escape import escape_markdown, markdown_block, markdown_code
from evalkit.report.sections import SECTIONS
from evalkit.report.view import CaseView, RunView
from evalkit.text.words import shorten

# GitHub takes 65,536 characters. Counting bytes, with some to spare, is safe however it counts.
_LIMIT = 60_000
_SIGNS = {"pass": "✅", "fail": "❌", "inconclusive": "❔"}
_MOST_ITEMS = 20
_MOST_DIFF_LINES = 40


def as_markdown(view: RunView) -> str:
    """Paragraphs that do not fit are left out whole, so that no fence stays open."""
    ending = [f"Full report: {markdown_code(display_path(view.report_path or view.stored.folder))}"]
    room = _LIMIT - len(ending[0].encode())
    kept = []
    for paragraph in filter(None, _paragraphs(view)):
        if (room := room - len(paragraph.encode()) - 2) < 0:
            ending.insert(0, "*The rest is cut, to fit in a comment.*")
            break
        kept.append(paragraph)
    return "\n\n".join(kept + ending) + "\n"


def _paragraphs(view: RunView) -> Iterator[str]:
    for section, content in blocks.build_sections(SECTIONS, view, "markdown"):
        # A table's own header says what it is.
        if section.title and not isinstance(content[0], blocks.Table):
            yield f"### {section.title}"
        # Counts and fields that follow one another make one list.
        for is_list, group in groupby(
            content, lambda block: isinstance(block, blocks.Counts | blocks.Fields)
        ):
            parts = [part for block in group for part in _render(block)]
            yield from ["\n".join(parts)] if is_list else parts


def _render(block: blocks.Block) -> Iterator[str]:  # noqa: C901 - one branch for each kind of block
    match block:
        case blocks.Banner(verdict, advice, reasons):
            yield f"## {_SIGNS[verdict]} evalkit {verdict}: {advice}" if verdict else f"## {_prose(advice)}"
            yield from _bullets(reasons)
        case blocks.Paragraph(sentences) | blocks.Findings(sentences):
            yield " ".join(_prose(sentence) for _, sentence in sentences)
        case blocks.Notes(notes):
            yield from _bullets(notes)
        case blocks.Patterns(patterns):
            yield from (f"> {_prose(pattern)}" for pattern in patterns[:_MOST_ITEMS])
        case blocks.Fields(values):
            yield from (f"- {label}: {_prose(text)}" for label, text in values.items())
        case blocks.Counts():
            yield f"- {block.title}: {_prose(block.as_text())}"
        case blocks.Table():
            yield _table(block)
            yield _rest(block.more)
        case blocks.Cases(cases, rerun):
            yield "\n".join(map(_case, cases[:_MOST_ITEMS]))
            yield _rest(len(cases) - _MOST_ITEMS)
            if len(rerun) < 2_000:
                yield "Run the first of them again:\n\n" + markdown_block(rerun, "sh")
        case blocks.Changes(changes):
            yield from (part for change in changes[:_MOST_ITEMS] for part in _change(change))
            yield _rest(len(changes) - _MOST_ITEMS)


def _change(change: SnapshotChange) -> Iterator[str]:
    yield f"**{escape_markdown(shorten(change.subject))}**: {_prose(change.summary)}"
    if change.diff:
        lines = [line.text for line in diff_lines(change.diff, 300)[:_MOST_DIFF_LINES]]
        yield markdown_block("\n".join(lines), "diff")
        yield _rest(len(change.diff) - _MOST_DIFF_LINES)


def _case(case: CaseView) -> str:
    reason = _prose(case.reason or case.decision.sentence, 300)
    heading = f"- {markdown_code(shorten(case.id, 200))} **{case.label}** ({case.passes})"
    return f"{heading}: {reason}" if reason else heading


def _bullets(sentences: Sequence[str]) -> Iterator[str]:
    yield "\n".join(f"- {_prose(sentence)}" for sentence in sentences[:_MOST_ITEMS])
    yield _rest(len(sentences) - _MOST_ITEMS)


def _rest(count: int) -> str:
    return f"*… and {count:,} more.*" if count > 0 else ""


def _prose(sentence: str, limit: int = 500) -> str:
    """Words in backticks stay code."""
    parts = re.split(r"(?<!`)`([^`]+)`(?!`)", shorten(sentence, limit))
    return "".join(
        markdown_code(part) if odd % 2 else escape_markdown(part) for odd, part in enumerate(parts)
    )


def _table(table: blocks.Table) -> str:
    from tabulate import tabulate

    columns, rows = table.as_text()
    cells = [[escape_markdown(cell) for cell in row] for row in rows]
    headers = [each.title if "literal" in each.style else escape_markdown(each.title) for each in columns]
    return tabulate(cells, headers, tablefmt="github", disable_numparse=True)
