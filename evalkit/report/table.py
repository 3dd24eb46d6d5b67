"""A run as a table with one row for each trial."""

import csv
import io
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from evalkit.core.result import MEASURES
from evalkit.core.words import shorten
from evalkit.report.figures import in_order
from evalkit.report.inert import escape_cell
from evalkit.report.view import RunView

if TYPE_CHECKING:
    import pandas

_COLUMNS = {
    "case": "string",
    "trial": "int64",
    "outcome": "string",
    "rerun": "bool",
    "replayed": "bool",
    "change": "string",
    "tags": "string",
    "kind": "string",
    "reason": "string",
    "steps": "Int64",
    "tokens": "Int64",
    "cost": "Float64",
    "seconds": "Float64",
    "judge_tokens": "Int64",
}
# Excel holds 32,767 characters in a cell.
_LONGEST_REASON = 4_000


def as_csv(view: RunView) -> str:
    """One row for each trial, after the byte-order mark without which Excel misreads UTF-8."""
    columns, rows = _table(view)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([escape_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    return "\ufeff" + text.getvalue()


def as_dataframe(view: RunView) -> "pandas.DataFrame":
    """What is unknown or was not checked is NA."""
    import pandas

    columns, rows = _table(view)
    return pandas.DataFrame(list(rows), columns=list(columns)).astype(columns)


def _table(view: RunView) -> tuple[dict[str, str], Iterator[list[Any]]]:
    """The columns with their types, and the rows."""
    dimensions = in_order({name for result in view.run.results for name in result.dimensions})
    rows = (
        [
            case.id,
            result.trial,
            result.outcome,
            result.purpose == "rerun",
            result.replayed,
            case.decision.change,
            ", ".join(case.record.tags),
            result.diagnosis.kind if result.diagnosis else None,
            shorten(result.reason, _LONGEST_REASON),
            *(measure(result) for measure in MEASURES.values()),
            result.judge_usage.total_tokens if result.judge_usage else None,
            *map(result.dimensions.get, dimensions),
        ]
        for case in view.cases
        for result in case.record.results
    )
    return _COLUMNS | {f"score_{name}": "string" for name in dimensions}, rows
