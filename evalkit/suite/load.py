"""Loads a suite from files and folders, and reports all of its problems at once."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from pydantic import ValidationError

from evalkit.core.base import Model
from evalkit.core.case import Case, Expect
from evalkit.errors import UsageError
from evalkit.files.disk import display_path
from evalkit.files.json_records import read_json_records
from evalkit.files.validation import describe_errors
from evalkit.suite.csv_cases import read_csv_records
from evalkit.suite.suite import Suite, case_problems, with_defaults
from evalkit.suite.yaml_cases import AliasBudget, read_yaml_records
from evalkit.text.jsontext import TOO_DEEP

CaseCheck = Callable[[Case], list[str]]

# Each yields (line, record) for what it can read, and then raises UsageError for the rest.
READERS: dict[str, Callable[[Path, AliasBudget], Iterator[tuple[int, Any]]]] = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), lambda path, _: read_json_records(path)),
    **dict.fromkeys((".yaml", ".yml"), read_yaml_records),
    **dict.fromkeys((".csv", ".tsv"), lambda path, _: read_csv_records(path)),
}


def load_suite(paths: Iterable[Path], defaults: Expect, check: CaseCheck | None = None) -> Suite:
    """`check` sees each case with its defaults, and its problems are listed with the loader's own."""
    paths = [Path(path) for path in paths]
    builder, aliases = _SuiteBuilder(defaults, check), AliasBudget()
    for file in case_files(paths):
        name, known, loaded = display_path(file), len(builder.problems), len(builder.cases)
        try:
            for line, record in read_records(file, aliases):
                builder.add(f"{name}:{line}", record)
        except UsageError as error:
            found = [*builder.problems[known:], *error.problems]
            builder.problems[known:] = sorted(found, key=partial(_line_named, name))
        if builder.problems[known:] and len(builder.cases) == loaded:
            from evalkit.suite.importers.advice import advise_import

            builder.problems[known:] = advise_import(file, builder.problems[known:])
    return builder.build(", ".join(map(display_path, paths)))


def make_suite(
    cases: Iterable[Case | dict[str, Any]], defaults: Expect, check: CaseCheck | None = None
) -> Suite:
    """A suite from cases in memory, under the same rules as files."""
    builder = _SuiteBuilder(defaults, check)
    for index, case in enumerate(cases):
        builder.add(f"cases[{index}]", case)
    return builder.build("cases")


def case_files(paths: Iterable[Path]) -> list[Path]:
    """The files named, and the case files in the folders named, each once."""
    files: dict[str, Path] = {}
    for path in paths:
        for file in _files_under(path) if path.is_dir() else [path]:
            files.setdefault(os.path.realpath(file), file)
    return list(files.values())


def read_records(file: Path, aliases: AliasBudget) -> Iterator[tuple[int, Any]]:
    if reader := READERS.get(file.suffix.lower()):
        return reader(file, aliases)
    if not file.exists():
        raise UsageError(f"{display_path(file)}: does not exist; name a case file or a folder of them")
    is_workbook = file.suffix.lower() in (".xlsx", ".xls", ".ods")
    advice = 'save it as "CSV UTF-8"' if is_workbook else f"its name must end in one of {', '.join(READERS)}"
    raise UsageError(f"{display_path(file)}: is not a case file; {advice}")


def _files_under(folder: Path) -> Iterator[Path]:
    seen: set[str] = set()
    for parent, folders, names in os.walk(folder, onerror=_refuse_folder, followlinks=True):
        # Links may lead back to a folder above.
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(filter(_is_visible, folders))
        for name in sorted(filter(_is_visible, names)):
            if Path(name).suffix.lower() in READERS and not name.lower().endswith(".schema.json"):
                yield Path(parent, name)


def _refuse_folder(error: OSError) -> NoReturn:
    """Skipping it would silently leave its cases untested."""
    raise UsageError(f"{display_path(Path(error.filename))}: cannot be read: {error.strerror}")


def _is_visible(name: str) -> bool:
    # Excel keeps a `~$` file beside one that is open.
    return not name.startswith((".", "~$"))


def _line_named(file: str, problem: str) -> int:
    line = problem.removeprefix(f"{file}:").partition(":")[0]
    return int(line) if line.isdecimal() else 0


class _SuiteBuilder:
    def __init__(self, defaults: Expect, check: CaseCheck | None) -> None:
        self.problems: list[str] = []
        self._defaults = defaults
        self._check = check
        self.cases: list[Case] = []
        self._places: dict[str, str] = {}
        self._key_sets: dict[frozenset[str], set[str]] = {}

    def add(self, where: str, record: Any) -> None:
        if not isinstance(record, (dict, Case)):
            self.problems.append(f"{where}: a case must be an object with `id`, `input` and `expect`")
            return
        try:
            case = with_defaults(Case.model_validate(record), self._defaults)
        except ValidationError as error:
            case_id = record.get("id") if isinstance(record, dict) else None
            named = f"{where}: case {case_id!r}" if case_id and isinstance(case_id, str) else where
            self.problems += describe_errors(error, Case, named)
            if isinstance(case_id, str):
                self._register_id(case_id, where)
            return
        except RecursionError:
            self.problems.append(f"{where}: {TOO_DEEP}")
            return
        self._register_id(case.id, where)
        self.cases.append(case)
        self._share_key_sets(case, case.expect, *(case.expect.tools or ()))
        causes = [*case_problems(case), *(self._check(case) if self._check else ())]
        self.problems += [f"{where}: case {case.id!r}: {cause}" for cause in causes]

    def build(self, source: str) -> Suite:
        if self.problems:
            raise UsageError(*self.problems)
        if not self.cases:
            raise UsageError(f"{source}: holds no case, and an empty suite cannot pass; add one")
        return Suite(tuple(self.cases), self._places)

    def _share_key_sets(self, *models: Model) -> None:
        """Share pydantic's sets of the keys given, which would take a quarter of a suite's memory."""
        for model in models:
            keys = model.__pydantic_fields_set__
            object.__setattr__(
                model, "__pydantic_fields_set__", self._key_sets.setdefault(frozenset(keys), keys)
            )

    def _register_id(self, case_id: str, where: str) -> None:
        if case_id in self._places:
            self.problems.append(f"{where}: duplicate id {case_id!r}, first used at {self._places[case_id]}")
        self._places.setdefault(case_id, where)
