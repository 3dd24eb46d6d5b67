"""A run as one HTML file."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from evalkit.core.files import shown, write_atomically
from evalkit.report.facts import facts, replay_text, size_text
from evalkit.report.html.chart_process import Orders, drawn
from evalkit.report.html.library import library_counts, library_entries
from evalkit.report.html.trend import trend
from evalkit.report.score_table import caveats, measure_rows, reliability_rows
from evalkit.report.view import RunView, ScoreRow
from evalkit.report.wording import KIND_MEANINGS

_MOST_CHARTED_RATES = 12


def write_html(view: RunView, path: Path) -> None:
    with _collector_paused():
        write_atomically(path, _page(view))


def _page(view: RunView) -> str:
    from evalkit.report.html.case_data import case_data
    from evalkit.report.html.page import render_page

    library = library_entries(view)
    return render_page(
        "run.html",
        styles=["run.css", "case.css"],
        scripts=["dom.js", "table.js", "trial.js", "case.js", "run.js"],
        view=view,
        folder=shown(view.stored.folder),
        size=size_text(view),
        replayed=replay_text(view),
        facts=facts(view),
        caveats=caveats,
        kind_meanings=KIND_MEANINGS,
        measures=measure_rows(view),
        reliability=reliability_rows(view),
        charts=_charts(view),
        charted=_MOST_CHARTED_RATES,
        library=library,
        library_counts=library_counts(library),
        data=case_data(view),
    )


def _charts(view: RunView) -> dict[str, Any]:
    """Those for which the run has data."""
    charts: Orders = {}
    for name, rows in (("scores", view.scores), ("tags", view.tags)):
        if rates := _rates(rows):
            charts[name] = "rates_chart", (rates, name.capitalize())
    for measure in ("steps", "tokens"):
        now = view.figures.values(measure)
        before = view.baseline_figures.values(measure) if view.baseline_figures else []
        # Where every trial used the same, the table of averages says it all.
        if now and len({*now, *before}) > 1:
            charts[measure] = "distribution_chart", (now, before, measure)
    if len(points := trend(view)) > 1:
        charts["trend"] = "trend_chart", (points,)
    return drawn(charts)


def _rates(rows: list[ScoreRow]) -> list[Any]:
    rates = [(row.name, row.now.rate, row.before and row.before.rate) for row in rows if row.now]
    return rates[:_MOST_CHARTED_RATES]


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Importing matplotlib and building the rows would have it walk a large run's results many times over."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
