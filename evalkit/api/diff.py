"""`evalkit diff`: compare and gate two runs, or a baseline and a run, without running anything."""

from evalkit.api.pipeline.conclude import gated
from evalkit.core.settings import Settings
from evalkit.report.view import RunView
from evalkit.store import find_run, open_run


def diff_runs(old: str, new: str, settings: Settings) -> RunView:
    before, now = (open_run(find_run(settings.runs_folder, name)) for name in (old, new))
    # Neither folder is written to: each has its own verdict, and a baseline is under version control.
    report = (
        settings.runs_folder / "diffs" / f"{before.folder.resolve().name}-to-{now.folder.resolve().name}.html"
    )
    return RunView(now, gated(now, before, settings, can_rerun=False), before, report)
