"""The project's fixture, which makes each trial's world, reports its end state and clears it away."""

import asyncio
import copy
import inspect
from collections.abc import Callable
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from pydantic_core import to_jsonable_python

from evalkit.capture.threads import UserCode
from evalkit.core.objects import load_object
from evalkit.core.settings import Settings
from evalkit.errors import UsageError
from evalkit.text.jsontext import fix_surrogates

Fixture = Callable[[Any], Any]


def load_fixture(settings: Settings) -> Fixture | None:
    """A function of a case's `setup` that yields the world, or returns it or a context manager of it."""
    if settings.fixture is None:
        return None
    fixture = load_object(settings.fixture, settings.root, "fixture")
    if inspect.isgeneratorfunction(fixture):
        return contextmanager(fixture)
    if inspect.isasyncgenfunction(fixture):
        return asynccontextmanager(fixture)
    if not callable(fixture):
        raise UsageError(f"fixture {settings.fixture!r} must be a function of a case's `setup`")
    made: Fixture = fixture
    return made


class World:
    """What the fixture makes for one trial. Without a fixture it is None."""

    def __init__(self, fixture: Fixture | None, user_code: UserCode) -> None:
        self._fixture = fixture
        self._user_code = user_code
        self._exit: Callable[..., Any] | None = None
        self._value: Any = None

    async def open(self, setup: Any) -> Any:
        if self._fixture is None:
            return None
        made = self._value = await self._user_code.call(self._fixture, copy.deepcopy(setup))
        for enter, exit in (("__enter__", "__exit__"), ("__aenter__", "__aexit__")):
            if hasattr(made, enter):
                self._value = await self._user_code.call(getattr(made, enter))
                self._exit = getattr(made, exit)
                break
        return self._value

    async def read_state(self) -> Any:
        """What the world's `state()` gives or, where the world is a dict or a list, the world itself."""
        if callable(report := getattr(self._value, "state", None)):
            state = await self._user_code.call(report)
        elif isinstance(self._value, dict | list):
            state = self._value
        else:
            return None
        return to_jsonable_python(fix_surrogates(state), fallback=repr, inf_nan_mode="strings")

    async def close(self, seconds: float) -> None:
        """Never with the trial's exception, so that the code after a bare `yield` runs too."""
        if self._exit:
            await asyncio.wait_for(self._user_code.call(self._exit, None, None, None), seconds)
