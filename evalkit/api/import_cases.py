"""Converts tables and other tools' suites, and writes them as case files."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from evalkit.core.case import Case
from evalkit.core.settings import Settings
from evalkit.errors import UsageError, collect_problems
from evalkit.files.validation import describe_errors
from evalkit.secrets import Redactor
from evalkit.suite.importers import convert_source, open_source
from evalkit.suite.importers.columns import parse_mapping
from evalkit.suite.importers.ids import assign_ids, task_digest
from evalkit.suite.importers.imported import ImportedCase
from evalkit.suite.importers.source import Note
from evalkit.suite.load import case_files
from evalkit.suite.new_files import cases_folder, records_in, why_not_writable, write_cases
from evalkit.suite.suite import case_problems


@dataclass
class ImportedFile:
    path: Path
    format: str
    out: Path
    cases: list[ImportedCase]
    notes: list[Note] = field(default_factory=list)


def import_cases(
    settings: Settings, paths: Sequence[Path], out: Path | None = None, mapping: Sequence[str] = ()
) -> list[ImportedFile]:
    """Write a case file for each path, or one for all at `out`. If any has a problem, nothing is written."""
    if not paths:
        raise UsageError("name the files to import, as in: evalkit import questions.xlsx")
    roles, redactor = parse_mapping(mapping), settings.redactor()
    in_suite = case_files(path for path in settings.case_paths if path.exists())
    sources = {os.path.realpath(path): path for path in paths}
    others = records_in(file for file in in_suite if os.path.realpath(file) not in sources)
    taken = {str(record["id"]): task_digest(record) for record in others}
    files: list[ImportedFile] = []
    problems: list[str] = []
    for path in sources.values():
        with collect_problems(problems):
            target = out or cases_folder(settings) / f"{path.stem.lstrip('.')}.jsonl"
            source, format = open_source(path, roles)
            cases = convert_source(source, format)
            for case in cases:
                _mask_secrets(case, redactor)
            assign_ids(cases, source, taken)
            problems += [problem for case in cases for problem in _finish(case)]
            if any(map(path.samefile, filter(Path.exists, in_suite))):
                source.note(
                    source.name, "move this file out of the suite, where `run` would read it as cases"
                )
            files.append(ImportedFile(path, format.name, target, cases, source.notes))
    targets = dict.fromkeys(file.out for file in files)
    problems += filter(None, map(why_not_writable, targets))
    if problems:
        raise UsageError(*problems)
    for target in targets:
        cases = [case for file in files if file.out == target for case in file.cases]
        write_cases(target, (case.to_record() for case in cases))
    return files


def _mask_secrets(case: ImportedCase, redactor: Redactor) -> None:
    tested = [case.keys, case.expect]
    case.id, case.metadata, case.keys, case.expect = redactor.mask([case.id, case.metadata, *tested])
    if [case.keys, case.expect] != tested:
        reason = "one in the input or the checks was masked, which changes the test; write a stand-in for it"
        case.keep_unconverted(case.where, "secret", None, reason)


def _finish(case: ImportedCase) -> list[str]:
    """Mark a case that checks nothing, and return what is wrong with it."""
    if not any(case.expects):
        case.keep_unconverted(case.where, "no check", None, "nothing is expected of this input")
    try:
        return [f"{case.where}: {cause}" for cause in case_problems(Case.model_validate(case.to_record()))]
    except ValidationError as error:
        return describe_errors(error, Case, case.where)
