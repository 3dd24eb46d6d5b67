"""A reply as the rules read it, and a claim that they find in it."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Literal, NamedTuple

from evalkit.scorers.hallucination.terms import sentences_in
from evalkit.text.dates import Span
from evalkit.text.numbers import to_half_width
from evalkit.text.regexes import lazy_regex

# Only the checks that are seldom wrong fail a trial unasked.
DEFAULT_LEVELS: dict[str, Literal["fail", "warn"]] = {
    "invented_identifier": "fail",
    "invented_argument": "fail",
    "false_success": "fail",
    "unsupported_citation": "fail",
    "unsupported_number": "warn",
    "unsupported_date": "warn",
    "unsupported_url": "warn",
    "unsupported_quotation": "warn",
    "contradicted_field": "warn",
    "misattributed_value": "warn",
    "unsupported_name": "warn",
    "unsupported_sentence": "warn",
}
CHECKS = tuple(DEFAULT_LEVELS)

NO_SOURCE = "is in no tool result, user message or prompt before this step"


class Claim(NamedTuple):
    """Something that the agent stated and a rule could check."""

    check: str
    span: Span | None
    # Completes a sentence that begins with the agent's words. None: the claim is supported.
    problem: str | None
    tool: str | None = None
    # It may well be right, and so only warns.
    doubtful: bool = False


# Code that the agent wrote claims nothing. A block of JSON or plain text may well be its answer.
_CODE = lazy_regex(r"```(?!json|text|markdown|md|yaml|csv)[a-z][\w+#-]*+\n[^`]*+(?:`(?!``)[^`]*+)*+(?:```)?")
_ANSWER_FIELD = lazy_regex(
    r'"(?:answer|result|response|output|output_text|reply|回答|答案)": "((?:[^"\\]|\\.)*+)"'
)
_EXAMPLE = lazy_regex(
    r"(?:\be\.g\b|\bfor (?:example|instance)\b|\bexample:|\bformat\b|\b(?:looks?|something) like\b"
    r"|例如|比如|格式|形如)"
    r"(?:[^\n.!?。！？)]|\.(?! [A-Z][a-z]))*\Z",
    re.IGNORECASE,
)


class Reply:
    """A reply's text. Each rule blanks out what it has read, so a date's digits are not numbers too."""

    def __init__(self, text: str) -> None:
        self.unread = to_half_width(text)
        if "```" in text:
            self.mark_read(block.span() for block in _CODE.finditer(self.unread))
        self.text = self.unread

    @cached_property
    def sentences(self) -> list[Span]:
        return sentences_in(self.text)

    def keep_only_answer(self) -> None:
        """In `{"answer": …, "sources": …}`, the rest is mostly the work of the agent's code."""
        if found := _ANSWER_FIELD.search(self.text):
            self.mark_read([(0, found.start(1)), (found.end(1), len(self.text))])
            self.text = self.unread = self.unread.replace("\\n", " \n").replace("\0", " ")

    def mark_read(self, spans: Iterable[Span]) -> None:
        pieces, at = [], 0
        for start, end in sorted(spans):
            if end > at:
                pieces += [self.unread[at:start], "\0" * (end - max(start, at))]
                at = end
        if pieces:
            self.unread = "".join(pieces) + self.unread[at:]

    def before(self, span: Span, length: int = 40) -> str:
        return self.text[max(0, span[0] - length) : span[0]]

    def after(self, span: Span, length: int = 24) -> str:
        return self.text[span[1] : span[1] + length]

    def is_code(self, span: Span) -> bool:
        """Whether it is between backticks, in a reply that is more than a block of JSON."""
        return self.text.count("`", 0, span[0]) % 2 == 1 and not self.text.lstrip().startswith("```")

    def is_example(self, span: Span) -> bool:
        """Whether this only shows the user what to type: "your order number, e.g. A-1234"."""
        return _EXAMPLE.search(self.before(span, 50)) is not None
