"""Recordings on disk: JSON Lines, one file for each role."""

import errno
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from evalkit.errors import UsageError, refuse_newer
from evalkit.files.disk import display_path
from evalkit.files.validation import describe_errors
from evalkit.llm.errors import TOO_DEEP, ModelError, is_nested_too_deep
from evalkit.llm.recording import VERSION, Recording, parse_reply
from evalkit.llm.recordings import Recordings
from evalkit.secrets import Redactor


class RecordingFiles(Recordings):
    """Several processes may use one folder at once."""

    def __init__(self, folder: Path, redactor: Redactor) -> None:
        try:
            earlier = [recording for path in _files_in(folder) for recording in _read(path)]
        except OSError as error:
            where = display_path(Path(error.filename or folder))
            raise UsageError(f"{where}: cannot be read: {error.strerror}") from None
        super().__init__(earlier, redactor)
        self._folder = folder

    def store(self, role: str, recording: Recording) -> None:
        path = self._folder / f"{role}.jsonl"
        try:
            _append(path, recording)
        except OSError as error:
            raise ModelError(
                f"{display_path(path)}: cannot be written: {error.strerror}", fatal=True
            ) from None


def _files_in(folder: Path) -> list[Path]:
    """`glob` would take a folder that cannot be read for an empty one."""
    try:
        return sorted(path for path in folder.iterdir() if path.suffix == ".jsonl")
    except (FileNotFoundError, NotADirectoryError):
        return []


def _append(path: Path, recording: Recording) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # Two branches that each add lines then merge with no conflict.
    with suppress(FileExistsError), path.with_name(".gitattributes").open("xb") as attributes:
        attributes.write(b"*.jsonl merge=union\n")
    line = recording.model_dump_json(exclude_defaults=True).encode() + b"\n"
    # One unbuffered write, so that lines from several processes never mix.
    with path.open("a+b", buffering=0) as file:
        file.seek(max(0, file.tell() - 1))
        data = line if file.read(1) in (b"", b"\n") else b"\n" + line
        if file.write(data) < len(data):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _read(path: Path) -> Iterator[Recording]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            where = f"{display_path(path)}:{number}"
            # The reply lies one level down.
            if is_nested_too_deep(line, allowance=1):
                raise UsageError(f"{where}: {TOO_DEEP}; delete the line, and record again")
            fields = parse_reply(line)
            # A line torn by a kill is no recording: its request is made again, or is an error in a replay.
            if isinstance(fields, str):
                continue
            refuse_newer(fields, "recording", VERSION, where)
            try:
                yield Recording.model_validate(fields)
            except ValidationError as error:
                raise UsageError(*describe_errors(error, Recording, where)) from None
