"""A run for programs: as JSON, as a table of trials for CSV and pandas, and as JUnit XML."""

from collections.abc import Sequence
from typing import Any

from evalkit.core.check import Status
from evalkit.core.files import shown
from evalkit.core.result import MEASURES, CaseResults
from evalkit.core.run import Run
from evalkit.core.usage import Usage, total_usage
from evalkit.report.figures import Figures
from evalkit.report.view import RunView


def as_json(view: RunView) -> dict[str, Any]:
    """What `--json` prints. What is unknown is null."""
    figures, results = view.figures, view.run.results
    return {
        "verdict": view.decision.verdict,
        "reasons": list(view.decision.reasons),
        "notes": list(view.decision.notes),
        "run": shown(view.stored.folder),
        "report": shown(view.report_path) if view.report_path else None,
        "pass_rate": figures.pass_rate,
        "pass_hat_k": {str(k): chance for k, chance in figures.pass_hat_k.items()},
        "pass_at_k": {str(k): chance for k, chance in figures.pass_at_k.items()},
        "trials": len(results),
        "replayed": sum(result.replayed for result in results),
        "usage": {who: _usage(parts) for who, parts in view.usage.items()},
        "cases": [
            {
                "id": case.id,
                "passed": case.tally.passed,
                "failed": case.tally.failed,
                "errors": case.tally.errors,
                "change": case.decision.change,
                "dimensions": _dimensions(case.record),
            }
            for case in view.cases
        ],
    }


def headline(run: Run) -> dict[str, Any]:
    """What trends and `evalkit history` need of a run, so that they never read its results."""
    figures = Figures(run.cases.values())
    return {
        "cases": len(run.cases),
        "pass_rate": figures.pass_rate,
        "scores": {name: score.rate.value for name, score in figures.dimensions.items()},
        "means": {measure: figures.mean(measure) for measure in MEASURES},
    }


def _dimensions(case: CaseResults) -> dict[str, Status]:
    """Most cases of a large run have one trial, and so nothing to merge."""
    return dict(case.results[0].dimensions) if len(case.results) == 1 else case.dimensions


def _usage(parts: Sequence[Usage | None]) -> dict[str, Any] | None:
    total = total_usage(parts)
    return total.model_dump() | {"total_tokens": total.total_tokens} if total else None
