"""Reads promptfoo's tests, from the config and from the files that it refers to. No code is run."""

import csv
import glob
import re
from collections.abc import Iterator
from copy import copy
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from evalkit.errors import UsageError
from evalkit.files.disk import display_path, read_text
from evalkit.suite.importers.imported import Unconvertible
from evalkit.suite.importers.source import (
    JSON_SUFFIXES,
    TABLE_SUFFIXES,
    YAML_SUFFIXES,
    Source,
    located,
    read_values,
)
from evalkit.text.regexes import lazy_regex

MAX_REFERRED_VALUES = 1_000_000
MAX_REFERENCE_DEPTH = 20

FILE = "file://"
_DATA_SUFFIXES = (*JSON_SUFFIXES, *YAML_SUFFIXES)
_CODE = lazy_regex(r"\.([cm]?[jt]s|py|rb|sh|go)(:[\w.]+)?$|^(package|exec|python):")
_TYPES = (
    r"i?contains(?:-(?:all|any|html|json|sql|xml))?|is-(?:html|json|refusal|sql|xml|valid-[a-z-]+)|equals|regex"
    r"|starts-with|word-count|cost|latency|levenshtein|finish-reason|numeric-match|tool-call-f1|skill-used"
    r"|javascript|fn|eval|python|ruby|webhook|grade|(?:llm|agent|search)-rubric|g-eval|factuality|model-graded-[a-z]+"
    r"|(?:answer|conversation)-relevance|context-[a-z]+|classifier|moderation|guardrails|pi|[bg]leu|meteor|rouge-[nls]"
    r"|perplexity(?:-score)?|similar(?::(?:cosine|dot|euclidean))?|trajectory:[a-z-]+|trace-[a-z-]+"
)
_ASSERTION_CELL = lazy_regex(rf"(?s)((?:not-)?(?:{_TYPES}))(?:\((\d+(?:\.\d+)?)\))?(?::(.*))?")


class Test(NamedTuple):
    where: str
    # As in the config, but `assert` is a list of (place, assertion).
    keys: dict[str, Any]


def find_files(reference: str, folder: Path) -> list[Path]:
    """The files of a path or a glob. Raises Unconvertible for code, an address, or no file."""
    name = reference.removeprefix(FILE)
    if _CODE.search(name) or "://" in name:
        raise Unconvertible(f"{reference} is {'fetched' if '://' in name else 'code'}")
    names = [name] if (folder / name).is_file() else glob.glob(name, root_dir=folder, recursive=True)  # noqa: PTH207 - may be absolute
    if not (paths := [folder / each for each in sorted(names) if (folder / each).is_file()]):
        raise Unconvertible(f"{display_path(folder / name)} does not exist")
    return paths


def read_file(reference: str, folder: Path) -> Any:
    """The value of a JSON or YAML file, or the text of any other."""
    path, *others = find_files(reference, folder)
    if others:
        raise Unconvertible(f"{reference} names several files")
    try:
        text = read_text(path).strip()
        if path.suffix.lower() not in _DATA_SUFFIXES:
            return text
        values = [value for _, value in read_values(path)]
    except UsageError as error:
        raise Unconvertible(str(error)) from None
    is_list = len(values) != 1 or re.match(r"(#.*\n|---\n|\s)*+(\[|- )", text)
    return values if is_list else values[0]


def resolve_refs(document: Any, path: Path) -> Any:
    """Replace each `{$ref: "file#/place"}`. One that leads nowhere or to itself stays, as a schema's must."""
    read, count = cache(read_file), 0

    def resolve(value: Any, root: Any, path: Path, inside: tuple[int, ...]) -> Any:
        nonlocal count
        count += bool(inside)
        if count > MAX_REFERRED_VALUES or len(inside) > MAX_REFERENCE_DEPTH:
            raise UsageError(f"{display_path(path)}: its `$ref`s give too much, or nest too deeply; split it")
        if isinstance(value, list):
            # A copy keeps the items' places.
            value = copy(value)
            value[:] = [resolve(item, root, path, inside) for item in value]
        if not isinstance(value, dict):
            return value
        own = {key: resolve(item, root, path, inside) for key, item in value.items()}
        if not isinstance(reference := value.get("$ref"), str) or id(value) in inside:
            return own
        name, _, pointer = reference.removeprefix(FILE).partition("#")
        try:
            target = root = read(name, path.parent) if name else root
            for key in pointer.split("/")[1:]:
                target = target[int(key) if isinstance(target, list) else key]
        except (Unconvertible, LookupError, TypeError, ValueError):
            return own
        if not (name or pointer):
            return own
        target = resolve(target, root, path.parent / name if name else path, (*inside, id(value)))
        del own["$ref"]
        return target | own if isinstance(target, dict) else target

    return resolve(document, document, path, ())


