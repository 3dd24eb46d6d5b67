"""Drives the gate of `--against` on simulated agents, and exits 1 if a target is missed."""

import argparse
import random
import statistics
import sys
from collections.abc import Callable
from typing import NamedTuple

from tabulate import tabulate

from benchmarks.gate_simulation import SETTINGS, Agent, flaky, result_of, sample, steady, ten_points_down
from evalkit.core.result import CaseResults
from evalkit.core.run import Decision, Run, Snapshot
from evalkit.gate.against import OldSide, decide_against, more_trials_against

SUITES = [(steady, 200), (flaky, 200), (steady, 30), (flaky, 30)]
VERSION = "the old side's code"


class Row(NamedTuple):
    name: str
    # From the agent that the baseline saw, to the old side and the new.
    change: Callable[[Agent], tuple[Agent, Agent]]
    # The least share of runs that must go red, for each suite. None: at most 5% may.
    targets: tuple[float, ...] | None
    # Whether to count only the runs that blame the first case.
    named: bool = False


ROWS = (
    Row("Nothing changed", lambda agent: (agent, agent), None),
    Row("The provider drifted ten points down", lambda agent: (ten_points_down(agent),) * 2, None),
    Row("One reliable case breaks", lambda agent: (agent, [0.0, *agent[1:]]), (0.99,) * 4, named=True),
    Row("Ten points down", lambda agent: (agent, ten_points_down(agent)), (0.99, 0.9, 0.88, 0.67)),
)
# In passes, when nothing changed in 200 steady cases with a baseline.
MOST_COST = 1.3


def take_baseline(agent: Agent, rng: random.Random) -> Run:
    return Run(Snapshot(trials=5, code=VERSION), sample(agent, 5, rng).cases)


def play(old: Agent, new: Agent, baseline: Run | None, rng: random.Random) -> tuple[Decision, float]:
    """One run as the runner makes it, and the cost of both sides in passes."""
    run = sample(new, 1, rng)
    before = Run(Snapshot(code=VERSION), {name: CaseResults(name, "task", "scoring") for name in run.cases})
    side = OldSide("main", before, baseline)
    while wanted := more_trials_against(run, side, SETTINGS):
        for which, name, trial, purpose in wanted:
            agent, cases = (old, before.cases) if which == "old" else (new, run.cases)
            cases[name].results.append(result_of(name, trial, rng.random() < agent[int(name)], purpose))
    return decide_against(run, side, SETTINGS), (len(run.results) + len(before.results)) / len(new)


def measure(row: Row, suite: int, has_baseline: bool, options: argparse.Namespace) -> list[object]:
    """Each round has its own agent and its own baseline."""
    draw, cases = SUITES[suite]
    rng = random.Random(f"{options.seed} {row.name} {draw.__name__} {cases}")
    outcomes = []
    for _ in range(options.rounds):
        agent = draw(cases, rng)
        decision, cost = play(*row.change(agent), take_baseline(agent, rng) if has_baseline else None, rng)
        is_red = decision.verdict == "fail" and (not row.named or decision.cases["0"].change == "regressed")
        says_drift = any("drifted" in text for text in (*decision.reasons, *decision.notes))
        outcomes.append((is_red, decision.verdict == "inconclusive", says_drift, cost))
    red, inconclusive, drift, cost = map(statistics.fmean, zip(*outcomes, strict=True))
    target, met = ("≤ 5%", red <= 0.05)
    if row.targets:
        target, met = f"≥ {row.targets[suite]:.0%}", red >= row.targets[suite]
    if row is ROWS[0] and suite == 0 and has_baseline:
        target, met = f"{target}, ≤ {MOST_COST}×", met and cost <= MOST_COST
    if row.targets and not has_baseline:
        target, met = "", True
    figures = [f"{red:.1%}", f"{inconclusive:.1%}", f"{drift:.1%}", f"{cost:.2f}×"]
    print(f"{row.name}, {cases} {draw.__name__}: {' '.join(figures)}", file=sys.stderr)
    return [row.name, cases, draw.__name__, *figures, target, "yes" if met else "NO"]


def measure_kept(suite: int, options: argparse.Namespace) -> list[object]:
    """False alarms against kept baselines. The worst of many is partly luck, so it is measured again."""
    draw, cases = SUITES[suite]
    rng = random.Random(f"{options.seed} kept {draw.__name__} {cases}")

    def false_alarms(agent: Agent, baseline: Run, runs: int) -> float:
        return sum(play(agent, agent, baseline, rng)[0].verdict == "fail" for _ in range(runs)) / runs

    kept = [(agent := draw(cases, rng), take_baseline(agent, rng)) for _ in range(options.baselines)]
    rates = [false_alarms(*each, options.runs) for each in kept]
    again = false_alarms(*kept[rates.index(max(rates))], options.runs * 10)
    figures = [f"{figure:.1%}" for figure in (statistics.fmean(rates), max(rates), again)]
    print(f"Kept baselines, {cases} {draw.__name__}: {' '.join(figures)}", file=sys.stderr)
    return [cases, draw.__name__, *figures, "yes" if max(rates) <= 0.05 else "NO"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1000, help="for each row; 0 skips the table")
    parser.add_argument("--baselines", type=int, default=100, help="kept baselines; 0 skips their table")
    parser.add_argument("--runs", type=int, default=100, help="against each kept baseline")
    parser.add_argument("--no-baseline", action="store_true", help="the first table, with none stored")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    suites = range(len(SUITES))

    table, kept = [], []
    if options.rounds:
        table = [measure(row, suite, not options.no_baseline, options) for row in ROWS for suite in suites]
        headers = ["Change", "Cases", "Agent", "Red", "Inconclusive", "Says drift", "Trials", "Target", "Met"]
        print(tabulate(table, headers, tablefmt="github"), end="\n\n", flush=True)
    if options.baselines and not options.no_baseline:
        kept = [measure_kept(suite, options) for suite in suites]
        print(tabulate(kept, ["Cases", "Agent", "Mean", "Worst", "That one again", "Met"], tablefmt="github"))
    return int(any(row[-1] == "NO" for row in (*table, *kept)))


if __name__ == "__main__":
    raise SystemExit(main())
