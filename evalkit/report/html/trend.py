"""The pass rates of the runs that led up to this one."""

from contextlib import suppress

from evalkit.core.errors import UsageError
from evalkit.core.run import Snapshot
from evalkit.report.view import RunView
from evalkit.store import list_runs, read_headline

_MOST_RUNS = 30


def trend(view: RunView) -> list[tuple[str, float]]:
    """A name and a pass rate for each run of the whole suite, ending with this one."""
    folder, snapshot = view.stored.folder, view.run.snapshot
    if view.figures.pass_rate is None or not snapshot.whole:
        return []
    points = []
    for earlier in [run for run in list_runs(folder.parent) if run.name < folder.name][1 - _MOST_RUNS :]:
        # A damaged old run must not cost this one its report.
        with suppress(UsageError):
            then, figures = read_headline(earlier)
            if figures and figures.get("pass_rate") is not None and then.whole:
                points.append((_name(then), figures["pass_rate"]))
    return [*points, ("this run", view.figures.pass_rate)]


def _name(snapshot: Snapshot) -> str:
    return snapshot.started.strftime("%b %d %H:%M") if snapshot.started else ""
