"""Renders a page as one file that loads nothing, and in which only its own styles and scripts apply."""

import base64
import hashlib
import json
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from evalkit.core.jsontext import well_formed
from evalkit.core.words import percent, plural, shorten
from evalkit.report import wording

_HERE = Path(__file__).parent


def render_page(
    template: str, *, styles: Sequence[str] = (), scripts: Sequence[str] = (), **context: Any
) -> str:
    """`template` extends page.html. `styles` and `scripts` name files in assets/, beside the shared ones."""
    style, script = _joined(["page.css", *styles]), _joined(["theme.js", *scripts])
    policy = (
        f"default-src 'none'; style-src '{_hash(style)}'; script-src '{_hash(script)}'; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    page = _environment().get_template(template)
    text: str = well_formed(page.render(context, policy=policy, style=Markup(style), script=Markup(script)))
    return text


def embedded_json(value: Any) -> Markup:
    """JSON for a script element, which no text in it can close. Slotted dataclasses lose empty fields."""
    text = json.dumps(
        value, ensure_ascii=False, separators=(",", ":"), allow_nan=False, default=_filled_fields
    )
    return Markup(text.replace("<", "\\u003c"))


def _filled_fields(record: Any) -> dict[str, Any]:
    return {name: value for name in record.__slots__ if (value := getattr(record, name)) or value == 0}


def _prose(sentence: str) -> Markup:
    """One of evalkit's own sentences, with the words in backticks set as code."""
    parts = re.split(r"`([^`]+)`", shorten(sentence, 600))
    return Markup().join(
        Markup("<code>%s</code>") % part if odd % 2 else part for odd, part in enumerate(parts)
    )


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    helpers = (
        percent,
        wording.points,
        wording.interval,
        wording.kind_name,
        plural,
        shorten,
        embedded_json,
    )
    environment.filters |= {helper.__name__: helper for helper in helpers} | {"prose": _prose}
    return environment


def _joined(assets: Sequence[str]) -> str:
    return "\n".join((_HERE / "assets" / name).read_text(encoding="utf-8") for name in assets)


def _hash(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
