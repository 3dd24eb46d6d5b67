"""`evalkit.evaluate`: a run from Python."""

import asyncio
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from types import NoneType
from typing import TYPE_CHECKING, Any

from evalkit.api.pipeline.request import RunRequest
from evalkit.api.report import report_run
from evalkit.api.run import run_suite
from evalkit.api.settings import load_settings
from evalkit.core.base import Model
from evalkit.core.case import Case
from evalkit.core.run import Verdict
from evalkit.core.trace import Trace
from evalkit.report.exports import as_json
from evalkit.report.view import RunView
from evalkit.run.start import is_project_imported

if TYPE_CHECKING:
    import pandas

PathName = str | os.PathLike[str]
Cases = PathName | Iterable[PathName] | Iterable[Case | dict[str, Any]] | None


class Evaluation:
    """A finished run."""

    def __init__(self, view: RunView) -> None:
        self._view = view

    @property
    def verdict(self) -> Verdict:
        return self._view.decision.verdict

    @property
    def reasons(self) -> tuple[str, ...]:
        """Why, in plain words, the weightiest first."""
        return self._view.decision.reasons

    @property
    def pass_rate(self) -> float | None:
        return self._view.figures.pass_rate

    @property
    def folder(self) -> Path:
        return self._view.stored.folder

    @property
    def report(self) -> Path | None:
        """The HTML file."""
        return self._view.report_path

    def trace(self, case_id: str, trial: int = 0) -> Trace | None:
        return self._view.stored.trace(case_id, trial)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return as_json(self._view)

    def to_dataframe(self) -> "pandas.DataFrame":
        """One row for each trial."""
        from evalkit.report.exports import as_dataframe

        return as_dataframe(self._view)

    def __bool__(self) -> bool:
        """Only a pass is true, so that `assert evaluate(…)` cannot be green by accident."""
        return self.verdict == "pass"

    def __repr__(self) -> str:
        return f"<Evaluation {self.verdict}: {self.reasons[0]}>"


def evaluate(
    agent: Any = None,
    cases: Cases = None,
    *,
    tags: Iterable[str] = (),
    ids: Iterable[str] = (),
    root: PathName | None = None,
    against: str | None = None,
    **settings: Any,
) -> Evaluation:
    """Do what `evalkit run` does. Bad input raises `UsageError`; a failed gate raises nothing.

    Args:
        agent: A function or other agent object, or a name as `--agent` takes it.
        cases: Files or folders, or the cases themselves as dicts or `Case`s.
        tags: Run only the cases that have one of these tags.
        ids: Run only these cases.
        root: The project's folder, if it is not the current one.
        against: Compare with the agent at this git ref. The agent must then be given by name.
        settings: Any key of the settings, such as `model`, `trials` or `min_pass_rate`.
    """
    request = request_for(agent, cases, tags, ids, root, settings)
    loaded = load_settings(request.root, **request.options)
    if against:
        return _evaluate(replace(request, against=against))
    in_process = is_project_imported(loaded) or _holds_objects([request.cases, request.options])
    return _evaluate(replace(request, in_process=in_process))


async def evaluate_async(
    agent: Any = None,
    cases: Cases = None,
    *,
    tags: Iterable[str] = (),
    ids: Iterable[str] = (),
    root: PathName | None = None,
    **settings: Any,
) -> Evaluation:
    """Like `evaluate`. An async agent runs on the caller's event loop, so it may use objects bound to it."""
    request = request_for(agent, cases, tags, ids, root, settings)
    request = replace(request, in_process=True, callers_loop=asyncio.get_running_loop())
    try:
        return await asyncio.to_thread(_evaluate, request)
    finally:
        request.stop.set()


def _evaluate(request: RunRequest) -> Evaluation:
    return Evaluation(report_run(run_suite(request)))


def request_for(
    agent: Any,
    cases: Cases,
    tags: Iterable[str],
    ids: Iterable[str],
    root: PathName | None,
    options: dict[str, Any],
) -> RunRequest:
    given: list[Any] | None = None if cases is None else _listed(cases)
    are_paths = bool(given) and all(isinstance(each, str | os.PathLike) for each in given or ())
    is_named = agent is None or isinstance(agent, str)
    return RunRequest(
        options=options
        | {"agent": agent if is_named else _name_of(agent), "cases": given if are_paths else None},
        root=None if root is None else Path(root),
        tags=tuple(_listed(tags)),
        ids=tuple(_listed(ids)),
        agent=None if is_named else agent,
        cases=None if are_paths else given,
    )


def _listed(values: Any) -> list[Any]:
    return [values] if isinstance(values, str | os.PathLike | dict | Case) else list(values)


def _holds_objects(value: Any) -> bool:
    """Whether it holds more than JSON and paths. A worker could not import the caller's classes."""
    waiting, seen = [value], set()
    while waiting:
        each = waiting.pop()
        is_evalkits = isinstance(each, Model) and type(each).__module__.startswith("evalkit.")
        each = vars(each) if is_evalkits else each
        if type(each) in (dict, list, tuple):
            if id(each) not in seen:
                seen.add(id(each))
                waiting += [*each, *each.values()] if isinstance(each, dict) else each
        elif not (type(each) in (str, int, float, bool, NoneType) or isinstance(each, Path)):
            return True
    return False


def _name_of(agent: Any) -> str:
    named = agent if hasattr(agent, "__qualname__") else type(agent)
    return f"{named.__module__}:{named.__qualname__}"
