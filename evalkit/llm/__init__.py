"""The one path to a model: replay, throttle, send, read, price and record."""

from evalkit.llm.errors import ModelError
from evalkit.llm.gateway import ChatModel, Gateway

__all__ = ["ChatModel", "Gateway", "ModelError"]
