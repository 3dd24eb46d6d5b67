"""Figures and lists as the verdict words them."""

from typing import NamedTuple

from evalkit.core.decision import Verdict
from evalkit.core.result import Tally
from evalkit.core.words import percent, plural


class Finding(NamedTuple):
    """Something about the run as a whole. One whose verdict is `pass` is only worth knowing."""

    verdict: Verdict
    sentence: str
    cases: tuple[str, ...] = ()


def points(share: float) -> str:
    figure = percent(abs(share)).removesuffix("%")
    return f"{figure} point" if figure == "1" else f"{figure} points"


def record(case: str, before: Tally | None, now: Tally) -> str:
    """Such as "refund-twice passed 5 of 5 and now 0 of 10"."""
    if not now.trials:
        return f"{case} did not run"
    earlier = f"{before.passed} of {before.trials} and now " if before else ""
    errors = f", with {plural(now.errors, 'error')}" if now.errors else ""
    return f"{case} passed {earlier}{now.passed} of {now.trials}{errors}"
