"""What tokens cost: the user's own prices, then what the provider reports, then genai-prices."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from pydantic import ValidationError

from evalkit.core.message import Usage, total_usage
from evalkit.core.settings import Price
from evalkit.core.trace import Trace

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

# genai-prices has no list for Alibaba. OpenRouter's holds the models that only Alibaba serves.
_SERVED_BY_ALIBABA = re.compile(r"qwen[\w.-]*-(max|plus|turbo|flash)\b", re.IGNORECASE)


class Prices:
    def __init__(self, own: Mapping[str, Price]) -> None:
        self._own = own

    def add_cost(self, usage: Usage, *models: str | None, endpoint: str = "") -> Usage:
        """Return the usage with its cost. `models` are names of one model, in order of preference."""
        names = [model for model in models if model]
        own = next((self._own[name] for name in names if name in self._own), None)
        if own is not None:
            cost: float | None = _cost_at(usage, own)
        elif usage.cost is None:
            costs = (_listed_cost(usage, name, endpoint) for name in names)
            cost = next((cost for cost in costs if cost is not None), None)
        else:
            return usage
        return usage if cost is None else usage.model_copy(update={"cost": cost})

    def add_trace_cost(self, trace: Trace) -> Trace:
        """Return the trace with its cost: reply by reply if possible, since the models may differ."""
        if trace.usage is None:
            return trace
        replies = [step.message for step in trace.steps if not step.message.by_code]
        summed = total_usage(m.usage and self.add_cost(m.usage, m.model, trace.model) for m in replies)
        if summed is None or summed.total_tokens != trace.usage.total_tokens or summed.cost is None:
            summed = self.add_cost(trace.usage, trace.model)
        return trace.model_copy(update={"usage": summed})


def _listed_cost(usage: Usage, model: str, endpoint: str) -> float | None:
    # The provider's counts may contradict each other.
    if usage.cached_tokens + usage.cache_write_tokens > usage.input_tokens:
        return None
    # By the minute, since some providers are cheaper at night.
    listing = _listing(model, endpoint, int(time.time() // 60))
    if listing is None:
        return None
    if isinstance(listing, Price):
        return _cost_at(usage, listing)
    import genai_prices

    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    return float(listing.calc_price(counts)["total_price"])


@lru_cache(maxsize=64)
def _listing(model: str, endpoint: str, _minute: int) -> "Price | ModelPrice | None":
    """The listed price. Where possible it is a plain `Price`, since genai-prices is slow to calculate."""
    if (listed := _look_up(model, endpoint)) is None:
        return None
    rates = {
        "input": listed.input_mtok,
        "output": listed.output_mtok,
        "cached": listed.cache_read_mtok,
        "cache_write": listed.cache_write_mtok,
    }
    try:
        return listed if listed.requests_kcount else Price.model_validate(rates)
    except ValidationError:
        return listed  # It has tiers, or charges for other things than tokens.


def _look_up(model: str, endpoint: str) -> "ModelPrice | None":
    """Find the model in the price list of the endpoint's provider, or else in its maker's."""
    import genai_prices

    look_up = partial(genai_prices.calc_price, genai_prices.Usage())
    with suppress(LookupError):
        return look_up(model, provider_api_url=f"https://{endpoint}/").model_price
    with suppress(LookupError):
        if _SERVED_BY_ALIBABA.match(model):
            return look_up(f"qwen/{model.removesuffix('-latest')}", provider_id="openrouter").model_price
        return look_up(model).model_price
    return None


def _cost_at(usage: Usage, price: Price) -> float:
    fresh = max(0, usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens)
    parts = (
        (fresh, price.input),
        (usage.cached_tokens, price.cached),
        (usage.cache_write_tokens, price.cache_write),
        (usage.output_tokens, price.output),
    )
    return sum(tokens * (price.input if rate is None else rate) for tokens, rate in parts) / 1_000_000
