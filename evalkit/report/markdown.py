"""A run as a comment on a pull request."""

import re
from collections.abc import Iterator, Sequence

from evalkit.core.files import shown
from evalkit.core.words import shorten
from evalkit.report.facts import facts, replay_text, size_text
from evalkit.report.inert import for_markdown, markdown_block, markdown_code
from evalkit.report.score_table import reliability_rows, score_table
from evalkit.report.view import CaseView, RunView
from evalkit.report.wording import counted, kind_name

# GitHub takes 65,536 characters. Counting bytes, with some to spare, is safe however it counts.
_LIMIT = 60_000
_SIGNS = {"pass": "✅", "fail": "❌", "inconclusive": "❔"}
_MOST_CASES = 20
_MOST_ITEMS = 20
_MOST_DIFF_LINES = 40


def as_markdown(view: RunView) -> str:
    """Blocks that do not fit are left out whole, so that no fence stays open."""
    ending = [f"Full report: {markdown_code(shown(view.report_path or view.stored.folder))}"]
    room = _LIMIT - len(ending[0].encode())
    kept = []
    for block in filter(None, _blocks(view)):
        if (room := room - len(block.encode()) - 2) < 0:
            ending.insert(0, "*The rest is cut, to fit in a comment.*")
            break
        kept.append(block)
    return "\n\n".join(kept + ending) + "\n"


def _blocks(view: RunView) -> Iterator[str]:
    verdict, explanation = view.decision.verdict, view.decision.explanation
    yield f"## {_SIGNS[verdict]} evalkit {verdict}: {view.advice}"
    yield from _bullets(view.decision.reasons)
    yield " ".join(filter(None, (size_text(view), replay_text(view))))
    yield _table(*score_table(view))
    if reliability := reliability_rows(view):
        yield _table(["k", "pass^k", "pass@k"], [[str(k), every, some] for k, every, some in reliability])
    if cases := view.to_look_at:
        yield "### What broke"
        yield from (f"> {_prose(cause.sentence)}" for cause in explanation.causes[:_MOST_ITEMS])
        yield "\n".join(map(_case, cases[:_MOST_CASES]))
        yield _rest(cases, _MOST_CASES)
        if len(command := view.rerun_command(cases[0].id)) < 2_000:
            yield "Run the first of them again:\n\n" + markdown_block(command, "sh")
    if explanation.changes:
        yield "### What changed"
    for change in explanation.changes[:_MOST_ITEMS]:
        yield f"**{for_markdown(shorten(change.subject))}**: {_prose(change.summary)}"
        if change.diff:
            lines = [line[:300] + "…" * (len(line) > 300) for line in change.diff[:_MOST_DIFF_LINES]]
            yield markdown_block("\n".join(lines), "diff")
            yield _rest(change.diff, _MOST_DIFF_LINES)
    yield _rest(explanation.changes, _MOST_ITEMS)
    yield "### About this run"
    kinds = [(kind_name(kind), count) for kind, count in view.figures.failure_kinds]
    about = {
        "Cases against the baseline": counted(view.changes, 8),
        "Failures by kind": counted(kinds),
    } | facts(view)
    yield "\n".join(f"- {label}: {_prose(text)}" for label, text in about.items() if text)
    yield from _bullets(view.decision.notes)


def _case(case: CaseView) -> str:
    before = case.decision.before
    tally = f"passed {case.tally.passed} of {case.tally.trials}" if case.tally.trials else "not run"
    tally += f", was {before.passed} of {before.trials}" if before else ""
    reason = _prose(case.reason or case.decision.sentence, 300)
    return f"- {markdown_code(shorten(case.id, 200))} **{case.label}** ({tally})" + (reason and f": {reason}")


def _bullets(sentences: Sequence[str]) -> Iterator[str]:
    yield "\n".join(f"- {_prose(sentence)}" for sentence in sentences[:_MOST_ITEMS])
    yield _rest(sentences, _MOST_ITEMS)


def _rest(items: Sequence[object], listed: int) -> str:
    return f"*… and {len(items) - listed:,} more.*" if len(items) > listed else ""


def _prose(sentence: str, limit: int = 500) -> str:
    """Words in backticks stay code."""
    parts = re.split(r"(?<!`)`([^`]+)`(?!`)", shorten(sentence, limit))
    return "".join(markdown_code(part) if odd % 2 else for_markdown(part) for odd, part in enumerate(parts))


def _table(headers: list[str], rows: list[list[str]]) -> str:
    from tabulate import tabulate

    cells = [[for_markdown(cell) for cell in row] for row in rows]
    return tabulate(cells, headers, tablefmt="github", disable_numparse=True)
