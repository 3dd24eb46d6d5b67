"""Notices a server that, like Ollama, drops what does not fit its context window and answers anyway."""

import re
from typing import Any

from evalkit.core.message import Message
from evalkit.traces.shapes import dig

_SMALLEST_WINDOW = 2048
_WINDOWS = [_SMALLEST_WINDOW << power for power in range(10)]
# A server keeps a few tokens more or fewer than its window.
_SLACK = 4
# Tokenizers seldom merge across these: two Chinese characters, a word, three digits, a run of punctuation.
_PIECE = re.compile(r"[\u3040-\u9fff]{1,2}|[^\W\d_\u3040-\u9fff]{1,16}|\d{1,3}|[^\w\s]{2,}")
_FEWEST_TOKENS_A_PIECE = 0.75


def tokens_read(reply: Message) -> int:
    """0 where the server does not say."""
    return reply.usage.input_tokens if reply.usage else 0


def read_too_little(messages: list[dict[str, Any]], reply: Message) -> bool:
    """Whether the server counted fewer tokens than any tokenizer would make of the request."""
    text = "\n".join(text for message in messages for text in _texts(message))
    if len(text) <= _SMALLEST_WINDOW:
        return False
    pieces = len(_PIECE.findall(text))
    return pieces > _SMALLEST_WINDOW and 0 < tokens_read(reply) < pieces * _FEWEST_TOKENS_A_PIECE


def fills_a_window(reply: Message) -> bool:
    """Whether the count is just the size of a window: a request that was cut a little, or chance."""
    return any(abs(tokens_read(reply) - window) <= _SLACK for window in _WINDOWS)


def was_truncated(body: dict[str, Any], reply: Message, *, is_ollama: bool) -> bool:
    """Whether an agent's request is sure to have been cut. Other servers may just count badly."""
    return (is_ollama or fills_a_window(reply)) and read_too_little(body.get("messages") or [], reply)


def lengthened(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A request that a server counts as longer, unless it cuts both to the same length."""
    *earlier, last = messages
    return [*earlier, last | {"content": last["content"] + "\n\nReply with that JSON and nothing else."}]


def _texts(message: Any) -> list[str]:
    """Without images, and without earlier thinking, which a chat template may leave out."""
    content = dig(message, "content")
    texts = [dig(part, "text") for part in content] if isinstance(content, list) else [content]
    return [text.rpartition("</think>")[2] for text in texts if isinstance(text, str)]
