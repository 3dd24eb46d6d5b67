"""The data behind the page's case table and case view, in a bounded size.

Every case has a row. The room that is left goes to trials in full, the failures first.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from markupsafe import Markup

from evalkit.core.result import MEASURES, CallPair, Check, Result
from evalkit.core.trace import Trace
from evalkit.files.disk import display_path
from evalkit.report.formatting import kind_name
from evalkit.report.transcript import Entry, call_excerpt, excerpt, transcript, trial_detail
from evalkit.report.view import CaseView, RunView, case_option
from evalkit.secrets import Redactor
from evalkit.store.records import to_record
from evalkit.text.differences import Excerpt
from evalkit.text.jsontext import to_json
from evalkit.text.words import shorten

# In bytes.
_ROOM = 17_000_000
_LEAST_ROOM = 5_000_000
_TRIAL_ROOM = (3_000, 150_000)

# Nobody reads thousands of passing trials, and reading them from disk would slow every large run.
_LARGE_RUN = 500
_PASSING_TRIALS = 1_000
_PASSING_TRIALS_OF_A_LARGE_RUN = 25
_MOST_TRIALS = 3_000
_MOST_TRIALS_OF_A_CASE = 50
_MOST_CHECKS = 40
_MOST_PAIRS = 30
_CHECKS_BY_WEIGHT = ("fail", "error", "warn", "pass")


class Row(NamedTuple):
    id: str
    outcome: str
    passed: int
    trials: int
    change: str | None
    # The baseline's passed and trials.
    before: tuple[int, int] | None
    tags: tuple[str, ...]
    kinds: list[str]
    reason: str
    warned: int
    steps: float | None
    tokens: float | None
    # `--case ID`, where the id needs quoting.
    option: str | None


@dataclass(slots=True)
class Trial:
    number: int
    outcome: str
    detail: str
    # The rest is there only if the trial got room.
    full: bool | None = None
    diagnosis: dict[str, Any] | None = None
    checks: list[dict[str, Any]] = field(default_factory=list)
    checks_cut: int | None = None
    entries: list[Entry] = field(default_factory=list)


@dataclass(slots=True)
class Detail:
    id: str
    # What the gate said of it.
    sentence: str
    # What the case expects, as it was written.
    expect: Excerpt
    first: int
    trials: list[Trial]
    divergence: dict[str, Any] | None
    baseline: Trial | None = None


class _Wanted(NamedTuple):
    case: CaseView
    result: Result
    of_baseline: bool = False


def case_data(view: RunView) -> Markup:
    """JSON for the page's scripts."""
    rows = _to_json([_row(case) for case in view.ranked])
    details = _Details(view, max(_ROOM - len(rows.encode(errors="replace")), _LEAST_ROOM))
    for wanted in _wanted_by_priority(view):
        details.add(wanted)
    rest = {
        "columns": Row._fields,
        "details": list(details.by_case.values()),
        "rerun": view.rerun_start,
        "show": view.show_start,
        "folder": display_path(view.stored.folder),
    }
    return Markup(f'{{"rows":{rows},{_to_json(rest)[1:]}')


def _row(case: CaseView) -> Row:
    before, option, reason = case.decision.before, case_option(case.id), case.reason
    samples = case.record.samples
    return Row(
        case.id,
        case.outcome,
        case.tally.passed,
        case.tally.trials,
        case.change,
        (before.passed, before.trials) if before else None,
        case.record.tags,
        [kind_name(kind) for kind in case.kinds],
        reason and shorten(reason, 160),
        int(case.warned),
        _mean(samples, "steps"),
        _mean(samples, "tokens"),
        None if option == f"--case {case.id}" else option,
    )


def _mean(samples: list[Result], measure: str) -> float | None:
    if len(samples) == 1:
        return MEASURES[measure](samples[0])
    values = [value for value in map(MEASURES[measure], samples) if value is not None]
    if len(values) > 1:
        return round(sum(values) / len(values), 1)
    return values[0] if values else None


def _wanted_by_priority(view: RunView) -> Iterator[list[_Wanted]]:
    urgent = {case.id for case in view.to_look_at}
    ran = [case for case in view.ranked if case.record.results]
    known = [case for case in ran if case.outcome != "pass" and case.id not in urgent]
    troubled = ([case for case in ran if case.id in urgent], known)
    for cases in troubled:
        yield [wanted for case in cases for wanted in _first_trials(view, case)]
    for cases in troubled:
        yield [wanted for case in cases for wanted in _other_trials(case)]
    most = _PASSING_TRIALS_OF_A_LARGE_RUN if len(ran) > _LARGE_RUN else _PASSING_TRIALS
    passing = [case for case in ran if case.outcome == "pass" and case.id not in urgent][:most]
    yield [wanted for case in passing for wanted in _first_trials(view, case)]
    others = (wanted for case in passing for wanted in _other_trials(case))
    yield list(islice(others, most - len(passing)))


def _first_trials(view: RunView, case: CaseView) -> Iterator[_Wanted]:
    if result := case.worst_trial:
        yield _Wanted(case, result)
    if result := view.baseline_trial(case.id):
        yield _Wanted(case, result, of_baseline=True)


def _other_trials(case: CaseView) -> Iterator[_Wanted]:
    first = case.worst_trial
    return (_Wanted(case, r) for r in case.record.results[:_MOST_TRIALS_OF_A_CASE] if r is not first)


