"""The one path to a model: retries, rate, recordings, prices."""

from evalkit.llm.chat import ChatModel
from evalkit.llm.errors import ModelError
from evalkit.llm.gateway import Gateway

__all__ = ["ChatModel", "Gateway", "ModelError"]
