"""`expect.levels`: whether a check is off, warns or fails."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from difflib import get_close_matches

from evalkit.core.check import DIMENSIONS, Check
from evalkit.core.expect import Expect, Level
from evalkit.core.validation import did_you_mean
from evalkit.scorers import hallucination, judged
from evalkit.scorers.rules import RULES

BUILT_IN = frozenset((*DIMENSIONS, *(rule.name for rule in RULES), *hallucination.CHECKS, *judged.CHECKS))


def at_levels(checks: Iterable[Check], expect: Expect) -> list[Check]:
    """An error stays one at `warn`: nothing was found out."""
    if not expect.levels:
        return list(checks)
    kept = []
    for check in checks:
        level = expect.level_of(check.name, check.dimension)
        if level != "off":
            kept.append(replace(check, status=level) if level and check.status in ("warn", "fail") else check)
    return kept


def level_problems(levels: Mapping[str, Level], own_scorers: Collection[str]) -> Iterator[str]:
    for name in levels:
        if name in BUILT_IN or name in own_scorers:
            continue
        known = sorted({*BUILT_IN, *own_scorers})
        # A user's scorer may name its checks as it likes, so then only a near miss is surely a typo.
        if not own_scorers or get_close_matches(name, known, cutoff=0.9):
            advice = did_you_mean(name, known) or f"; use one of {', '.join(known)}"
            yield f"{name!r} is neither a dimension nor a check{advice}"
