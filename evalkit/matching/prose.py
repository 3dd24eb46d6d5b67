"""Compares texts as a person reads them."""

from collections.abc import Iterator

from evalkit.matching.characters import drop_invisible, fold, normalize
from evalkit.matching.markdown import strip_emphasis, strip_markdown


def equals(wanted: str, text: str, *, ignore_case: bool = False) -> bool:
    forms = {form.casefold() if ignore_case else form for form in _wanted_forms(wanted)}
    return any((form.casefold() if ignore_case else form) in forms for form in _forms(text))


def contains(wanted: str, text: str) -> bool:
    if fold(wanted) in fold(text):
        return True
    # Marks alone are meant as they are written: `**`, a dash, a zero-width space.
    meant = _wanted_forms(wanted) if any(map(str.isalnum, drop_invisible(wanted))) else {fold(wanted)}
    needles = {form.casefold() for form in meant}
    return any(needle in form for form in map(str.casefold, _forms(text)) for needle in needles)


def _wanted_forms(wanted: str) -> set[str]:
    return {normalize(wanted), normalize(strip_emphasis(drop_invisible(wanted)))}


def _forms(text: str) -> Iterator[str]:
    """The text with its Markdown, with only its links and names such as `__init__`, and with none."""
    visible = drop_invisible(text)
    yield normalize(visible)
    for stripped in {strip_emphasis(visible), strip_markdown(visible)} - {visible}:
        yield normalize(stripped)
