"""What the run's own process and its workers say to each other."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from evalkit.core.case import Case
from evalkit.core.result import Purpose, Result
from evalkit.core.settings import Settings
from evalkit.core.trace import Trace
from evalkit.git import Checkout
from evalkit.scorers.own import OwnScorerDescription

# Ends the `ending_detail` of a trial during which the whole process stood still.
LOCK_WAS_HELD = ", and the interpreter lock was held"


@dataclass(frozen=True)
class WorkerSetup:
    """All that a worker must know of a run. It holds keys, so it is never written to a file."""

    settings: Settings
    # False where traces are only scored.
    runs_agent: bool = True
    # Wherever the first text stands in a request, the model gets the second.
    prompt_swap: tuple[str, str] | None = None
    variables: Mapping[str, str] = field(default_factory=lambda: dict(os.environ), repr=False)
    current_folder: Path = field(default_factory=Path.cwd)
    import_path: tuple[str, ...] = field(default_factory=lambda: tuple(sys.path))
    arguments: tuple[str, ...] = field(default_factory=lambda: tuple(sys.argv), repr=False)
    # The agent is another version's, in this copy of the project. Such a worker scores nothing.
    checkout: Checkout | None = None


@dataclass(frozen=True)
class AgentDescription:
    # The tool definitions, where they are known before a run.
    tools: list[dict[str, Any]] | None
    mockable_tools: frozenset[str]
    # Changes with what the adapter knows of the agent, and with its fixture and its settings.
    identity: str
    # A digest of each of the agent's files, by its path.
    sources: dict[str, str]
    # What stands in the way of running it, such as a missing key.
    problems: tuple[str, ...]
    has_fixture: bool
    # The system prompt, where it is known before a run.
    prompt: str | None = field(default=None, repr=False)

    def check_case(self, case: Case) -> list[str]:
        """What a case asks for that this agent or project cannot give."""
        problems = [
            f"the mock of {tool!r} cannot take effect: only tools of the built-in loop, and those marked "
            f"@evalkit.tool, can be mocked (here: {', '.join(sorted(self.mockable_tools)) or 'none'})"
            for tool in case.mocks
            if tool not in self.mockable_tools
        ]
        if case.setup is not None and not self.has_fixture:
            problems.append("`setup` needs a fixture: name one as `fixture` in the settings")
        return problems


@dataclass(frozen=True)
class LoadedCode:
    """What a worker found in the user's code, which only workers import. None: it did not load."""

    agent: AgentDescription | None
    scorers: tuple[OwnScorerDescription, ...] | None
    # Why something did not load.
    problems: tuple[str, ...]
    # The environment variables that the code set as it was imported.
    variables: dict[str, str] = field(compare=False, repr=False)


class Job(NamedTuple):
    case: Case
    trial: int
    purpose: Purpose = "planned"
    # With a trace, the job is only to score it.
    trace: Trace | None = None
    # False: only run the agent, and return its trace with the secrets still in it.
    should_score: bool = True
    # No other job runs on the worker meanwhile.
    alone: bool = False
    # If given, the worker refuses the job unless it would score the case by this digest too.
    scoring_digest: str | None = None
    # 1 for the old side of `--against`.
    side: int = 0
    # With a trace from another worker: the environment variables that were set there, to mask their secrets.
    variables: dict[str, str] | None = None


class JobOutput(NamedTuple):
    # None if the job was not to score.
    result: Result | None
    trace: Trace
    # Why no further job is worth starting, such as a refused key.
    halted: str | None
    # Earlier trials, by case and number, that have turned out to have calls that were not seen.
    trials_with_missed_calls: list[tuple[str, int]]
    # The addresses of the agent's model calls, which no trace keeps.
    agent_urls: set[str]
    # The environment variables that have been set since the last output. They may hold secrets.
    variables: dict[str, str]


class HeldUp(Exception):
    """A trial missed its deadline while other code kept it from running, so it says nothing yet."""

    def __init__(self, by_overrun: bool) -> None:
        super().__init__(by_overrun)
        # The whole process stood still for longer than any trial may take, so some trial did overrun.
        self.by_overrun = by_overrun


class WorkerLost(Exception):
    """The worker's process ended before it had finished the job."""

    def __init__(self, how: str, *, from_outside: bool) -> None:
        super().__init__(how)
        # Something other than the user's code may have ended it: a kill, or a machine that went away.
        self.from_outside = from_outside
