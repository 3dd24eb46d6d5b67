"""An agent that is a Python function: `agent(input)` or `agent(input, ctx)`, plain or async."""

import copy
import inspect
import sys
from collections.abc import AsyncIterator, Callable, Collection
from pathlib import Path
from typing import Any

from evalkit.agents.base import Agent
from evalkit.capture.context import context_of
from evalkit.capture.hooks import call_watched
from evalkit.capture.session import Session
from evalkit.capture.tool_decorator import decorated_tools
from evalkit.capture.trial import Trial
from evalkit.errors import UsageError
from evalkit.llm.gateway import SLOW_IMPORTS


class FunctionAgent(Agent):
    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._function = function
        self._module = getattr(getattr(function, "func", function), "__module__", None) or ""
        self._watched = decorated_tools(self._module)
        parameters = inspect.signature(function).parameters
        required = [
            p for p in parameters.values() if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD
        ]
        self._ctx_by_name = "ctx" in parameters
        self._ctx_by_place = not self._ctx_by_name and len(required) == 2
        args, kwargs = self._arguments(None, None)
        try:
            inspect.signature(function).bind(*args, **kwargs)
        except TypeError as error:
            raise UsageError(f"agent {name!r} must take (input) or (input, ctx): {error}") from None

    @property
    def watched_tools(self) -> Collection[str]:
        return self._watched

    @property
    def slow_imports(self) -> Collection[str]:
        takes_clients = self._ctx_by_name or self._ctx_by_place
        return ("evalkit.capture.clients", *SLOW_IMPORTS) if takes_clients else ()

    def identity(self, session: Session) -> Any:
        source = Path(getattr(sys.modules.get(self._module), "__file__", None) or "")
        return source.read_text(errors="replace") if source.is_file() else None

    async def reply(self, input: Any, trial: Trial) -> Any:
        # A copy, or an agent that changes its input would change it for the case's other trials.
        args, kwargs = self._arguments(copy.deepcopy(input), trial)
        returned = await call_watched(trial, self._function, *args, **kwargs)
        # A generator's work is still to do, and belongs under the trial's deadline.
        if inspect.isgenerator(returned):
            return _joined(await call_watched(trial, list, returned))
        if inspect.isasyncgen(returned):
            return _joined(await call_watched(trial, _drained, returned))
        return returned

    def _arguments(self, input: Any, trial: Trial | None) -> tuple[list[Any], dict[str, Any]]:
        if not (self._ctx_by_name or self._ctx_by_place):
            return [input], {}
        context = trial and context_of(trial)
        return ([input], {"ctx": context}) if self._ctx_by_name else ([input, context], {})


async def _drained(pieces: AsyncIterator[Any]) -> list[Any]:
    return [piece async for piece in pieces]


def _joined(pieces: list[Any]) -> Any:
    """A stream of text, in which a client gives None for an empty piece, is one answer."""
    is_text = all(piece is None or isinstance(piece, str) for piece in pieces)
    return "".join(filter(None, pieces)) if is_text else pieces
