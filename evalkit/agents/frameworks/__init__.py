"""Agents of other frameworks, named directly. An adapter is imported only for an agent of its framework."""

from importlib import import_module
from typing import Any

from evalkit.agents.base import Agent

# By the package and name of a class that the agent is an instance of.
_ADAPTERS = {
    ("agents", "Agent"): "openai_agents",
    ("langgraph", "Pregel"): "langgraph",
    ("langgraph", "StateGraph"): "langgraph",
    ("pydantic_ai", "AbstractAgent"): "pydantic_ai",
}


def framework_agent(found: Any) -> Agent | None:
    for kind in type(found).__mro__:
        package = kind.__module__.partition(".")[0]
        # A project may have an `agents.py` with an `Agent` of its own.
        is_namesake = package == "agents" and not hasattr(kind, "as_tool")
        if (name := _ADAPTERS.get((package, kind.__name__))) and not is_namesake:
            adapter: Agent = import_module(f"{__name__}.{name}").Adapter(found)
            return adapter
    return None
