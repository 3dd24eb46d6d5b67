"""The last stages of a run: decide its verdict, and store it."""

import shlex

from evalkit.core.run import Decision
from evalkit.core.settings import GateSettings
from evalkit.files.disk import display_path
from evalkit.gate import decide, explain
from evalkit.report.exports import headline
from evalkit.report.view import RunView
from evalkit.store import RunWriter, StoredRun


def gate_run(
    stored: StoredRun,
    baseline: StoredRun | None,
    settings: GateSettings,
    *,
    can_rerun: bool,
    renewing: bool = False,
) -> Decision:
    """Compare the run with its baseline, decide, and explain what changed."""
    if baseline is None:
        return decide(stored.run, None, settings, can_rerun=can_rerun)
    path = shlex.quote(display_path(baseline.folder))
    decision = decide(
        stored.run, baseline.run, settings, can_rerun=can_rerun, renewing=renewing, baseline_path=path
    )
    explanation = explain(decision, stored.run, stored.trace, baseline.run, baseline.trace)
    return decision.model_copy(update={"explanation": explanation})


def finish_run(writer: RunWriter, decision: Decision, baseline: StoredRun | None = None) -> RunView:
    """Store the verdict. If that fails, it is still given, but is no longer a pass."""
    stored = writer.stored
    figures = headline(stored.run) | ({"stopped": True} if stored.setup.stopped else {})
    try:
        writer.finish(decision, baseline.folder if baseline else None, figures)
    except OSError as error:
        reason = f"The run could not be written in full: {error.strerror}. Go on with --resume."
        return RunView(stored, withhold_pass(decision, reason), baseline)
    return RunView(stored, stored.decision or decision, baseline, stored.folder / "report.html")


def withhold_pass(decision: Decision, reason: str) -> Decision:
    """Add a reason, and turn a pass into inconclusive."""
    verdict = "fail" if decision.verdict == "fail" else "inconclusive"
    return decision.model_copy(update={"verdict": verdict, "reasons": (reason, *decision.reasons)})
