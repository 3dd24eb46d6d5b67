"""An evaluation and regression harness for LLM agents. The names in `__all__` are public; all else is not."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evalkit.agents.loop.agent import ToolLoop
    from evalkit.api.assert_trace import assert_trace
    from evalkit.api.evaluate import Evaluation, evaluate, evaluate_async
    from evalkit.capture.context import Context
    from evalkit.capture.tool_decorator import tool
    from evalkit.core.case import Case
    from evalkit.core.result import Check
    from evalkit.core.trace import Trace
    from evalkit.errors import UsageError

__all__ = [
    "Case",
    "Check",
    "Context",
    "Evaluation",
    "ToolLoop",
    "Trace",
    "UsageError",
    "assert_trace",
    "evaluate",
    "evaluate_async",
    "tool",
]

# Imported on first use, so that `evalkit --help` and an idle pytest plugin load nothing heavy.
_HOMES = {
    "Case": "core.case",
    "Check": "core.result",
    "Context": "capture.context",
    "Evaluation": "api.evaluate",
    "ToolLoop": "agents.loop.agent",
    "Trace": "core.trace",
    "UsageError": "errors",
    "assert_trace": "api.assert_trace",
    "evaluate": "api.evaluate",
    "evaluate_async": "api.evaluate",
    "tool": "capture.tool_decorator",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'evalkit' has no attribute {name!r}")
    return getattr(import_module(f"evalkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
