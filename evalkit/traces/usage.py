"""Reads token counts as each API reports them. The same key means different things in different APIs."""

import math
from typing import Any

from evalkit.core.message import Usage
from evalkit.traces.shapes import dig, first


def openai_usage(usage: dict[str, Any]) -> Usage | None:
    """Chat Completions, Responses and their imitators: the input count includes the cache."""
    inputs = first(usage, "prompt_tokens_details", "input_tokens_details", "input_token_details")
    outputs = first(usage, "completion_tokens_details", "output_tokens_details", "output_token_details")
    read = make_usage(
        first(usage, "prompt_tokens", "input_tokens"),
        first(usage, "completion_tokens", "output_tokens"),
        cached_tokens=dig(inputs, "cached_tokens")
        or dig(inputs, "cache_read")
        or first(usage, "prompt_cache_hit_tokens", "cached_tokens"),
        cache_write_tokens=dig(inputs, "cache_write_tokens")
        or dig(inputs, "cache_creation")
        or usage.get("cache_write_tokens"),
        reasoning_tokens=dig(outputs, "reasoning_tokens")
        or dig(outputs, "reasoning")
        or usage.get("reasoning_tokens"),
    )
    if read and (cost := _reported_cost(usage)) is not None:
        read = read.model_copy(update={"cost": cost})
    return read and _make_up_total(read, usage.get("total_tokens"))


def _reported_cost(usage: dict[str, Any]) -> float | None:
    """As OpenRouter, Perplexity and xAI give it. With the user's own key, OpenRouter's is only its fee."""
    parts: list[Any] = [dig(usage, "cost", "total_cost") or usage.get("cost")]
    if usage.get("is_byok"):
        parts.append(dig(usage, "cost_details", "upstream_inference_cost"))
    if isinstance(ticks := usage.get("cost_in_usd_ticks"), int):
        parts = [ticks / 1e10]
    is_known = all(type(part) in (int, float) and 0 <= part < math.inf for part in parts)
    return float(sum(parts)) if is_known else None


def _make_up_total(usage: Usage, total: Any) -> Usage:
    """Tokens that stand only in the total are thinking, as with Gemini and xAI, unless they are the cache."""
    missing = int(total) - usage.total_tokens if str(total).isdecimal() else 0
    if missing <= 0:
        return usage
    if missing == usage.cached_tokens + usage.cache_write_tokens != usage.reasoning_tokens:
        return usage.model_copy(update={"input_tokens": usage.input_tokens + missing})
    thinking = max(usage.reasoning_tokens, missing)
    return usage.model_copy(
        update={"output_tokens": usage.output_tokens + missing, "reasoning_tokens": thinking}
    )


def anthropic_usage(usage: dict[str, Any]) -> Usage | None:
    """Anthropic's input count leaves out what was read from the cache or written to it."""
    fresh = usage.get("input_tokens")
    read = usage.get("cache_read_input_tokens") or 0
    written = usage.get("cache_creation_input_tokens") or 0
    return make_usage(
        None if fresh is None else int(fresh) + int(read) + int(written),
        usage.get("output_tokens"),
        cached_tokens=read,
        cache_write_tokens=written,
        reasoning_tokens=dig(usage, "output_tokens_details", "thinking_tokens"),
    )


def gemini_usage(usage: dict[str, Any]) -> Usage | None:
    """Gemini's output count leaves out the thoughts."""
    written = first(usage, "candidates_token_count", "candidatesTokenCount")
    thoughts = first(usage, "thoughts_token_count", "thoughtsTokenCount") or 0
    return make_usage(
        first(usage, "prompt_token_count", "promptTokenCount"),
        None if written is None else int(written) + int(thoughts),
        cached_tokens=first(usage, "cached_content_token_count", "cachedContentTokenCount"),
        reasoning_tokens=thoughts,
    )


def span_usage(inputs: Any, outputs: Any, total: Any = None, **details: Any) -> Usage | None:
    """The conventions put the cache inside the input count, and some instrumentations copy Anthropic's."""
    if (usage := make_usage(inputs, outputs, **details)) is None:
        return None
    cache = usage.cached_tokens + usage.cache_write_tokens
    if cache > usage.input_tokens:
        usage = usage.model_copy(update={"input_tokens": usage.input_tokens + cache})
    return _make_up_total(usage, total)


def any_usage(usage: Any) -> Usage | None:
    """Usage in a log that does not say which API it came from."""
    if usage is None or isinstance(usage, Usage):
        return usage
    if not isinstance(usage, dict):
        raise ValueError("usage must be an object with input_tokens and output_tokens")
    cache_apart = "prompt_tokens" not in usage and any(key.endswith("_input_tokens") for key in usage)
    read = anthropic_usage(usage) if cache_apart else openai_usage(usage)
    if read is None or read.cost is not None or usage.get("cost") is None:
        return read
    return Usage.model_validate(read.model_dump() | {"cost": usage["cost"]})


def make_usage(inputs: Any, outputs: Any, **details: Any) -> Usage | None:
    """None unless both counts are known."""
    if inputs is None or outputs is None:
        return None
    known = {name: count for name, count in details.items() if count}
    return Usage(input_tokens=inputs, output_tokens=outputs, **known)
