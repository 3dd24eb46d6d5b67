"""`@evalkit.tool`: records a tool that the agent's own code runs, and lets a case mock it."""

import functools
import inspect
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from pydantic_core import to_jsonable_python

from evalkit.capture.context import Context
from evalkit.capture.mocks import run_mock
from evalkit.capture.trial import possible_trials
from evalkit.core.case import MockRule
from evalkit.core.objects import LIBRARY_FOLDERS
from evalkit.errors import Undecided
from evalkit.text.jsontext import as_text, fix_surrogates, to_json
from evalkit.traces.events import ToolReturned

Function = TypeVar("Function", bound=Callable[..., Any])

_names_by_module: defaultdict[str, set[str]] = defaultdict(set)


def tool(function: Function) -> Function:
    """Record each call of this function in the trace, and let a case's `mocks` stand in for it.

    Outside a run it changes nothing.
    """
    _names_by_module[function.__module__].add(function.__name__)

    @functools.wraps(function)
    def watched(*args: Any, **kwargs: Any) -> Any:
        with _log_run(function, args, kwargs) as (run, mock):
            return _set_result(run, run_mock(mock) if mock else function(*args, **kwargs))

    @functools.wraps(function)
    async def watched_async(*args: Any, **kwargs: Any) -> Any:
        with _log_run(function, args, kwargs) as (run, mock):
            return _set_result(run, run_mock(mock) if mock else await function(*args, **kwargs))

    wrapper = watched_async if inspect.iscoroutinefunction(function) else watched
    vars(wrapper)["_unwatched"] = (wrapper, function)
    return cast(Function, wrapper)


def unwrap_tool(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function without `@tool`, for a caller that does the recording itself."""
    wrapper, inner = getattr(function, "_unwatched", (None, None))
    return cast(Callable[..., Any], inner) if wrapper is function else function


def decorated_tools(*modules: str) -> set[str]:
    """The names of the tools that these modules, and those of the project that they import, decorate."""
    visited: set[str] = set()
    waiting = list(modules) if _names_by_module else []
    while waiting:
        if (name := waiting.pop()) in visited or name not in sys.modules:
            continue
        visited.add(name)
        path = getattr(sys.modules[name], "__file__", None)
        if name in modules or (path and not path.startswith(LIBRARY_FOLDERS)):
            waiting += _modules_used_by(name)
    return {name for module in visited for name in _names_by_module.get(module, ())}


def result_text(value: Any) -> str:
    """A tool's return value as the text of its result."""
    return "" if value is None else fix_surrogates(as_text(_jsonable(value)))


def _modules_used_by(module: str) -> Iterator[str]:
    for value in list(vars(sys.modules[module]).values()):
        values = value.values() if type(value) is dict else value if type(value) in (list, tuple) else [value]
        for each in values:
            name = each.__name__ if inspect.ismodule(each) else getattr(each, "__module__", None)
            if isinstance(name, str):
                yield name


@contextmanager
def _log_run(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Iterator[tuple[ToolReturned | None, MockRule | None]]:
    name, trials = function.__name__, possible_trials()
    if len(trials) == 1:
        arguments = _arguments(function, args, kwargs)
        with trials[0].running_tool(name, to_json(arguments)) as run:
            yield run, trials[0].mocks.take(name, arguments)
        return
    for trial in trials:
        trial.missed_calls = True
    if any(name in trial.mocks.rules for trial in trials):
        reason = f"{name} is mocked, but ran in a thread that belongs to no trial; use --concurrency 1"
        for trial in trials:
            trial.error = reason
        raise Undecided(reason)
    yield None, None


def _arguments(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """A call's arguments by name, as JSON, without `self` and the context."""
    signature = inspect.signature(function)
    given: dict[str, Any] = {}
    for name, value in signature.bind_partial(*args, **kwargs).arguments.items():
        if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
            given |= value
        elif name not in ("self", "cls", "ctx") and not isinstance(value, Context):
            given[name] = value
    arguments: dict[str, Any] = _jsonable(given)
    return arguments


def _set_result(run: ToolReturned | None, result: Any) -> Any:
    if run:
        # Reading an iterator here would leave the agent an empty one.
        run.result = repr(result) if isinstance(result, Iterator) else result_text(result)
    return result


def _jsonable(value: Any) -> Any:
    return to_jsonable_python(
        fix_surrogates(value), fallback=str, bytes_mode="base64", inf_nan_mode="strings"
    )
