"""Finds the commit that a run was compared with."""

from collections.abc import Iterator
from contextlib import suppress

from evalkit.errors import UsageError
from evalkit.git import Repository
from evalkit.report.view import RunView
from evalkit.store import StoredRun, list_runs
from evalkit.store.layout import RUN_MANIFEST, read_manifest


def find_compared_commit(view: RunView, repository: Repository) -> str:
    if against := view.stored.setup.against:
        return repository.resolve(against.commit)
    for name in _name_commits(view.baseline, view.stored, repository) if view.baseline else ():
        with suppress(UsageError):
            return repository.git("rev-parse", "--verify", "-q", "--end-of-options", f"{name}^{{commit}}")
    raise UsageError("no commit is known that this run was compared with; name one with --against REF")


def _name_commits(baseline: StoredRun, run: StoredRun, repository: Repository) -> Iterator[str]:
    """A baseline keeps no commit. These may be the one that it tested, the likeliest first."""
    tested = baseline.run.snapshot.commit or _find_renewal_commit(baseline, run)
    if tested and not tested.endswith("-dirty"):
        yield tested
    with suppress(UsageError):
        yield repository.git("log", "-1", "--format=%H", "--", str(baseline.folder))
    if tested:
        yield tested.removesuffix("-dirty")


def _find_renewal_commit(baseline: StoredRun, run: StoredRun) -> str | None:
    """The commit of the run that wrote the baseline, if that was on this machine."""
    codes = {case.code for case in baseline.run.cases.values()}
    for folder in reversed(list_runs(run.folder.parent)):
        with suppress(UsageError):
            manifest = read_manifest(folder / RUN_MANIFEST)
            is_renewal = manifest.setup.command.startswith("baseline") and folder.name < run.folder.name
            if is_renewal and manifest.snapshot.code in codes:
                return manifest.snapshot.commit
    return None
