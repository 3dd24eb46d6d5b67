"""Traces that exist already, from files or an earlier run."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path

from evalkit.core.result import Purpose, Result
from evalkit.core.trace import Trace
from evalkit.errors import UsageError, collect_problems
from evalkit.files.disk import display_path
from evalkit.store import StoredRun, find_run, open_run, restore_folder
from evalkit.store.layout import is_baseline, is_run
from evalkit.traces import stream_traces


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
        with collect_problems(problems):
            if stored := open_if_run(name, runs_folder):
                sources.runs.append(stored)
            sources.samples += samples_of_run(stored) if stored else samples_of_logs(Path(name))
    if problems or not sources.samples:
        raise UsageError(*problems or [f"{', '.join(names)}: holds no trace"])
    return sources


def open_if_run(name: str, runs_folder: Path) -> StoredRun | None:
    """The run or baseline that this names. None for a file or folder of logs."""
    path = Path(name)
    restore_folder(path)
    is_id = not path.exists() and name[:8].isdigit() and not path.suffix
    return open_run(find_run(runs_folder, name)) if is_id or is_run(path) or is_baseline(path) else None


def number_trials(samples: Sequence[Sample]) -> dict[int, Sample]:
    """One case's samples by trial number: their own where it is free, and otherwise the next free one."""
    trials: dict[int, Sample] = {}
    unnumbered = [s for s in samples if s.trial is None or trials.setdefault(s.trial, s) is not s]
    free = (number for number in count() if number not in trials)
    for sample in unnumbered:
        trials[next(free)] = sample
    return trials


def samples_of_logs(path: Path) -> Iterator[Sample]:
    def sample(where: str, trace: Trace) -> Sample:
        return Sample(where, lambda: trace, trace.case, trace.trial)

    return (sample(where, trace) for where, trace in stream_traces(path))


def samples_of_run(stored: StoredRun) -> Iterator[Sample]:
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
