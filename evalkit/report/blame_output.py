"""What `evalkit blame` prints: its findings in the terminal, or as JSON."""

from typing import Any

from rich.console import Console

from evalkit.core.blame import Blame, Excerpt
from evalkit.files.disk import display_path
from evalkit.report.blame import describe_evidence, describe_finding, describe_rest, revert_command, summarize
from evalkit.report.diff_lines import diff_lines
from evalkit.report.terminal import print_line
from evalkit.report.view import RunView
from evalkit.store.blame import PATCH
from evalkit.text.words import plural

_MOST_DIFF_LINES = 20


def print_blame(view: RunView, blame: Blame, console: Console) -> None:
    for finding in blame.findings:
        print_line(console)
        print_line(console, (describe_finding(finding).replace("`", ""), "bold"))
        for culprit in finding.culprits:
            for excerpt in culprit.excerpts:
                _print_excerpt(excerpt, console)
        for sentence in describe_evidence(finding):
            print_line(console, sentence.replace("`", ""))
    print_line(console)
    for sentence in describe_rest(blame):
        print_line(console, sentence.replace("`", ""))
    if blame.has_patch:
        print_line(console, ("Revert: ", "bold"), revert_command(view.stored.folder))
    if view.report_path:
        print_line(console, ("Report: ", "bold"), display_path(view.report_path))


def _print_excerpt(excerpt: Excerpt, console: Console) -> None:
    print_line(console, (f"  {excerpt.place}", "cyan"), f" ({summarize(excerpt)})")
    for line in diff_lines(excerpt.diff, 400)[:_MOST_DIFF_LINES]:
        print_line(console, (f"  {line.sign} {line.text[1:]}", "red" if line.sign == "-" else "green"))
    if (more := len(excerpt.diff) - _MOST_DIFF_LINES) > 0:
        print_line(console, f"  and {plural(more, 'more line')}")


def blame_json(view: RunView, blame: Blame) -> dict[str, Any]:
    cases: dict[tuple[str, tuple[int, int]], dict[str, None]] = {}
    for finding in blame.findings:
        for excerpt in (excerpt for culprit in finding.culprits for excerpt in culprit.excerpts):
            cases.setdefault((excerpt.file, excerpt.lines), {}).update(dict.fromkeys(finding.cases))
    return {
        "culprits": [
            {"file": file, "lines": list(lines), "cases": list(broken)}
            for (file, lines), broken in sorted(cases.items())
        ],
        **blame.model_dump(mode="json", exclude={"has_patch", "is_inconclusive"}),
        "inconclusive": blame.is_inconclusive,
        "patch": display_path(view.stored.folder / PATCH) if blame.has_patch else None,
        "run": display_path(view.stored.folder),
        "report": display_path(view.report_path) if view.report_path else None,
    }
