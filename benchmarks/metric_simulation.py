"""Drives the gate on simulated agents that have metrics beside their pass and fail. Exits 1 on a miss."""

import argparse
import math
import random
import sys
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

from tabulate import tabulate

from benchmarks.gate_simulation import flaky
from evalkit.core.result import CaseResults, Purpose, Result
from evalkit.core.run import Run, Snapshot
from evalkit.core.settings import GateSettings
from evalkit.gate import decide, more_trials

SETTINGS = GateSettings()
# Draws a trial's value, given the case's ease from 0 to 1 and a fall in standard deviations of one trial.
Metric = Callable[[random.Random, float, float], float]
_LOGNORMAL_SD = math.sqrt((math.e - 1) * math.e)


def normal(rng: random.Random, ease: float, fall: float) -> float:
    return 3 * ease + rng.gauss(-fall, 1)


def rare_highs(rng: random.Random, ease: float, fall: float) -> float:
    return 3 * ease + rng.lognormvariate(0, 1) / _LOGNORMAL_SD - fall


def rare_lows(rng: random.Random, ease: float, fall: float) -> float:
    return 3 * ease - rng.lognormvariate(0, 1) / _LOGNORMAL_SD - fall


def grade(rng: random.Random, ease: float, fall: float) -> float:
    chance = 0.5 + 0.45 * ease
    chance -= fall * math.sqrt(chance * (1 - chance) / 4)
    return 1 + sum(rng.random() < chance for _ in range(4))


class Row(NamedTuple):
    name: str
    # The first is the one that falls.
    metrics: Sequence[Metric]
    # Every trial of one run gives a case the same value, which any edit draws anew.
    steady: bool = False


ROWS = (
    Row("Normal", [normal]),
    Row("Skewed, with rare highs", [rare_highs]),
    Row("Skewed, with rare lows", [rare_lows]),
    Row("Grades from 1 to 5", [grade]),
    Row("The same in every trial", [normal], steady=True),
    Row("Those four noisy ones at once", [grade, normal, rare_highs, rare_lows]),
)
# Cases, the baseline's trials, and the fall.
COLUMNS = ((200, 5, 0), (30, 5, 0), (200, 5, 0.5), (200, 1, 0.5))


def verdict(row: Row, cases: int, trials_before: int, fall: float, rng: random.Random) -> str:
    """Of one run as the runner makes it, with an agent and a baseline of its own."""
    agent = {str(name): (chance, rng.random()) for name, chance in enumerate(flaky(cases, rng))}

    def add_trial(case: CaseResults, fall: float, purpose: Purpose = "planned") -> None:
        chance, ease = agent[case.id]
        values = {str(n): metric(rng, ease, 0 if n else fall) for n, metric in enumerate(row.metrics)}
        metrics = case.results[0].metrics if row.steady and case.results else values
        passed = rng.random() < chance
        trial = len(case.results)
        case.results.append(
            Result(case.id, trial, "pass" if passed else "fail", {}, purpose=purpose, metrics=metrics)
        )

    def sample(trials: int, fall: float) -> Run:
        run = Run(Snapshot(trials=trials), {name: CaseResults(name, "task", "scoring") for name in agent})
        for case in [*run.cases.values()] * trials:
            add_trial(case, fall)
        return run

    baseline, run = sample(trials_before, 0), sample(1, fall)
    while wanted := more_trials(run, baseline, SETTINGS):
        for name, purpose in wanted:
            add_trial(run.cases[name], fall, purpose)
    return decide(run, baseline, SETTINGS, can_rerun=True).verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=400, help="for a cell in which nothing changed")
    parser.add_argument("--fall-rounds", type=int, default=100, help="for a cell in which a metric falls")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    table, missed = [], False
    for row in ROWS:
        cells = [row.name]
        for column in COLUMNS:
            rng = random.Random(f"{options.seed} {row.name} {column}")
            falls = bool(column[-1])
            rounds = options.fall_rounds if falls else options.rounds
            red = fmean(verdict(row, *column, rng) == "fail" for _ in range(rounds))
            met = red >= 0.95 if falls else red <= 0.05
            missed |= not met
            cells.append(f"{red:.1%}" + " (missed)" * (not met))
            print(row.name, column, cells[-1], file=sys.stderr)
        table.append(cells)
    headers = [
        f"{'Falls' if fall else 'Unchanged'}, {cases} cases, baseline of {n}" for cases, n, fall in COLUMNS
    ]
    print(tabulate(table, ["Share of runs that go red", *headers], tablefmt="github"))
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
