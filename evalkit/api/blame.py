"""`evalkit blame`: find the edits that made a run red, and keep the findings with that run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from evalkit.api.pipeline.compared_commit import find_compared_commit
from evalkit.api.pipeline.plan import Plan, plan_new_run
from evalkit.api.pipeline.request import RunRequest
from evalkit.api.pipeline.start import given_options
from evalkit.api.pipeline.version_runner import VersionRunner
from evalkit.api.pipeline.versions import Versions
from evalkit.api.report import open_view, write_reports
from evalkit.api.settings import load_settings
from evalkit.blame.change import Change
from evalkit.blame.findings import list_findings, list_unexplained
from evalkit.blame.narrow import FILE, HUNK, NOTHING, split
from evalkit.blame.patch import make_patch
from evalkit.blame.search import Search, expected_trials
from evalkit.blame.suspects import Suspects, choose_suspects
from evalkit.blame.trials import Trials
from evalkit.core.blame import Blame
from evalkit.core.settings import Settings
from evalkit.errors import UsageError
from evalkit.git import Repository, check_out
from evalkit.report.view import RunView
from evalkit.run.progress import showing_progress
from evalkit.store.blame import write_blame
from evalkit.suite.load import case_files
from evalkit.text.words import plural, shorten, some_of

# Unless the user sets a limit, the search may take this many times the expected trials, or this many.
_ROOM, _LEAST_LIMIT = 10, 600


@dataclass(frozen=True)
class BlamePlan:
    view: RunView
    request: RunRequest
    settings: Settings
    repository: Repository
    commit: str
    change: Change
    # Links and submodules that changed too.
    left_out: list[str]
    suspects: Suspects
    max_trials: int | None

    @property
    def cases(self) -> list[str]:
        return self.suspects.cases

    @property
    def trials(self) -> int:
        if not (self.cases and self.change.edits):
            return 0
        exact = self.settings.gate == "exact"
        expected = expected_trials(
            len(self.change.edits), len(self.cases), exact=exact, as_one=self.suspects.as_one
        )
        return min(expected, self.max_trials or expected)

    @property
    def most_trials(self) -> int:
        return self.max_trials or max(_ROOM * self.trials, _LEAST_LIMIT)

    @property
    def cost(self) -> float | None:
        """Of the expected trials, going by the red run's."""
        usages = [result.paid for result in self.view.run.results if result.case in self.cases]
        costs = [usage.cost for usage in usages if usage and usage.cost is not None]
        return self.trials * fmean(costs) if costs else None

    @property
    def size(self) -> str:
        hunks, files = (len(split(self.change.edits, depth)) for depth in (HUNK, FILE))
        cost = f" (${self.cost:.2g})" if self.cost else ""
        return (
            f"Searching {plural(hunks, 'hunk')} in {plural(files, 'file')} since {self.commit[:7]}, "
            f"on {plural(len(self.cases), 'case')}: about {plural(self.trials, 'trial')}{cost}, "
            f"and at most {self.most_trials:,}."
        )


def plan_blame(
    run: str | None, against: str | None, request: RunRequest, max_trials: int | None
) -> BlamePlan:
    """The red run's own options apply where the request gives none."""
    if max_trials is not None and max_trials < 1:
        raise UsageError("--max-trials: must be 1 or more")
    view = open_view(load_settings(request.root, **request.options), run)
    options = (view.stored.setup.options or {}) | given_options(request.options) | {"executor": "local"}
    settings = load_settings(request.root, **options)
    repository = Repository.find(settings.root)
    commit = repository.resolve(against) if against else find_compared_commit(view, repository)
    before = view.baseline.run if view.baseline else None
    suspects = choose_suspects(view.run, before, view.decision, settings)
    if request.ids:
        suspects = suspects.narrow_to(list(dict.fromkeys(request.ids)))
    request = replace(request, options=options, ids=tuple(suspects.cases))
    change, left_out = _read_change(repository, commit, settings)
    return BlamePlan(view, request, settings, repository, commit, change, left_out, suspects, max_trials)


