"""A baseline: a run made fit for git. The same behaviour gives the same bytes."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path

from evalkit.core.errors import UsageError
from evalkit.core.files import shown
from evalkit.core.jsontext import to_json
from evalkit.core.result import CaseResults
from evalkit.core.run import Run, TraceLookup
from evalkit.core.secrets import Redactor
from evalkit.core.trace import Trace
from evalkit.core.words import plural, some_of
from evalkit.store import layout
from evalkit.store.records import Appender, Record, damage_at, masked, whole_lines
from evalkit.store.stored import StoredRun
from evalkit.store.summary import case_from, steadied, summary_of
from evalkit.store.traces import SharedValues, messages_in, packed, read_packed

_OWN_FILES = (layout.BASELINE_MANIFEST, layout.SUMMARY, layout.TRACES, layout.SHARED)


class _BaselineTraces:
    """Finds offsets by reading the file, since a checkout may have changed its line ends."""

    def __init__(self, folder: Path, run: Run) -> None:
        self._folder = folder
        self._run = run

    @cached_property
    def _shared(self) -> SharedValues:
        return SharedValues(self._folder, appended=False)

    @cached_property
    def _offsets(self) -> dict[tuple[str, int], int]:
        path = self._folder / layout.TRACES
        offsets: dict[tuple[str, int], int] = {}
        for number, offset, line in whole_lines(path) if path.exists() else ():
            with damage_at(path, number):
                record = json.loads(line)
                offsets |= {(record["case"], trial): offset for trial in record["trials"]}
        return offsets

    def __call__(self, case_id: str, trial: int) -> Trace | None:
        offset = self._offsets.get((case_id, trial))
        results = self._run.cases[case_id].results if case_id in self._run.cases else []
        result = next((result for result in results if result.trial == trial), None)
        if offset is None or result is None:
            return None
        measured = {"seconds": result.seconds, "replayed": result.replayed, "recording": result.recording}
        return read_packed(self._folder, offset, self._shared, case=case_id, trial=trial, **measured)


def open_baseline(folder: Path) -> StoredRun:
    run = Run(layout.read_manifest(folder / layout.BASELINE_MANIFEST).snapshot, {})
    path = folder / layout.SUMMARY
    for number, _, line in whole_lines(path):
        with damage_at(path, number):
            case = case_from(json.loads(line))
            if case.id in run.cases or not case.results:
                raise ValueError(f"case {case.id!r} must stand once, with its trials")
            run.cases[case.id] = case
    if not run.cases:
        raise UsageError(f"{shown(path)}: holds no case; write the baseline again")
    return StoredRun(folder, run, _BaselineTraces(folder, run), is_baseline=True)


def write_baseline(folder: Path, run: Run, traces: TraceLookup | None, redactor: Redactor) -> None:
    """Builds the baseline beside `folder` and swaps it in. `traces` may read from the one being replaced."""
    if problems := [*_unfit(run), *_in_the_way(folder)]:
        raise UsageError(*problems)
    target = folder.resolve()
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
    try:
        earlier = _earlier_cases(target)
        cases = [steadied(run.cases[case_id], earlier.get(case_id)) for case_id in sorted(run.cases)]
        draft.mkdir(parents=True)
        if target.exists():
            others = shutil.ignore_patterns(*_OWN_FILES)
            shutil.copytree(target, draft, ignore=others, symlinks=True, dirs_exist_ok=True)
        _write_records(draft / layout.SUMMARY, (summary_of(case, redactor) for case in cases))
        if traces is not None:
            _write_records(draft / layout.TRACES, _trace_records(draft, cases, traces, redactor))
        snapshot = run.snapshot.model_copy(update={"started": None, "commit": None})
        manifest = layout.Manifest(format="evalkit-baseline", version=layout.VERSION, snapshot=snapshot)
        layout.write_manifest(draft / layout.BASELINE_MANIFEST, manifest, redactor)
        _swap(draft, target)
    except OSError as error:
        raise UsageError(f"{shown(folder)}: the baseline cannot be written: {error.strerror}") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _unfit(run: Run) -> Iterator[str]:
    if not run.cases:
        yield "a baseline needs at least one case"
    errors = [case.id for case in run.cases.values() if case.tally.errors]
    unrun = [case.id for case in run.cases.values() if not case.results]
    for ids, fault in ((errors, "had trials that ended in errors"), (unrun, "did not run")):
        if ids:
            yield f"no baseline was written: {plural(len(ids), 'case')} {fault} ({some_of(ids)})"
    for doubt in run.snapshot.doubts:
        yield f"no baseline was written: {doubt}"


def _in_the_way(folder: Path) -> Iterator[str]:
    if not folder.exists() or layout.is_baseline(folder):
        return
    if not folder.is_dir() or any(entry.name != ".gitkeep" for entry in folder.iterdir()):
        yield f"{shown(folder)}: exists and is not a baseline, so it is left alone; name another folder"


def _earlier_cases(folder: Path) -> dict[str, CaseResults]:
    # Writing a baseline again is the cure for a damaged one.
    with suppress(UsageError):
        return open_baseline(folder).run.cases
    return {}


def _write_records(path: Path, records: Iterable[Record]) -> None:
    import jsonlines

    with path.open("wb") as file, jsonlines.Writer(file, dumps=to_json) as writer:
        writer.write_all(records)
        file.flush()
        os.fsync(file.fileno())


def _trace_records(
    folder: Path, cases: list[CaseResults], traces: TraceLookup, redactor: Redactor
) -> Iterator[Record]:
    """One record for each distinct trace of a case, listing the trials that gave it."""
    with closing(Appender(folder / layout.SHARED)) as shared_file:
        shared = SharedValues(folder, appended=True)
        for case in cases:
            distinct: dict[str, Record] = {}
            for result in case.results:
                if (trace := traces(case.id, result.trial)) is not None:
                    record = masked(_timeless(packed(trace, shared, shared_file.append, redactor)), redactor)
                    kept = distinct.setdefault(to_json(record), {"case": case.id, "trials": [], **record})
                    kept["trials"].append(result.trial)
            yield from distinct.values()


def _timeless(record: Record) -> Record:
    """Without what differs between two trials that did the same: times, and the ids that providers draw."""
    for key in ("replayed", "recording"):
        record.pop(key, None)
    messages = list(messages_in(record["messages"]))
    for part in (record, *messages, *record.get("operations", ())):
        part.pop("seconds", None)
    ids: dict[str, str] = {}
    for message in messages:
        for holder, key in (
            *((call, "id") for call in message.get("tool_calls", ())),
            (message, "tool_call_id"),
        ):
            if key in holder:
                holder[key] = ids.setdefault(holder[key], f"call_{len(ids) + 1}")
    return record


def _swap(draft: Path, target: Path) -> None:
    replaced = draft.with_suffix(".old")
    try:
        if target.exists():
            target.rename(replaced)
        draft.rename(target)
    except BaseException:
        if not target.exists() and replaced.exists():
            replaced.rename(target)
        raise
    shutil.rmtree(replaced, ignore_errors=True)
