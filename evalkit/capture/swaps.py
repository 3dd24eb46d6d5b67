"""Changes an agent's request as the run asks: another model, or another prompt."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote

from evalkit.core.settings import ModelSwap
from evalkit.traces import Protocol

_MODEL_IN_URL = {
    "gemini": re.compile(r"[^?]*/(?P<model>[^/?]+)(:|%3A)(streamG|g)enerateContent"),
    "bedrock": re.compile(r"[^?]*?/model/(?P<model>[^?]+)/converse"),
}
# Azure's deployment picks the model, whatever the body says.
_DEPLOYMENT = re.compile(r"[^?]*?/deployments/(?P<model>[^/?]+)")
_STREAM_IN_URL = re.compile(r"[^?]*(streamGenerateContent|/converse-stream)")


def model_of(protocol: Protocol, url: str, body: dict[str, Any]) -> str | None:
    """The model that will answer the request."""
    in_url = _find_model(protocol, url)
    return unquote(in_url["model"]) if in_url else body.get("model")


def fields_in_url(protocol: Protocol, url: str) -> dict[str, Any]:
    """The `model` and `stream` that Gemini and Bedrock put in the URL, and other APIs in the body."""
    if protocol not in _MODEL_IN_URL:
        return {}
    return {"model": model_of(protocol, url, {}), "stream": bool(_STREAM_IN_URL.match(url))}


def is_swapped(protocol: Protocol, url: str, body: dict[str, Any], swap: ModelSwap) -> bool:
    return swap.old is None or swap.old in (model_of(protocol, url, body), body.get("model"))


def swap_model(protocol: Protocol, url: str, body: dict[str, Any], model: str) -> tuple[str, dict[str, Any]]:
    if (in_url := _find_model(protocol, url)) and unquote(in_url["model"]) != model:
        url = url[: in_url.start("model")] + quote(model, safe="") + url[in_url.end("model") :]
    if protocol in _MODEL_IN_URL:
        return url, {key: value for key, value in body.items() if key != "model"}
    return url, body | {"model": model}


def swap_text(value: Any, old: str, new: str) -> Any:
    if isinstance(value, dict):
        return {key: swap_text(item, old, new) for key, item in value.items()}
    if isinstance(value, list):
        return [swap_text(item, old, new) for item in value]
    return value.replace(old, new) if isinstance(value, str) else value


def is_signed(url: str, headers: Mapping[str, str]) -> bool:
    """Whether an AWS signature covers the request, so that any change would spoil it."""
    return headers.get("authorization", "").startswith("AWS4-") or "X-Amz-Signature=" in url


def _find_model(protocol: Protocol, url: str) -> re.Match[str] | None:
    return _MODEL_IN_URL.get(protocol, _DEPLOYMENT).match(url)
