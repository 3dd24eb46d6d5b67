"""What the Vercel AI SDK's `generateText` and `streamText` give back. Its bare messages need no reader."""

from typing import Any

from evalkit.core.message import total_usage
from evalkit.core.trace import Trace
from evalkit.traces.formats.conversation import Conversation, Entry
from evalkit.traces.formats.format import Format, has
from evalkit.traces.shapes import decode_json, dig, first, object_list
from evalkit.traces.spans.payloads import read_model_input
from evalkit.traces.usage import make_usage

# These repeat the steps.
_KEYS = ("steps", "request", "response", "messages", "prompt", "text", "content", "toolResults", "_output")


def _holds(record: Any) -> bool:
    steps = dig(record, "steps")
    has_steps = isinstance(steps, list) and any(has(step, "finishReason") for step in steps)
    return has_steps or (has(record, "messages", "prompt") and has(record.get("response"), "messages"))


def _read(record: Entry) -> list[Trace]:
    steps = object_list(record.get("steps"), "steps") or [record]
    sent = read_model_input(decode_json(dig(steps[0], "request", "body")) or {})
    asked = first(record, "messages", "prompt") or [
        m.to_chat() for m in (*(sent.system or ()), *(sent.prompt or ()))
    ]
    log = Conversation([{"role": "user", "content": asked}] if isinstance(asked, str) else list(asked))
    said: list[Entry] = []
    for step in steps:
        # Most versions repeat the earlier steps' messages in each step.
        messages = step["response"]["messages"]
        said = messages if messages[: len(said)] == said else said + messages
    log.entries += said if log.entries[-len(said) :] != said else []
    usages = (
        make_usage(
            first(usage, "inputTokens", "promptTokens"),
            first(usage, "outputTokens", "completionTokens"),
            cached_tokens=dig(usage, "inputTokenDetails", "cacheReadTokens")
            or usage.get("cachedInputTokens"),
        )
        for usage in (step.get("usage") or {} for step in steps)
    )
    log.fields = {
        "tools": sent.tools,
        "usage": total_usage(usages),
        "model": dig(steps[-1], "response", "modelId"),
    }
    log.fields |= {key: record.get(key) for key in ("case", "trial", "system")}
    log.look_through(record, _KEYS)
    return [log.trace()]


VERCEL = Format("a result of the Vercel AI SDK", _holds, _read)
