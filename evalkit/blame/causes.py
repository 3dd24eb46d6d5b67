"""Works out which edits break one case, and how they depend on each other."""

from dataclasses import dataclass, field

from evalkit.blame.narrow import HUNK, NOTHING, SENTENCE, Edits, join, narrow, split
from evalkit.blame.trials import Cases, Comparison, Outcome, Trials, Version
from evalkit.core.blame import Relation

# More edits than this are looked at by hunk, and not one by one.
_FEW = 4


@dataclass(frozen=True)
class Cause:
    """Edits that break a case with no other culprit's help."""

    edits: Edits
    relation: Relation = "alone"
    # What they cannot run without.
    needs: Edits = NOTHING


@dataclass(frozen=True)
class Answer:
    causes: tuple[Cause, ...]
    # All the causes' edits, unless the working tree cannot run without some of them.
    to_revert: Edits
    # For each blamed part, a version without it that should pass, and one with it that should fail.
    contrasts: tuple[tuple[Version, Version], ...] = field(compare=False)


class CauseFinder:
    """For a case that passes at the old commit and fails with all `edits`, at the rates of `ends`."""

    def __init__(self, edits: Edits, trials: Trials, cases: Cases, ends: Comparison, odds: float) -> None:
        self._all = edits
        self._trials = trials
        self._cases = cases
        self._ends = ends
        self._odds = odds
        self._contrasts: list[tuple[Version, Version]] = []
        self.met_errors = False

    def find(self) -> Answer:
        """Reverting comes first: half a change can fail for reasons of its own, but a pass is a pass."""
        found = narrow(self._all, lambda edits: self._has(self._all - edits, "pass"))
        rest = self._all - found
        separate = [part for part in _parts(found) if self._has(rest | part, "fail") is not None]
        causes = [self._find_partners(part, "alone", rest) for part in separate]
        if tied := found - join(separate):
            causes.append(self._find_partners(tied, "inseparable", rest))
        culprits = join(cause.edits for cause in causes)
        to_revert = culprits if self._has(self._all - culprits, "pass") else found
        return Answer(tuple(causes), to_revert, tuple(self._contrasts))

    def _find_partners(self, edits: Edits, relation: Relation, rest: Edits) -> Cause:
        """Where the edits do not break the case alone, find those among `rest` that it takes."""
        self._contrasts.append((rest, rest | edits))
        if self._has(edits, "fail") or not self._has(rest | edits, "fail"):
            return Cause(edits, relation)
        others = narrow(rest, lambda some: self._has(edits | some, "fail"))
        partners = NOTHING
        for part in _parts(others):
            for failing in (edits | others, edits | rest):
                if self._has(failing - part, "pass"):
                    partners |= part
                    self._contrasts.append((failing - part, failing))
                    break
        return Cause(edits | partners, "together" if partners else relation, others - partners)

    def _has(self, version: Version, outcome: Outcome) -> bool | None:
        """None if the version neither passes nor fails."""
        if version in (NOTHING, self._all):
            return outcome == ("fail" if version else "pass")
        found = self._trials.classify(version, {self._cases: self._ends}, self._odds)[self._cases]
        self.met_errors |= found == "error"
        return found == outcome if found in ("pass", "fail") else None


def _parts(edits: Edits) -> list[Edits]:
    return split(edits, SENTENCE if len(edits) <= _FEW else HUNK)
