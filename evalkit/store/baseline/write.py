"""Writes a baseline so that only the files of the cases that moved change."""

import shutil
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from evalkit.core.result import CaseResults
from evalkit.core.run import Run, TraceLookup
from evalkit.core.settings import Measure
from evalkit.errors import UsageError
from evalkit.files.disk import display_path
from evalkit.secrets import Redactor
from evalkit.store import layout
from evalkit.store.baseline import files, noise
from evalkit.store.baseline.cases import CaseTraces, figures_of, outcome_of
from evalkit.store.baseline.read import CaseFiles
from evalkit.store.records import mask_record, to_record
from evalkit.store.replacing import replacing_folder
from evalkit.text.jsontext import digest
from evalkit.text.words import plural, some_of

_OWN = {layout.BASELINE_MANIFEST, *files.FOLDERS, *files.VERSION_1_FILES}
# GitHub and GitLab fold these away in a review.
_ATTRIBUTES = f"{files.TRIALS}/** linguist-generated gitlab-generated\n"


def write_baseline(
    folder: Path,
    run: Run,
    traces: TraceLookup,
    redactor: Redactor,
    *,
    only: Collection[str] | None = None,
    max_growth: Mapping[Measure, float] | None = None,
) -> None:
    """Replace the baseline in one step.

    Args:
        run: All that the baseline is to hold.
        traces: May read from the baseline that is being replaced.
        only: The cases that were renewed, where the others are the old baseline's.
        max_growth: The gate's limits, which narrow what counts as noise.
    """
    if problems := [*_run_problems(run), *find_obstacles(folder)]:
        raise UsageError(*problems)
    try:
        with replacing_folder(folder) as new:
            _copy_users_files(folder, new)
            draft = _Draft(new, CaseFiles(folder), run, redactor, max_growth or {})
            for case in run.cases.values():
                draft.add_case(case, traces, is_renewed=only is None or case.id in only)
            draft.finish(is_whole=only is None)
    except OSError as error:
        cause = error.strerror or "one of its files cannot be copied"
        raise UsageError(f"{display_path(folder)}: the baseline cannot be written: {cause}") from None


def find_obstacles(folder: Path) -> Iterator[str]:
    """Why a baseline may not be written there, if it may not."""
    if not folder.exists() or layout.is_baseline(folder):
        return
    if not folder.is_dir() or any(entry.name != ".gitkeep" for entry in folder.iterdir()):
        where = display_path(folder)
        yield f"{where}: exists and is not a baseline, so it is left alone; name another folder"


