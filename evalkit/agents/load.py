"""From `--agent`, or the object given to `evaluate`, to the adapter for its kind."""

from typing import Any

from evalkit.agents.base import Agent
from evalkit.agents.frameworks import framework_agent
from evalkit.agents.function import FunctionAgent
from evalkit.agents.loop.agent import ToolLoop
from evalkit.capture.hooks import placeholders_in_environment
from evalkit.core.objects import load_object
from evalkit.core.settings import Settings
from evalkit.errors import UsageError


def load_agent(settings: Settings, given: Any = None) -> Agent:
    """`given` is the agent itself, in place of the one that the settings name."""
    name = settings.agent
    if name is None:
        raise UsageError(
            "no agent: give --agent module:function, set `agent` in evalkit.toml, or try `evalkit init`"
        )
    if given is not None:
        return _adapted(given, name, settings)
    if name.startswith("cmd:"):
        from evalkit.agents.command.agent import CommandAgent

        return CommandAgent(name.removeprefix("cmd:"), settings)
    if name.startswith(("http://", "https://")):
        from evalkit.agents.http import HttpAgent

        return HttpAgent(name, settings)
    # A client that is built at import time insists on a key.
    with placeholders_in_environment(settings):
        return _adapted(load_object(name, settings.root, "agent"), name, settings)


def _adapted(found: Any, name: str, settings: Settings) -> Agent:
    if isinstance(found, ToolLoop):
        return found._agent_in(settings.root)
    if adapter := framework_agent(found):
        return adapter
    if not callable(found):
        raise UsageError(
            f"agent {name!r} is a {type(found).__name__}, and not a function or an agent of the "
            "OpenAI Agents SDK, LangGraph or Pydantic AI"
        )
    return FunctionAgent(found, name)
