"""Prints a Markdown table of evalkit's times beside its peers'."""

import argparse
import os
import platform
import sys
from collections.abc import Iterator
from dataclasses import replace
from statistics import median

from tabulate import tabulate

from benchmarks.isolation import is_isolated, isolating_prefix
from benchmarks.speed.environments import REQUIREMENTS, prepare
from benchmarks.speed.model import Model
from benchmarks.speed.rows import Row, rows
from benchmarks.speed.timing import Timing, Work, timed

# Work that takes longer than this is timed once.
LONG_SECONDS = 30


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=list(rows(1)), default=list(rows(1)))
    parser.add_argument("--tools", nargs="+", choices=list(REQUIREMENTS), default=list(REQUIREMENTS))
    parser.add_argument("--repeats", type=int, default=3, help="runs of each, of which the median counts")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of cases")
    args = parser.parse_args()
    chosen = [_with_only(rows(args.scale)[name], {"evalkit", *args.tools}) for name in args.rows]

    if not (is_isolated() and os.environ.get("EVALKIT_BENCH_PREPARED")):
        prefix = isolating_prefix() or sys.exit("the benchmark needs a network namespace: see unshare(1)")
        for tool in sorted({work.tool for row in chosen for work in (row.own, *row.others.values())}):
            prepare(tool)
        command = [*prefix, sys.executable, "-m", "benchmarks.speed", *sys.argv[1:]]
        os.execvpe(command[0], command, os.environ | {"EVALKIT_BENCH_PREPARED": "1"})

    model = Model()
    # The first report on a machine builds matplotlib's list of fonts.
    timed(rows(0)["instant"].own, model)
    lines = [line for row in chosen for line in _lines(row, _measured(row, model, args.repeats))]
    headers = ("Work", "evalkit", "Against", "Its time", "Ratio", "Target")
    print(tabulate(lines, headers, tablefmt="github", disable_numparse=True))
    print(f"\n{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}.")


def _with_only(row: Row, tools: set[str]) -> Row:
    return replace(row, others={name: work for name, work in row.others.items() if work.tool in tools})


def _measured(row: Row, model: Model, repeats: int) -> dict[Work, Timing]:
    """The tools take turns, so that a slow minute on the machine falls on all alike."""
    timings: dict[Work, list[Timing]] = {work: [] for work in (row.own, *row.others.values())}
    for _ in range(repeats):
        for work, so_far in timings.items():
            if not so_far or so_far[0].seconds < LONG_SECONDS:
                so_far.append(timed(work, model))
                print(f"{row.title}: {work.tool} {so_far[-1].seconds:.2f} s", file=sys.stderr)
    return {
        work: Timing(median(one.seconds for one in each), max(one.megabytes for one in each))
        for work, each in timings.items()
    }


def _lines(row: Row, timings: dict[Work, Timing]) -> Iterator[list[str]]:
    own = timings[row.own]
    start = [row.title, f"{own.seconds:.2f} s"]
    for name, work in row.others.items():
        ratio = own.seconds / timings[work].seconds
        yield [
            *start,
            name,
            f"{timings[work].seconds:.2f} s",
            f"{ratio:.2f}",
            _met(ratio, row.targets.get(name)),
        ]
        start = ["", ""]
    if not row.others:
        yield start
    if row.most_megabytes:
        yield [
            "its peak memory",
            f"{own.megabytes:.0f} MB",
            "",
            "",
            "",
            _met(own.megabytes, row.most_megabytes),
        ]


def _met(value: float, most: float | None) -> str:
    return "" if most is None else f"{round(most, 2):g}, {'met' if value <= most else 'missed'}"


main()
