"""Sections as one HTML file that loads nothing, and in which only its own styles and scripts apply."""

import base64
import hashlib
import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from evalkit.files.disk import display_path, write_atomically
from evalkit.report.blocks import Block, Chart, Section, Subject, build_sections
from evalkit.report.diff_lines import diff_lines
from evalkit.report.formatting import points
from evalkit.report.html.case_data import case_data
from evalkit.report.html.chart_process import draw_chart
from evalkit.report.sections import SECTIONS
from evalkit.report.view import RunView
from evalkit.text.jsontext import fix_surrogates
from evalkit.text.words import percent, plural, shorten

_HERE = Path(__file__).parent
_RUN_SCRIPTS = (
    *("dom.js", "cases.js", "search.js", "table.js", "trial.js", "case.js"),
    *("review_answers.js", "review.js", "run.js"),
)


def write_html(view: RunView, path: Path) -> None:
    page = render_sections(
        SECTIONS,
        view,
        styles=["run.css", "case.css", "review.css"],
        scripts=_RUN_SCRIPTS,
        title=f"{view.verdict.capitalize() if view.verdict else view.advice} · {view.stored.folder.name}",
        folders=[("The full record of this run is in", display_path(view.stored.folder))],
        verdict=view.verdict or "plain",
        data=case_data(view),
    )
    write_atomically(path, page)


def render_sections(sections: Iterable[Section[Subject]], subject: Subject, **context: Any) -> str:
    """`context` holds what `render_page` and sections.html take."""
    return render_page("sections.html", sections=build_sections(sections, subject, "html"), **context)


def render_page(template: str, *, styles: Sequence[str], scripts: Sequence[str] = (), **context: Any) -> str:
    """`template` extends page.html. `styles` and `scripts` name files in assets/, beside the shared ones."""
    style, script = _read_assets(["page.css", *styles]), _read_assets(["storage.js", "theme.js", *scripts])
    policy = (
        f"default-src 'none'; style-src '{_hash(style)}'; script-src '{_hash(script)}'; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    page = _environment().get_template(template)
    text: str = fix_surrogates(
        page.render(context, policy=policy, style=Markup(style), script=Markup(script))
    )
    return text


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (diff_lines, percent, points, plural, shorten, _prose, _kind, _draw)
    environment.filters |= {function.__name__.lstrip("_"): function for function in filters}
    return environment


def _prose(sentence: str) -> Markup:
    """Words in backticks become code."""
    parts = re.split(r"`([^`]+)`", shorten(sentence, 600))
    return Markup().join(
        Markup("<code>%s</code>") % part if odd % 2 else part for odd, part in enumerate(parts)
    )


def _kind(block: Block) -> str:
    return type(block).__name__


def _draw(chart: Chart) -> Markup:
    return Markup(draw_chart(chart.function, chart.arguments))


def _read_assets(names: Sequence[str]) -> str:
    return "\n".join((_HERE / "assets" / name).read_text(encoding="utf-8") for name in names)


def _hash(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
