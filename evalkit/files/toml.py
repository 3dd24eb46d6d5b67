"""Parses TOML into JSON values, and finds the line of an error or a key."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from evalkit.errors import UsageError
from evalkit.files.disk import display_path
from evalkit.files.validation import Location
from evalkit.text.jsontext import MAX_NESTING, TOO_DEEP, is_too_deep
from evalkit.text.regexes import lazy_regex

_KEY = r"""(?:[\w-]++|"(?:\\.|[^"\\\n])*+"|'[^'\n]*+')"""
# tomllib needs memory in the square of a dotted key's length.
_DEEP_KEY = lazy_regex(rf"(?:^|[\[{{,])[ \t]*+(?:{_KEY}[ \t]*+\.[ \t]*+){{{MAX_NESTING + 1}}}", re.MULTILINE)


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    if deep := _DEEP_KEY.search(text):
        raise UsageError(f"{display_path(path)}:{len(text[: deep.end()].splitlines())}: {TOO_DEEP}")
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise UsageError(f"{display_path(path)}:1: {TOO_DEEP}") from None
    except ValueError as error:
        line = re.search(r"at line (\d+)", str(error))
        number = line[1] if line else len(text.splitlines())
        advice = "; put text in quotes, and a Windows path in 'single quotes'"
        advice = advice if re.search("Invalid (value|hex)|Unescaped", str(error)) else ""
        raise UsageError(f"{display_path(path)}:{number}: not valid TOML: {error}{advice}") from None
    if is_too_deep(document):
        raise UsageError(f"{display_path(path)}:1: {TOO_DEEP}")
    try:
        # Matchers and parameters are JSON, in which a date is text.
        values: dict[str, Any] = json.loads(json.dumps(document, default=lambda moment: moment.isoformat()))
    except ValueError as error:
        # tomllib refuses a huge decimal number, but not a hexadecimal one.
        raise UsageError(f"{display_path(path)}:1: {str(error).partition('; use sys.')[0]}") from None
    return values


def line_of(text: str, location: Location) -> int:
    """tomllib keeps no positions, so follow the keys through the text."""
    at = 0
    for key in location:
        spelled = rf"""^(?:[^#\n]*?[\s.,{{\[])??["']?({re.escape(str(key))})["']?\s*[=.\]]"""
        start = text.rfind("\n", 0, at) + 1
        if isinstance(key, str) and (found := re.compile(spelled, re.MULTILINE).search(text, start)):
            at = found.start(1)
    return text.count("\n", 0, at) + 1
