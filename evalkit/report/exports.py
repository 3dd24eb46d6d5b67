"""A run for programs: as JSON, as a table of trials for CSV and pandas, and as JUnit XML."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from evalkit.core.message import Usage, total_usage
from evalkit.core.result import MEASURES, CaseResults, Status, mean_metrics
from evalkit.core.run import Run
from evalkit.files.disk import display_path
from evalkit.report.escape import escape_cell, escape_controls
from evalkit.report.figures import Figures, in_order
from evalkit.report.view import CaseView, RunView
from evalkit.text.jsontext import digest
from evalkit.text.words import shorten

if TYPE_CHECKING:
    import pandas

_MOST_LINES = 30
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


def as_json(view: RunView) -> dict[str, Any]:
    """What `--json` prints. What is unknown is null."""
    figures, results, new = view.figures, view.run.results, view.new_figures.overall
    return {
        "verdict": view.verdict,
        "reasons": list(view.reasons),
        "notes": list(view.decision.notes),
        "run": display_path(view.stored.folder),
        "report": display_path(view.report_path) if view.report_path else None,
        "pass_rate": figures.pass_rate,
        "counts": asdict(figures.tally),
        "undecided": figures.undecided,
        "shared_cases": _shared_cases(view),
        "new_cases": {"cases": new.cases, "pass_rate": new.rate.value} if new else None,
        "metrics": mean_metrics(view.run.cases.values()),
        "pass_hat_k": {str(k): chance for k, chance in figures.pass_hat_k.items()},
        "pass_at_k": {str(k): chance for k, chance in figures.pass_at_k.items()},
        "trials": len(results),
        "replayed": sum(result.replayed for result in results),
        "usage": {who: _usage(parts) for who, parts in view.usage.items()},
        **_against(view),
        "cases": [
            {
                "id": case.id,
                "passed": case.tally.passed,
                "failed": case.tally.failed,
                "errors": case.tally.errors,
                "change": _change(case),
                "dimensions": _dimensions(case.record),
                "metrics": case.record.metrics,
                **({"failure": case.failure_status} if case.failure_status else {}),
            }
            for case in view.cases
        ],
    }


def headline(run: Run, figures: Figures | None = None) -> dict[str, Any]:
    """What trends and `evalkit history` need of a run, so that they never read its results."""
    figures = figures or Figures(run.cases.values())
    return {
        "cases": len(run.cases),
        "pass_rate": figures.pass_rate,
        "undecided": figures.undecided,
        "suite": digest(
            sorted(case.id + case.task_digest + case.scoring_digest for case in run.cases.values())
        ),
        "scores": {name: score.rate.value for name, score in figures.dimensions.items()},
        "means": {measure: figures.mean(measure) for measure in MEASURES},
    }


def _against(view: RunView) -> dict[str, Any]:
    if (against := view.stored.setup.against) is None:
        return {}
    trials = view.old_side or []
    spent = {"trials": len(trials), "usage": _usage([result.paid for result in trials])}
    return {"against": against.model_dump() | spent}


def _shared_cases(view: RunView) -> dict[str, Any] | None:
    rate = view.scores[0]
    if not (rate.before and rate.shared) or rate.difference is None:
        return None
    return {
        "cases": rate.shared.cases,
        "baseline_pass_rate": rate.before.rate.value,
        "pass_rate": rate.shared.rate.value,
        "difference": rate.difference,
    }


def _change(case: CaseView) -> str | None:
    return None if case.change == "not decided" else case.change


def _dimensions(case: CaseResults) -> dict[str, Status]:
    """Most cases of a large run have one trial, and so nothing to merge."""
    return dict(case.results[0].dimensions) if len(case.results) == 1 else case.dimensions


def _usage(parts: Sequence[Usage | None]) -> dict[str, Any] | None:
    total = total_usage(parts)
    return total.model_dump() | {"total_tokens": total.total_tokens} if total else None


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
    metrics = sorted({name for result in view.run.results for name in result.metrics or ()})
    rows = (
        [
            case.id,
            result.trial,
            result.outcome,
            result.purpose == "rerun",
            result.replayed,
            _change(case),
            ", ".join(case.record.tags),
            result.diagnosis.kind if result.diagnosis else None,
            shorten(result.reason, _LONGEST_REASON),
            *(measure(result) for measure in MEASURES.values()),
            result.judge_usage.total_tokens if result.judge_usage else None,
            *map(result.dimensions.get, dimensions),
            *map((result.metrics or {}).get, metrics),
        ]
        for case in view.cases
        for result in case.record.results
    )
    scores = {f"score_{name}": "string" for name in dimensions}
    return _COLUMNS | scores | {f"metric_{name}": "Float64" for name in metrics}, rows


def as_junit(view: RunView) -> str:
    """One test for each case, with failures and errors apart."""
    verdict = view.decision.verdict
    suite = Element("testsuite", name="evalkit")
    for case in view.cases:
        if case.decision.change != "removed":
            _add_case(suite, case, view)
    # A floor or a stop can decide a run in which no case is red, and CI must not show that as all green.
    tag = "failure" if verdict == "fail" else "error"
    if verdict != "pass" and suite.find(f"*/{tag}") is None:
        test = SubElement(suite, "testcase", classname="evalkit.gate", name="verdict", time="0")
        _add_finding(test, tag, verdict, view.decision.reasons[0], list(view.decision.reasons))
    totals = {
        "tests": str(len(suite)),
        "failures": str(len(suite.findall("*/failure"))),
        "errors": str(len(suite.findall("*/error"))),
        "skipped": str(len(suite.findall("*/skipped"))),
        "time": f"{sum(result.seconds or 0 for result in view.run.results):.3f}",
    }
    suite.attrib |= totals
    root = Element("testsuites", totals, name="evalkit")
    root.append(suite)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add_case(suite: Element, case: CaseView, view: RunView) -> None:
    seconds = sum(result.seconds or 0 for result in case.record.results)
    test = SubElement(
        suite, "testcase", classname="evalkit", name=escape_controls(case.id), time=f"{seconds:.3f}"
    )
    if case.outcome == "pass" and not case.decision.blocking:
        return
    message = case.reason or case.decision.sentence or case.outcome
    result = case.worst_trial
    lines = [case.decision.sentence, view.rerun_command(case.id)]
    lines += [
        f"{c.status} {c.name}: {c.reason}" for c in (result.checks if result else ()) if c.status != "pass"
    ]
    if case.outcome == "pass" and view.decision.verdict == "fail":
        _add_finding(test, "failure", "gate", message, lines)
    elif case.outcome != "fail":
        _add_finding(test, "error", "undecided", message, lines)
    elif excuse := view.excuse_for(case):
        _add_finding(test, "skipped", "not gated", f"{excuse}: {message}", lines)
    else:
        _add_finding(test, "failure", next(iter(case.kinds), "failed"), message, lines)


def _add_finding(test: Element, tag: str, kind: str, message: str, lines: list[str]) -> None:
    finding = SubElement(test, tag, type=kind, message=escape_controls(shorten(message, 500)))
    kept = [line[:2000] + "…" * (len(line) > 2000) for line in lines[:_MOST_LINES] if line]
    rest = [f"… and {len(lines) - _MOST_LINES:,} more"] if len(lines) > _MOST_LINES else []
    finding.text = escape_controls("\n".join(kept + rest))
