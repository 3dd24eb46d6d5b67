"""Finds the files that make up an agent, so that trials of different code are never joined.

What has been imported is no guide: a module may be imported late, or by another process. So a file counts
if one that counts mentions its name. That takes in too much rather than too little, in any language.
"""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from evalkit.core.objects import EVALKIT_FOLDER, file_of
from evalkit.core.settings import Settings
from evalkit.text.jsontext import digest

_SOURCES = re.compile(r".+\.(py|[cm]?[jt]sx?|go|rs|java|kt|scala|cs|rb|php|sh|lua|swift|c|cc|cpp|h|hpp|r)")
# Prompts and configuration. Other files are left out, since agents write to them as they run.
_TEXTS = re.compile(r".+\.(md|j2|jinja2?|prompty?|ya?ml)|.*prompt.*\.(txt|json|toml)")
# These are reached through their folder's name, and not their own.
_ENTRY_POINTS = re.compile(r"(__init__|__main__|index|mod)\.\w+|.+\.go")
# Code that loads modules by a name that it works out may load any.
_LOADS_BY_NAME = re.compile(
    r"""\b(import_module|__import__|run_module|run_path|require|import)\((?!\s*["'][^"']*["']\s*[,)])"""
    r"|\b(spec_from_file_location|iter_modules|walk_packages)\("
)
_STANDARD_LIBRARY = Path(os.__file__).resolve().parent
_LARGEST_SCRIPT = 1_000_000
_NOT_OWN = {"node_modules", "site-packages", "dist-packages", "__pycache__"}
_IMPORT = re.compile(r"\b(?:from|import|import_module\(.) *(\w+)")
# A path that leaves its folder, and a name on a line that extends the import path.
_OUTWARD_PATH = re.compile(r"(?<![\w.])(?:\.\./)++[\w./-]++")
_ON_IMPORT_PATH = re.compile(r"""sys\.path\b[^\n]{0,200}["']([\w-][\w./-]*+)["']""")
_WORD = re.compile(r"\w+")


def digest_sources(settings: Settings) -> dict[str, str]:
    """A digest of each of the agent's files, by its path."""
    search = _Search(settings)
    agent = settings.agent or ""
    if agent.startswith("cmd:"):
        search.words.update(_WORD.findall(agent))
        search.follow_paths(agent, search.root)
        search.follow()
        # Such as `npm start`, which does not say what it runs.
        search.takes_all |= not search.digests
    for name in filter(None, (agent, settings.fixture)):
        if not name.startswith(("cmd:", "http://", "https://")) and (file := file_of(name, search.root)):
            search.start_at(file)
    search.follow()
    return dict(sorted(search.digests.items()))


