"""Keeps a Python process that runs another checkout away from the working tree's code and prompts.

The programs that an agent starts run this file too, in any environment. So it uses only the standard library.
"""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import source_from_cache, spec_from_file_location
from pathlib import Path
from typing import Any

_READING = ("open", "sqlite3.connect", "os.listdir", "os.scandir")


class CheckoutImports:
    """Moves imports from the working tree to the checkout, as an editable install needs.

    A file that is opened by its absolute path cannot be moved, so that is written to `problems`.
    """

    def __init__(
        self, source: str, top: str, shared: list[str], built: list[str], edited: list[str], problems: str
    ) -> None:
        """All are absolute paths. `shared` and `edited` are in the working tree, `built` in the checkout."""
        self._source, self._top, self._problems = Path(source), Path(top), Path(problems)
        self._unmoved = tuple(f"{path}{os.sep}" for path in (top, *shared))
        self._built = tuple(f"{path}{os.sep}" for path in built)
        self._edited = set(edited)
        self._names = {Path(file).name for file in edited}

    def install(self) -> None:
        sys.path[:] = [str(self._locate(Path(entry))) if entry else entry for entry in sys.path]
        sys.meta_path.insert(0, self)
        if self._edited or self._built:
            sys.addaudithook(self._watch)

    def install_at_start(self, folder: str) -> None:
        """As the `sitecustomize` in `folder`, which stands in front of any that the environment has."""
        sys.path[:] = [entry for entry in sys.path if entry != folder]
        self.install()
        this = sys.modules.pop("sitecustomize")
        with suppress(ImportError):
            import_module("sitecustomize")
        sys.modules.setdefault("sitecustomize", this)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]
        found = (each.find_spec(name, path, target) for each in others if hasattr(each, "find_spec"))
        spec = next(filter(None, found), None)
        if spec is None or name.partition(".")[0] == "evalkit":
            return spec
        if spec.has_location and spec.origin:
            return self._move_module(spec, Path(spec.origin))
        folders = list(spec.submodule_search_locations or ())
        if (moved := [str(self._locate(Path(folder))) for folder in folders]) != folders:
            spec.submodule_search_locations = moved
        return spec

    def _move_module(self, spec: ModuleSpec, file: Path) -> ModuleSpec | None:
        if (moved := self._locate(file)) == file:
            return spec
        if moved.is_file():
            return spec_from_file_location(spec.name, moved)
        # It may have been a module and now be a package, or the reverse.
        folder = moved.parents[spec.submodule_search_locations is not None]
        if other := PathFinder.find_spec(spec.name, [str(folder)]):
            return other
        raise ModuleNotFoundError(f"No module named {spec.name!r} at this commit", name=spec.name)

    def _locate(self, path: Path) -> Path:
        real = f"{os.path.realpath(path)}{os.sep}"
        if real.startswith(self._unmoved) or not real.startswith(f"{self._source}{os.sep}"):
            return path
        return self._top / Path(real).relative_to(self._source)

    def _watch(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _READING or arguments[0] is None or isinstance(arguments[0], int):
            return
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
            return
        file = os.fsdecode(arguments[0])
        if file.endswith(".pyc"):
            with suppress(ValueError):
                file = source_from_cache(file)
        if file.rpartition(os.sep)[2] in self._names and (real := os.path.realpath(file)) in self._edited:
            self._report(
                f"it read the working tree's {Path(real).relative_to(self._source)} in place of its own; "
                "name that file by a path relative to the agent's code or to the project"
            )
        elif self._built and f"{(path := Path(file).absolute())}{os.sep}".startswith(self._built):
            self._report_if_withheld(path.relative_to(self._top))

    def _report_if_withheld(self, inside: Path) -> None:
        """The agent may catch the error, and would then only seem to do worse."""
        if (self._source / inside).exists() and not (self._top / inside).exists():
            self._report(
                f"it needs {inside}, which git ignores and which is taken to be built from the working tree; "
                "keep data in a folder of another name"
            )

    def _report(self, problem: str) -> None:
        with self._problems.open("a", encoding="utf-8", errors="replace") as file:
            file.write(f"{problem}\n")
