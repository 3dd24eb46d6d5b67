"""The data behind the page's case table and case view, in a bounded size.

Every case has a row. The room that is left goes to trials in full, the failures first.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from markupsafe import Markup

from evalkit.core.case import Case
from evalkit.core.result import MEASURES, Result
from evalkit.core.run import Divergence
from evalkit.files.disk import display_path
from evalkit.report.figures import result_findings
from evalkit.report.formatting import kind_name
from evalkit.report.html.trial_data import (
    MOST_SHARE,
    ROOM,
    Trial,
    equal_share,
    script_json,
    size_of,
    trial_in_full,
)
from evalkit.report.review import ReviewQuestion, review_questions
from evalkit.report.transcript import excerpt
from evalkit.report.view import CaseView, RunView, case_option
from evalkit.text.differences import Excerpt, mark_changes
from evalkit.text.jsontext import to_json
from evalkit.text.words import clip, shorten

# In bytes.
_LEAST_ROOM = 5_000_000
# In characters, for the inputs of all the cases, which the page searches.
_INPUT_ROOM = 1_000_000

# Nobody reads thousands of passing trials, and reading them from disk would slow every large run.
_LARGE_RUN = 500
_PASSING_TRIALS = 1_000
_PASSING_TRIALS_OF_A_LARGE_RUN = 25
_MOST_WARNED_CASES = 300
_MOST_TRIALS = 3_000
_MOST_TRIALS_OF_A_CASE = 50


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
    findings: list[str]
    input: str
    reason: str
    warned: int
    steps: float | None
    tokens: float | None
    # `--case ID`, where the id needs quoting.
    option: str | None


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
    # What a reviewer is asked of each trial.
    questions: list[ReviewQuestion]
    baseline: Trial | None = None


class _Wanted(NamedTuple):
    case: CaseView
    result: Result
    of_baseline: bool = False


def case_data(view: RunView) -> Markup:
    """JSON for the page's scripts."""
    inputs, longest = view.stored.inputs(), max(_INPUT_ROOM // max(len(view.cases), 1), 20)
    rows = script_json([_row(case, clip(inputs.get(case.id, ""), longest)) for case in view.ranked])
    details = _Details(view, max(ROOM - len(rows.encode(errors="replace")), _LEAST_ROOM))
    for wanted in _wanted_by_priority(view):
        details.add(wanted)
    judge = view.run.snapshot.judge
    rest = {
        "columns": Row._fields,
        "details": list(details.by_case.values()),
        "rerun": view.rerun_start,
        "show": view.show_start,
        "folder": display_path(view.stored.folder),
        "run": view.stored.folder.resolve().name,
        "samples": view.figures.tally.trials,
        "rubrics": [(name, clip(text, 10_000)) for name, text in judge.rubrics.items()] if judge else [],
    }
    return Markup(f'{{"rows":{rows},{script_json(rest)[1:]}')


def _row(case: CaseView, input: str) -> Row:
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
        list({name: None for result in case.record.results for name in result_findings(result)}),
        input,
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
    passing = [case for case in ran if case.outcome == "pass" and case.id not in urgent]
    warned = [case for case in passing if case.warned][:_MOST_WARNED_CASES]
    passing = warned + [case for case in passing if not case.warned][:most]
    yield [wanted for case in passing for wanted in _first_trials(view, case)]
    others = (wanted for case in passing for wanted in _other_trials(case))
    yield list(islice(others, max(most - len(passing), 0)))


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
        self._room = room
        self._places = _MOST_TRIALS
        self.by_case: dict[str, Detail] = {}

    def add(self, trials: list[_Wanted]) -> None:
        """Give the trials equal shares of the room, for as long as it lasts."""
        trials = trials[: self._places]
        self._places -= len(trials)
        share = equal_share(self._room, len(trials))
        for case, result, of_baseline in trials:
            if self._room < MOST_SHARE:
                return
            detail = self.by_case.get(case.id) or self._start(case)
            stored = (of_baseline and self._view.baseline) or self._view.stored
            trial = trial_in_full(stored, result, share, (detail.divergence or {}).get("step"))
            if (size := size_of(trial)) > self._room:
                continue
            self._room -= size
            if of_baseline:
                detail.baseline = trial
            else:
                detail.trials = [trial if t.number == trial.number else t for t in detail.trials]

    def _start(self, case: CaseView) -> Detail:
        first = case.worst_trial
        assert first is not None
        listed = [
            r for place, r in enumerate(case.record.results) if place < _MOST_TRIALS_OF_A_CASE or r is first
        ]
        divergence = self._view.decision.explanation.divergences.get(case.id)
        written = self._view.stored.cases.get(case.id)
        detail = Detail(
            case.id,
            shorten(case.decision.sentence, 600),
            excerpt(_expectations(written), 1500) if written else [],
            first.trial,
            [Trial.of(result) for result in listed],
            _divergence(divergence) if divergence else None,
            review_questions(written) if written else [],
        )
        self._room -= size_of(detail)
        self.by_case[case.id] = detail
        return detail


def _expectations(case: Case) -> str:
    expects = [expect.model_dump(mode="json", exclude_defaults=True) for expect in case.expects]
    return "\n".join(f"{key}: {to_json(value)}" for expect in expects for key, value in expect.items())


def _divergence(divergence: Divergence) -> dict[str, Any]:
    before, now = mark_changes(divergence.before, divergence.now, whole=True)
    return {"trial": divergence.trial, "step": divergence.step, "before": before, "now": now}