class _Details:
    """Collects trials in full until the room is used up."""

    def __init__(self, view: RunView, room: int) -> None:
        self._view = view
        self._redactor = Redactor()
        self._room = room
        self._places = _MOST_TRIALS
        self.by_case: dict[str, Detail] = {}

    def add(self, trials: list[_Wanted]) -> None:
        """Give the trials equal shares of the room, for as long as it lasts."""
        trials = trials[: self._places]
        self._places -= len(trials)
        least, most = _TRIAL_ROOM
        share = min(max(self._room * 4 // 5 // max(len(trials), 1), least), most)
        for wanted in trials:
            if self._room < most:
                return
            detail = self.by_case.get(wanted.case.id) or self._start(wanted.case)
            trial = self._in_full(wanted, share)
            if trial and wanted.of_baseline:
                detail.baseline = trial
            elif trial:
                detail.trials = [trial if t.number == trial.number else t for t in detail.trials]

    def _start(self, case: CaseView) -> Detail:
        first = case.worst_trial
        assert first is not None
        listed = [
            r for place, r in enumerate(case.record.results) if place < _MOST_TRIALS_OF_A_CASE or r is first
        ]
        divergence = self._view.decision.explanation.divergences.get(case.id)
        detail = Detail(
            case.id,
            shorten(case.decision.sentence, 600),
            excerpt(self._expectations(case), 1500),
            first.trial,
            [Trial(result.trial, result.outcome, trial_detail(result)) for result in listed],
            divergence.model_dump() if divergence else None,
        )
        self._room -= _size(detail)
        self.by_case[case.id] = detail
        return detail

    def _expectations(self, case: CaseView) -> str:
        # The first look-up reads through all of a run's cases.
        worth_reading = case.outcome != "pass" or len(self._view.cases) <= _LARGE_RUN
        if not (written := worth_reading and self._view.stored.cases.get(case.id)):
            return ""
        expects = [expect.model_dump(mode="json", exclude_defaults=True) for expect in written.expects]
        return "\n".join(f"{key}: {to_json(value)}" for expect in expects for key, value in expect.items())

    def _in_full(self, wanted: _Wanted, share: int) -> Trial | None:
        result = wanted.result
        stored = self._view.baseline if wanted.of_baseline else self._view.stored
        trace = stored.trace(result.case, result.trial) if stored else None
        if trace and wanted.of_baseline:
            # An earlier release wrote it, perhaps, and masked less.
            trace = Trace.model_validate(self._redactor.mask(to_record(trace, exclude={"kept", "origins"})))
        trial = Trial(result.trial, result.outcome, trial_detail(result), full=True)
        if diagnosis := result.diagnosis:
            trial.diagnosis = {"kind": kind_name(diagnosis.kind), "step": diagnosis.step}
        checks = sorted(result.checks, key=lambda check: _CHECKS_BY_WEIGHT.index(check.status))
        trial.checks_cut = max(len(checks) - _MOST_CHECKS, 0) or None
        characters = share
        # A character takes up to six bytes, so a second try may have to cut more.
        for _ in range(2):
            trial.checks = [_check(check, max(characters // 20, 300)) for check in checks[:_MOST_CHECKS]]
            trial.entries = transcript(trace, checks, characters) if trace else []
            if (size := _size(trial)) <= share:
                break
            characters = characters * share // size * 4 // 5
        if size > self._room:
            return None
        self._room -= size
        return trial


def _check(check: Check, limit: int) -> dict[str, Any]:
    pairs = sorted(check.pairs, key=lambda pair: len(check.pairs) > _MOST_PAIRS and pair.outcome == "matched")
    data = {
        "name": shorten(check.name),
        "dimension": shorten(check.dimension),
        "status": check.status,
        "reason": excerpt(check.reason, limit),
        "step": check.step,
        "turn": check.turn,
        "judged": check.judged,
        "scores": ", ".join(f"{kind_name(name)} {score:.2f}" for name, score in (check.scores or {}).items()),
        "pairs": [_pair(pair, limit) for pair in pairs[:_MOST_PAIRS]],
        "pairs_cut": max(len(pairs) - _MOST_PAIRS, 0),
        "raw_reply": excerpt(check.raw_reply or "", limit),
    }
    return {name: value for name, value in data.items() if value}


def _pair(pair: CallPair, limit: int) -> dict[str, Any]:
    data = {
        "outcome": kind_name(pair.outcome),
        "expected": call_excerpt(pair.expected or "", pair.path, limit),
        "actual": call_excerpt(pair.actual or "", pair.path, limit),
        "step": pair.step,
        "path": shorten(pair.path or "", limit),
        "wanted": shorten(pair.wanted or "", limit),
        "got": shorten(pair.got or "", limit),
    }
    return {name: value for name, value in data.items() if value}


def _size(value: Any) -> int:
    return len(_to_json(value).encode(errors="replace"))


def _to_json(value: Any) -> str:
    """JSON for a script element, which no text in it can close. Slotted dataclasses lose empty fields."""
    text = json.dumps(
        value, ensure_ascii=False, separators=(",", ":"), allow_nan=False, default=_filled_fields
    )
    return text.replace("<", "\\u003c")


def _filled_fields(record: Any) -> dict[str, Any]:
    return {name: value for name in record.__slots__ if (value := getattr(record, name)) or value == 0}
