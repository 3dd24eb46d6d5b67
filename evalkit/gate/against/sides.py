"""Each case's trials on the old side and the new. Errors are counted either for the run or against it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from evalkit.core.result import CaseResults, Result, Tally
from evalkit.core.run import Run
from evalkit.gate.evidence import original_of
from evalkit.stats.e_values import Outcomes


@dataclass(frozen=True)
class OldSide:
    """The version that a run is compared with."""

    # As reports name it, such as "main (1a2b3c4)".
    name: str
    # Its fresh trials. It has the same cases as the run.
    run: Run
    # The stored baseline, which only chooses where to look and shows drift.
    baseline: Run | None = None
    # The `accepted_drops` of the working tree that this version does not have yet.
    accepted: Mapping[str, str] = field(default_factory=dict)

    def stored(self, case: CaseResults) -> CaseResults | None:
        """The case in the baseline, if it is asked and scored there as it is now."""
        known = self.baseline.cases.get(case.id) if self.baseline else None
        if known and (known.task_digest, known.scoring_digest) == (case.task_digest, case.scoring_digest):
            return known
        return None

    def is_described(self, case: CaseResults) -> bool:
        """The baseline holds this very version's trials of the case, so those need not be run again."""
        known, code = self.stored(case), self.run.snapshot.code
        return bool(known and self.baseline and code and (known.code or self.baseline.snapshot.code) == code)


@dataclass(slots=True)
class Sides:
    case: CaseResults
    old: CaseResults
    # The baseline's trials, and whether they are of the old side's version.
    stored: Tally = field(default_factory=Tally)
    is_described: bool = False

    # The planned trials, and those with the reruns that were made on one side alone.
    new_planned: list[bool] = field(default_factory=list)
    old_planned: list[bool] = field(default_factory=list)
    new_looks: list[bool] = field(default_factory=list)
    old_looks: list[bool] = field(default_factory=list)
    # Trials of both sides under one number: the planned and extra ones, and the reruns.
    suite_pairs: list[Outcomes] = field(default_factory=list)
    case_pairs: list[Outcomes] = field(default_factory=list)

    @property
    def has_failed(self) -> bool:
        return not all(self.new_planned)

    @property
    def errors(self) -> int:
        return self.case.tally.errors + len(self.undecided)

    @property
    def undecided(self) -> list[Result]:
        """The old side's errors, and its crashes of a kind that the new side does not have.

        Those may mean that its checkout lacks something, and not that the old agent was worse.
        """
        failed = [each for each in self.old.results if each.outcome != "pass"]
        shared = {None, *(each.crash_kind for each in self.case.results)} if failed else ()
        return [each for each in failed if each.outcome == "error" or each.crash_kind not in shared]


def gather_sides(case: CaseResults, old_side: OldSide, *, optimistic: bool) -> Sides:
    """If `optimistic`, errors are passes on the new side and failures on the old. Otherwise the reverse."""
    sides = Sides(case, old := old_side.run.cases[case.id])
    if known := old_side.stored(case):
        tally = Tally.of(known.samples)
        sides.stored, sides.is_described = Tally(tally.passed, tally.failed), old_side.is_described(case)
    unpaired = {result.trial: result for result in old.results}

    undecided = {result.trial for result in sides.undecided}

    def old_passed(result: Result) -> bool:
        return not optimistic if result.trial in undecided else result.outcome == "pass"

    for result in case.results:
        twin = unpaired.get(result.trial)
        is_pair = twin is not None and twin.purpose == result.purpose
        if is_pair and result.purpose != "planned":
            del unpaired[result.trial]
        # Both sides were given the same replies, and so are compared exactly.
        if original_of(result, old):
            continue
        passed = optimistic if result.outcome == "error" else result.outcome == "pass"
        if twin and is_pair:
            pairs = sides.case_pairs if result.purpose == "rerun" else sides.suite_pairs
            pairs.append((old_passed(twin), passed))
        if result.purpose == "planned":
            sides.new_planned.append(passed)
        if result.purpose == "planned" or (result.purpose == "rerun" and not is_pair):
            sides.new_looks.append(passed)
    sides.old_planned = [old_passed(each) for each in unpaired.values() if each.purpose == "planned"]
    sides.old_looks = [old_passed(each) for each in unpaired.values() if each.purpose != "extra"]
    return sides
