"""Which part of a program's output is its answer.

Each line is put down to a source, by what the model was seen to say, by when the line was printed, and last
by its look. Logs are left out. What remains is the answer if it has one source, and else cannot be judged.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

from evalkit.agents.command.log_lines import as_shown, is_log, may_be_log, without_npm_banner
from evalkit.agents.command.process import MOST_OUTPUT, Finished
from evalkit.agents.command.replies import Replies, find_model_lines, letters_of, lines_of
from evalkit.core.errors import Undecided
from evalkit.core.thinking import split_thinking
from evalkit.core.words import shorten
from evalkit.traces.messages import is_conversation
from evalkit.traces.shapes import decoded, dig

ANSWER_FILE = "EVALKIT_ANSWER_FILE"
_CURE = (
    f"Log to standard error, or write the answer to the file that {ANSWER_FILE} names, or set `answer` under "
    '[command] to "stdout" (all of it) or "model" (its last reply)'
)


class _Source(Enum):
    MODEL = auto()
    # The program's own words.
    PROGRAM = auto()
    LOG = auto()
    MAYBE_LOG = auto()
    # Blank lines and the like, which go with any answer.
    LAYOUT = auto()


class _Line(NamedTuple):
    text: str
    source: _Source


def read_answer_file(file: Path) -> Any:
    if file.stat().st_size > MOST_OUTPUT:
        raise Undecided(f"the program wrote more than {MOST_OUTPUT >> 20} MB to {ANSWER_FILE}")
    return trace_or_text(file.read_text("utf-8-sig", "replace"))


def trace_or_text(output: str) -> Any:
    """A recorded trace, if the output ends in one, on one line or indented. Otherwise it is the answer."""
    text = output.strip()
    indented = text[max(text.rfind("\n{"), text.rfind("\n["), 0) :].lstrip()
    for value in map(decoded, (text, text.rpartition("\n")[2], indented)):
        if is_conversation(value) or is_conversation(dig(value, "messages")):
            return value
    return text


def find_answer(finished: Finished, replies: Replies, mask: Callable[[str], str]) -> Any:
    """Raises Undecided if the answer cannot be told from a log. `mask` is for what the error quotes."""
    stdout, cut = finished.stdout, finished.before_last_request
    if not isinstance(printed := trace_or_text(as_shown(stdout)), str):
        return printed
    if _is_json(printed) and not is_log(printed):
        return printed
    early, late = as_shown(stdout[:cut]), without_npm_banner(as_shown(stdout[cut:]))
    late = split_thinking(late)[1] if replies.last else late
    lines = [*_read_early_lines(_split_lines(early), replies), *_read_late_lines(_split_lines(late), replies)]
    answer = "".join(line.text for line in lines if line.source is not _Source.LOG).strip()
    if printed and not answer:
        raise Undecided(f"all that the program printed reads as a log. {_CURE}")
    samples = {line.source: line.text for line in lines if line.source not in (_Source.LOG, _Source.LAYOUT)}
    if len(samples) > 1 and not _is_json(answer):
        quoted = " and ".join(f"“{shorten(mask(text.strip()))}”" for text in samples.values())
        raise Undecided(f"the program's answer cannot be told from its log: it printed {quoted}. {_CURE}")
    return trace_or_text(answer)


def _read_early_lines(texts: Sequence[str], replies: Replies) -> Iterator[_Line]:
    """What was printed before the model was last asked is a log, unless it gives an earlier reply."""
    parts = set(lines_of(*replies.parts))
    earlier = parts.union(lines_of(*replies.drafts))
    source = _Source.LOG
    for text in texts:
        if (letters := letters_of(text)) in parts:
            source = _Source.MODEL
        elif letters:
            quotes_a_reply = letters in earlier or (not is_log(text) and any(e in letters for e in earlier))
            source = _Source.MAYBE_LOG if quotes_a_reply else _Source.LOG
        yield _Line(text, source)


def _read_late_lines(texts: Sequence[str], replies: Replies) -> Iterator[_Line]:
    from_model, said = find_model_lines(texts, replies), "\n".join([*replies.parts, replies.last])
    drafts = set(lines_of(*replies.drafts))
    source = _Source.LAYOUT
    for number, text in enumerate(texts):
        letters = letters_of(text)
        continues_a_log = source in (_Source.LOG, _Source.MAYBE_LOG) and text[0] in " \t"
        if number in from_model:
            source = _Source.MODEL
        elif not letters and text.strip() in said:
            source = _Source.LAYOUT
        elif letters in drafts:
            source = _Source.PROGRAM
        elif is_log(text):
            source = _Source.LOG
        else:
            source = _Source.MAYBE_LOG if continues_a_log or may_be_log(text) else _Source.PROGRAM
        yield _Line(text, source)


def _is_json(text: str) -> bool:
    return not isinstance(decoded(text), str)


def _split_lines(output: str) -> list[str]:
    return re.findall(r".*\n+|.+", output)
