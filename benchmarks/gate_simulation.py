"""Drives the gate on simulated agents, and exits 1 if a target is missed."""

import argparse
import random
import statistics
import sys
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from tabulate import tabulate

from evalkit.core.result import CaseResults, Purpose, Result
from evalkit.core.run import Decision, Run, Snapshot
from evalkit.core.settings import GateSettings
from evalkit.gate import decide, more_trials

SETTINGS = GateSettings()
SIZES = (200, 30)
# An agent is each case's chance of passing, the most reliable case first.
Agent = list[float]


def steady(cases: int, rng: random.Random) -> Agent:
    reliable, never = round(cases * 0.8), round(cases * 0.08)
    shaky = [rng.uniform(0.2, 0.9) for _ in range(cases - reliable - never)]
    return sorted([0.99] * reliable + shaky + [0.0] * never, reverse=True)


def flaky(cases: int, rng: random.Random) -> Agent:
    return sorted((rng.betavariate(0.75, 0.5) for _ in range(cases)), reverse=True)


def as_sampled(baseline: Run) -> None:
    pass


def three_in_five(baseline: Run) -> None:
    baseline.cases["0"].results[:] = [result_of("0", trial, trial < 3, "planned") for trial in range(5)]


def without_first(baseline: Run) -> None:
    del baseline.cases["0"]


class Row(NamedTuple):
    name: str
    change: Callable[[Agent], Agent]
    # The least share of runs that must go red, by agent and size. None: the change is harmless.
    target: Callable[[str, int], float] | None
    # Whether to count only the runs that blame the first case.
    named: bool = False
    # Gives the first case the history that the row is about.
    history: Callable[[Run], None] = as_sampled


def ten_points_down(agent: Agent) -> Agent:
    scale = 1 - 0.1 / statistics.fmean(agent)
    return [chance * scale for chance in agent]


ROWS = (
    Row("Nothing changed", list, None),
    Row("The most reliable case breaks", lambda agent: [0.0, *agent[1:]], lambda *_: 0.99, named=True),
    Row("It falls to 0.1", lambda agent: [0.1, *agent[1:]], lambda *_: 0.75, named=True),
    Row("Five break and five mend", lambda agent: [0.0] * 5 + agent[5:-5] + [1.0] * 5, lambda *_: 0.99),
    Row(
        "Ten points down",
        ten_points_down,
        lambda kind, cases: 0.92 if cases == 200 else {"steady": 0.85, "flaky": 0.58}[kind],
    ),
    Row("A 3-in-5 case breaks", lambda agent: [0.0, *agent[1:]], lambda *_: 0.99, True, three_in_five),
    Row("A new case passes 80%", lambda agent: [0.8, *agent[1:]], None, True, without_first),
    Row("A new case always fails", lambda agent: [0.0, *agent[1:]], lambda *_: 1, True, without_first),
)
# In passes, when nothing changed.
MOST_COST = {("steady", 200): 1.15, ("flaky", 200): 1.3, ("steady", 30): 2.5, ("flaky", 30): 2.5}


@cache
def result_of(case: str, trial: int, passed: bool, purpose: Purpose) -> Result:
    return Result(case, trial, "pass" if passed else "fail", {}, purpose=purpose)


@cache
def _planned(case: str, trials: int) -> list[list[Result]]:
    """Each trial's failure and pass, made once so that the time goes to the gate."""
    return [
        [result_of(case, trial, passed, "planned") for passed in (False, True)] for trial in range(trials)
    ]


def sample(agent: Agent, trials: int, rng: random.Random) -> Run:
    cases = {}
    for name, chance in zip(map(str, range(len(agent))), agent, strict=True):
        results = [either[rng.random() < chance] for either in _planned(name, trials)]
        cases[name] = CaseResults(name, "task", "scoring", results=results)
    return Run(Snapshot(trials=trials), cases)


