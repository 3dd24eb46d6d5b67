"""Validates a suite without running it."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from evalkit.agents import case_problems, load_agent
from evalkit.core.case import Case
from evalkit.core.errors import UsageError
from evalkit.core.settings import Settings
from evalkit.llm import Gateway
from evalkit.scorers import Scoring
from evalkit.store import read_headline
from evalkit.suite import Suite, load_suite

T = TypeVar("T")


def check_suite(settings: Settings) -> Suite:
    """Raises UsageError with every problem. An agent or scorer that will not load hides none in the cases."""
    problems: list[str] = []
    agent = _attempt(lambda: load_agent(settings), problems) if settings.agent else None
    scoring = _attempt(lambda: Scoring(settings, Gateway(settings)), problems)
    tools = (agent.tools if agent else None) or _attempt(lambda: _baseline_tools(settings), problems)

    def check(case: Case) -> list[str]:
        return [
            *(scoring.problems(case, tools) if scoring else ()),
            *(case_problems(case, agent, has_fixture=bool(settings.fixture)) if agent else ()),
        ]

    suite = _attempt(lambda: load_suite(settings.case_paths, settings.defaults, check), problems)
    if problems or suite is None:
        raise UsageError(*problems)
    return suite


def _baseline_tools(settings: Settings) -> Sequence[dict[str, Any]] | None:
    if settings.baseline is None and not settings.baseline_folder.exists():
        return None
    tools = read_headline(settings.baseline_folder).snapshot.tools
    # Where cases were offered different tools of one name, no one definition holds for all.
    return tools if len({tool["function"]["name"] for tool in tools}) == len(tools) else None


def _attempt(step: Callable[[], T], problems: list[str]) -> T | None:
    try:
        return step()
    except UsageError as error:
        problems += error.problems
        return None
