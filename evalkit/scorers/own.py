"""A user's own scorer: a function or a small class, named in the settings."""

import asyncio
import inspect
import json
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, Protocol

from pydantic import TypeAdapter

from evalkit.core.case import Case
from evalkit.core.check import Check
from evalkit.core.errors import UsageError
from evalkit.core.objects import describe_exception, file_of, is_users_own, load_object
from evalkit.core.trace import Trace
from evalkit.core.words import shorten
from evalkit.scorers.helpers import helpers_of


class Scorer(Protocol):
    """Plain or async. Gives a `Check` or several, a bool, or None for "not checked"."""

    def __call__(self, case: Case, trace: Trace, /) -> Any: ...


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
    fingerprint = [source, _definition(scorer)]
    if (file := file_of(source, root)) and is_users_own(file):
        fingerprint += helpers_of(file, attribute.partition(".")[0], root)
    name, dimension = getattr(scorer, "name", attribute), getattr(scorer, "dimension", "completion")
    return OwnScorerDescription(source, name, dimension, tuple(fingerprint))


class OwnScorer:
    """Imports the user's scorer when it first has to run."""

    def __init__(self, description: OwnScorerDescription, root: Path, timeout: float) -> None:
        self.name, self.dimension = description.name, description.dimension
        self.fingerprint = description.fingerprint
        self._load = cache(partial(_load, description.source, root))
        self._timeout = timeout

    async def score(self, case: Case, trace: Trace) -> list[Check]:
        try:
            scorer = self._load()
        except UsageError as error:
            return [Check(self.name, "error", str(error), self.dimension)]
        try:
            async with asyncio.timeout(self._timeout) as deadline:
                returned = await asyncio.wrap_future(_in_thread(scorer, case, trace))
                if inspect.isawaitable(returned):
                    returned = await returned
                if inspect.isasyncgen(returned):
                    returned = [check async for check in returned]
                return self._checks(returned)
        except (Exception, SystemExit) as error:  # noqa: BLE001 - this is the user's code
            if deadline.expired():
                return [self._error(f"did not finish in {self._timeout:g} s")]
            return [self._error(f"raised {describe_exception(error)}")]

    def _checks(self, returned: Any) -> list[Check]:
        if returned is None:
            return []
        if isinstance(returned, bool):
            reason = f"{self.name} returned {returned}"
            return [Check(self.name, "pass" if returned else "fail", reason, self.dimension)]
        checks = list(returned) if isinstance(returned, list | tuple) else [returned]
        if all(isinstance(check, Check) for check in checks):
            # A field of the wrong type would be stored, and leave the run unreadable.
            return [_checks_adapter().validate_python(asdict(check)) for check in checks]
        return [
            self._error(f"returned {shorten(repr(returned), 60)}; return a Check or several, a bool or None")
        ]

    def _error(self, what: str) -> Check:
        return Check(self.name, "error", f"the scorer {self.name} {what}", self.dimension)


@cache
def _checks_adapter() -> TypeAdapter[Check]:
    return TypeAdapter(Check)


def _load(source: str, root: Path) -> Scorer:
    named: Any = load_object(source, root, "scorer")
    try:
        scorer: Scorer = named() if isinstance(named, type) else named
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


def _definition(scorer: Any) -> str:
    """Its source and its fields, so that a change to either is a change of scoring."""
    if isinstance(scorer, partial):
        return _definition(scorer.func) + _spelled([scorer.args, scorer.keywords])
    is_function = inspect.isroutine(scorer)
    fields = "" if is_function else _spelled(getattr(scorer, "__dict__", {}))
    with suppress(OSError, TypeError):
        return inspect.getsource(scorer if is_function else type(scorer)) + fields
    return fields


def _spelled(fields: Any) -> str:
    """An object is known by its type alone, since its repr may hold an address."""

    def stand_in(value: Any) -> Any:
        return sorted(map(str, value)) if isinstance(value, set | frozenset) else type(value).__name__

    return json.dumps(fields, default=stand_in, skipkeys=True)


def _in_thread(scorer: Scorer, case: Case, trace: Trace) -> "Future[Any]":
    """A scorer that blocks must stall neither the other trials nor the exit, as one in a pool would."""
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
