"""`evalkit failures add --all`: score many traces, group the failures by cause, and add a few of each."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from evalkit.api.add_failure import FailureSource, add_failure, case_source, trial_source
from evalkit.api.pipeline.pairing import Pairing
from evalkit.api.pipeline.samples import Sample, open_if_run, samples_of_logs, samples_of_run
from evalkit.core.case import Case, Expect
from evalkit.core.result import Result
from evalkit.core.settings import Settings
from evalkit.core.trace import Trace
from evalkit.errors import UsageError, collect_problems
from evalkit.files.disk import display_path
from evalkit.files.validation import describe_errors
from evalkit.llm import Gateway
from evalkit.report.triage import TRACES_FOR_WARNINGS, Group, Triage
from evalkit.run.bulk import score_in_bulk
from evalkit.scorers import Scoring
from evalkit.scorers.causes import Cause, describe_causes, find_cause, group_causes
from evalkit.scorers.hallucination import SLOW_CHECKS
from evalkit.secrets import unnumber
from evalkit.store import StoredRun, find_run
from evalkit.store.records import compress, decompress, to_record
from evalkit.suite import load_suite
from evalkit.suite.library import NotAdded, draft_task, library_file, read_library
from evalkit.suite.load import case_files
from evalkit.suite.suite import with_defaults
from evalkit.suite.variety import Profile, profile_of, varied_first
from evalkit.text.jsontext import digest
from evalkit.text.words import shorten

MOST_GROUPS = 15
# How many more of a group's traces are tried, where some are refused or give a case that is there already.
_SPARE_TRIES = 5


@dataclass(frozen=True, slots=True)
class _Candidate:
    """A failed trace that could become a case. It is kept compressed, since there may be thousands."""

    where: str
    profile: Profile
    packed: bytes
    trace_type: type[Trace]
    result: Result
    # Where it came with a case: the project's, or that of a run.
    case: Case | None
    run: StoredRun | None

    def trace(self) -> Trace:
        return self.trace_type.model_validate(decompress(self.packed))


def triage_failures(
    settings: Settings,
    names: Sequence[str],
    *,
    cases: Sequence[Path] = (),
    expect: dict[str, Any] | None = None,
    per_group: int = 3,
    judged: bool = False,
    **options: Any,
) -> Triage:
    """`names` are logs or runs, and `options` those of `add_failure`. Only with `judged` is a model asked.

    With no name, it is the latest run. `expect` is asked of every trace in logs, as the defaults are.
    """
    if per_group < 0:
        raise UsageError("--per-group must be 0 or more")
    names = names or [str(find_run(settings.runs_folder, None))]
    if expect:
        if any(open_if_run(name, settings.runs_folder) for name in names):
            raise UsageError(
                "a run is triaged by its own results, so it takes no --expect, --forbid or --judge"
            )
        settings = settings.model_copy(update={"defaults": _add_to_defaults(expect, settings.defaults)})
    failures = _Failures(settings)
    failures.triage.file = display_path(library_file(settings.case_paths))
    failures.triage.dry_run = bool(options.get("dry_run"))
    asyncio.run(_score_all(settings, names, cases, failures, judged=judged))
    entries = read_library(settings.case_paths).entries
    for causes in group_causes(failures.sizes, MOST_GROUPS):
        members = [(cause, each) for cause in causes for each in failures.candidates[cause].values()]
        size = sum(failures.sizes[cause] for cause in causes)
        group = Group(describe_causes(causes), causes, size, _example(members[0][1], settings))
        # A fixed failure stands for its own trace only: the same cause on another input is news.
        unfixed = (entry for entry in entries if entry.failure.status != "fixed")
        group.known = [entry.case.id for entry in unfixed if _cause_in(entry.failure.observed) in causes]
        _add_varied(settings, group, members, per_group, options | {"judged": judged})
        failures.triage.groups.append(group)
    return failures.triage


def _add_to_defaults(expect: dict[str, Any], defaults: Expect) -> Expect:
    try:
        return with_defaults(Case(id="trace", expect=Expect.model_validate(expect)), defaults).expect
    except ValidationError as error:
        raise UsageError(*describe_errors(error, Expect, "--expect")) from None


class _Failures:
    """Counts each scored trace, and keeps one failed trace for each cause and input."""

    def __init__(self, settings: Settings) -> None:
        self.triage = Triage()
        self.sizes: Counter[Cause] = Counter()
        self.candidates: defaultdict[Cause, dict[str, _Candidate]] = defaultdict(dict)
        self._redactor = settings.redactor()
        self._masked: dict[str, str] = {}

    def add(
        self, sample: Sample, result: Result, case: Case | None = None, run: StoredRun | None = None
    ) -> None:
        self.triage.outcomes[result.outcome] += 1
        if result.outcome == "pass":
            if self.triage.outcomes.total() <= TRACES_FOR_WARNINGS:
                self.triage.warnings.update(islice((c.name for c in result.checks if c.status == "warn"), 1))
            return
        trace = sample.load()
        if trace is None:
            raise UsageError(f"{sample.where}: keeps no trace of {sample.case!r}")
        if result.outcome == "error":
            self.triage.errors[self._mask(shorten(result.reason, 200), trace)] += 1
            return
        cause = find_cause(result, trace)
        cause = cause._replace(tool=self._mask(cause.tool, trace), detail=self._mask(cause.detail, trace))
        self.sizes[cause] += 1
        asked = case.id if case else digest([m.text for m in trace.messages if m.role == "user"])
        if asked not in self.candidates[cause]:
            profile = profile_of(trace)
            profile = profile._replace(path=(*profile.path, cause.tool + cause.detail))
            packed = compress(to_record(trace))
            brief = Result(result.case, result.trial, "fail", {}, diagnosis=result.diagnosis)
            self.candidates[cause][asked] = _Candidate(
                sample.where, profile, packed, type(trace), brief, case, run
            )

    def _mask(self, text: str, trace: Trace) -> str:
        """A secret may be known as one only from another part of its trace."""
        if text and text not in self._masked:
            self._masked[text] = unnumber(self._redactor.scan_log(to_record(trace), text).apply(text))
        return text and self._masked[text]


async def _score_all(
    settings: Settings, names: Sequence[str], cases: Sequence[Path], failures: _Failures, *, judged: bool
) -> None:
    problems: list[str] = []
    async with Gateway(settings) as gateway:
        scoring = Scoring(settings, gateway, judged=judged)
        unasked = Case(id="trace", expect=settings.defaults)
        pairing = Pairing(_own_cases(settings, cases, scoring), gateway.redactor)
        every = [unasked, *pairing.cases.values()]
        if refused := scoring.problems(unasked) + (scoring.model_problems(every) if judged else []):
            raise UsageError(*refused)
        used: dict[str, Case] = {}

        def jobs() -> Iterator[tuple[tuple[Sample, Case | None], Case, Trace]]:
            for number, sample in enumerate(_read_logs(names, settings, failures, problems)):
                found = pairing.candidates(sample) if cases else [pairing.sure_case(sample) or ""]
                case, trace = pairing.cases.get(found[0]) if len(found) == 1 else None, sample.load()
                assert trace
                failures.triage.without_case += bool(cases and not case)
                used[(case or unasked).id] = case or unasked
                asked = (
                    (case or unasked) if number < TRACES_FOR_WARNINGS else _for_failures_only(case or unasked)
                )
                yield (sample, case), asked, gateway.prices.add_trace_cost(trace)

        async for (sample, case), result in score_in_bulk(jobs(), scoring, settings, judged=judged):
            failures.add(sample, result, case)
        asks_judge = scoring.model_problems(used.values()) or scoring.judge_snapshot(used.values())
        failures.triage.skipped_judge = bool(asks_judge) and not judged
    if problems:
        raise UsageError(*problems)


def _for_failures_only(case: Case) -> Case:
    """The case without the slow checks, as far as they would only warn."""
    kept = {
        name
        for name in SLOW_CHECKS
        for each in case.expects
        if each.level_of(name, "hallucination") == "fail"
    }
    off = {name: "off" for name in SLOW_CHECKS if name not in kept}
    return case.model_copy(
        update={"expect": case.expect.model_copy(update={"levels": case.expect.levels | off})}
    )


def _read_logs(
    names: Sequence[str], settings: Settings, failures: _Failures, problems: list[str]
) -> Iterator[Sample]:
    """The traces that need scoring. Those of a run have results, and go straight to `failures`."""
    for name in dict.fromkeys(names):
        with collect_problems(problems):
            if stored := open_if_run(name, settings.runs_folder):
                _add_run(stored, failures)
            else:
                yield from samples_of_logs(Path(name))


def _own_cases(settings: Settings, named: Sequence[Path], scoring: Scoring) -> list[Case]:
    """Without those of the library, so that what has been added does not change the groups."""
    paths = named or [path for path in settings.case_paths if path.exists()]
    if not named and not any(file.stat().st_size for file in case_files(paths)):
        return []
    return [case for case in load_suite(paths, settings.defaults, scoring.problems).cases if not case.failure]


def _add_run(stored: StoredRun, failures: _Failures) -> None:
    if stored.is_baseline:
        raise UsageError(f"{display_path(stored.folder)}: a baseline does not keep its cases; name a run")
    for sample in samples_of_run(stored):
        case = stored.cases[sample.case or ""]
        if sample.result and not case.failure:
            has_input = case.input is not None or case.turns
            failures.add(sample, sample.result, case if has_input else None, stored)


def _example(candidate: _Candidate, settings: Settings) -> dict[str, Any]:
    trace, diagnosis = candidate.trace(), candidate.result.diagnosis
    assert diagnosis
    asked = next((m.text for m in trace.messages if m.role == "user" and not m.given), "")
    masks = settings.redactor().scan_log(to_record(trace), diagnosis.reason)
    where = f"{candidate.where}, case {candidate.result.case}" if candidate.run else candidate.where
    said, reason = shorten(masks.apply(asked), 100), masks.apply(diagnosis.reason)
    return {"where": where, "input": said, "step": diagnosis.step, "reason": reason}


def _cause_in(observed: Any) -> Cause | None:
    stated = observed.get("cause") if isinstance(observed, dict) else None
    return Cause(*(stated.get(name, "") for name in Cause._fields)) if isinstance(stated, dict) else None


def _add_varied(
    settings: Settings,
    group: Group,
    members: Sequence[tuple[Cause, _Candidate]],
    wanted: int,
    options: dict[str, Any],
) -> None:
    """The order is the same each time, so the same logs lead to the cases that are there already."""
    for index in islice(varied_first([candidate.profile for _, candidate in members]), wanted + _SPARE_TRIES):
        if len(group.known) + len(group.added) >= wanted:
            return
        cause, candidate = members[index]
        try:
            added = add_failure(settings, _source(candidate, settings), cause=cause, **options)
        except NotAdded as refusal:
            group.refusals.append(f"{candidate.where}: {refusal.problems[0]}")
            continue
        if not added.duplicate:
            group.added.append(added.record)
        elif added.record["id"] not in {*group.known, *(record["id"] for record in group.added)}:
            group.known.append(added.record["id"])


def _source(candidate: _Candidate, settings: Settings) -> FailureSource:
    trace = candidate.trace()
    if candidate.run:
        return trial_source(settings, candidate.run, candidate.result.case, trace)
    source = case_source(candidate.case, trace) if candidate.case else FailureSource(draft_task(trace), trace)
    return replace(source, from_logs=True)
