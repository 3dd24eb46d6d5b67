"""Scores a masked trace as the real one was scored, or says that this cannot be done.

A scorer that is asked the same as before keeps its checks. Any other runs on the masked text, and what
it finds counts only where no placeholder could have changed that.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from evalkit.core.case import Case
from evalkit.core.check import Check
from evalkit.core.jsontext import digest
from evalkit.core.secrets.stored import KeptChecks, MaskedCase
from evalkit.core.trace import Trace

_MASKED = (
    "{} cannot be decided: it depends on a secret that is masked in this trace, and no result is kept for "
    "it as it now stands; run the agent again, and record again if it was replayed"
)


class Scorer(NamedTuple):
    """One scorer's work on one trial. The functions are called only for a trace with secrets."""

    name: str
    # What the case asks of it.
    asked: Callable[[], Any]
    # Whether a placeholder could have changed one of its checks.
    is_in_doubt: Callable[[Check], bool]
    # What else decides its checks: the judge, or a scorer's own code.
    fingerprint: Callable[[], Any] | None = None
    # Whether it would have found the same whatever the case asked.
    holds_always: Callable[[], bool] = lambda: False


class Ledger:
    """The checks of one trial, by the scorer that made them."""

    def __init__(self, case: Case, trace: Trace, earlier: Sequence[KeptChecks] | None = None) -> None:
        """`earlier` is None for a trace in which nothing is masked."""
        self._earlier = earlier
        self._is_as_it_ran = isinstance(case, MaskedCase)
        self._calls_captured = trace.calls_captured
        self._entries: list[KeptChecks | tuple[Scorer, list[Check]]] = []

    def checks_of(self, scorer: Scorer, score: Callable[[], list[Check]]) -> list[Check]:
        kept = self.recall(scorer)
        return self.note(scorer, score()) if kept is None else kept

    def recall(self, scorer: Scorer) -> list[Check] | None:
        if not self._earlier:
            return None
        name, asked = self._name(scorer), digest(scorer.asked())
        for kept in self._earlier:
            if kept.scorer == name and (kept.asked in (asked, None) or self._is_as_it_ran):
                self._entries.append(kept)
                return list(kept.checks)
        return None

    def note(self, scorer: Scorer, checks: list[Check]) -> list[Check]:
        """Return the checks, with an error in place of any that is in doubt."""
        if self._earlier is not None:
            scorer = scorer._replace(holds_always=lambda: False)
            checks = [_undecided(c) if c.status != "error" and scorer.is_in_doubt(c) else c for c in checks]
        self._entries.append((scorer, checks))
        return checks

    def kept(self) -> tuple[KeptChecks, ...]:
        """An error is not kept, so that it can be tried again."""
        entries = (entry if isinstance(entry, KeptChecks) else self._keep(*entry) for entry in self._entries)
        return tuple(entry for entry in entries if all(check.status != "error" for check in entry.checks))

    def _keep(self, scorer: Scorer, checks: list[Check]) -> KeptChecks:
        asked = None if scorer.holds_always() else digest(scorer.asked())
        return KeptChecks(scorer=self._name(scorer), asked=asked, checks=tuple(map(_steady, checks)))

    def _name(self, scorer: Scorer) -> str:
        # A trace may turn out later to have had calls that were not seen.
        name = scorer.name if self._calls_captured else f"{scorer.name}, calls unseen"
        return name if scorer.fingerprint is None else f"{name} {digest(scorer.fingerprint())}"


def _steady(check: Check) -> Check:
    """Without what differs between two trials that went alike."""
    reason = "met before the secrets were masked" if check.judged and check.status == "pass" else check.reason
    return replace(check, reason=reason, judge_usage=None)


def _undecided(check: Check) -> Check:
    return Check(check.name, "error", _MASKED.format(check.name), check.dimension)