class _Draft:
    """The new baseline, built beside the old one."""

    def __init__(
        self, folder: Path, old: CaseFiles, run: Run, redactor: Redactor, max_growth: Mapping[Measure, float]
    ) -> None:
        self._folder, self._old, self._run = folder, old, run
        self._redactor, self._max_growth = redactor, max_growth
        # The digests of the old shared values by name, and of those that each case cites now.
        self._old_shared = dict(_shared_digests(old))
        self._cited: dict[str, list[str]] = {}
        self._rewritten: set[str] = set()
        for name in files.FOLDERS:
            (folder / name).mkdir()

    def add_case(self, case: CaseResults, lookup: TraceLookup, *, is_renewed: bool) -> None:
        entry = self._old.entries.get(case.id)
        if entry and not is_renewed and self._old_shared.keys() >= set(entry.shared):
            self._copy_trials(case.id)
            self._cited[case.id] = [self._old_shared[name] for name in entry.shared]
            for name in entry.shared:
                if not (path := self._temporary_path(self._old_shared[name])).exists():
                    shutil.copyfile(files.shared_path(self._old.folder, name), path)
            return
        case, traces = noise.round_times(case), CaseTraces()
        for result in case.results:
            if trace := lookup(case.id, result.trial):
                traces.add(result.trial, trace, self._redactor)
        if unchanged := self._unchanged_traces(case, traces):
            self._copy_trials(case.id)
        else:
            lines = traces.to_lines(figures_of(case, self._redactor))
            files.write_trials(self._folder, files.name_of(case.id), lines)
            self._rewritten.add(case.id)
        shared = (unchanged or traces).shared
        self._cited[case.id] = [digest(value) for value in shared]
        for value, key in zip(shared, self._cited[case.id], strict=True):
            if not self._temporary_path(key).exists():
                files.write_shared(self._folder, self._temporary_path(key).stem, value)

    def finish(self, *, is_whole: bool) -> None:
        names = self._name_shared()
        for case in self._run.cases.values():
            outcome = outcome_of(case)
            if cited := self._cited[case.id]:
                outcome["shared"] = [names[key] for key in cited]
            if case.code != self._run.snapshot.code or (not is_whole and self._needs_own_code(case.id)):
                outcome["code"] = case.code
            files.write_json(files.result_path(self._folder, files.name_of(case.id)), outcome)
        for accepted in self._run.accepted:
            record = mask_record(to_record(accepted), self._redactor, keep=("rates",))
            files.write_json(self._folder / files.ACCEPTED / f"{digest(record)}.json", record)
        if code := self._run.snapshot.code:
            # Empty and named by the digest, so that two branches never conflict over it.
            (self._folder / files.CODE / code).touch()
        by_case = self._has_prompts_by_case()
        files.write_manifest(self._folder, self._run.snapshot, self._redactor, prompts_by_case=by_case)
        for name in files.FOLDERS:
            with suppress(OSError):
                (self._folder / name).rmdir()  # Only if it is empty, as it would be missing from a clone.

    def _name_shared(self) -> dict[str, str]:
        """Move each shared value to its name, and return the names by digest."""
        cited_before = {case_id: entry.shared for case_id, entry in self._old.entries.items()}
        names = _choose_names(self._cited, cited_before, self._old_shared)
        for key, name in names.items():
            self._temporary_path(key).rename(files.shared_path(self._folder, name))
        # Another branch may have gone on to cite what no case here does, so it stays for one more renewal.
        for name in {name for each in cited_before.values() for name in each} & self._old_shared.keys():
            if not (path := files.shared_path(self._folder, name)).exists():
                shutil.copyfile(files.shared_path(self._old.folder, name), path)
        return names

    def _has_prompts_by_case(self) -> bool:
        """Whether prompts differ by case. They then stay out of the manifest, or each new case edits it."""
        prompts = set(self._run.snapshot.prompts)
        return len(prompts) > 1 and (
            set(self._old.prompts()) == prompts or set(CaseFiles(self._folder).prompts()) == prompts
        )

    def _unchanged_traces(self, case: CaseResults, traces: CaseTraces) -> CaseTraces | None:
        """The old file's traces, with today's prompts, if the new trials differ only by chance."""
        before = self._old.cases.get(case.id)
        if before is None or not noise.same_figures(case, before, self._max_growth):
            return None
        if [result.trial for result in case.results] != [result.trial for result in before.results]:
            return None
        with suppress(UsageError):
            old = self._old.traces(case.id)
            # The code of an agent at a URL is not known.
            is_known = case.code is not None and not (self._run.snapshot.agent or "").startswith("http")
            if old and noise.same_traces(traces, old, same_agent=is_known and case.code == before.code):
                return traces if traces.distinct == old.distinct else old
        return None

    def _needs_own_code(self, case_id: str) -> bool:
        """Whether the case must name its code, which a git merge with a whole renewal would misstate."""
        return case_id in self._rewritten or self._old.entries[case_id].names_code

    def _copy_trials(self, case_id: str) -> None:
        parts = files.trials_parts(self._old.folder, self._old.entries[case_id].name)
        for number, part in enumerate(parts, 1):
            shutil.copyfile(part, files.trials_path(self._folder, files.name_of(case_id), number))

    def _temporary_path(self, key: str) -> Path:
        """Where a shared value is kept until it can be named, which takes all the cases that cite it."""
        return files.shared_path(self._folder, f"new-{key}")


def _choose_names(
    cited: Mapping[str, Sequence[str]], cited_before: Mapping[str, Sequence[str]], old: Mapping[str, str]
) -> dict[str, str]:
    """Choose a file name for each shared value, and return the names by digest.

    An edited prompt keeps its name, or the files of every case that cites it would change.

    Args:
        cited: The digests of the values that each case cites.
        cited_before: The names that each case cited in the old baseline.
        old: The digest of each value of the old baseline, by name.
    """
    wanted = {value for values in cited.values() for value in values}
    names = {value: name for name, value in old.items() if value in wanted}
    taken = set(names.values())
    # An edited value takes the name of the one that its cases cited in its place.
    replacements = Counter(
        pair
        for case_id, values in cited.items()
        for pair in zip(values, cited_before.get(case_id, ()), strict=False)
    )
    for (value, name), _ in replacements.most_common():
        if value not in names and name not in taken:
            names[value] = name
            taken.add(name)
    for value in sorted(wanted - names.keys()):
        names[value] = value
        while names[value] in taken:
            names[value] = digest(names[value])
    return names


def _run_problems(run: Run) -> Iterator[str]:
    if not run.cases:
        yield "a baseline needs at least one case"
    errors = [case.id for case in run.cases.values() if case.tally.errors]
    unrun = [case.id for case in run.cases.values() if not case.results]
    for ids, fault in ((errors, "had trials that ended in errors"), (unrun, "did not run")):
        if ids:
            yield f"no baseline was written: {plural(len(ids), 'case')} {fault} ({some_of(ids)})"
    for doubt in run.snapshot.doubts:
        yield f"no baseline was written: {doubt}"


def _shared_digests(old: CaseFiles) -> Iterator[tuple[str, str]]:
    for path in files.list_files(old.folder / files.SHARED, "*.json"):
        with suppress(UsageError):
            yield path.stem, digest(old.shared(path.stem))


def _copy_users_files(old: Path, new: Path) -> None:
    def own(folder: str, _: list[str]) -> Collection[str]:
        return _OWN if Path(folder) == old else ()

    if old.exists():
        shutil.copytree(old, new, ignore=own, symlinks=True, dirs_exist_ok=True)
    if not (attributes := new / ".gitattributes").exists():
        attributes.write_bytes(_ATTRIBUTES.encode())
