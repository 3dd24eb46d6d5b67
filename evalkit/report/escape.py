"""Escapes text from users and agents, so that no terminal, CI log, Markdown or spreadsheet acts on it."""

import re

# Control characters but for tab and line feed, overrides of writing direction, and what XML cannot hold.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# CI runners obey these in a job's log: GitHub's `::name::` and `##[name]`, and Azure's `##vso[name]`.
_LOG_COMMAND = re.compile(r"^([^\S\n]*:)(?=:)|(##(?:vso)?)(?=\[)", re.MULTILINE)
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]~$]|(?<![^\W_])_|_(?![^\W_])|^[-+#=](?!\d)|^\d+[.)](?= )")
# GitHub finds mentions, references, addresses and emoji after it has undone any escape.
_MARKDOWN_LINK = re.compile(r"@|#(?=\d)|:(?=//|[\w+-]+:)|www(?=\.)|GH(?=-\d)", re.IGNORECASE)
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "|": "&#124;"})
_FORMULA = re.compile(r"[\t\n]|\s*[-=+@－＝＋＠]")
_WORD_JOINER = "\u2060"


def escape_controls(text: str) -> str:
    """Spell out control characters, as in `\\x1b`."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def escape_log(text: str) -> str:
    """Escape text for a terminal, or for the log of a CI job."""
    return _LOG_COMMAND.sub(lambda found: found[0] + "\\", escape_controls(text))


def escape_json_log(line: str) -> str:
    """The same JSON value, spelled so that it is safe in a log."""
    line = _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", line)
    return line.replace("##", "#\\u0023")


def escape_markdown(text: str) -> str:
    """Escape text for one line of prose, or for one cell of a table."""
    line = _MARKDOWN_LINK.sub(
        lambda found: found[0] + _WORD_JOINER, escape_controls(re.sub(r"\s+", " ", text))
    )
    return _MARKDOWN_SYNTAX.sub(lambda found: f"{found[0][:-1]}\\{found[0][-1]}", line).translate(_ENTITIES)


def markdown_code(text: str) -> str:
    """A code span that nothing in the text can end. Not for tables, whose bars bind more tightly."""
    line = escape_controls(" ".join(text.split()))
    fence = _fence(line, 1)
    return f"{fence} {line} {fence}" if "`" in line or not line else f"`{line}`"


def markdown_block(text: str, language: str) -> str:
    fence = _fence(text, 3)
    return f"{fence}{language}\n{escape_log(text)}\n{fence}"


def escape_cell(text: str) -> str:
    """Escape text for a spreadsheet, which runs what looks like a formula."""
    text = escape_controls(text)
    return "'" + text if _FORMULA.match(text) else text


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
