"""Finds the user's own code: an agent, a scorer or a fixture, named `module:object` or `file.py:object`."""

import importlib
import importlib.util
import sys
import traceback
from asyncio import CancelledError
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from evalkit.errors import UsageError
from evalkit.files.validation import did_you_mean
from evalkit.text.jsontext import digest
from evalkit.text.words import some_of

EVALKIT_FOLDER = Path(__file__).resolve().parents[1]
# Code under these is not the user's own.
LIBRARY_FOLDERS = (str(EVALKIT_FOLDER), sys.prefix, sys.base_prefix, "<")


def split_object_name(name: str, root: Path, role: str) -> tuple[str, str]:
    """Return the module or file, and the object's name in it."""
    source, _, attribute = name.rpartition(":")
    if not source or not attribute:
        raise UsageError(f"{role} {name!r}: name it as module:object or file.py:object")
    if source.endswith(".py") and not (root / source).is_file():
        raise UsageError(f"{role} {name!r}: {root / source} does not exist")
    return source, attribute


def load_object(name: str, root: Path, role: str) -> Any:
    source, attribute = split_object_name(name, root, role)
    _put_on_path(root)
    try:
        module = _import_file(root / source) if source.endswith(".py") else importlib.import_module(source)
    except (Exception, SystemExit, CancelledError) as error:  # noqa: BLE001 - importing runs the user's code
        problem = f"{role} {name!r} will not import: {describe_exception(error)}"
        if source.endswith(".py") and "no known parent package" in problem:
            dotted = ".".join(Path(source).with_suffix("").parts)
            problem += f". It is part of a package, so name its module, as in {dotted}:{attribute}"
        raise UsageError(problem) from None
    try:
        return reduce(getattr, attribute.split("."), module)
    except AttributeError:
        members = vars(module).items()
        own = [key for key, value in members if getattr(value, "__module__", None) == module.__name__]
        advice = did_you_mean(attribute, vars(module)) or (f"; it defines {some_of(own)}" if own else "")
        raise UsageError(f"{role} {name!r}: {source} has no {attribute!r}{advice}") from None


def is_users_own(file: Path) -> bool:
    return not file.resolve().is_relative_to(EVALKIT_FOLDER) and "site-packages" not in file.parts


def file_of(name: str, root: Path) -> Path | None:
    """The file in which an object that has been loaded is named."""
    source = name.rpartition(":")[0]
    file = source if source.endswith(".py") else getattr(sys.modules.get(source), "__file__", None)
    return root / file if file else None


def exception_text(error: BaseException) -> str:
    try:
        return f"{type(error).__name__}: {error}".removesuffix(": ")
    except Exception:  # noqa: BLE001 - `__str__` is the user's code too
        return type(error).__name__


def describe_exception(error: BaseException) -> str:
    """The exception in one line, with the last place in the user's own code that it passed."""
    text = exception_text(error)
    own = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(LIBRARY_FOLDERS)]
    return f"{text} ({Path(own[-1].filename).name}:{own[-1].lineno})" if own else text


def _import_file(path: Path) -> ModuleType:
    path = path.resolve()
    _put_on_path(path.parent)
    # Under its own name where that is free, so that the file's neighbours import this same module.
    name = path.stem
    if name in sys.modules and getattr(sys.modules[name], "__file__", None) != str(path):
        name = f"{path.stem}_{digest(str(path))}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _put_on_path(folder: Path) -> None:
    if (entry := str(folder.resolve())) not in sys.path:
        sys.path.insert(0, entry)
