"""Changes an agent's request as the run asks: another model, or another prompt."""

import re
from typing import Any
from urllib.parse import quote, unquote

from evalkit.core.settings import ModelSwap

# Azure's deployment picks the model, whatever the body says.
_MODEL_IN_URL = re.compile(r"(?<=/deployments/)[^/?]+")


def model_of(url: str, body: dict[str, Any]) -> str | None:
    """The model that will answer the request."""
    in_url = _MODEL_IN_URL.search(url)
    return unquote(in_url[0]) if in_url else body.get("model")


def is_swapped(url: str, body: dict[str, Any], swap: ModelSwap) -> bool:
    return swap.old is None or swap.old in (model_of(url, body), body.get("model"))


def swap_model(url: str, body: dict[str, Any], model: str) -> tuple[str, dict[str, Any]]:
    return _MODEL_IN_URL.sub(quote(model, safe=""), url, count=1), body | {"model": model}


def swap_text(value: Any, old: str, new: str) -> Any:
    if isinstance(value, dict):
        return {key: swap_text(item, old, new) for key, item in value.items()}
    if isinstance(value, list):
        return [swap_text(item, old, new) for item in value]
    return value.replace(old, new) if isinstance(value, str) else value
