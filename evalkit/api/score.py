"""`evalkit score`: like a run, for traces that exist already."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

from evalkit.api.pipeline.conclude import finished, gated
from evalkit.api.pipeline.execute import Jobs, execute
from evalkit.api.pipeline.plan import Plan, open_baseline, read_suite, selected
from evalkit.api.pipeline.request import Request
from evalkit.api.pipeline.sources import Pairing, Sample, Sources, numbered, read_sources
from evalkit.api.settings import load_settings
from evalkit.core.case import Case
from evalkit.core.errors import UsageError, noting
from evalkit.core.run import Snapshot
from evalkit.core.settings import Settings
from evalkit.llm import Gateway
from evalkit.report.view import RunView
from evalkit.runner.executor import Job
from evalkit.scorers import Scoring
from evalkit.store import RunWriter
from evalkit.suite import Suite

_UNASKED = "No case fits these traces, so only the checks that need none were made. --cases names a suite."


@dataclass(frozen=True)
class Rescoring:
    plan: Plan
    # By case and trial number. A case that is missing here has no trace, and leaves the verdict open.
    samples: dict[str, dict[int, Sample]]
    # The agent that made the traces.
    tested: Snapshot
    # The traces have no cases, so only the checks that need none are made.
    unasked: bool = False

    def open_writer(self, command: str) -> RunWriter:
        trials = (sum(s.purpose == "planned" for s in each.values()) for each in self.samples.values())
        run = self.plan.new_run(max(1, min(trials, default=1)), self.tested)
        plan = self.plan
        setup = {"command": command, "unasked": self.unasked}
        return RunWriter.create(
            plan.settings.runs_folder, run, plan.suite.cases, plan.gateway.redactor, setup
        )

    @property
    def jobs(self) -> Jobs:
        each = (
            Job(
                self.plan.cases[case_id],
                trial,
                sample.purpose,
                self.plan.gateway.prices.priced_trace(sample.load()),
            )
            for case_id, samples in self.samples.items()
            for trial, sample in samples.items()
        )
        return Jobs(sum(map(len, self.samples.values())), each)


def score_traces(names: Sequence[str], request: Request) -> RunView:
    rescoring = plan_to_score(names, request)
    settings = rescoring.plan.settings
    # The project's baseline is of its suite, and says nothing about traces that have no cases.
    baseline = None if rescoring.unasked and not settings.baseline else open_baseline(settings)
    with rescoring.open_writer("score") as writer:
        execute(rescoring.plan, writer, rescoring.jobs)
        decision = gated(writer.stored, baseline, settings, can_rerun=False)
        if rescoring.unasked:
            decision = decision.model_copy(update={"notes": (_UNASKED, *decision.notes)})
        return finished(writer, decision, baseline)


def plan_to_score(names: Sequence[str], request: Request) -> Rescoring:
    settings = load_settings(request.root, **request.options)
    gateway = Gateway(settings)
    scoring = Scoring(settings, gateway)
    sources = read_sources(names, settings.runs_folder)
    whole = _suite_for(sources, request, settings, scoring)
    unasked = whole is None
    if whole is None:
        sources.samples = list(_named(sources.samples))
        places = {str(sample.case): sample.where for sample in sources.samples}
        whole = Suite(tuple(Case(id=case_id, expect=settings.defaults) for case_id in places), places, True)
    by_case = _by_case(sources, whole)
    suite = selected(whole, request)
    if sources.runs and all(stored.run.snapshot.partial for stored in sources.runs):
        ran = {case_id for stored in sources.runs for case_id in stored.run.cases}
        suite = replace(suite, cases=tuple(case for case in suite.cases if case.id in ran), filtered=True)
    samples = {case.id: numbered(by_case[case.id]) for case in suite.cases if case.id in by_case}
    if not samples:
        raise UsageError(f"{', '.join(names)}: holds no trace of these cases as they are now")
    if problems := scoring.model_problems(suite.cases):
        raise UsageError(*problems)
    tested = sources.runs[0].run.snapshot if sources.runs else Snapshot()
    return Rescoring(Plan(request, gateway, scoring, suite), samples, tested, unasked)


def _suite_for(sources: Sources, request: Request, settings: Settings, scoring: Scoring) -> Suite | None:
    """The cases named; else the project's, if they fit any trace; else those that the runs were made with."""
    is_named = bool(request.options.get("cases")) or request.cases is not None
    if is_named or any(path.exists() for path in settings.case_paths):
        suite = read_suite(request, settings, scoring.problems)
        if is_named or any(map(Pairing(suite.cases).candidates, sources.samples)):
            return suite
    kept = {case.id: case for stored in sources.runs for case in stored.cases.values()}
    if sources.runs and not kept:
        raise UsageError("a baseline keeps no cases: name them with --cases")
    return Suite(tuple(kept.values()), dict.fromkeys(kept, "the run")) if kept else None


def _named(samples: Sequence[Sample]) -> Iterator[Sample]:
    numbers = count(1)
    return (sample if sample.case else replace(sample, case=f"trace-{next(numbers)}") for sample in samples)


def _by_case(sources: Sources, suite: Suite) -> dict[str, list[Sample]]:
    pairing, problems = Pairing(suite.cases), list[str]()
    tasks = {case.id: case.task_digest for case in suite.cases} if sources.runs else {}
    by_case: defaultdict[str, list[Sample]] = defaultdict(list)
    for sample in sources.samples:
        if sample.task_digest is None:
            with noting(problems):
                by_case[pairing.case_of(sample)].append(sample)
        # A run's trace no longer stands for a case that has been removed, or whose input has changed.
        elif sample.case and tasks.get(sample.case) == sample.task_digest:
            by_case[sample.case].append(sample)
    if problems:
        raise UsageError(*problems)
    return by_case