class _Search:
    def __init__(self, settings: Settings) -> None:
        self.root = settings.root.resolve()
        self.words: set[str] = set()
        self.takes_all = False
        self.digests: dict[str, str] = {}
        # Whatever their code mentions, these are not the agent.
        others = (*settings.case_paths, settings.root / settings.reports, settings.judges_folder)
        self._others = {path.resolve() for path in (*others, EVALKIT_FOLDER)} - {self.root}
        self._listed: set[Path] = set()
        self._waiting: list[Path] = []
        # Where the agent's own files lie.
        self._homes = [self.root]
        # Other code that is not a library, such as an editable install, counts only if it is imported.
        libraries = (sys.prefix, sys.base_prefix)
        entries = (Path(entry).resolve() for entry in sys.path if not entry.startswith(libraries))
        self._import_path = [self.root, *(entry for entry in entries if entry.name not in _NOT_OWN)]
        self._imported: set[str] = set()
        self._list(self.root)

    def start_at(self, file: Path) -> None:
        file = file.resolve()
        # An agent that is a `functools.partial` or a mock is named after Python's own module.
        is_pythons = file.is_relative_to(_STANDARD_LIBRARY) and _NOT_OWN.isdisjoint(file.parts)
        if is_pythons or file.is_relative_to(EVALKIT_FOLDER):
            return
        self._homes.append(file.parent)
        self._read(file)
        for folder in file.parents:
            self.words.add(folder.name)
            self._list(folder)
            if folder == self.root or not (folder.is_relative_to(self.root) or _is_package(folder)):
                break

    def follow_paths(self, text: str, folder: Path) -> None:
        """Take in what the text points to outside the project."""
        paths = [base / path for path in set(_OUTWARD_PATH.findall(text)) for base in {folder, self.root}]
        bases = (self.root.parent, *folder.parents[:2])
        paths += (base / name for name in set(_ON_IMPORT_PATH.findall(text)) for base in bases)
        for path in {Path(os.path.normpath(path)) for path in paths}:
            if os.path.isdir(path):  # noqa: PTH112 - never raises
                self._homes.append(path)
                self._list(path)
            elif _SOURCES.fullmatch(path.name.lower()) and os.path.isfile(path):  # noqa: PTH113
                self.start_at(path)

    def follow(self) -> None:
        while reached := {path for path in self._waiting if self._is_reached(path)}:
            self._waiting = [path for path in self._waiting if path not in reached]
            for path in sorted(reached):
                if path.is_dir():
                    self._list(path)
                else:
                    self._read(path)

    def _is_reached(self, path: Path) -> bool:
        name = path.name.lower()
        stem = path.parent.name if _ENTRY_POINTS.fullmatch(name) else path.stem
        if self.words.issuperset(_WORD.findall(stem)):
            return not _TEXTS.fullmatch(name) or path.suffix[1:] in self.words
        return self.takes_all and not _TEXTS.fullmatch(name) and any(map(path.is_relative_to, self._homes))

    def _list(self, folder: Path) -> None:
        if (real := folder.resolve()) not in self._listed and folder.name not in _NOT_OWN:
            self._listed.add(real)
            self._waiting += (path for path in _candidates(folder) if path not in self._others)

    def _find_module(self, name: str) -> None:
        self._imported.add(name)
        places = (entry / file for entry in self._import_path for file in (f"{name}.py", name))
        if (found := next(filter(os.path.exists, places), None)) and found not in self._others:
            self._waiting.append(found)

    def _read(self, file: Path) -> None:
        if (name := self._name_of(file)) in self.digests:
            return
        with suppress(OSError):
            text = file.read_text("utf-8", "replace")
            self.digests[name] = digest(text)
            self.words.update(_WORD.findall(text))
            self.takes_all |= _LOADS_BY_NAME.search(text) is not None
            self.follow_paths(text, file.parent)
            for module in set(_IMPORT.findall(text)) - self._imported:
                self._find_module(module)

    def _name_of(self, file: Path) -> str:
        """The same in every checkout."""
        if file.is_relative_to(self.root):
            return file.relative_to(self.root).as_posix()
        bases = (base for base in (*self._import_path, *self._homes) if file.is_relative_to(base))
        return f"../{file.relative_to(next(bases, file.parent)).as_posix()}"


def _candidates(folder: Path) -> Iterator[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            name = entry.name.lower()
            if name.startswith("."):
                continue
            if entry.is_dir():
                if not _is_environment(Path(entry.path)):
                    yield Path(entry.path)
            elif entry.is_file() and (
                _SOURCES.fullmatch(name) or _TEXTS.fullmatch(name) or _is_script(entry)
            ):
                yield Path(entry.path)


def _is_script(entry: os.DirEntry[str]) -> bool:
    """A program with no extension."""
    if "." in entry.name or entry.stat().st_size > _LARGEST_SCRIPT:
        return False
    return Path(entry.path).parent.name in ("bin", "scripts") or os.access(entry.path, os.X_OK)


def _is_package(folder: Path) -> bool:
    return (folder / "__init__.py").is_file()


def _is_environment(folder: Path) -> bool:
    return any(os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))  # noqa: PTH110
