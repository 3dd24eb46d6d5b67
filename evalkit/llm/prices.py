"""What tokens cost: the user's own prices, then genai-prices. A model in neither has an unknown cost."""

from collections.abc import Mapping

from evalkit.core.settings import Price
from evalkit.core.trace import Trace
from evalkit.core.usage import Usage, total_usage


class Prices:
    def __init__(self, own: Mapping[str, Price]) -> None:
        self._own = own
        self._unlisted: set[str] = set()

    def priced(self, usage: Usage, *models: str | None) -> Usage:
        """`models` are names of one model, such as the one asked for and the one that the reply gives."""
        names = [model for model in models if model]
        own = next((self._own[name] for name in names if name in self._own), None)
        if own is not None:
            cost: float | None = _own_cost(usage, own)
        elif usage.cost is None:
            costs = (self._listed_cost(usage, name) for name in names)
            cost = next((cost for cost in costs if cost is not None), None)
        else:
            return usage
        return usage if cost is None else usage.model_copy(update={"cost": cost})

    def priced_trace(self, trace: Trace) -> Trace:
        """Reply by reply where that is known, since sub-agents may run on other models."""
        if trace.usage is None:
            return trace
        replies = [step.message for step in trace.steps if not step.message.by_code]
        summed = total_usage(m.usage and self.priced(m.usage, m.model, trace.model) for m in replies)
        if summed is None or summed.total_tokens != trace.usage.total_tokens or summed.cost is None:
            summed = self.priced(trace.usage, trace.model)
        return trace.model_copy(update={"usage": summed})

    def _listed_cost(self, usage: Usage, model: str) -> float | None:
        if model in self._unlisted:
            return None
        import genai_prices

        counts = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cached_tokens,
            cache_write_tokens=usage.cache_write_tokens,
        )
        try:
            return float(genai_prices.calc_price(counts, model).total_price)
        except LookupError:
            self._unlisted.add(model)
        except ValueError:
            pass  # The provider's counts contradict each other.
        return None


def _own_cost(usage: Usage, price: Price) -> float:
    fresh = max(0, usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens)
    parts = (
        (fresh, price.input),
        (usage.cached_tokens, price.cached),
        (usage.cache_write_tokens, price.cache_write),
        (usage.output_tokens, price.output),
    )
    return sum(tokens * (price.input if rate is None else rate) for tokens, rate in parts) / 1_000_000
