"""Reads promptfoo's prompts, and fills in their variables. A template that does more is not run."""

import json
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from evalkit.files.disk import display_path
from evalkit.suite.importers.imported import Unconvertible
from evalkit.suite.importers.promptfoo.files import FILE, find_files, read_file
from evalkit.suite.importers.source import located
from evalkit.text.jsontext import BadJson, parse_json
from evalkit.text.regexes import lazy_regex

MAX_CHARACTERS = 4_000_000

_IS_FILE = lazy_regex(r"(file|portkey|langfuse|helicone)://.*|exec:.*|[^\s{]+\.[a-z0-9]{1,5}(:\w+)?")
_VARIABLE = lazy_regex(r"\{\{\s*(\w+(?:\.\w+)*)\s*((?:\|\s*\w+\s*)*)\}\}")
_FILTERS: dict[str, Callable[[Any], Any]] = {
    "dump": lambda value: json.dumps(value, ensure_ascii=False, separators=(",", ":")),
    "safe": lambda value: value,
    "trim": str.strip,
    "upper": str.upper,
    "lower": str.lower,
}


class Prompt(NamedTuple):
    where: str
    # Text, or chat messages.
    template: Any
    labels: tuple[str, ...] = ()
    # Why it cannot be read.
    fault: str = ""

    def is_named(self, patterns: list[str]) -> bool:
        return any(fnmatchcase(label, pattern) for label in ("", *self.labels) for pattern in patterns)


def read_prompts(given: Any, folder: Path, where: str) -> list[Prompt]:
    if isinstance(given, dict) and given.keys().isdisjoint(("id", "raw")):
        given = [{"id": path, "label": label} for path, label in given.items()]
    prompts = []
    for place, entry in located(given, where):
        entry = entry if isinstance(entry, dict) else {"raw": entry}
        text, labels = entry.get("raw") or entry["id"], tuple(entry[k] for k in ("id", "label") if k in entry)
        if not (isinstance(text, str) and _IS_FILE.fullmatch(text)):
            prompts.append(Prompt(place, text, labels))
            continue
        try:
            for path in find_files(text, folder):
                prompts += (Prompt(display_path(path), each, labels) for each in _read_templates(path))
        except Unconvertible as error:
            prompts.append(Prompt(place, text, labels, str(error)))
    return prompts


def render_prompt(prompt: Prompt, variables: dict[str, Any], options: dict[str, Any]) -> Any:
    if prompt.fault:
        raise Unconvertible(f"{prompt.fault}, so the input is only the variables")
    template = prompt.template
    if isinstance(template, str):
        template = _parse_messages((options.get("prefix") or "") + template + (options.get("suffix") or ""))
    elif options.get("prefix") or options.get("suffix"):
        raise Unconvertible("a prefix or suffix cannot be added to chat messages")
    filled = render(template, variables)
    return _parse_messages(filled) if isinstance(filled, str) else filled


def fill_variables(variables: dict[str, Any], folder: Path) -> dict[str, Any]:
    """With files read, and with the variables that they name filled in."""
    filled = dict(variables)
    for name, value in variables.items():
        if isinstance(value, str) and value.startswith((FILE, "package:")):
            value = read_file(value, folder)
            filled[name] = value if isinstance(value, str) else _FILTERS["dump"](value)
        elif isinstance(value, str):
            filled[name] = value.removesuffix("\n")
    # One variable may name a second that names a third.
    for name in list(filled) * 3:
        value = filled[name]
        named = (
            [found[1].partition(".")[0] for found in _VARIABLE.finditer(value)]
            if isinstance(value, str)
            else []
        )
        if named and all(each in filled or each == "env" for each in named):
            filled[name] = render(value, filled)
    return filled


def render(template: Any, variables: dict[str, Any]) -> Any:
    """Fill in each `{{name}}`, in a text or in the texts of a list or an object."""
    if isinstance(template, list):
        return [render(item, variables) for item in template]
    if isinstance(template, dict):
        return {key: render(item, variables) for key, item in template.items()}
    if not isinstance(template, str):
        return template
    if re.search(r"\{[{%]|\{#.*#\}", _VARIABLE.sub("", template)):
        raise Unconvertible("its template does more than fill in variables")
    size = 0

    def fill(found: re.Match[str]) -> str:
        nonlocal size
        text = _value_of(found[1], re.findall(r"\w+", found[2]), variables)
        if (size := size + len(text)) > MAX_CHARACTERS:
            raise Unconvertible(f"its variables make it longer than {MAX_CHARACTERS:,} characters")
        return text

    return _VARIABLE.sub(fill, template)


def as_javascript_text(value: Any) -> str:
    """What JavaScript's `String` gives, but JSON for an object."""
    if isinstance(value, list):
        return ",".join(map(as_javascript_text, value))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value if isinstance(value, str) else str(_FILTERS["dump"](value))


def _value_of(path: str, filters: list[str], variables: dict[str, Any]) -> str:
    first = path.partition(".")[0]
    if first not in variables:
        raise Unconvertible(f"its template reads `{first}`, which is not one of the test's variables")
    value: Any = variables
    for key in path.split("."):
        value = value[key]
    for name in filters:
        if name not in _FILTERS:
            raise Unconvertible(f"its template uses the filter `{name}`")
        value = _FILTERS[name](value)
    return "" if value is None else as_javascript_text(value)


def _read_templates(path: Path) -> list[Any]:
    if path.suffix.lower() in (".csv", ".jsonl"):
        raise Unconvertible(f"prompts are not read from {path.suffix} files")
    content = read_file(path.name, path.parent)
    if path.suffix.lower() != ".txt":
        return [content]
    return [part.strip() for part in re.split(r"(?m)^ *--- *$", content) if part.strip()]


def _parse_messages(text: str) -> Any:
    """Chat messages if the text spells them in JSON, and otherwise the text."""
    try:
        value = parse_json(text)
    except BadJson:
        return text
    is_chat = isinstance(value, list) and value and all(isinstance(m, dict) and "role" in m for m in value)
    return value if is_chat else text
