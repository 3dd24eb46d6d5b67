"""Drives the search of `evalkit blame` on simulated agents, and exits 1 if a target is missed.

The change is a real diff of a prompt: twelve hunks of one to three lines, of two sentences each.
A simulated agent reads the prompt with a part of those edits made, and passes by chance.
"""

import argparse
import random
import statistics
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from tabulate import tabulate

from evalkit.blame.change import Change
from evalkit.blame.search import Search
from evalkit.blame.trials import Outcome, Trials, Version
from evalkit.core.settings import GateSettings

HUNKS = 12
# Given the case's number, and whether the prompt holds each of two sentences from different hunks:
# the chance of passing, or None if the agent cannot run.
Chance = Callable[[int, bool, bool], float | None]


class Row(NamedTuple):
    name: str
    cases: int
    chance: Chance
    # Which of the two sentences are guilty.
    guilty: tuple[int, ...]
    has_target: bool = False
    as_one: bool = False


def falls(high: float, low: float) -> Chance:
    return lambda case, one, other: low if one else high


ROWS = [
    *(Row("One culprit, 0.95 to 0.1", cases, falls(0.95, 0.1), (0,), True) for cases in (1, 3, 10)),
    *(Row(f"No culprit, always {rate}", 3, falls(rate, rate), (), True) for rate in (0.95, 0.5, 0.1)),
    Row("No culprit, always 0.5", 10, falls(0.5, 0.5), (), True),
    Row("One culprit, 0.9 to 0.4", 3, falls(0.9, 0.4), (0,)),
    Row("One culprit, 0.9 to 0.65, counted as one", 20, falls(0.9, 0.65), (0,), as_one=True),
    Row("Two, only together", 3, lambda case, one, other: 0.1 if one and other else 0.95, (0, 1)),
    Row("Two, each enough", 3, lambda case, one, other: 0.1 if one or other else 0.95, (0, 1)),
    Row("Two, for different cases", 4, lambda case, *held: 0.1 if held[case % 2] else 0.95, (0, 1)),
    Row(
        "One that needs another to run",
        3,
        lambda case, one, other: 0.95 if not one else 0.1 if other else None,
        (0,),
    ),
]


def make_change(sizes: tuple[int, ...]) -> Change:
    kept = [f"Section {hunk} stays.\n" for hunk in range(HUNKS)]
    added = [
        "".join(f"Rule {hunk}-{line}-0 holds. Rule {hunk}-{line}-1 holds.\n" for line in range(size))
        for hunk, size in enumerate(sizes)
    ]
    new = "".join(old + more for old, more in zip(kept, added, strict=True))
    return Change({"prompt.md": "".join(kept).encode()}, {"prompt.md": new.encode()})


def play(row: Row, rng: random.Random) -> tuple[str, int]:
    """One search: whether it was right, wrong or silent, and its trials."""
    sizes = tuple(rng.randint(1, 3) for _ in range(HUNKS))
    change, count = make_change(sizes), 0
    sentences = [
        f"Rule {hunk}-{rng.randrange(sizes[hunk])}-{rng.randrange(2)} holds."
        for hunk in rng.sample(range(HUNKS), 2)
    ]

    @cache
    def held(version: Version) -> list[bool]:
        prompt = change.apply(version)["prompt.md"] or b""
        return [sentence.encode() in prompt for sentence in sentences]

    def run(wanted: Sequence[tuple[Version, str]]) -> list[Outcome]:
        nonlocal count
        count += len(wanted)
        chances = [row.chance(int(case), *held(version)) for version, case in wanted]
        return [
            "cannot run" if each is None else "pass" if rng.random() < each else "fail" for each in chances
        ]

    search = Search(change.edits, Trials(run, exact=False), GateSettings().alpha)
    search.run([str(case) for case in range(row.cases)], as_one=row.as_one)
    causes = [cause.edits for answer in search.answers for cause in answer.causes]
    named = {line[1:] for edits in causes for excerpt in change.excerpts(edits) for line in excerpt.diff}
    guilty = {sentences[which] for which in row.guilty}
    return "right" if named == guilty else "wrong" if named - guilty else "short", count


def measure(row: Row, rounds: int, seed: int) -> list[object]:
    rng = random.Random(f"{seed} {row.name} {row.cases}")
    verdicts, trials = zip(*(play(row, rng) for _ in range(rounds)), strict=True)
    right, wrong = (verdicts.count(verdict) / rounds for verdict in ("right", "wrong"))
    median = statistics.median(trials)
    is_met = right >= 0.95 and (median < 150 or not row.guilty)
    met = ("yes" if is_met else "NO") if row.has_target else ""
    return [row.name, row.cases, f"{right:.1%}", f"{wrong:.1%}", f"{median:.0f}", met]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1000, help="for each row")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    table = [measure(row, options.rounds, options.seed) for row in ROWS]
    headers = ["Change", "Cases", "Exactly right", "Named a harmless edit", "Median trials", "Target met"]
    print(tabulate(table, headers, tablefmt="github"))
    return int(any(row[-1] == "NO" for row in table))


if __name__ == "__main__":
    raise SystemExit(main())
