"""The summary at the end of a run. Its last lines give the verdict, the cases to look at and the report."""

from rich.console import Console

from evalkit.core.files import shown
from evalkit.core.words import shorten
from evalkit.report.facts import facts, replay_text, size_text
from evalkit.report.score_table import reliability_rows, score_table
from evalkit.report.terminal.printer import STYLES, print_line, print_table
from evalkit.report.view import RunView
from evalkit.report.wording import counted, kind_name

_MOST_CASES = 10
_MOST_SENTENCES = 20


def print_summary(view: RunView, console: Console) -> None:
    for section in (_print_facts, _print_scores, _print_findings, _print_verdict):
        print_line(console)
        section(view, console)


def _print_facts(view: RunView, console: Console) -> None:
    print_table(console, facts(view).items())


def _print_scores(view: RunView, console: Console) -> None:
    headers, rows = score_table(view)
    print_table(console, rows, headers, figures=(1, 3, 4) if view.baseline else (1,))
    if reliability := reliability_rows(view):
        ks, every, some = zip(*reliability, strict=True)
        print_line(console)
        print_table(
            console,
            [["pass^k (all k trials pass)", *every], ["pass@k (at least one does)", *some]],
            ["Reliability", *(f"k={k}" for k in ks)],
            figures=range(1, len(ks) + 1),
        )


def _print_findings(view: RunView, console: Console) -> None:
    print_line(console, size_text(view))
    if replayed := replay_text(view):
        print_line(console, (replayed, "cyan"))
    lists = {
        "Failures by kind": [(kind_name(kind), count) for kind, count in view.figures.failure_kinds],
        "Failures by tool": [(shorten(tool, 40), count) for tool, count in view.figures.failure_tools],
        "Cases against the baseline": view.changes,
    }
    for label, counts in lists.items():
        if counts:
            print_line(console, f"{label}: {counted(counts, 8)}")
    explanation = view.decision.explanation
    _print_list(console, "Changed: ", [f"{c.subject}: {c.summary}" for c in explanation.changes])
    _print_list(console, "Pattern: ", [cause.sentence for cause in explanation.causes])
    _print_list(console, "Note: ", list(view.decision.notes))


def _print_verdict(view: RunView, console: Console) -> None:
    verdict = view.decision.verdict
    print_line(console, (verdict.upper(), f"bold {STYLES[verdict]}"), (f": {view.advice}", "bold"))
    _print_list(console, "  ", list(view.decision.reasons))
    if cases := view.to_look_at:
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
    if view.report_path:
        print_line(console, ("Report: ", "bold"), shown(view.report_path))


def _print_list(console: Console, prefix: str, sentences: list[str]) -> None:
    for sentence in sentences[:_MOST_SENTENCES]:
        print_line(console, prefix + shorten(sentence, 600))
    if len(sentences) > _MOST_SENTENCES:
        print_line(console, f"{prefix}and {len(sentences) - _MOST_SENTENCES:,} more")
