"""Validates a suite without running it."""

from collections.abc import Sequence
from typing import Any

from evalkit.core.case import Case
from evalkit.core.settings import Settings
from evalkit.errors import UsageError, collect_problems
from evalkit.run.jobs import WorkerSetup
from evalkit.run.start import start_pool
from evalkit.store import read_headline
from evalkit.suite import Suite, load_suite


def check_suite(settings: Settings) -> Suite:
    """Raises UsageError with every problem. An agent or scorer that will not load hides none in the cases."""
    # As for a replay, so that a client which is built at import time needs no key.
    offline = settings.model_copy(update={"mode": "replay"}) if settings.agent else settings
    pool, found = start_pool(WorkerSetup(offline, runs_agent=bool(settings.agent)))
    pool.end()
    problems, agent = list(found.problems), found.agent
    tools = suite = None
    with collect_problems(problems):
        tools = (agent.tools if agent else None) or _baseline_tools(settings)

    def check(case: Case) -> list[str]:
        return [
            *(pool.scoring.problems(case, tools) if found.scorers is not None else ()),
            *(agent.check_case(case) if agent else ()),
        ]

    with collect_problems(problems):
        suite = load_suite(settings.case_paths, settings.defaults, check)
    if problems or suite is None:
        raise UsageError(*problems)
    return suite


def _baseline_tools(settings: Settings) -> Sequence[dict[str, Any]] | None:
    if settings.baseline is None and not settings.baseline_folder.exists():
        return None
    tools = read_headline(settings.baseline_folder).snapshot.tools
    # Where cases were offered different tools of one name, no one definition holds for all.
    return tools if len({tool["function"]["name"] for tool in tools}) == len(tools) else None
