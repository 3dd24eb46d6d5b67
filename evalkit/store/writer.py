"""Writes a run as it goes, so that whatever stops it, every finished trial is kept."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from evalkit.core.case import Case
from evalkit.core.masked import MaskedCase, MaskedTrace, read_origins
from evalkit.core.result import Result
from evalkit.core.run import Decision, Run, Snapshot
from evalkit.core.trace import Trace
from evalkit.errors import UsageError
from evalkit.files.disk import display_path, write_atomically
from evalkit.secrets import Redactor
from evalkit.store import layout
from evalkit.store.records import (
    Appender,
    drop_null_scores,
    encode,
    from_record,
    mask_line,
    mask_record,
    read_record,
    reading,
    to_record,
)
from evalkit.store.runs import RunTraces, insert_result, lock_run, read_run
from evalkit.store.stored import StoredCases, StoredRun
from evalkit.store.traces import TraceCounts, pack_trace

# Beyond this many trials, the checks of a clean pass are on disk only. They are half of a result's memory.
_TRIALS_HELD_IN_FULL = 20_000
# Files are joined by these, so they are never masked.
_IDS = ("case", "recording")


class RunWriter:
    """Appends trials to a run, and holds its lock.

    `stored` mirrors the disk, with secrets masked, so reports made from it show none.
    A write that fails raises OSError and leaves the run readable and resumable.
    """

    def __init__(self, stored: StoredRun, traces: RunTraces, redactor: Redactor, held: ExitStack) -> None:
        self.stored = stored
        self._traces = traces
        self._redactor = redactor
        self._counts = TraceCounts()
        # What `mask_in_case` has found: each case, with its secrets by number.
        self._secrets_in: dict[str, tuple[Case, dict[int, str]]] = {}
        self._shared_file, self._trace_file, self._result_file = (
            held.enter_context(closing(Appender(stored.folder / name)))
            for name in (layout.SHARED, layout.TRACES, layout.RESULTS)
        )
        self._held = held.pop_all()

    @classmethod
    def create(
        cls,
        runs_folder: Path,
        run: Run,
        cases: Sequence[Case],
        redactor: Redactor,
        setup: layout.RunSetup | None = None,
    ) -> Self:
        """Start a run in a new folder. `run` has no results yet, and is kept up to date in place."""
        try:
            with ExitStack() as held:
                folder = _new_folder(runs_folder)
                held.callback(lock_run(folder).release)
                plan = (encode(to_record(case, exclude={"results"})) for case in run.cases.values())
                _write_lines(folder / layout.PLAN, plan)
                _write_lines(folder / layout.CASES, (_case_line(case, redactor) for case in cases))
                traces = RunTraces(folder)
                stored = StoredRun(
                    folder, run, traces, StoredCases(folder / layout.CASES), setup=setup or layout.RunSetup()
                )
                writer = cls(stored, traces, redactor, held)
                held.push(writer)
                # Last, since the manifest is what makes the folder a run.
                writer.update(run.snapshot)
                held.pop_all()
                return writer
        except OSError as error:
            raise UsageError(
                f"{display_path(runs_folder)}: a run cannot be written here: {error.strerror}"
            ) from None

    @classmethod
    def resume(cls, folder: Path, redactor: Redactor) -> Self:
        """Open a run to add to it. A finished run counts as unfinished again from its first new result."""
        if not layout.is_run(folder):
            raise UsageError(f"{display_path(folder)}: is not a run, so it cannot be resumed")
        with ExitStack() as held:
            held.callback(lock_run(folder).release)
            traces = RunTraces(folder)
            writer = cls(read_run(folder, traces), traces, redactor, held)
            held.push(writer)
            for result in writer.stored.run.results:
                offset = traces.offsets.get((result.case, result.trial))
                if offset is not None and result.purpose != "rerun":
                    with reading(folder / layout.TRACES):
                        writer._counts.count(read_record(folder / layout.TRACES, offset))
            with reading(folder / layout.SHARED):
                writer.observed()
            held.pop_all()
            return writer

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._held, suppress(OSError):
            self._rewrite_cases()

    def add(self, result: Result, trace: Trace | None) -> None:
        """Append a trial. The trace goes first, so that a result on disk always has its trace."""
        results = self.stored.run.cases[result.case].results
        if self.stored.decision is not None:
            (self.stored.folder / layout.DECISION).unlink()
            self.stored.decision = None
        offset = None if trace is None else self._add_trace(result, trace)
        record = to_record(result)
        line, held_secret = mask_line(record | {"trace_at": offset}, self._redactor, _IDS)
        self._result_file.append(line)
        if held_secret:
            result = from_record(Result, drop_null_scores(mask_record(record, self._redactor, _IDS)))
        if len(self._traces.offsets) >= _TRIALS_HELD_IN_FULL and set(result.dimensions.values()) == {"pass"}:
            result = replace(result, checks=())
        insert_result(result, results)
        if offset is None:
            self._traces.offsets.pop((result.case, result.trial), None)
        else:
            self._traces.offsets[result.case, result.trial] = offset

    def mask_in_case(self, case: Case, trace: Trace) -> None:
        """Mask, in the stored case, the values that only its trial showed to be secrets."""
        if isinstance(trace, MaskedTrace) and (found := read_origins(trace.origins, case)):
            _, known = self._secrets_in.setdefault(case.id, (case, {}))
            for number, secret in found.items():
                if secret not in known.values():
                    known[max(known) + 1 if number in known else number] = secret

    def observed(self) -> dict[str, Any]:
        """`models_seen`, `prompts` and `tools` for the snapshot, read off the traces."""
        return self._counts.snapshot_fields(self._traces.shared)

    def update(self, snapshot: Snapshot) -> None:
        """Store this snapshot, and the setup as it is now."""
        self._rewrite_cases()
        self._write_manifest(snapshot)

    def finish(self, decision: Decision, baseline_folder: Path | None, headline: dict[str, Any]) -> None:
        """Store the verdict, which marks the run as finished."""
        folder = self.stored.folder
        relative = baseline_folder and Path(os.path.relpath(baseline_folder.resolve(), folder.resolve()))
        self._write_manifest(
            self.stored.run.snapshot, baseline=relative and relative.as_posix(), headline=headline
        )
        line, held_secret = mask_line(to_record(decision), self._redactor)
        if held_secret:
            decision = _mask_decision(decision, self._redactor)
            line = encode(to_record(decision))
        write_atomically(folder / layout.DECISION, line + "\n")
        self.stored.decision, self.stored.baseline_folder = decision, baseline_folder

    def _add_trace(self, result: Result, trace: Trace) -> int:
        record = {"case": result.case, "trial": result.trial}
        cite = partial(self._traces.shared.number_of, append=self._shared_file.append)
        record |= pack_trace(trace, cite, self._redactor)
        offset = self._trace_file.append(mask_line(record, self._redactor, _IDS)[0])
        # Reruns are chosen by failure, so they would make one case's prompt look like the usual one.
        if result.purpose != "rerun":
            self._counts.count(record)
        return offset

    def _rewrite_cases(self) -> None:
        if self._secrets_in and isinstance(cases := self.stored.cases, StoredCases):
            noted = self._secrets_in.values()
            cases.replace({case.id: _case_line(case, self._redactor, secrets) for case, secrets in noted})

    def _write_manifest(self, snapshot: Snapshot, **fields: Any) -> None:
        manifest = layout.Manifest(
            format="evalkit-run", version=layout.VERSION, snapshot=snapshot, setup=self.stored.setup, **fields
        )
        written = layout.write_manifest(self.stored.folder / layout.RUN_MANIFEST, manifest, self._redactor)
        self.stored.run.snapshot, self.stored.setup = written.snapshot, written.setup


def _new_folder(runs_folder: Path) -> Path:
    """Make a folder with an id that no other run has."""
    runs_folder.mkdir(parents=True, exist_ok=True)
    while True:
        folder = runs_folder / layout.new_id()
        with suppress(FileExistsError):
            folder.mkdir()
            return folder


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(line + "\n" for line in lines)


def _case_line(case: Case, redactor: Redactor, secrets: Mapping[int, str] | None = None) -> str:
    record = to_record(case, exclude={"id"})
    safe = redactor.scan(record, numbered=secrets).apply(record)
    if isinstance(case, MaskedCase) or (safe is not record and encode(safe) != encode(record)):
        return encode({"id": case.id, "task_digest": case.task_digest} | safe)
    return encode({"id": case.id} | record)


def _mask_decision(decision: Decision, redactor: Redactor) -> Decision:
    """Mask all but the case ids, which must go on matching the results."""
    record = to_record(decision)
    cases = {case_id: mask_record(case, redactor) for case_id, case in record["cases"].items()}
    return Decision.model_validate(mask_record(record, redactor) | {"cases": cases})