def blame(
    plan: BlamePlan, announce: Callable[[str], None] = lambda _: None, markdown: Path | None = None
) -> Blame:
    """Search, store the findings, and write the run's reports again."""
    folder = plan.view.stored.folder
    if plan.trials:
        announce(plan.size)
        with plan_new_run(plan.request) as run_plan:
            found = write_blame(folder, *_search(plan, run_plan, announce), run_plan.gateway.redactor)
    else:
        found = write_blame(folder, _explain_no_search(plan), b"", plan.settings.redactor())
    write_reports(plan.view, markdown=markdown)
    return found


def _search(plan: BlamePlan, run_plan: Plan, announce: Callable[[str], None]) -> tuple[Blame, bytes]:
    """Return the findings, and the patch that reverts the culprits."""
    change, is_exact = plan.change, plan.settings.gate == "exact"
    with (
        showing_progress(plan.request.progress) as progress,
        Versions(run_plan, plan.repository, plan.commit, change, announce) as versions,
    ):
        runner = VersionRunner(versions, plan.view.run, plan.suspects, plan.most_trials, progress)
        progress.expect(plan.trials)
        search = Search(change.edits, Trials(runner.run, exact=is_exact), plan.settings.alpha)
        search.run(plan.cases, as_one=plan.suspects.as_one)
    found = Blame(
        commit=plan.commit,
        findings=list_findings(search, change, plan.suspects.metric),
        unexplained=list_unexplained(search),
        trials=runner.trials,
        error_rate=None if is_exact else plan.settings.alpha,
        notes=(*_describe_search(search, runner, change), *_describe_left_out(plan)),
        is_inconclusive=search.stopped is not None or not search.answers,
    )
    return found, make_patch(change.apply(change.edits), change.apply(change.edits - search.to_revert))


def _explain_no_search(plan: BlamePlan) -> Blame:
    is_red = plan.view.decision.verdict != "pass"
    if plan.cases:
        note = f"Nothing was tried: no file of the agent has changed since {plan.commit[:7]}."
    else:
        note = "Nothing was tried: no case of this run does worse than before."
    notes = (note, *_describe_left_out(plan))
    return Blame(commit=plan.commit, notes=notes, is_inconclusive=is_red or bool(plan.cases))


def _describe_search(search: Search, runner: VersionRunner, change: Change) -> Iterator[str]:
    if search.stopped:
        yield f"The search stopped early: {search.stopped}."
    for version, name in ((NOTHING, "The old commit"), (change.edits, "A copy of the working tree")):
        if search.unexplained and (problem := runner.versions.problems.get(version)):
            yield f"{name} could not run: {shorten(problem, 400)}"
    for reason, _ in runner.errors.most_common(1):
        yield f"{plural(runner.errors.total(), 'trial')} ended in errors, such as: {shorten(reason, 400)}"
    if search.not_restored:
        cases = some_of(search.not_restored)
        yield f"With all culprits reverted at once, these cases do not pass: {cases}. Revert one at a time."


def _describe_left_out(plan: BlamePlan) -> Iterator[str]:
    if plan.left_out:
        yield f"Changes to links, submodules and file modes are not tried: {some_of(plan.left_out)}."


def _read_change(repository: Repository, commit: str, settings: Settings) -> tuple[Change, list[str]]:
    """The change to the agent, and the changed paths that cannot be tried."""
    cases = case_files(path for path in settings.case_paths if path.exists())
    folders = (
        settings.judges_folder,
        settings.runs_folder,
        settings.recordings_folder,
        settings.baseline_folder,
    )
    # Every version is run on the working tree's cases and scoring.
    own = [path.resolve() for path in (*cases, *folders) if not settings.root.is_relative_to(path)]
    paths = [
        path
        for path in repository.list_changed(commit)
        if "__pycache__/" not in path and not any(map((repository.top / path).is_relative_to, own))
    ]
    with check_out(repository, commit) as old:
        files = repository.read_changes(old.top, paths)
    change = Change({each.path: each.old for each in files}, {each.path: each.new for each in files})
    return change, sorted(set(paths) - {each.path for each in files})
