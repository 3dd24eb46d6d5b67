"""`evalkit score`: like a run, for traces that exist already."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from evalkit.api.pipeline.finish import finish_run, gate_run
from evalkit.api.pipeline.pairing import NO_TASK, is_from_logs, pair_samples
from evalkit.api.pipeline.plan import Plan, open_baseline, read_suite, select_cases, start_scoring
from evalkit.api.pipeline.request import RunRequest
from evalkit.api.pipeline.rescore import rescore, rescore_for_new_rules
from evalkit.api.pipeline.run_jobs import Jobs, run_jobs
from evalkit.api.pipeline.samples import Sample, Sources, number_trials, read_sources
from evalkit.api.pipeline.start import gate_options, inherit_gate
from evalkit.api.settings import load_settings
from evalkit.core.case import Case
from evalkit.core.masked import MaskedTrace
from evalkit.core.run import Snapshot
from evalkit.core.settings import Settings
from evalkit.errors import UsageError
from evalkit.files.disk import explain_write_errors
from evalkit.report.view import RunView
from evalkit.run.jobs import Job
from evalkit.scorers import Scoring
from evalkit.store import RunSetup, RunWriter
from evalkit.suite import Suite


@dataclass(frozen=True)
class Rescoring:
    """A plan to score traces that exist already, and those traces."""

    plan: Plan
    # By case and trial number. A case that is missing here has no trace, and leaves the verdict open.
    samples: dict[str, dict[int, Sample]]
    # The agent that made the traces.
    tested: Snapshot
    # The traces are logs and no run of the suite, so most get only the checks that need no case.
    unasked: bool = False
    # The folder of the first stored run among the sources.
    source: Path | None = None
    # The cases whose stored results are kept, and not scored again.
    reused: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()

    def open_writer(self, command: str) -> RunWriter:
        trials = (sum(s.purpose == "planned" for s in each.values()) for each in self.samples.values())
        run = self.plan.new_run(max(1, min(trials, default=1)), self.tested)
        plan = self.plan
        setup = RunSetup(
            command=command, unasked=self.unasked, gate_options=gate_options(plan.request.options)
        )
        redactor = plan.gateway.redactor
        writer = RunWriter.create(plan.settings.runs_folder, run, plan.suite.cases, redactor, setup)
        with ExitStack() as held, explain_write_errors(writer.stored.folder):
            held.push(writer)
            for sample in (s for i in self.reused & self.samples.keys() for s in self.samples[i].values()):
                assert sample.result
                writer.add(sample.result, sample.load())
            held.pop_all()
        return writer

    @property
    def jobs(self) -> Jobs:
        left = {case_id: each for case_id, each in self.samples.items() if case_id not in self.reused}
        each = (self._job(case_id, *item) for case_id in left for item in left[case_id].items())
        return Jobs(sum(map(len, left.values())), each)

    def _job(self, case_id: str, trial: int, sample: Sample) -> Job:
        if (trace := sample.load()) is None:
            raise UsageError(f"{sample.where}: keeps no trace of {case_id!r}, so it cannot be scored again")
        priced = self.plan.gateway.prices.add_trace_cost(trace)
        return Job(self.plan.cases[case_id], trial, sample.purpose, priced)


def score_traces(names: Sequence[str], request: RunRequest) -> RunView:
    rescoring = plan_to_score(names, request)
    settings = rescoring.plan.settings
    # The project's baseline is of its suite, and says nothing about traces that have no cases.
    kept = None if rescoring.unasked and not settings.baseline else open_baseline(settings)
    with rescoring.plan, rescoring.open_writer("score") as writer:
        stored = writer.stored
        baseline = kept and rescore(kept, rescoring.plan, stored.run, stored.folder)
        run_jobs(rescoring.plan, writer, rescoring.jobs)
        baseline = kept and rescore_for_new_rules(kept, rescoring.plan, stored.run, stored.folder)
        decision = gate_run(stored, baseline, settings, can_rerun=False)
        decision = decision.model_copy(update={"notes": (*rescoring.notes, *decision.notes)})
        return finish_run(writer, decision, baseline)


def plan_to_score(names: Sequence[str], request: RunRequest, *, reuse_results: bool = False) -> Rescoring:
    """`reuse_results` keeps stored results whose scoring is unchanged, unless scoring again is free."""
    sources = read_sources(names, load_settings(request.root, **request.options).runs_folder)
    request = inherit_gate(sources.runs[0], request) if sources.runs else request
    settings = load_settings(request.root, **request.options)
    pool = start_scoring(settings, in_process=request.in_process)
    scoring = pool.scoring
    whole = _suite_for(sources, request, settings, scoring)
    paired = pair_samples(sources.samples, whole, settings, strict=_names_cases(request))
    by_case, suite = paired.by_case, select_cases(paired.suite, request)
    if sources.runs and all(stored.run.snapshot.partial for stored in sources.runs):
        ran = {case_id for stored in sources.runs for case_id in stored.run.cases}
        cases = tuple(case for case in suite.cases if case.id in ran or case.id in by_case)
        suite = replace(suite, cases=cases, filtered=True)
    samples = {case.id: number_trials(by_case[case.id]) for case in suite.cases if case.id in by_case}
    if not samples:
        raise UsageError(f"{', '.join(names)}: holds no trace of these cases as they are now")
    reused = frozenset(
        case.id
        for case in suite.cases
        if reuse_results and _can_reuse(case, by_case.get(case.id, []), scoring)
    )
    if problems := scoring.model_problems([case for case in suite.cases if case.id not in reused]):
        raise UsageError(*problems)
    tested = sources.runs[0].run.snapshot if sources.runs else Snapshot()
    source = sources.runs[0].folder.resolve() if sources.runs else None
    return Rescoring(
        Plan(request, pool, suite), samples, tested, paired.unasked, source, reused, paired.notes
    )


def _can_reuse(case: Case, samples: Sequence[Sample], scoring: Scoring) -> bool:
    """Whether the stored results still hold, and scoring again would need a judge or a fuller trace."""
    digest = scoring.digest(case)
    if not all(s.result and s.result.outcome != "error" and s.scoring_digest == digest for s in samples):
        return False
    is_partial = any((trace := sample.load()) is None or isinstance(trace, MaskedTrace) for sample in samples)
    return is_partial or scoring.judge_snapshot([case]) is not None


def _suite_for(sources: Sources, request: RunRequest, settings: Settings, scoring: Scoring) -> Suite:
    """The cases named, or the project's. If those fit no trace of a run, the cases that it was made with."""
    suite = Suite((), {})
    if _names_cases(request) or any(path.exists() for path in settings.case_paths):
        suite = read_suite(request, settings, scoring.problems)
    ran = [sample for sample in sources.samples if not is_from_logs(sample)]
    if _names_cases(request) or not ran or any(sample.case in suite.places for sample in ran):
        return suite
    kept = {case.id: case for stored in sources.runs for case in stored.cases.values()}
    if not kept:
        raise UsageError("a baseline keeps no cases: name them with --cases")
    cases = tuple(case for case in kept.values() if case.task_digest != NO_TASK)
    return Suite(cases, {case.id: "the run" for case in cases})


def _names_cases(request: RunRequest) -> bool:
    return bool(request.options.get("cases")) or request.cases is not None
