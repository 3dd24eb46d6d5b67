"""A user's own scorer: a function or a small class, named in the settings."""

import asyncio
import inspect
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import asdict, dataclass
from decimal import Decimal
from functools import cache, partial
from numbers import Real
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from evalkit.core.case import Case, Expect
from evalkit.core.objects import describe_exception, load_object
from evalkit.core.result import Check
from evalkit.core.settings import Settings
from evalkit.core.trace import Trace
from evalkit.errors import UsageError
from evalkit.scorers.fingerprint import fingerprint_of
from evalkit.scorers.scorer import FinishedTrial, Scorer, measurement
from evalkit.text.words import shorten

# Plain or async. Gives a bool, a number, a dict of those, a `Check` or several, or None for "not checked".
ScoreFunction = Callable[[Case, Trace], Any]
_DEFAULT_DIMENSION = "completion"


@dataclass(frozen=True)
class OwnScorerDescription:
    """What can be known of a user's scorer without importing it again."""

    source: str
    name: str
    dimension: str
    # Its code and its fields, so that a change to either is a change of scoring.
    fingerprint: tuple[str, ...]


def describe_own_scorer(source: str, root: Path) -> OwnScorerDescription:
    """Import the scorer. Raises UsageError if it cannot be used."""
    scorer, attribute = _load(source, root), source.rpartition(":")[2]
    name, dimension = getattr(scorer, "name", attribute), getattr(scorer, "dimension", _DEFAULT_DIMENSION)
    return OwnScorerDescription(source, name, dimension, fingerprint_of(scorer, source, root))


class OwnScorer(Scorer):
    """Imports the user's scorer when it first has to run."""

    runs_by_default = False

    def __init__(self, description: OwnScorerDescription, settings: Settings, known: Collection[str]) -> None:
        """`known` are the names of all dimensions, built-in checks and scorers."""
        self.name, self.dimension = description.name, description.dimension
        self._fingerprint = description.fingerprint
        self._load = cache(partial(_load, description.source, settings.root))
        self._timeout = settings.timeout
        self._known = known

    async def score(self, trial: FinishedTrial) -> list[Check]:
        scorer = self._load()
        try:
            async with asyncio.timeout(self._timeout) as deadline:
                returned = await asyncio.wrap_future(_start_thread(scorer, trial.case, trial.trace))
                if inspect.isawaitable(returned):
                    returned = await returned
                if inspect.isasyncgen(returned):
                    returned = [check async for check in returned]
        except Exception:
            if deadline.expired():
                return [self._error(f"did not finish in {self._timeout:g} s")]
            raise
        return self._checks(returned)

    def applies_to(self, trial: FinishedTrial) -> bool:
        return trial.turn is None

    def is_off(self, expect: Expect) -> bool:
        """Its checks may have any name and dimension, so it runs unless the case clearly means it."""
        if any(level != "off" and name not in self._known for name, level in expect.levels.items()):
            return False
        if self.dimension == _DEFAULT_DIMENSION:
            return expect.levels.get(self.name) == "off"
        return super().is_off(expect)

    def fingerprint(self, case: Case) -> Any:
        return self._fingerprint

    def _checks(self, returned: Any) -> list[Check]:
        if isinstance(returned, Mapping):
            return [check for name, value in returned.items() for check in self._named(name, value)]
        if isinstance(returned, Check):
            return [_validate(returned)]
        if isinstance(returned, list | tuple) and all(isinstance(each, Check | Mapping) for each in returned):
            return [check for each in returned for check in self._checks(each)]
        return self._named(self.name, returned)

    def _named(self, name: Any, value: Any) -> list[Check]:
        """A bool is a verdict, a number is a metric, and None is neither."""
        if not (isinstance(name, str) and name.strip() and name.isprintable()):
            return [self._error(f"returned the key {shorten(repr(name), 60)}; a name must be a line of text")]
        # numpy's scalars and the like, which need not be Python's own bools and numbers.
        if getattr(value, "shape", None) == ():
            value = value.item()
        if value is None:
            return []
        name = "".join(name)  # Plain text, where it was an enum's member or numpy's string.
        if isinstance(value, bool):
            return [Check(name, "pass" if value else "fail", f"{name} returned {value}", self.dimension)]
        if isinstance(value, Real | Decimal):
            return [measurement(name, float(value), self.dimension)]
        what = shorten(repr(value), 60) + ("" if name == self.name else f" for {name}")
        cure = "return a bool, a number, a dict of those, a Check or several, or None"
        return [self._error(f"returned {what}; {cure}")]

    def _error(self, what: str) -> Check:
        return Check(self.name, "error", f"the scorer {self.name} {what}", self.dimension)


def _validate(check: Check) -> Check:
    """A field of the wrong type, or a value that is not finite, would leave the stored run unreadable."""
    check = _checks_adapter().validate_python(asdict(check))
    if (
        check.value is None
        or (measured := measurement(check.name, check.value, check.dimension)).status == "pass"
    ):
        return check
    return measured


@cache
def _checks_adapter() -> TypeAdapter[Check]:
    return TypeAdapter(Check)


def _load(source: str, root: Path) -> ScoreFunction:
    named: Any = load_object(source, root, "scorer")
    try:
        scorer: ScoreFunction = named() if isinstance(named, type) else named
    except Exception as error:  # noqa: BLE001 - this is the user's code
        cure = "give its fields defaults, or name an instance"
        raise UsageError(f"scorer {source!r} cannot be made: {describe_exception(error)}; {cure}") from None
    try:
        inspect.signature(scorer).bind("case", "trace")
    except (TypeError, ValueError):
        raise UsageError(
            f"scorer {source!r} must be a function of (case, trace), or have such a __call__"
        ) from None
    return scorer


def _start_thread(scorer: ScoreFunction, case: Case, trace: Trace) -> "Future[Any]":
    """Run it in a daemon thread, so that a scorer that blocks stalls neither other trials nor the exit."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            returned = scorer(case, trace)
            future.set_result(list(returned) if isinstance(returned, Iterator) else returned)
        except BaseException as error:  # noqa: BLE001 - handed to the trial that waits
            # asyncio takes an exit as its own, and cannot pass on a StopIteration or a failed pytest check.
            plain = isinstance(error, Exception) and not isinstance(error, StopIteration)
            future.set_exception(error if plain else RuntimeError(describe_exception(error)))

    threading.Thread(target=work, daemon=True).start()
    return future
