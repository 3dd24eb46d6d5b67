"""Past runs, for `evalkit history`: their scores, what changed before each, and which cases are flaky."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from rich.console import Console

from evalkit.core.run import Run, Snapshot, SnapshotChange, Verdict
from evalkit.report.figures import ScoreRow, in_order
from evalkit.report.formatting import points
from evalkit.report.terminal import print_line, print_table
from evalkit.text.jsontext import digest
from evalkit.text.words import percent, plural, shorten

_MOST_FLAKY = 10


@dataclass(frozen=True, slots=True)
class FlakyCase:
    id: str
    passed: int
    trials: int
    # How often a pass followed a failure, or a failure a pass.
    flips: int


class Flakiness:
    """Follows each case over runs that tested the same thing, so that an edit is not taken for chance."""

    def __init__(self) -> None:
        self._passes: dict[tuple[str, ...], list[list[bool]]] = defaultdict(list)
        self._recordings: set[tuple[tuple[str, ...], str]] = set()

    def add(self, run: Run) -> None:
        tested = _tested(run.snapshot)
        for case in run.cases.values():
            key = (case.id, case.task_digest, case.scoring_digest, tested)
            # A recording that is replayed is the same sample again.
            fresh = [
                r for r in case.results if (key, r.recording) not in self._recordings and r.outcome != "error"
            ]
            self._recordings |= {(key, result.recording) for result in fresh if result.recording}
            self._passes[key].append([result.outcome == "pass" for result in fresh])

    def flakiest(self) -> list[FlakyCase]:
        found: dict[str, FlakyCase] = {}
        for (case_id, *_), runs in self._passes.items():
            passes = [passed for run in runs for passed in run]
            flips = sum(first != second for first, second in pairwise(passes))
            # One flip between runs is a case that broke or was fixed.
            if flips > 1 or any(len(set(run)) > 1 for run in runs):
                so_far = found.get(case_id, FlakyCase(case_id, 0, 0, 0))
                found[case_id] = FlakyCase(
                    case_id, so_far.passed + sum(passes), so_far.trials + len(passes), so_far.flips + flips
                )
        return sorted(found.values(), key=lambda case: (-case.flips, case.trials, case.id))[:_MOST_FLAKY]


def _tested(snapshot: Snapshot) -> str:
    tested: dict[str, Any] = snapshot.model_dump(mode="json", include={"agent", "model", "params"})
    return digest([tested, sorted(snapshot.prompts), sorted(map(digest, snapshot.tools))])


@dataclass(frozen=True, slots=True)
class PastRun:
    id: str
    commit: str | None
    model: str
    # None: it did not finish.
    verdict: Verdict | None
    cases: int
    # Only part of the suite ran.
    partial: bool
    # Both are against the last decided run before it of the whole suite. The pass rate comes first.
    scores: list[ScoreRow]
    changes: tuple[SnapshotChange, ...]
    # As they are shown, by name.
    metrics: dict[str, str]

    @property
    def undecided(self) -> bool:
        return self.scores[0].now is None or self.scores[0].now.undecided


@dataclass
class History:
    # Oldest first.
    runs: list[PastRun] = field(default_factory=list)
    flaky: list[FlakyCase] = field(default_factory=list)
    # Runs that could not be read.
    problems: list[str] = field(default_factory=list)


def print_history(history: History, console: Console) -> None:
    dimensions = in_order({row.dimension for run in history.runs for row in run.scores if row.dimension})
    metrics = sorted({name for run in history.runs for name in run.metrics})
    models_differ = len({run.model for run in history.runs} - {""}) > 1
    rows = [
        [
            run.id,
            shorten(run.commit or "", 16),
            run.verdict or "unfinished",
            f"{run.cases:,}" + " (part)" * run.partial,
            *(_score(run, name) for name in (None, *dimensions)),
            *(run.metrics.get(name, "") for name in metrics),
            *[shorten(run.model, 30)] * models_differ,
        ]
        for run in history.runs
    ]
    print_table(
        console,
        rows,
        ["run", "commit", "verdict", "cases", "pass rate", *dimensions, *metrics, *["model"] * models_differ],
    )
    if not history.runs:
        print_line(console, "There is no run yet; start one with `evalkit run`.")
    if any(run.scores[0].before for run in history.runs):
        meaning = "points gained or lost since the last decided run of the whole suite, on the shared cases"
        print_line(console, (f"In brackets: {meaning}.", "dim"))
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


def _score(run: PastRun, dimension: str | None) -> str:
    row = next((row for row in run.scores if row.dimension == dimension), None)
    if row is None or row.now is None:
        return ""
    if row.now.undecided:
        return f"not decided ({plural(row.now.tally.errors, 'error')})"
    effect = points(row.difference or 0)
    return percent(row.now.rate.value) + ("" if effect == "0" else f" ({effect})")
