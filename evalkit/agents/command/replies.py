"""What a program's model said in one turn, and which lines of the program's output repeat it."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from evalkit.agents.command.log_lines import is_log
from evalkit.capture.model_calls import ModelCall
from evalkit.core.thinking import split_thinking

# How much an edited line has in common with the original.
_ALIKE = 0.5


class Replies(NamedTuple):
    last: str = ""
    # Earlier replies that were not passed on to the model, so may be parts of the answer.
    parts: Sequence[str] = ()
    # Those that were.
    drafts: Sequence[str] = ()


def read_replies(calls: Sequence[ModelCall]) -> Replies:
    answered = [(call, call.answer.message) for call in calls if call.answer]
    if not answered:
        return Replies()
    last_call, last = answered.pop()
    earlier = [split_thinking(reply.text)[1].strip() for _, reply in answered if not reply.tool_calls]
    asked = "\n".join(message.text for message in last_call.exchange.request.messages) if earlier else ""
    parts, drafts = (
        [each for each in earlier if each not in asked],
        [each for each in earlier if each in asked],
    )
    return Replies(split_thinking(last.text)[1].strip(), parts, drafts)


def find_model_lines(texts: Sequence[str], replies: Replies) -> set[int]:
    """The numbers of the lines that give the model's words, each word once: a second copy is a log's."""
    if not (unused := " ".join(map(letters_of, (replies.last, *replies.parts))).strip()):
        return set()
    lines = {number: letters for number, text in enumerate(texts) if (letters := letters_of(text))}
    found = set()
    # The longest first, or a short log line could take its words from the middle of the answer.
    for number in sorted(lines, key=lambda number: -len(lines[number])):
        if lines[number] in unused:
            unused = unused.replace(lines[number], "", 1)
            found.add(number)
    # The program may have labelled or edited the lines that are still missing.
    missing = [line for line in lines_of(replies.last) if line in unused]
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
    if not _ALIKE < len(line) / len(original) < 1 / _ALIKE:
        return False
    one, other = set(pairwise(line)), set(pairwise(original))
    return len(one & other) > _ALIKE * len(one | other)


def letters_of(text: str) -> str:
    """The letters and digits, which outlast a change of case, markup or line breaks."""
    return re.sub(r"[\W_]+", "", text.casefold())


def lines_of(*replies: str) -> list[str]:
    """The letters of each line that has some."""
    return [letters for reply in replies for line in reply.split("\n") if (letters := letters_of(line))]
