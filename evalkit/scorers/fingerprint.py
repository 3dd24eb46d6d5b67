"""The code and fields of a user's scorer, so that an edit to them counts as a change of scoring."""

import ast
import inspect
import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from evalkit.core.objects import file_of, is_users_own

# Stands for every name of a module.
_ALL = "*"


def fingerprint_of(scorer: Any, source: str, root: Path) -> tuple[str, ...]:
    file, name = file_of(source, root), source.rpartition(":")[2].partition(".")[0]
    helpers = helpers_of(file, name, root) if file and is_users_own(file) else []
    return (source, _definition(scorer), *helpers)


def _definition(scorer: Any) -> str:
    """The source and the fields of the scorer itself."""
    if isinstance(scorer, partial):
        return _definition(scorer.func) + _fields_json([scorer.args, scorer.keywords])
    is_function = inspect.isroutine(scorer)
    fields = "" if is_function else _fields_json(getattr(scorer, "__dict__", {}))
    with suppress(OSError, TypeError):
        return inspect.getsource(scorer if is_function else type(scorer)) + fields
    return fields


def _fields_json(fields: Any) -> str:
    """An object is known by its type alone, since its repr may hold an address."""

    def stand_in(value: Any) -> Any:
        return sorted(map(str, value)) if isinstance(value, set | frozenset) else type(value).__name__

    return json.dumps(fields, default=stand_in, skipkeys=True)


def helpers_of(file: Path, name: str, root: Path) -> list[str]:
    """The source of each top-level statement that `name` leads to, here or in the project's other modules."""
    parse = cache(_parse)
    sources: set[str] = set()
    seen: set[tuple[Path, str]] = set()
    waiting = [(file, name)]
    while waiting:
        if (place := waiting.pop()) in seen:
            continue
        seen.add(place)
        for statement, source in parse(place[0]):
            if place[1] not in (_ALL, *_names_bound(statement)) and _ALL not in _names_bound(statement):
                continue
            is_import = isinstance(statement, ast.Import | ast.ImportFrom)
            if not is_import and place != (file, name):
                sources.add(source)
            waiting += _imported(statement, place[0], root, only=place[1] if is_import else _ALL)
            waiting += ((place[0], node.id) for node in ast.walk(statement) if isinstance(node, ast.Name))
    return sorted(sources)


def _parse(file: Path) -> list[tuple[ast.stmt, str]]:
    with suppress(OSError, SyntaxError, ValueError):
        lines = (text := file.read_text("utf-8-sig")).split("\n")
        return [(each, "\n".join(lines[each.lineno - 1 : each.end_lineno])) for each in ast.parse(text).body]
    return []


def _names_bound(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {statement.name}
    # What a script does when it is run by itself is no part of a scorer.
    if isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test):
        return set()
    nodes = list(ast.walk(statement))
    stored = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return stored | {_bound_by(node) for node in nodes if isinstance(node, ast.alias)}


def _bound_by(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _imported(statement: ast.stmt, file: Path, root: Path, only: str) -> Iterator[tuple[Path, str]]:
    """The project's modules that the statement imports from, each with the name that it takes."""
    for node in ast.walk(statement):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        level, module = (node.level, node.module or "") if isinstance(node, ast.ImportFrom) else (0, "")
        folders = file.parents[level - 1 : level] if level else (file.parent, root)
        for alias in (alias for alias in node.names if only == _ALL or _bound_by(alias) in (only, _ALL)):
            name = only if alias.name == _ALL else alias.name
            readings = [(f"{module}.{alias.name}", _ALL), *([(module, name)] if module or level else [])]
            for dotted, wanted in readings:
                paths = (folder.joinpath(*dotted.split(".")) for folder in folders)
                files = (each for path in paths for each in (Path(f"{path}.py"), path / "__init__.py"))
                if (found := next(filter(Path.is_file, files), None)) and is_users_own(found):
                    yield found, wanted
                    break
