"""TOML as JSON values, with its faults and its keys placed by line."""

import re
import tomllib
from datetime import date, time
from pathlib import Path
from typing import Any

from evalkit.core.errors import UsageError
from evalkit.core.files import shown
from evalkit.core.strictjson import TOO_DEEP, is_too_deep
from evalkit.core.validation import Location


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise UsageError(f"{shown(path)}:1: {TOO_DEEP}") from None
    except ValueError as error:
        line = re.search(r"at line (\d+)", str(error))
        number = line[1] if line else len(text.splitlines())
        cure = "; put text in quotes, and a Windows path in 'single quotes'"
        cure = cure if re.search("Invalid (value|hex)|Unescaped", str(error)) else ""
        raise UsageError(f"{shown(path)}:{number}: not valid TOML: {error}{cure}") from None
    if is_too_deep(document):
        raise UsageError(f"{shown(path)}:1: {TOO_DEEP}")
    dated: dict[str, Any] = _dates_as_text(document)
    return dated


def _dates_as_text(value: Any) -> Any:
    """Matchers and parameters are JSON, in which a date is text."""
    if isinstance(value, dict):
        return {key: _dates_as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_dates_as_text(item) for item in value]
    return value.isoformat() if isinstance(value, date | time) else value


def line_of(text: str, location: Location) -> int:
    """tomllib keeps no positions, so follow the keys through the text."""
    at = 0
    for key in location:
        spelled = rf"""^(?:[^#\n]*?[\s.,{{\[])??["']?({re.escape(str(key))})["']?\s*[=.\]]"""
        start = text.rfind("\n", 0, at) + 1
        if isinstance(key, str) and (found := re.compile(spelled, re.MULTILINE).search(text, start)):
            at = found.start(1)
    return text.count("\n", 0, at) + 1
