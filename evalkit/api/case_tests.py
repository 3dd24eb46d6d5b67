"""The suite as a test runner sees it: cases by file, and for each the outcome that the gate gives it."""

import os
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from evalkit.api.assert_trace import format_trial
from evalkit.api.pipeline.request import RunRequest
from evalkit.api.report import report_run
from evalkit.api.run import run_suite
from evalkit.api.settings import has_settings, load_settings
from evalkit.core.base import Model
from evalkit.errors import UsageError
from evalkit.files.disk import describe_os_error, display_path, write_atomically
from evalkit.report.escape import escape_log
from evalkit.report.view import CaseView, RunView
from evalkit.run.start import is_project_imported
from evalkit.secrets import Redactor
from evalkit.suite import load_suite
from evalkit.text.words import shorten


class Outcome(Model):
    # `excused`: it failed, and the gate does not hold that against the run.
    status: Literal["pass", "fail", "error", "excused"]
    text: str = ""


class Outcomes(Model):
    cases: dict[str, Outcome]
    # The run's `verdict`, and a `text` that explains it.
    summary: dict[str, str]


class CaseTests:
    def __init__(self, fallback_root: Path) -> None:
        """Of the project that `evalkit run` would find from here, or else of that in `fallback_root`."""
        settings = load_settings()
        if not has_settings(settings.root) and has_settings(fallback_root):
            settings = load_settings(fallback_root)
        self.root, self._settings = settings.root, settings
        self._suite = load_suite(settings.case_paths, settings.defaults)
        self.cases = {case.id: case for case in self._suite.cases}
        by_name: dict[str, list[str]] = {}
        for case_id in self.cases:
            by_name.setdefault(self._suite.where(case_id).rpartition(":")[0], []).append(case_id)
        # As the suite names them, which may be through links.
        self.files = {Path(os.path.abspath(name)): ids for name, ids in by_name.items()}  # noqa: PTH100

    def line_of(self, case_id: str) -> int:
        return int(self._suite.where(case_id).rpartition(":")[2])

    def run(self, ids: Sequence[str]) -> Outcomes:
        chosen = () if set(ids) == self.cases.keys() else tuple(ids)
        view = report_run(
            run_suite(RunRequest(root=self.root, ids=chosen, in_process=is_project_imported(self._settings)))
        )
        decision = view.decision
        lines = [f"{decision.verdict.upper()}: {view.advice}", *decision.reasons]
        lines += [f"Note: {note}" for note in decision.notes]
        lines += [f"Report: {display_path(view.report_path)}"] if view.report_path else []
        return Outcomes(
            cases={case.id: _outcome(case, view) for case in view.cases},
            summary={"verdict": decision.verdict, "text": escape_log("\n".join(lines))},
        )

    def run_once(self, ids: Sequence[str], shared: Path) -> Outcomes:
        """Of the processes that share a folder, the first runs the cases and the rest read what it found."""
        from filelock import FileLock

        path = shared / "outcomes.json"
        with FileLock(shared / "lock"):
            if not path.exists():
                write_atomically(path, self.run(ids).model_dump_json())
        return Outcomes.model_validate_json(path.read_bytes())

    def not_run(self, ids: Sequence[str], error: Exception) -> Outcomes:
        text = f"evalkit could not run: {self.describe(error)}"
        return Outcomes(
            cases=dict.fromkeys(ids, Outcome(status="error", text=text)),
            summary={"verdict": "inconclusive", "text": text},
        )

    @staticmethod
    def describe(error: Exception) -> str:
        if isinstance(error, OSError):
            text = describe_os_error(error)
        else:
            text = str(error) if isinstance(error, UsageError) else "".join(traceback.format_exception(error))
        return escape_log(Redactor().mask_text(text))


def _outcome(case: CaseView, view: RunView) -> Outcome:
    verdict, decision = view.decision.verdict, case.decision
    if case.outcome == "pass" and not decision.blocking:
        return Outcome(status="pass")
    is_excused = view.excuse_for(case) is not None
    if is_excused and case.outcome == "fail" and not case.tally.errors:
        return Outcome(status="excused", text=escape_log(shorten(f"{decision.sentence}; {case.reason}", 300)))
    is_failure = (case.outcome == "fail" and not is_excused) or (case.outcome == "pass" and verdict == "fail")
    errors = [result for result in case.record.results if result.outcome == "error"]
    result = errors[0] if errors and not is_failure else case.worst_trial
    lines = [shorten(result.reason, 600) if result else "the case did not run", decision.sentence]
    if divergence := view.decision.explanation.divergences.get(case.id):
        lines += [f"Step {divergence.step} was: {divergence.before}", f"and is now: {divergence.now}"]
    parts = [escape_log("\n".join(filter(None, lines)))]
    parts += [format_trial(result, view.stored.trace(case.id, result.trial))] if result else []
    parts.append(escape_log(f"Run it again: {view.rerun_command(case.id)}"))
    return Outcome(status="fail" if is_failure else "error", text="\n\n".join(parts))
