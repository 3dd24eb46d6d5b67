"""One message of a conversation in OpenAI's chat form, and the tokens that it used."""

from collections.abc import Iterable

from pydantic import NonNegativeFloat, NonNegativeInt

from evalkit.core.model import Model


class Usage(Model):
    """Cached tokens lie inside `input_tokens` and reasoning inside `output_tokens`, for every provider."""

    input_tokens: NonNegativeInt
    output_tokens: NonNegativeInt
    cached_tokens: NonNegativeInt = 0
    cache_write_tokens: NonNegativeInt = 0
    reasoning_tokens: NonNegativeInt = 0
    cost: NonNegativeFloat | None = None  # US dollars. None: unknown.

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens


def total_usage(parts: Iterable[Usage | None]) -> Usage | None:
    """The sum, which is unknown if there is no part or any part is unknown."""
    parts = list(parts)
    known = [part for part in parts if part is not None]
    if not known or len(known) < len(parts):
        return None
    costs = [part.cost for part in known if part.cost is not None]
    return Usage(
        input_tokens=sum(part.input_tokens for part in known),
        output_tokens=sum(part.output_tokens for part in known),
        cached_tokens=sum(part.cached_tokens for part in known),
        cache_write_tokens=sum(part.cache_write_tokens for part in known),
        reasoning_tokens=sum(part.reasoning_tokens for part in known),
        cost=sum(costs) if len(costs) == len(known) else None,
    )
