"""Starts a run of an agent, or resumes one that was cut short, and lists the trials left to do."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from evalkit.api.pipeline.plan import Plan, plan_new_run
from evalkit.api.pipeline.request import RunRequest
from evalkit.api.pipeline.run_jobs import Jobs
from evalkit.api.settings import load_settings
from evalkit.core.result import Result
from evalkit.core.run import Run
from evalkit.core.settings import GateSettings
from evalkit.core.trace import Ending
from evalkit.errors import UsageError
from evalkit.files.disk import display_path
from evalkit.run.jobs import Job
from evalkit.store import (
    RunSetup,
    RunWriter,
    Shard,
    StoredRun,
    baseline_digest,
    is_running,
    list_runs,
    open_run,
    read_headline,
)
from evalkit.text.jsontext import digest
from evalkit.text.words import plural, some_of


def plan_run(request: RunRequest, command: str) -> tuple[Plan, Path | None]:
    """Return the plan and, when resuming, the folder of the run to add to."""
    if not (request.resume or request.retry_errors):
        return plan_new_run(request), None
    earlier = _find_run_to_resume(request, command)
    return plan_resumed_run(request, earlier), earlier.folder


def plan_resumed_run(request: RunRequest, earlier: StoredRun) -> Plan:
    """The earlier run's own options apply where the request gives none."""
    setup, given = earlier.setup, given_options(request.options)
    request = replace(
        request,
        options=(setup.options or {}) | given,
        tags=request.tags or setup.tags,
        ids=request.ids or setup.ids,
        shard=request.shard or earlier.run.snapshot.shard,
        against=request.against or (setup.against.ref if setup.against else None),
    )
    return plan_new_run(request)


def open_writer(
    plan: Plan, command: str, trials: int, resumed: Path | None, *, no_traces: bool = False
) -> RunWriter:
    """Start a run, or open `resumed` if nothing that it tested has changed. `no_traces` stays set."""
    run, redactor = plan.new_run(trials), plan.gateway.redactor
    setup = _setup(plan, command)
    if no_traces:
        setup.no_traces = True
    if resumed is None:
        return RunWriter.create(plan.settings.runs_folder, run, plan.suite.cases, redactor, setup)
    writer = RunWriter.resume(resumed, redactor)
    if changes := list(_changes(writer.stored, run, setup)):
        writer.close()
        raise UsageError(f"cannot resume {display_path(resumed)}: {'; '.join(changes)}. Start a new run")
    writer.stored.setup.options = setup.options
    if no_traces:
        writer.stored.setup.no_traces = True
    with suppress(OSError):  # The first result will meet the same, and stop the run with the reason.
        writer.update(writer.stored.run.snapshot)
    return writer


def describe_shard(plan: Plan, baseline: StoredRun | None) -> Shard:
    assert plan.unsharded_suite
    whole = [plan.record_of(case) for case in plan.unsharded_suite.cases]
    marks = [(c.id, c.task_digest, c.scoring_digest, c.tags, c.critical, c.failure_status) for c in whole]
    return Shard(
        suite=digest(marks),
        places=[place for place, case in enumerate(whole) if case.id in plan.cases],
        baseline=baseline_digest(baseline),
        gate=plan.settings.model_dump(mode="json", include=set(GateSettings.model_fields)),
        max_cost=plan.settings.max_cost,
    )


def jobs_left(plan: Plan, stored: StoredRun, first_trials: dict[str, int] | None = None) -> Jobs:
    """The planned trials with no result yet and, where asked, those that ended in errors."""
    run, first = stored.run, first_trials or {}
    # The errors of a run that a bad key or an empty quota stopped are part of what is left to do.
    retry = plan.request.retry_errors or stored.setup.stopped
    errors = [result for result in run.results if retry and result.outcome == "error"]
    done = {(result.case, result.trial) for result in run.results}
    # A pass over the whole suite comes first, so that a run cut short has seen every case.
    missing = [
        (case, trial)
        for number in range(run.snapshot.trials)
        for case in plan.suite.cases
        if (case.id, trial := first.get(case.id, 0) + number) not in done
    ]

    def each() -> Iterator[Job]:
        yield from (_retry_job(plan, stored, result) for result in errors)
        yield from (Job(case, trial) for case, trial in missing)

    return Jobs(len(errors) + len(missing), each())


