"""Finds a program's answer in its output.

Each line is given a source: by what the model was seen to say, by when the line was printed, and last by its
look. Logs are left out. What remains is the answer if it has one source, and otherwise cannot be judged.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from evalkit.agents.command.patterns import is_log, may_be_log, without_npm_banner
from evalkit.agents.command.process import MAX_OUTPUT, ProgramResult
from evalkit.capture.model_calls import ModelCall
from evalkit.errors import Undecided
from evalkit.text.terminal import strip_terminal_codes
from evalkit.text.thinking import split_thinking
from evalkit.text.words import shorten
from evalkit.traces.messages import is_conversation
from evalkit.traces.shapes import decode_json, dig

ANSWER_FILE = "EVALKIT_ANSWER_FILE"
_CURE = (
    f"Log to standard error, or write the answer to the file that {ANSWER_FILE} names, or set `answer` under "
    '[command] to "stdout" (all of it) or "model" (its last reply)'
)

# How much an edited line has in common with the original.
_LEAST_OVERLAP = 0.5


class Replies(NamedTuple):
    """What the program's model said in one turn."""

    last: str = ""
    # Earlier replies that were not passed on to the model, so may be parts of the answer.
    parts: Sequence[str] = ()
    # Those that were.
    drafts: Sequence[str] = ()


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
    if file.stat().st_size > MAX_OUTPUT:
        raise Undecided(f"the program wrote more than {MAX_OUTPUT >> 20} MB to {ANSWER_FILE}")
    return trace_or_text(file.read_text("utf-8-sig", "replace"))


def trace_or_text(output: str) -> Any:
    """A recorded trace, if the output ends in one, on one line or indented. Otherwise it is the answer."""
    text = output.strip()
    indented = text[max(text.rfind("\n{"), text.rfind("\n["), 0) :].lstrip()
    for value in map(decode_json, (text, text.rpartition("\n")[2], indented)):
        if is_conversation(value) or is_conversation(dig(value, "messages")):
            return value
    return text


def find_answer(finished: ProgramResult, replies: Replies, mask: Callable[[str], str]) -> Any:
    """Return the answer, or raise Undecided if it cannot be told from a log. `mask` is for that error."""
    stdout, cut = finished.stdout, finished.before_last_request
    if not isinstance(printed := trace_or_text(strip_terminal_codes(stdout)), str):
        return printed
    if _is_json(printed) and not is_log(printed):
        return printed
    early, late = strip_terminal_codes(stdout[:cut]), without_npm_banner(strip_terminal_codes(stdout[cut:]))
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
    parts = set(_letters_by_line(*replies.parts))
    earlier = parts.union(_letters_by_line(*replies.drafts))
    source = _Source.LOG
    for text in texts:
        if (letters := _letters(text)) in parts:
            source = _Source.MODEL
        elif letters:
            quotes_a_reply = letters in earlier or (not is_log(text) and any(e in letters for e in earlier))
            source = _Source.MAYBE_LOG if quotes_a_reply else _Source.LOG
        yield _Line(text, source)


def _read_late_lines(texts: Sequence[str], replies: Replies) -> Iterator[_Line]:
    from_model, said = _find_model_lines(texts, replies), "\n".join([*replies.parts, replies.last])
    drafts = set(_letters_by_line(*replies.drafts))
    source = _Source.LAYOUT
    for number, text in enumerate(texts):
        letters = _letters(text)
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
    return not isinstance(decode_json(text), str)


def _split_lines(output: str) -> list[str]:
    return re.findall(r".*\n+|.+", output)


def read_replies(calls: Sequence[ModelCall]) -> Replies:
    answered = [(call, call.response.message) for call in calls if call.response]
    if not answered:
        return Replies()
    last_call, last = answered.pop()
    earlier = [split_thinking(reply.text)[1].strip() for _, reply in answered if not reply.tool_calls]
    asked = "\n".join(message.text for message in last_call.event.messages) if earlier else ""
    parts, drafts = (
        [each for each in earlier if each not in asked],
        [each for each in earlier if each in asked],
    )
    return Replies(split_thinking(last.text)[1].strip(), parts, drafts)


def _find_model_lines(texts: Sequence[str], replies: Replies) -> set[int]:
    """The numbers of the lines that repeat the model's words. A second copy does not count."""
    if not (unused := " ".join(map(_letters, (replies.last, *replies.parts))).strip()):
        return set()
    lines = {number: letters for number, text in enumerate(texts) if (letters := _letters(text))}
    found = set()
    # The longest first, or a short log line could take its words from the middle of the answer.
    for number in sorted(lines, key=lambda number: -len(lines[number])):
        if lines[number] in unused:
            unused = unused.replace(lines[number], "", 1)
            found.add(number)
    # The program may have labelled or edited the lines that are still missing.
    missing = [line for line in _letters_by_line(replies.last) if line in unused]
    for number, letters in lines.items():
        original = None if number in found else next((m for m in missing if _is_edit(letters, m)), None)
        if original and not is_log(texts[number]):
            missing.remove(original)
            found.add(number)
    return found


def _is_edit(line: str, original: str) -> bool:
    """Whether the line holds the original, or is of like length and shares most of its pairs of letters."""
    if original in line:
        return True
    if not _LEAST_OVERLAP < len(line) / len(original) < 1 / _LEAST_OVERLAP:
        return False
    one, other = set(pairwise(line)), set(pairwise(original))
    return len(one & other) > _LEAST_OVERLAP * len(one | other)


def _letters(text: str) -> str:
    """The letters and digits, which survive a change of case, markup or line breaks."""
    return re.sub(r"[\W_]+", "", text.casefold())


def _letters_by_line(*replies: str) -> list[str]:
    """The letters of each line that has some."""
    return [letters for reply in replies for line in reply.split("\n") if (letters := _letters(line))]
