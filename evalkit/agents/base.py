"""What every kind of agent offers to `run_trial`."""

from collections.abc import Collection, Sequence
from typing import Any, Protocol

from evalkit.capture.session import Session
from evalkit.capture.trial import Trial


class Agent(Protocol):
    async def reply(self, input: Any, trial: Trial) -> Any:
        """Take one turn. Returns whatever a Python agent may: text, messages, a trace or other JSON."""

    @property
    def tools(self) -> Sequence[dict[str, Any]] | None:
        """The tool definitions, where they are known before a run."""
        return None

    @property
    def watched_tools(self) -> Collection[str]:
        """The tools that run through evalkit, and so can be mocked."""
        return ()

    @property
    def reports_calls(self) -> bool:
        """Whether the adapter learns of every tool call, so that to have seen none means there was none."""
        return self.tools is not None

    @property
    def slow_imports(self) -> Collection[str]:
        """The modules that its first model call would wait for."""
        return ()

    def prompt(self, session: Session) -> str | None:
        """The system prompt, where it is known before a run."""
        return None

    def identity(self, session: Session) -> Any:
        """JSON that changes when the agent does, as far as that shows without running it."""
        return None

    def problems(self, session: Session) -> list[str]:
        """What stands in the way of running it."""
        return []
