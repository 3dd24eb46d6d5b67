"""Reads text files, and writes them atomically. Every failure is a message that names the file."""

import io
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from evalkit.errors import UsageError
from evalkit.text.regexes import lazy_regex

MAX_LINE_CHARACTERS = 32_000_000
MAX_DOTENV_CHARACTERS = 1_000_000

_NOT_TEXT = lazy_regex("[\0\ufffd]")
_DESCRIPTOR = lazy_regex(r"/(?:dev|proc/self)/fd/([0-9]{1,9})")


def display_path(path: Path) -> str:
    """The path for a message: relative to the current folder, if it is inside it."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def read_lines(path: Path) -> Iterator[str]:
    """The lines of a UTF-8 file, without any byte-order mark, and with every kind of line end as LF."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
                if len(line.removesuffix("\n")) > MAX_LINE_CHARACTERS:
                    raise UsageError(
                        f"{display_path(path)}:{number}: the line is longer than the limit of "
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
        raise UsageError(f"{display_path(path)}: does not exist") from None
    except OSError as error:
        raise UsageError(f"{display_path(path)}: cannot be read: {error.strerror}") from None


def read_text(path: Path) -> str:
    return "".join(read_lines(path))


def read_dotenv(folder: Path) -> dict[str, str]:
    """The variables of the folder's `.env`, if it has one."""
    if not (path := folder / ".env").is_file():
        return {}
    from dotenv.main import DotEnv, resolve_variables

    written = list(DotEnv(None, io.StringIO(read_text(path))).parse())
    if _expands_past_limit(written):
        raise UsageError(
            f"{display_path(path)}: with each ${{NAME}} filled in, its values are longer than the limit of "
            f"{MAX_DOTENV_CHARACTERS:,} characters"
        )
    variables = resolve_variables(written, override=False)
    return {name: value for name, value in variables.items() if value is not None}


def describe_os_error(error: OSError) -> str:
    """The file, if the system names one, and what is wrong with it."""
    if not isinstance(error.filename, str | Path):
        return f"a file could not be read or written: {error.strerror or error}"
    path = Path(error.filename)
    return f"{display_path(path)}: {_cause_of(error, path).removeprefix(f'{display_path(path)} ')}"


def descriptor_of(path: Path) -> int | None:
    """The file descriptor that a path such as /dev/stdout or /dev/fd/3 stands for."""
    numbered = _DESCRIPTOR.fullmatch(str(path))
    return int(numbered[1]) if numbered else {"/dev/stdout": 1, "/dev/stderr": 2}.get(str(path))


@contextmanager
def explain_write_errors(path: Path) -> Iterator[None]:
    """Turn a failure to write `path` into a message that names it."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"{display_path(path)}: cannot be written: {_cause_of(error, path)}") from None


def write_atomically(path: Path, text: str) -> None:
    """Write UTF-8 with line ends as given. If this fails or is killed, the file is as it was."""
    descriptor = descriptor_of(path)
    if descriptor is not None or path.is_char_device() or path.is_fifo():
        # A stream is written to and not replaced, also where the shell has pointed it at a file.
        stream = path if descriptor is None else os.dup(descriptor)
        with open(stream, "w", encoding="utf-8", newline="") as file:  # noqa: PTH123 - may be a descriptor
            file.write(text)
        return
    path = Path(os.path.realpath(path))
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
    """Like `write_atomically`, but raise a `UsageError` on failure."""
    with explain_write_errors(path):
        write_atomically(path, text)


def _cause_of(error: OSError, path: Path) -> str:
    """Explain the system's "File exists", where a file is in the place of a folder."""
    in_the_way = next(filter(os.path.isfile, (path, *path.parents)), None)
    if in_the_way and isinstance(error, FileExistsError | NotADirectoryError):
        return f"{display_path(in_the_way)} is a file, where a folder is needed"
    return error.strerror or str(error)


def _expands_past_limit(variables: list[tuple[str, str | None]]) -> bool:
    """Forty values that each refer twice to the one before would exhaust memory."""
    lengths: dict[str, int] = {}
    total = 0
    for name, value in variables:
        named = re.findall(r"\$\{([^}:]*)", value or "")
        lengths[name] = len(value or "") + sum(lengths.get(other, 0) for other in named)
        if (total := total + lengths[name]) > MAX_DOTENV_CHARACTERS:
            return True
    return False


def _not_utf8(path: Path, line: int) -> UsageError:
    advice = 'in Excel, save it as "CSV UTF-8"' if path.suffix.lower() == ".csv" else "save it as UTF-8"
    return UsageError(f"{display_path(path)}:{line}: the file is not UTF-8 text; {advice}")
