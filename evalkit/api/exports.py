"""Keeps `--markdown`, `--junit` and `--csv` files from outliving their verdict, or replacing an input."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from evalkit.errors import UsageError, collect_problems
from evalkit.files.disk import descriptor_of, display_path, explain_write_errors

_START_OF_AN_EXPORT = re.compile(
    r"## \S+ evalkit (pass|fail|inconclusive): "
    r'|<\?xml [^>]*>\s*<testsuites [^>]*name="evalkit"'
    r"|case,trial,outcome,rerun,replayed,"
)


@contextmanager
def guard_exports(exports: Sequence[Path], inputs: Sequence[Path], *, will_write: bool) -> Iterator[None]:
    """Make sure that a command leaves exports behind only if it ends with its verdict."""
    if will_write:
        # Before any work, since a command that is killed cannot clean up.
        remove_exports(exports)
        for path in exports:
            _refuse_to_overwrite_input(path, inputs)
    try:
        yield
    except BaseException:
        with suppress(UsageError):
            remove_exports(exports)
        raise


def remove_exports(paths: Iterable[Path]) -> None:
    """Remove those that evalkit wrote, so that CI cannot take them for a later command's result."""
    problems: list[str] = []
    for path in filter(_is_export, paths):
        with collect_problems(problems), explain_write_errors(path):
            try:
                path.resolve().unlink(missing_ok=True)
            except OSError:
                # A file can be writable in a folder that is not.
                os.truncate(path, 0)
    if problems:
        raise UsageError(*problems)


def _refuse_to_overwrite_input(path: Path, named: Iterable[Path]) -> None:
    """`named` are the other files and folders that the command was given."""
    if not _is_plain_file(path) or _is_export(path):
        return
    if path.resolve() in {file.resolve() for file in filter(os.path.isfile, _inputs(named))}:
        raise UsageError(f"{display_path(path)}: is one of evalkit's inputs; name another file to write to")


def is_job_summary(path: Path) -> bool:
    """GitHub's file is added to, also by other programs, and so is never replaced or removed."""
    summary = os.environ.get("GITHUB_STEP_SUMMARY")
    return os.path.realpath(path) == os.path.realpath(summary) if summary else False


def _is_plain_file(path: Path) -> bool:
    # Unlike `Path.is_file`, this is false where a folder on the way cannot be entered.
    return os.path.isfile(path) and descriptor_of(path) is None and not is_job_summary(path)  # noqa: PTH113


def _is_export(path: Path) -> bool:
    if _is_plain_file(path):
        with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as file:
            return bool(_START_OF_AN_EXPORT.match(file.read(500)))
    return False


def _inputs(named: Iterable[Path]) -> list[Path]:
    from evalkit.api.settings import load_settings
    from evalkit.suite.load import case_files

    settings = load_settings()
    code = (settings.agent or "", settings.fixture or "", *settings.scorers)
    names = ("evalkit.toml", "pyproject.toml", ".env", *(each.rpartition(":")[0] for each in code))
    folders = (settings.judges_folder, settings.baseline_folder, settings.recordings_folder)
    return [
        *case_files(filter(os.path.exists, (*settings.case_paths, *named))),
        *(settings.root / name for name in names),
        *(file for folder in folders for file in folder.rglob("*")),
    ]
