"""From `--agent`, or the object given to `evaluate`, to the adapter for its kind."""

from typing import Any

from evalkit.agents.base import Agent
from evalkit.agents.function import FunctionAgent
from evalkit.agents.loop import ToolLoop
from evalkit.core.errors import UsageError
from evalkit.core.objects import load_object
from evalkit.core.settings import Settings


def load_agent(settings: Settings, given: Any = None) -> Agent:
    """`given` is the agent itself, in place of the one that the settings name."""
    name = settings.agent
    if name is None:
        raise UsageError(
            "no agent: give --agent module:function, set `agent` in evalkit.toml, or try `evalkit init`"
        )
    found = load_object(name, settings.root, "agent") if given is None else given
    if isinstance(found, ToolLoop):
        return found._agent
    if not callable(found):
        raise UsageError(f"agent {name!r} is a {type(found).__name__}, and not a function")
    return FunctionAgent(found, name)
