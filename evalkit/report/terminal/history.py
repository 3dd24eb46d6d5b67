"""Past runs in the terminal."""

from dataclasses import dataclass, field

from rich.console import Console

from evalkit.core.decision import SnapshotChange, Verdict
from evalkit.core.words import percent, shorten
from evalkit.report.figures import in_order
from evalkit.report.flakiness import FlakyCase
from evalkit.report.formatting import points
from evalkit.report.terminal.printer import print_line, print_table


@dataclass(frozen=True, slots=True)
class PastRun:
    id: str
    commit: str | None
    # None: it did not finish.
    verdict: Verdict | None
    cases: int
    # Only part of the suite ran.
    partial: bool
    # "pass rate", then each dimension.
    scores: dict[str, float]
    # Both are against the last run before it of the whole suite.
    changes: tuple[SnapshotChange, ...]
    effects: dict[str, float]


@dataclass
class History:
    # Oldest first.
    runs: list[PastRun] = field(default_factory=list)
    flaky: list[FlakyCase] = field(default_factory=list)
    # Runs that could not be read.
    problems: list[str] = field(default_factory=list)


def print_history(history: History, console: Console) -> None:
    dimensions = in_order({name for run in history.runs for name in run.scores} - {"pass rate"})
    names = ["pass rate", *dimensions]
    rows = [
        [
            run.id,
            shorten(run.commit or "", 16),
            run.verdict or "unfinished",
            f"{run.cases:,}" + " (part)" * run.partial,
            *(_score(run, name) for name in names),
        ]
        for run in history.runs
    ]
    print_table(console, rows, ["run", "commit", "verdict", "cases", *names])
    if not history.runs:
        print_line(console, "There is no run yet; start one with `evalkit run`.")
    if any(run.effects for run in history.runs):
        print_line(
            console, ("In brackets: points gained or lost since the last run of the whole suite.", "dim")
        )
    if changed := [run for run in history.runs if run.changes]:
        print_line(console, ("\nWhat changed", "bold"))
        print_table(
            console, [[run.id, shorten(f"{c.subject}: {c.summary}")] for run in changed for c in run.changes]
        )
    if history.flaky:
        print_line(console, ("\nThe flakiest cases", "bold"), (" (same model, prompts and tools)", "dim"))
        rows = [[shorten(c.id, 80), f"{c.passed} of {c.trials}", str(c.flips)] for c in history.flaky]
        print_table(console, rows, ["case", "passed", "flips"], figures=(1, 2))
    for problem in history.problems:
        print_line(console, ("Left out: ", "yellow"), problem)


def _score(run: PastRun, name: str) -> str:
    if name not in run.scores:
        return ""
    effect = points(run.effects.get(name, 0))
    return percent(run.scores[name]) + ("" if effect == "0" else f" ({effect})")