def play(agent: Agent, baseline: Run, rng: random.Random) -> tuple[Decision, float]:
    """One run as the runner makes it, and its cost in passes."""
    run = sample(agent, 1, rng)
    while wanted := more_trials(run, baseline, SETTINGS):
        for name, purpose in wanted:
            results = run.cases[name].results
            results.append(result_of(name, len(results), rng.random() < agent[int(name)], purpose))
    return decide(run, baseline, SETTINGS, can_rerun=True), len(run.results) / len(agent)


def measure(row: Row, draw: Callable[..., Agent], cases: int, rounds: int, seed: int) -> list[object]:
    """Each round has its own agent and its own baseline."""
    rng = random.Random(f"{seed} {row.name} {draw.__name__} {cases}")
    outcomes = []
    for _ in range(rounds):
        agent = draw(cases, rng)
        row.history(baseline := sample(agent, 5, rng))
        decision, cost = play(row.change(agent), baseline, rng)
        verdict, first = decision.verdict, decision.cases["0"]
        blamed = verdict == "fail" and first.blocking and first.change in ("regressed", "new")
        outcomes.append((verdict == "fail", verdict == "inconclusive", blamed, cost))
    red, inconclusive, named, cost = map(statistics.fmean, zip(*outcomes, strict=True))
    if row.target is None and row.named:
        target, met = "≤ 2%", named <= 0.02
    elif row.target is None:
        most = MOST_COST[draw.__name__, cases]
        target, met = f"≤ 5%, ≤ {most}×", red <= 0.05 and cost <= most
    else:
        least = row.target(draw.__name__, cases)
        target, met = f"≥ {least:.0%}", (named if row.named else red) >= least
    figures = [f"{red:.1%}", f"{named:.1%}" if row.named else "", f"{inconclusive:.1%}", f"{cost:.3f}×"]
    print(f"{row.name}, {cases} {draw.__name__}: {' '.join(figures)}", file=sys.stderr)
    return [row.name, cases, draw.__name__, *figures, target, "yes" if met else "NO"]


def spread(draw: Callable[..., Agent], cases: int, trials: int, options: argparse.Namespace) -> list[object]:
    """False alarms of an unchanged agent against a baseline that is kept, for many such baselines."""
    rng = random.Random(f"{options.seed} kept {draw.__name__} {cases} {trials}")
    rates = []
    for _ in range(options.baselines):
        agent = draw(cases, rng)
        baseline = sample(agent, trials, rng)
        verdicts = [play(agent, baseline, rng)[0].verdict for _ in range(options.runs)]
        rates.append(verdicts.count("fail") / options.runs)
    ninetieth = statistics.quantiles(rates, n=10, method="inclusive")[-1]
    figures = (statistics.fmean(rates), statistics.median(rates), ninetieth, max(rates))
    return [cases, draw.__name__, trials, *(f"{figure:.1%}" for figure in figures)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2000, help="for each row; 0 skips the table")
    parser.add_argument("--baselines", type=int, default=100, help="kept baselines; 0 skips their table")
    parser.add_argument("--runs", type=int, default=200, help="against each kept baseline")
    parser.add_argument("--baseline-trials", type=int, default=5, help="of each kept baseline")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    suites = [(draw, cases) for cases in SIZES for draw in (steady, flaky)]

    table = []
    if options.rounds:
        table = [measure(row, *suite, options.rounds, options.seed) for row in ROWS for suite in suites]
        headers = ["Change", "Cases", "Agent", "Red", "Named", "Inconclusive", "Trials", "Target", "Met"]
        print(tabulate(table, headers, tablefmt="github"), end="\n\n", flush=True)
    if options.baselines:
        kept = [spread(*suite, options.baseline_trials, options) for suite in suites]
        headers = ["Cases", "Agent", "Baseline trials", "Mean", "Median", "90th percentile", "Worst"]
        print(tabulate(kept, headers, tablefmt="github"))
    return int(any(row[-1] == "NO" for row in table))


if __name__ == "__main__":
    raise SystemExit(main())
