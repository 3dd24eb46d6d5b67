"""`evalkit report`: write a run's reports, when it ends or at any later time."""

import os
from contextlib import suppress
from pathlib import Path

from evalkit.api.exports import is_job_summary, remove_exports
from evalkit.api.pipeline.finish import withhold_pass
from evalkit.core.result import Tally
from evalkit.core.run import CaseDecision, Decision
from evalkit.core.settings import Settings
from evalkit.errors import UsageError
from evalkit.files.disk import display_path, explain_write_errors, save
from evalkit.report.exports import as_csv, as_junit
from evalkit.report.html.page import write_html
from evalkit.report.markdown import as_markdown
from evalkit.report.view import RunView
from evalkit.store import StoredRun, apply_rescored, find_run, open_run


def report_run(view: RunView, **exports: Path | None) -> RunView:
    """Write the reports of a run that has just ended. If that fails, the verdict is no longer a pass."""
    try:
        write_reports(view, **exports)
    except UsageError as error:
        written = view.report_path if view.report_path and view.report_path.exists() else None
        return RunView(view.stored, withhold_pass(view.decision, f"{error}."), view.baseline, written)
    return view


def write_reports(
    view: RunView, *, markdown: Path | None = None, junit: Path | None = None, csv: Path | None = None
) -> None:
    """Write the HTML, the exports that are named, and the summary of a GitHub Actions job."""
    if markdown and is_job_summary(markdown):
        markdown = None
    try:
        if view.report_path:
            with explain_write_errors(view.report_path):
                write_html(view, view.report_path)
        for path, render in ((markdown, as_markdown), (junit, as_junit), (csv, as_csv)):
            if path:
                save(path, render(view))
        if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
            with explain_write_errors(Path(summary)), Path(summary).open("a", encoding="utf-8") as file:
                file.write(as_markdown(view))
    except UsageError:
        # The run is no longer a pass, and the exports written so far say that it is.
        if view.decision.verdict == "pass":
            remove_exports(filter(None, (markdown, junit, csv)))
        raise


def open_view(settings: Settings, name: str | None = None) -> RunView:
    """Open a stored run, the latest unless named, with the verdict that it got at the time."""
    stored = open_run(find_run(settings.runs_folder, name))
    if stored.is_baseline:
        raise UsageError(f"{display_path(stored.folder)}: a baseline has no verdict to report; name a run")
    decision = stored.decision or _unfinished(stored)
    baseline = _baseline_as_compared(stored, decision)
    if stored.baseline_folder and baseline is None:
        note = "The baseline has changed since this run, so its scores and traces are not shown."
        decision = decision.model_copy(update={"notes": (note, *decision.notes)})
    return RunView(stored, decision, baseline, stored.folder / "report.html")


def _unfinished(stored: StoredRun) -> Decision:
    return Decision(
        verdict="inconclusive",
        reasons=("This run has not finished; `evalkit run --resume` carries on from where it stopped.",),
        cases=dict.fromkeys(stored.run.cases, CaseDecision()),
    )


def _baseline_as_compared(stored: StoredRun, decision: Decision) -> StoredRun | None:
    """The run's baseline, or None if it is gone or no longer holds the trials that the decision counted."""
    if stored.baseline_folder is None:
        return None
    with suppress(UsageError):
        baseline = apply_rescored(open_run(stored.baseline_folder), stored.folder)
        counted = {case_id: case.before for case_id, case in decision.cases.items() if case.before}
        new = {case_id for case_id, case in decision.cases.items() if case.change == "new"}
        cases = baseline.run.cases
        if new.isdisjoint(cases) and all(
            case_id in cases and before in (cases[case_id].tally, Tally.of(cases[case_id].samples))
            for case_id, before in counted.items()
        ):
            return baseline
    return None
