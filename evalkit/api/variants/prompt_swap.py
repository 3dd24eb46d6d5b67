"""What to replace in an agent's requests so that its model gets another prompt, and whether it did."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from evalkit.core.errors import Undecided, UsageError
from evalkit.core.files import read_text, shown
from evalkit.core.secrets import MASK, unnumber
from evalkit.store import StoredRun

Swap = tuple[str, str]

UNSEEN = (
    "was in no request that evalkit saw. It must be the prompt that the agent sends, by the built-in loop, "
    "ctx.client or a client that evalkit traces"
)
# What a template engine would have filled in or unescaped.
_TEMPLATE_SYNTAX = re.compile(r"[{}]|\$[A-Za-z_]|%\(")


def read_prompt(path: Path) -> str:
    text = read_text(path).replace("\r\n", "\n")
    if not text.strip():
        raise UsageError(f"{shown(path)}: holds no prompt")
    return text


def texts_sent(stored: StoredRun) -> set[str]:
    """Every message of a run in which a prompt could stand."""
    traces = (stored.trace(result.case, result.trial) for result in stored.run.results)
    return {
        message.text
        for trace in filter(None, traces)
        for said in trace.messages
        for message in (said, *(said.request or ()))
        if message.role in ("system", "user")
    }


def unmask_lines(sent: str, *prompts: str) -> str:
    """Put a prompt's line in place of each stored line that is the same but for its masked secrets."""
    sent = unnumber(sent)
    if MASK not in sent:
        return sent
    written = [line.strip() for prompt in reversed(prompts) for line in prompt.split("\n")]

    def unmask(line: str) -> str:
        pattern = ".+".join(map(re.escape, line.strip().split(MASK)))
        return line.replace(
            line.strip(), next((w for w in written if re.fullmatch(pattern, w)), line.strip())
        )

    return "\n".join(unmask(line) if MASK in line else line for line in sent.split("\n"))


def holders_of(prompt: str, sent: Collection[str]) -> list[str]:
    """The messages that were made from the prompt: those that hold the most of its lines, if half or more."""
    lines = [line for line in map(str.strip, prompt.split("\n")) if line]
    held = {text: sum(line in text for line in lines) for text in sent}
    plain = [line for line in lines if not _TEMPLATE_SYNTAX.search(line)]
    most = max(held.values(), default=0)
    return [text for text in sent if held[text] == most] if most and 2 * most >= len(plain) else []


def swap_for(old: str, new: str, holders: Sequence[str]) -> Swap:
    """What to replace, spelled as the agent sends it: stripped or not, with either kind of line end."""
    old, new = old.strip(), new.strip()
    for before, after in _candidates(old, new, holders):
        for line_end in ("\n", "\r\n"):
            spelled = before.replace("\n", line_end)
            if spelled and all(spelled in text for text in holders):
                return spelled, after.replace("\n", line_end)
    raise Undecided(
        "The prompt could not be swapped: the agent fills in or rewrites the lines that differ "
        "before it sends them."
    )


def took_effect(swap: Swap, sent: Collection[str]) -> bool:
    old, new = swap
    rest = [text.replace(new, "") for text in sent] if old in new else sent
    return any(new in text for text in sent) and not any(old in text for text in rest)


def _candidates(old: str, new: str, holders: Sequence[str]) -> Iterator[Swap]:
    """The whole prompt or, of a template, the lines that differ and the plain lines around them."""
    yield old, new
    before, after = old.split("\n"), new.split("\n")
    head = _shared(before, after)
    tail = _shared(before[head:][::-1], after[head:][::-1])
    if _TEMPLATE_SYNTAX.search("\n".join(after[head : len(after) - tail])):
        return

    def is_plain(line: str) -> bool:
        return not _TEMPLATE_SYNTAX.search(line) and all(line.strip() in text for text in holders)

    start = head - len(list(takewhile(is_plain, before[:head][::-1])))
    left = tail - len(list(takewhile(is_plain, before[len(before) - tail :])))
    part, replacement = ("\n".join(lines[start : len(lines) - left]).strip() for lines in (before, after))
    if old.count(part) == 1:
        yield part, replacement


def _shared(one: Sequence[str], other: Sequence[str]) -> int:
    """How many lines both begin with."""
    return len(list(takewhile(lambda both: both[0] == both[1], zip(one, other, strict=False))))
