"""Keeps a worker that runs another checkout away from the working tree's code and prompts."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import source_from_cache, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from evalkit.core.objects import EVALKIT_FOLDER
from evalkit.errors import UsageError
from evalkit.git import Checkout

_READING = ("open", "sqlite3.connect", "os.listdir", "os.scandir")


class CheckoutImports(MetaPathFinder):
    """Moves imports from the working tree to the checkout, as an editable install needs.

    A file that is opened by its absolute path cannot be moved, so that is noticed and refused.
    """

    def __init__(self, checkout: Checkout, reports: Path) -> None:
        self._checkout = checkout
        edited = (checkout.source / path for path in checkout.edited)
        own = (EVALKIT_FOLDER, reports.resolve())
        self._edited = {str(file) for file in edited if not any(map(file.is_relative_to, own))}
        self._names = {Path(file).name for file in self._edited}
        built = (checkout.top / path for path in checkout.built if "__pycache__" not in path)
        self._built = tuple(f"{folder}{os.sep}" for folder in built if folder.suffix != ".pyc")
        self._problem: str | None = None

    def install(self) -> None:
        sys.meta_path.insert(0, self)
        if self._edited or self._built:
            sys.addaudithook(self._watch)

    def check(self) -> None:
        """Raises UsageError once the agent has read a file of the other side, or missed one."""
        if self._problem:
            raise UsageError(self._problem)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        others = (finder for finder in sys.meta_path[sys.meta_path.index(self) + 1 :])
        found = (each.find_spec(name, path, target) for each in others if hasattr(each, "find_spec"))
        spec = next(filter(None, found), None)
        if spec is None or name.partition(".")[0] == "evalkit":
            return spec
        if spec.has_location and spec.origin:
            return self._move_module(spec, Path(spec.origin))
        return self._move_namespace(spec)

    def _move_module(self, spec: ModuleSpec, file: Path) -> ModuleSpec | None:
        if (moved := self._checkout.locate(file)) == file:
            return spec
        if moved.is_file():
            return spec_from_file_location(spec.name, moved)
        # It may have been a module and now be a package, or the reverse.
        folder = moved.parents[spec.submodule_search_locations is not None]
        if other := PathFinder.find_spec(spec.name, [str(folder)]):
            return other
        raise ModuleNotFoundError(f"No module named {spec.name!r} at this commit", name=spec.name)

    def _move_namespace(self, spec: ModuleSpec) -> ModuleSpec:
        folders = list(spec.submodule_search_locations or ())
        if (moved := [str(self._checkout.locate(Path(folder))) for folder in folders]) != folders:
            spec.submodule_search_locations = moved
        return spec

    def _watch(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _READING or not isinstance(arguments[0], str | bytes | os.PathLike):
            return
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
            return
        file = os.fsdecode(arguments[0])
        if file.endswith(".pyc"):
            with suppress(ValueError):
                file = source_from_cache(file)
        if file.rpartition(os.sep)[2] in self._names and (real := os.path.realpath(file)) in self._edited:
            self._problem = (
                f"it read the working tree's {Path(real).relative_to(self._checkout.source)} in place of its "
                "own; name that file by a path relative to the agent's code or to the project"
            )
        elif self._built and f"{(path := Path(file).absolute())}{os.sep}".startswith(self._built):
            self._note_if_withheld(path.relative_to(self._checkout.top))

    def _note_if_withheld(self, inside: Path) -> None:
        """The agent may catch the error, and would then only seem to do worse."""
        if (self._checkout.source / inside).exists() and not (self._checkout.top / inside).exists():
            self._problem = (
                f"it needs {inside}, which git ignores and which is taken to be built from the working tree; "
                "keep data in a folder of another name"
            )
