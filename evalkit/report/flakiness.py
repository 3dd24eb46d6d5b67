"""Past runs, for `evalkit history`: their scores, what changed before each, and which cases are flaky."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from evalkit.core.jsontext import digest
from evalkit.core.run import Run, Snapshot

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