def _retry_job(plan: Plan, stored: StoredRun, result: Result) -> Job:
    """After an error of a judge or a scorer, the trace is kept and only scored again."""
    trace = stored.trace(result.case, result.trial)
    kept = trace if trace and trace.ending is not Ending.ERROR else None
    return Job(plan.cases[result.case], result.trial, result.purpose, kept)


def _find_run_to_resume(request: RunRequest, command: str) -> StoredRun:
    folder = load_settings(request.root, **request.options).runs_folder
    for path in reversed(list_runs(folder)):
        figures = read_headline(path).figures
        if (request.retry_errors or figures is None or figures.get("stopped")) and not is_running(path):
            stored = open_run(path)
            if stored.setup.command == command:
                return stored
    wanted = "run" if request.retry_errors else "unfinished run"
    raise UsageError(f"{display_path(folder)} holds no {wanted} of `evalkit {command}` to take up")


def inherit_gate(stored: StoredRun, request: RunRequest) -> RunRequest:
    """Add the gate options of a stored run where the request gives none, so that no floor is dropped."""
    given = stored.setup.options or stored.setup.gate_options
    return replace(request, options=gate_options(given) | given_options(request.options))


def gate_options(options: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in given_options(options).items() if key in GateSettings.model_fields}


def given_options(options: dict[str, Any]) -> dict[str, Any]:
    """The options that are set, as JSON values."""
    return {key: to_jsonable_python(value) for key, value in options.items() if value not in (None, [])}


def edited_sources(one: RunSetup, other: RunSetup) -> list[str]:
    """The agent's files that both runs know, and that differ between them."""
    before, now = one.sources, other.sources
    return sorted(name for name in before.keys() & now.keys() if before[name] != now[name])


def _setup(plan: Plan, command: str) -> RunSetup:
    request, settings = plan.request, plan.settings
    assert plan.agent
    options = given_options(request.options)
    cases = options.get("cases")
    tested = {"agent": settings.agent, "model": settings.asked_model, "params": settings.params}
    return RunSetup(
        command=command,
        options=options,
        cases=[cases] if isinstance(cases, str) else cases,
        tags=request.tags,
        ids=request.ids,
        agent=plan.agent.identity,
        sources=plan.agent.sources,
        tested={name: digest(value) for name, value in tested.items()},
    )


def _changes(earlier: StoredRun, run: Run, setup: RunSetup) -> Iterator[str]:
    """What has changed since the earlier run, so that it cannot be resumed."""
    before, now = earlier.run.snapshot, run.snapshot
    differing = [name for name, value in setup.tested.items() if earlier.setup.tested[name] != value]
    differing += [name for name in ("mode", "trials", "shard") if getattr(before, name) != getattr(now, name)]
    for name in differing:
        yield f"`{name}` was {getattr(before, name)} and is now {getattr(now, name)}"
    if not differing and earlier.setup.agent != setup.agent:
        yield "the agent's code, prompt, tools or settings have changed"
    elif edited := edited_sources(earlier.setup, setup):
        yield f"the agent has changed, in {some_of(edited)}"
    elif not differing and before.code not in (None, now.code):
        moved = sorted(earlier.setup.sources.keys() ^ setup.sources.keys())
        yield f"the agent's code has gained or lost a file: {some_of(moved)}"
    marks = [
        {(case.id, case.task_digest, case.scoring_digest) for case in each.cases.values()}
        for each in (earlier.run, run)
    ]
    if changed := sorted({case_id for case_id, *_ in marks[0] ^ marks[1]}):
        yield f"{plural(len(changed), 'case')} or their scoring changed, such as {changed[0]!r}"
