"""One of several runs that are shown side by side."""

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from evalkit.core.result import Result, Tally
from evalkit.files.disk import display_path
from evalkit.report.formatting import points
from evalkit.stats.intervals import Estimate
from evalkit.store import StoredRun
from evalkit.text.words import plural, shorten


@dataclass(frozen=True)
class Variant:
    name: str
    # None where it could not be run.
    stored: StoredRun | None
    # Reasons not to trust its results, such as a model that reached no agent.
    doubts: tuple[str, ...] = ()

    @property
    def results(self) -> list[Result]:
        return self.stored.run.results if self.stored else []

    @property
    def folder(self) -> str | None:
        return display_path(self.stored.folder) if self.stored else None

    @property
    def errors_text(self) -> str:
        """Empty where every trial was decided."""
        errors = [result for result in self.results if result.outcome == "error"]
        if not errors:
            return ""
        share = f"{len(errors):,} of {plural(len(self.results), 'trial')}"
        return f"{share} ended in an error, the first: {shorten(errors[0].reason, 300)}"

    def link(self, page: Path) -> str | None:
        """The address of the run's own report relative to `page`, if it has one."""
        if self.stored is None or not (report := self.stored.folder / "report.html").exists():
            return None
        try:
            path = Path(os.path.relpath(report, page.parent)).as_posix()
        except ValueError:  # on another drive
            return None
        return quote(path)


def difference_text(difference: Estimate | None) -> str:
    if difference is None:
        return ""
    return f"{points(difference.value)} points ({points(difference.low)} to {points(difference.high)})"


def passes_text(tally: Tally | None) -> str:
    if tally is None:
        return "not run"
    return f"{tally.passed} of {tally.trials}" + (
        f", {plural(tally.errors, 'error')}" if tally.errors else ""
    )
