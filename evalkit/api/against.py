"""`evalkit run --against REF`: run the agent as it is at a git ref beside the working tree's, and gate."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from evalkit.api.pipeline.checkouts import plan_checkout, read_checkout_settings
from evalkit.api.pipeline.finish import finish_run, gate_run, withhold_pass
from evalkit.api.pipeline.plan import Plan, open_baseline
from evalkit.api.pipeline.run_jobs import Jobs, run_jobs, run_sides
from evalkit.api.pipeline.start import jobs_left, open_writer
from evalkit.core.run import Decision
from evalkit.core.settings import Settings
from evalkit.errors import UsageError
from evalkit.gate import explain
from evalkit.gate.against import OldSide, decide_against, more_trials_against
from evalkit.gate.against.reruns import find_planned_cases
from evalkit.git import Checkout, Repository, check_out
from evalkit.report.view import RunView
from evalkit.run.jobs import Job
from evalkit.store import Against, RunWriter, list_runs, open_run
from evalkit.store.layout import AGAINST
from evalkit.suite import load_suite
from evalkit.text.words import plural, some_of


def run_against(plan: Plan, resumed: Path | None) -> RunView:
    with plan, ExitStack() as held:
        repository, against = _resolve(plan, resumed)
        name = str(against)
        baseline = open_baseline(plan.settings)
        writer = held.enter_context(open_writer(plan, "run", plan.settings.trials or 1, resumed))
        writer.stored.setup.against = against
        writer.update(writer.stored.run.snapshot)
        try:
            checkout = held.enter_context(check_out(repository, against.commit))
            old_plan = held.enter_context(plan_checkout(plan, checkout))
        except UsageError as error:
            run_jobs(plan, writer, jobs_left(plan, writer.stored))
            advice = _advise_commit(plan, repository, against)
            return _finish_alone(plan, writer, name, "; ".join(error.problems) + advice)

        old_writer = held.enter_context(_open_old_writer(old_plan, writer))
        old_settings = read_checkout_settings(plan, checkout)
        accepted, lapsed = _split_accepted(plan, old_settings)
        old = OldSide(name, old_writer.stored.run, baseline.run if baseline else None, accepted)

        def more() -> list[Job]:
            wanted = more_trials_against(writer.stored.run, old, plan.settings)
            return [Job(plan.cases[w.case], w.trial, w.purpose, side=int(w.side == "old")) for w in wanted]

        sides = [(plan, writer), (old_plan, old_writer)]
        if problem := run_sides(sides, _first_jobs(plan, writer, old_writer, old), more):
            return _finish_alone(plan, writer, name, problem)
        notes = [*_note_lapsed(lapsed, name), *_note_removed(plan, checkout, old_settings, name)]
        decision = _decide(plan, writer, old_writer, old, notes)
        if _is_unchanged(plan, repository, against):
            same = (
                f"No file differs from {name}, so the agent was compared with itself. "
                "To test your last commit, use --against HEAD~1."
            )
            decision = decision.model_copy(update={"reasons": (same, *decision.reasons)})
        return finish_run(writer, decision, old_writer.stored)


def _resolve(plan: Plan, resumed: Path | None) -> tuple[Repository, Against]:
    request = plan.request
    assert request.against
    if request.shard or plan.settings.executor != "local":
        raise UsageError("--against runs both sides on this machine, so it takes no --shard and no Ray")
    if request.agent is not None:
        raise UsageError("an agent object has no other version: name it, as module:object or file.py:object")
    repository = Repository.find(plan.settings.root)
    if resumed is None:
        return repository, Against(ref=request.against, commit=repository.resolve(request.against))
    # The branch may have moved meanwhile.
    earlier = open_run(resumed).setup.against
    if earlier is None or earlier.ref != request.against:
        raise UsageError(f"cannot resume: that run was not made --against {request.against}. Start a new run")
    return repository, earlier


def _is_unchanged(plan: Plan, repository: Repository, against: Against) -> bool:
    changed, runs = repository.list_changed(against.commit), plan.settings.runs_folder.resolve()
    return all((repository.top / path).is_relative_to(runs) for path in changed)


def _advise_commit(plan: Plan, repository: Repository, against: Against) -> str:
    there = {repository.top / entry.path for entry in repository.list_entries(against.commit)}
    files = {plan.settings.root.resolve() / name for name in (plan.agent.sources if plan.agent else ())}
    return f". None of the agent's files is on {against.ref} yet." if files and not files & there else ""


def _open_old_writer(old_plan: Plan, writer: RunWriter) -> RunWriter:
    folder, redactor = writer.stored.folder / AGAINST, old_plan.gateway.redactor
    if earlier := list_runs(folder):
        return RunWriter.resume(earlier[-1], redactor)
    run = old_plan.new_run(writer.stored.run.snapshot.trials)
    return RunWriter.create(folder, run, old_plan.suite.cases, redactor)


def _split_accepted(plan: Plan, old: Settings) -> tuple[dict[str, str], list[str]]:
    """The lines that hold, and the keys of those that have lapsed because the old side has them too."""
    lines, merged = plan.settings.accepted_drops, old.accepted_drops
    holding = {key: reason for key, reason in lines.items() if merged.get(key) != reason}
    return holding, [key for key in lines if key not in holding]


def _first_jobs(plan: Plan, writer: RunWriter, old_writer: RunWriter, old: OldSide) -> Jobs:
    """The planned trials of both sides, each beside its twin, and the errors that are to be tried again."""
    planned = set(find_planned_cases(writer.stored.run, old, plan.settings))
    old_jobs = (
        job._replace(side=1)
        for job in jobs_left(plan, old_writer.stored).each
        if job.case.id in planned or job.purpose != "planned"
    )
    jobs = [*jobs_left(plan, writer.stored).each, *old_jobs]
    places = {case_id: place for place, case_id in enumerate(plan.cases)}
    # The sides take turns to go first.
    jobs.sort(key=lambda job: (job.trial, (place := places[job.case.id]), (job.side + place + job.trial) % 2))
    return Jobs(len(jobs), jobs)


def _decide(plan: Plan, writer: RunWriter, old_writer: RunWriter, old: OldSide, notes: list[str]) -> Decision:
    stored, run = writer.stored, writer.stored.run
    decision = decide_against(run, old, plan.settings)
    for doubt in old.run.snapshot.doubts:
        if doubt not in run.snapshot.doubts:
            decision = withhold_pass(decision, f"On {old.name}: {doubt}")
    before = old.run
    if old.baseline and not all(case.samples for case in before.cases.values()):
        # The old side met only some of its prompts and tools. The baseline is of its version, and met all.
        seen = old.baseline.snapshot.model_dump(include={"prompts", "tools", "models_seen"})
        before = replace(before, snapshot=before.snapshot.model_copy(update=seen))
    explanation = explain(decision, run, stored.trace, before, old_writer.stored.trace)
    return decision.model_copy(update={"explanation": explanation, "notes": (*decision.notes, *notes)})


def _finish_alone(plan: Plan, writer: RunWriter, name: str, problem: str) -> RunView:
    """With no old side, only a floor or a case that must always pass can be red."""
    floors = plan.settings.model_copy(update={"min_pass_rate": plan.settings.min_pass_rate or 0})
    decision = gate_run(writer.stored, None, floors, can_rerun=False)
    if decision.verdict == "pass":
        decision = decision.model_copy(update={"reasons": ()})
    reason = f"{name} cannot run, so there is nothing to compare with: {problem}"
    return finish_run(writer, withhold_pass(decision, reason))


def _note_lapsed(keys: list[str], name: str) -> Iterator[str]:
    if keys:
        yield f"These `accepted_drops` are on {name} too, so they have lapsed and can go: {some_of(keys)}."


def _note_removed(plan: Plan, checkout: Checkout, old: Settings, name: str) -> Iterator[str]:
    if plan.suite.filtered:
        return
    with suppress(UsageError):
        paths = [checkout.locate(path) for path in old.case_paths]
        if lost := [case.id for case in load_suite(paths, old.defaults).cases if case.id not in plan.cases]:
            yield f"This change removes {plural(len(lost), 'case')} that {name} has: {some_of(lost)}."