def read_tests(tests: Any, folder: Path, where: str, source: Source) -> Iterator[Test]:
    for place, test in located(tests, where):
        if isinstance(test, dict) and "path" not in test:
            yield _read_test(place, test, folder)
            continue
        reference, _, sheet = (test["path"] if isinstance(test, dict) else test).partition("#")
        try:
            paths = find_files(reference, folder)
        except Unconvertible as error:
            if not (_CODE.search(reference) or "://" in reference.removeprefix(FILE)):
                raise UsageError(f"{place}: {error}") from None
            source.note(place, f"these tests are not imported, since {error}; save them as YAML or CSV")
            continue
        for path in paths:
            yield from _read_test_file(path, sheet, source)


def split_values(text: str) -> list[str]:
    """The values of `a, "b, c"`. A quote inside quotes is doubled, or follows a backslash."""
    text = re.sub(r'"(?:\\.|[^"\\])*"', lambda found: re.sub(r'\\(["\\])', _unescape, found[0]), text)
    return [
        value.strip() for row in csv.reader([text], skipinitialspace=True) for value in row if value.strip()
    ]


def _unescape(escape: re.Match[str]) -> str:
    return '""' if escape[1] == '"' else "\\"


def _read_test_file(path: Path, sheet_name: str, source: Source) -> Iterator[Test]:
    if path.suffix.lower() not in TABLE_SUFFIXES:
        records = read_values(path)
        tests = resolve_refs([test for _, test in records], path)
        yield from (
            _read_test(where, test, path.parent) for (where, _), test in zip(records, tests, strict=True)
        )
        return
    table = Source(path, lambda title: title.strip().startswith("__"), notes=source.notes)
    sheets = [s for n, s in enumerate(table.sheets, 1) if sheet_name in ("", s.name, str(n))]
    if not sheets:
        raise UsageError(f"{table.name}: has no table{f' in a sheet {sheet_name!r}' if sheet_name else ''}")
    for other in sheets[1:]:
        source.note(other.where, "this sheet is passed over, since promptfoo reads only the first")
    yield from (_read_test(where, _row_test(row), path.parent) for where, row in table.rows(sheets[0]))


def _read_test(where: str, test: dict[str, Any], folder: Path) -> Test:
    keys = dict(test)
    if not isinstance(variables := keys.get("vars") or {}, dict):
        keys["vars"] = {
            k: v for _, each in located(variables, where) for k, v in read_file(each, folder).items()
        }
    keys["assert"] = []
    for place, assertion in located(test.get("assert"), where):
        is_file = isinstance(assertion, str) and assertion.endswith(_DATA_SUFFIXES)
        keys["assert"] += located(read_file(assertion, folder) if is_file else assertion, place)
    return Test(where, keys)


def _row_test(row: dict[str, str]) -> dict[str, Any]:
    test: dict[str, Any] = {"vars": {}, "options": {}, "metadata": {}, "assert": []}
    thresholds = {}
    for column, cell in row.items():
        kind, _, rest = column.removeprefix("__").partition(":")
        if not column.startswith("__"):
            test["vars"][column] = cell
        elif not cell.strip():
            continue
        elif kind.lower().startswith("expected"):
            test["assert"].append(_cell_assertion(cell.strip()))
        elif kind in ("prefix", "suffix"):
            test["options"][kind] = cell
        elif kind in ("description", "providerOutput", "threshold"):
            test[kind] = float(cell) if kind == "threshold" else cell
        elif kind == "config":
            thresholds[int(re.sub(r"\D", "", rest) or 1) - 1] = float(cell)
        else:
            test["metadata"][rest.removesuffix("[]") or kind] = (
                split_values(cell) if rest.endswith("[]") else cell
            )
    for index, assertion in enumerate(test["assert"]):
        assertion |= {"threshold": thresholds[index]} if index in thresholds else {}
    return test


def _cell_assertion(cell: str) -> dict[str, Any]:
    """From `type: value` or `type(threshold): value`. Any other text is what the output must equal."""
    if not (found := _ASSERTION_CELL.fullmatch(cell)):
        return {"type": "equals", "value": cell}
    kind, threshold, value = found.groups()
    assertion = {"type": {"grade": "llm-rubric", "fn": "javascript", "eval": "javascript"}.get(kind, kind)}
    return (
        assertion
        | ({"value": value.strip()} if value else {})
        | ({"threshold": float(threshold)} if threshold else {})
    )
