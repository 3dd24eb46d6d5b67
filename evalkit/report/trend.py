"""The section on the pass rate over runs. A line joins only runs whose rates can be compared."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from evalkit.core.run import Snapshot
from evalkit.errors import UsageError
from evalkit.report.blocks import Block, Chart, hint
from evalkit.report.exports import headline
from evalkit.report.view import RunView
from evalkit.store import list_runs, open_run, read_headline

_MOST_RUNS = 30


def trend(view: RunView) -> Iterator[Block]:
    """Of the runs of the whole suite that led up to this one."""
    folder, snapshot = view.stored.folder, view.run.snapshot
    if view.figures.pass_rate is None or not snapshot.whole:
        return
    points = []
    for earlier in [run for run in list_runs(folder.parent) if run.name < folder.name][1 - _MOST_RUNS :]:
        # A damaged old run must not cost this one its report.
        with suppress(UsageError):
            then, figures = read_headline(earlier)
            if figures and figures.get("pass_rate") is not None and then.whole:
                # Earlier releases did not note the suite or the errors.
                figures = figures if "suite" in figures else headline(open_run(earlier).run)
                name = then.started.strftime("%b %d %H:%M") if then.started else ""
                points.append(_point(name, figures, _other_subject(then, snapshot)))
    if points:
        points.append(_point("this run", headline(view.run, view.figures), ""))
        yield hint("A line joins runs of this agent and model on the same cases.")
        yield Chart("trend_chart", (points,))


def _point(name: str, figures: dict[str, Any], other: str) -> tuple[str, float | None, str, str]:
    return name, None if figures["undecided"] else figures["pass_rate"], figures["suite"], other


def _other_subject(then: Snapshot, now: Snapshot) -> str:
    """The model or agent of an earlier run, where it is not this run's."""
    if then.model and now.model:
        old, new = then.model, now.model
    else:
        old, new = (", ".join(sorted(each.models_seen)) or each.model or "" for each in (then, now))
    if old and new and old != new:
        return old
    return "" if then.agent == now.agent else then.agent or "recorded traces"
