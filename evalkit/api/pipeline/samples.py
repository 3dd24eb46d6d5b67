"""Traces that exist already, from files or an earlier run, each given to its case."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path

from evalkit.core.case import Case
from evalkit.core.result import Purpose, Result
from evalkit.core.trace import Trace
from evalkit.errors import UsageError, collect_problems
from evalkit.files.disk import display_path
from evalkit.files.validation import did_you_mean
from evalkit.store import StoredRun, find_run, open_run, restore_folder
from evalkit.store.layout import is_baseline, is_run
from evalkit.text.words import shorten
from evalkit.traces import input_messages, read_traces


@dataclass(frozen=True, slots=True)
class Sample:
    """One trial's trace, which a stored run leaves on disk until it is scored."""

    where: str
    # None where a stored run did not keep the trace.
    load: Callable[[], Trace | None]
    case: str | None
    trial: int | None
    purpose: Purpose = "planned"
    # What the agent met, where that is known.
    task_digest: str | None = None
    # How a stored run scored it, and by which scoring.
    result: Result | None = None
    scoring_digest: str | None = None


@dataclass
class Sources:
    samples: list[Sample] = field(default_factory=list)
    runs: list[StoredRun] = field(default_factory=list)


def read_sources(names: Sequence[str], runs_folder: Path) -> Sources:
    sources, problems = Sources(), list[str]()
    for name in dict.fromkeys(names):
        path = Path(name)
        restore_folder(path)
        with collect_problems(problems):
            is_id = not path.exists() and name[:8].isdigit() and not path.suffix
            if is_id or is_run(path) or is_baseline(path):
                sources.runs.append(open_run(find_run(runs_folder, name)))
                sources.samples += _samples_of_run(sources.runs[-1])
            else:
                sources.samples += _samples_of_file(path)
    if problems or not sources.samples:
        raise UsageError(*problems or [f"{', '.join(names)}: holds no trace"])
    return sources


class Pairing:
    """Finds a sample's case: by name, or by its first user message."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self._ids = {case.id for case in cases}
        self._by_opening: defaultdict[str, list[str]] = defaultdict(list)
        for case in cases:
            asked = input_messages(case.inputs[0])
            self._by_opening[_opening([m.text for m in asked if m.role == "user"])].append(case.id)

    def candidates(self, sample: Sample) -> list[str]:
        if sample.case is not None:
            return [sample.case] if sample.case in self._ids else []
        opening = _opening_of(sample)
        if opening in self._by_opening:
            return self._by_opening[opening]
        # Frameworks wrap the user's words in a template. Whole words only, or "Hi" would claim "History".
        wrapped = (text for text in self._by_opening if text and f" {text} " in f" {opening} ")
        return [case_id for text in wrapped for case_id in self._by_opening[text]]

    def case_of(self, sample: Sample) -> str:
        found = self.candidates(sample) or (
            list(self._ids) if sample.case is None and len(self._ids) == 1 else []
        )
        if len(found) == 1:
            return found[0]
        if sample.case is not None:
            cause = f"the suite has no case {sample.case!r}{did_you_mean(sample.case, self._ids)}"
        else:
            how_many = f"{len(found)} cases begin" if found else "no case begins"
            cause = f"it names no `case`, and {how_many} with {shorten(_opening_of(sample), 60)!r}"
        raise UsageError(f"{sample.where}: {cause}")


def number_trials(samples: Sequence[Sample]) -> dict[int, Sample]:
    """One case's samples by trial number: their own where it is free, and otherwise the next free one."""
    trials: dict[int, Sample] = {}
    unnumbered = [s for s in samples if s.trial is None or trials.setdefault(s.trial, s) is not s]
    free = (number for number in count() if number not in trials)
    for sample in unnumbered:
        trials[next(free)] = sample
    return trials


def _samples_of_file(path: Path) -> Iterator[Sample]:
    def sample(number: int, trace: Trace) -> Sample:
        return Sample(f"{display_path(path)}, trace {number}", lambda: trace, trace.case, trace.trial)

    return (sample(number, trace) for number, trace in enumerate(read_traces(path), 1))


def _samples_of_run(stored: StoredRun) -> Iterator[Sample]:
    where = display_path(stored.folder)
    for case in stored.run.cases.values():
        for result in case.results:
            load = partial(stored.trace, case.id, result.trial)
            yield Sample(
                where,
                load,
                case.id,
                result.trial,
                result.purpose,
                case.task_digest,
                result,
                case.scoring_digest,
            )


def _opening_of(sample: Sample) -> str:
    trace = sample.load()
    return _opening([message.text for message in trace.messages if message.role == "user"] if trace else [])


def _opening(user_texts: list[str]) -> str:
    return " ".join(user_texts[0].split()) if user_texts else ""
