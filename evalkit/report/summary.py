"""A run for programs: the object that `--json` prints, and the few figures kept for trends."""

from collections.abc import Sequence
from typing import Any

from evalkit.core.files import shown
from evalkit.core.result import MEASURES
from evalkit.core.run import Run
from evalkit.core.usage import Usage, total_usage
from evalkit.report.figures import Figures
from evalkit.report.view import RunView


def as_json(view: RunView) -> dict[str, Any]:
    """What is unknown is null."""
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
        "usage": {
            "agent": _usage([result.usage for result in results]),
            "judge": _usage([result.judge_usage for result in results if result.judge_usage]),
            "simulated_user": _usage([r.simulated_user_usage for r in results if r.simulated_user_usage]),
        },
        "cases": [
            {
                "id": case.id,
                "passed": case.tally.passed,
                "failed": case.tally.failed,
                "errors": case.tally.errors,
                "change": case.decision.change,
                "dimensions": case.record.dimensions,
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


def _usage(parts: Sequence[Usage | None]) -> dict[str, Any] | None:
    total = total_usage(parts)
    return total.model_dump() | {"total_tokens": total.total_tokens} if total else None
