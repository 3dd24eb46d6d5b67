"""Reads files as people save them, and writes them whole or not at all."""

import io
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from evalkit.core.errors import UsageError

MAX_LINE_CHARACTERS = 32_000_000

_NOT_TEXT = re.compile("[\0\ufffd]")


def shown(path: Path) -> str:
    """A path as messages give it: relative to the current folder, if it lies inside."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def read_lines(path: Path) -> Iterator[str]:
    """The lines of a UTF-8 file, without any byte-order mark, and with every kind of line end as LF."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
                if len(line.removesuffix("\n")) > MAX_LINE_CHARACTERS:
                    raise UsageError(
                        f"{shown(path)}:{number}: the line is longer than the limit of "
                        f"{MAX_LINE_CHARACTERS:,} characters; put each record on a line of its own"
                    )
                if "\0" in line:
                    raise _not_utf8(path, number)
                yield line
    except UnicodeDecodeError:
        with path.open(encoding="utf-8", errors="replace") as file:
            number = next((number for number, line in enumerate(file, 1) if _NOT_TEXT.search(line)), 1)
        raise _not_utf8(path, number) from None
    except FileNotFoundError:
        raise UsageError(f"{shown(path)}: does not exist") from None
    except OSError as error:
        raise UsageError(f"{shown(path)}: cannot be read: {error.strerror}") from None


def read_text(path: Path) -> str:
    return "".join(read_lines(path))


def read_dotenv(folder: Path) -> dict[str, str]:
    """The variables of the folder's `.env`, if it has one."""
    if not (path := folder / ".env").is_file():
        return {}
    from dotenv.main import DotEnv

    variables = DotEnv(None, io.StringIO(read_text(path)), override=False).dict()
    return {name: value for name, value in variables.items() if value is not None}


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write `path` into a message that names it."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"{shown(path)}: cannot be written: {error.strerror}") from None


def write_atomically(path: Path, text: str) -> None:
    """Write UTF-8 with line ends as given. If this fails or is killed, the file is as it was."""
    if path.is_char_device() or path.is_fifo():
        # Such as /dev/stdout, which must be written to and not replaced.
        path.write_text(text, encoding="utf-8", newline="")
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with draft.open("x", encoding="utf-8", newline="") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def save(path: Path, text: str) -> None:
    """As `write_atomically`, with a failure as a message."""
    with writing(path):
        write_atomically(path, text)


def _not_utf8(path: Path, line: int) -> UsageError:
    cure = 'in Excel, save it as "CSV UTF-8"' if path.suffix.lower() == ".csv" else "save it as UTF-8"
    return UsageError(f"{shown(path)}:{line}: the file is not UTF-8 text; {cure}")
