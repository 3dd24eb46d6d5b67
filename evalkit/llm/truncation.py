"""Detects a server that, like Ollama, drops what does not fit its context window and answers anyway."""

import re
from typing import Any

from evalkit.core.message import Message
from evalkit.llm.errors import ModelError
from evalkit.traces.shapes import dig

_SMALLEST_WINDOW = 2048
_WINDOWS = [_SMALLEST_WINDOW << power for power in range(10)]
# A server keeps a few tokens more or fewer than its window.
_SLACK = 4
# Tokenizers seldom merge across these: two Chinese characters, a word, three digits, a run of punctuation.
_PIECE = re.compile(r"[\u3040-\u9fff]{1,2}|[^\W\d_\u3040-\u9fff]{1,16}|\d{1,3}|[^\w\s]{2,}")
_FEWEST_TOKENS_A_PIECE = 0.75


def tokens_read(reply: Message) -> int:
    """The input tokens that the server counted, or 0 if it does not say."""
    return reply.usage.input_tokens if reply.usage else 0


def read_too_little(messages: list[dict[str, Any]], reply: Message) -> bool:
    """Whether the server counted fewer tokens than any tokenizer would make of the request."""
    text = "\n".join(text for message in messages for text in _texts(message))
    if len(text) <= _SMALLEST_WINDOW:
        return False
    pieces = len(_PIECE.findall(text))
    return pieces > _SMALLEST_WINDOW and 0 < tokens_read(reply) < pieces * _FEWEST_TOKENS_A_PIECE


def fills_a_window(reply: Message) -> bool:
    """Whether the server counted just a usual window's size: the request was cut, or it is chance."""
    read = tokens_read(reply)
    return read >= _SMALLEST_WINDOW - _SLACK and any(abs(read - window) <= _SLACK for window in _WINDOWS)


def refuse_if_truncated(body: dict[str, Any], reply: Message, *, is_ollama: bool) -> None:
    """Raise ModelError if an agent's request was surely cut. A low count alone may be a miscount."""
    if (is_ollama or fills_a_window(reply)) and read_too_little(body.get("messages") or [], reply):
        raise ModelError(
            f"the server read only {tokens_read(reply):,} tokens of the agent's request, and "
            "dropped the rest: give the model a larger context window, as with OLLAMA_CONTEXT_LENGTH"
        )


def lengthen(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Add a sentence to a request. A server that counts no more tokens for it has cut both."""
    *earlier, last = messages
    return [*earlier, last | {"content": last["content"] + "\n\nReply with that JSON and nothing else."}]


def _texts(message: Any) -> list[str]:
    """A message's texts, without earlier thinking, which a chat template may leave out."""
    content = dig(message, "content")
    texts = [dig(part, "text") for part in content] if isinstance(content, list) else [content]
    return [text.rpartition("</think>")[2] for text in texts if isinstance(text, str)]
