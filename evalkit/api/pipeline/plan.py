"""Everything that a run needs, read and checked before any model is called."""

import subprocess
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from evalkit.api.pipeline.request import RunRequest
from evalkit.api.settings import load_settings
from evalkit.core.case import Case
from evalkit.core.result import CaseResults
from evalkit.core.run import Run, Snapshot
from evalkit.core.settings import Settings
from evalkit.errors import UsageError, collect_problems
from evalkit.llm import Gateway
from evalkit.run.jobs import AgentDescription, LoadedCode, WorkerSetup
from evalkit.run.pool import Pool
from evalkit.run.start import start_pool
from evalkit.scorers import Scoring
from evalkit.store import StoredRun, open_run, restore_folder
from evalkit.suite import Suite, load_suite, make_suite
from evalkit.suite.load import case_files
from evalkit.text.jsontext import digest


@dataclass(frozen=True)
class Plan:
    """Use it in a `with` block, at whose end its worker ends."""

    request: RunRequest
    pool: Pool
    suite: Suite
    # None where traces are scored and no agent runs.
    agent: AgentDescription | None = None
    # The cases of all the shards, where `suite` is one of them.
    unsharded_suite: Suite | None = None
    # What the agent's worker was started with.
    setup: WorkerSetup | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.pool.end()

    @property
    def gateway(self) -> Gateway:
        return self.pool.gateway

    @property
    def scoring(self) -> Scoring:
        return self.pool.scoring

    @property
    def settings(self) -> Settings:
        return self.gateway.settings

    @cached_property
    def cases(self) -> dict[str, Case]:
        return {case.id: case for case in self.suite.cases}

    def new_run(self, trials: int, tested: Snapshot | None = None) -> Run:
        """With no results yet. `tested` describes the agent of traces that are only scored."""
        settings = self.settings
        if tested is None:
            assert self.agent
            model = settings.asked_model
            code = digest([self.agent.identity, self.agent.sources, model, settings.params])
            tested = Snapshot(agent=settings.agent, model=model, params=settings.params, code=code)
            if checkout := self.setup and self.setup.checkout:
                # A path in the copy would read as a change of agent.
                agent = settings.agent and settings.agent.replace(str(checkout.top), str(checkout.source))
                tested = tested.model_copy(update={"agent": agent, "commit": checkout.commit[:7]})
        fields = {
            "judge": self.scoring.judge_snapshot(self.suite.cases),
            "mode": settings.mode,
            "trials": trials,
            "filtered": self.suite.filtered,
            "shard": self.request.shard,
            "commit": tested.commit or _commit(settings.root),
            "started": datetime.now(UTC),
        }
        return Run(tested.model_copy(update=fields), {c.id: self.record_of(c) for c in self.suite.cases})

    def record_of(self, case: Case) -> CaseResults:
        status = case.failure.status if case.failure else None
        return CaseResults(
            case.id, case.task_digest, self.scoring.digest(case), case.tags, case.critical, status
        )


def plan_new_run(request: RunRequest) -> Plan:
    settings = load_settings(request.root, **request.options)
    if request.against and settings.requests_per_minute:
        # Each side keeps its own pace.
        settings = settings.model_copy(update={"requests_per_minute": settings.requests_per_minute / 2})
    setup = WorkerSetup(settings, prompt_swap=request.prompt_swap)
    pool, found = start_pool(
        setup, in_process=request.in_process, agent=request.agent, callers_loop=request.callers_loop
    )
    try:
        return replace(_check_plan(request, pool, found), setup=setup)
    except UsageError:
        pool.end()
        raise


def _check_plan(request: RunRequest, pool: Pool, found: LoadedCode) -> Plan:
    """Read the suite, and raise UsageError with everything that stands in the way of running it."""
    if found.scorers is None:
        raise UsageError(*found.problems)
    settings, scoring = pool.gateway.settings, pool.scoring
    problems, agent = list(found.problems), found.agent
    with collect_problems(problems):
        tools = agent.tools if agent else None
        every = read_suite(request, settings, lambda case: scoring.problems(case, tools))
        whole = select_cases(every, request)
        suite = whole.shard(*request.shard) if request.shard else whole
    if settings.executor == "ray" and find_spec("ray") is None:
        problems.append("--executor ray needs Ray: pip install 'evalkit-agents[ray]'")
    if problems or agent is None:
        raise UsageError(*problems)
    problems += [
        f"{suite.where(case.id)}: case {case.id!r}: {problem}"
        for case in suite.cases
        for problem in agent.check_case(case)
    ]
    problems += agent.problems
    if any(case.user for case in suite.cases):
        problems += pool.gateway.model(settings.user, "user").problems()
    problems += scoring.model_problems(suite.cases)
    if problems:
        raise UsageError(*dict.fromkeys(problems))
    return Plan(request, pool, suite, agent, whole if request.shard else None)


def start_scoring(settings: Settings, *, in_process: bool = False) -> Pool:
    """A pool that scores traces, and runs no agent."""
    pool, found = start_pool(WorkerSetup(settings, runs_agent=False), in_process=in_process)
    if found.problems:
        raise UsageError(*found.problems)
    return pool


def read_suite(request: RunRequest, settings: Settings, check: Callable[[Case], list[str]]) -> Suite:
    if request.cases is not None:
        # Cases that a program brings remove none of the project's own.
        has_own = any(path.exists() for path in settings.case_paths)
        return replace(make_suite(request.cases, settings.defaults, check), filtered=has_own)
    suite = load_suite(settings.case_paths, settings.defaults, check)
    return replace(suite, filtered=True) if _leaves_files_out(request, settings) else suite


def select_cases(suite: Suite, request: RunRequest) -> Suite:
    return suite.select(request.tags, request.ids)


def open_baseline(settings: Settings, *, required: bool = True) -> StoredRun | None:
    """The default one need not exist, and nor need one that is not `required`."""
    folder = settings.baseline_folder
    restore_folder(folder)
    is_there = folder.is_dir() and any(not entry.name.startswith(".") for entry in folder.iterdir())
    return open_run(folder) if is_there or (required and settings.baseline) else None


def _leaves_files_out(request: RunRequest, settings: Settings) -> bool:
    """Naming some of the project's case files is a filter: the others have not been removed."""
    if not request.options.get("cases"):
        return False
    whole = case_files(path for path in load_settings(settings.root).case_paths if path.exists())
    return not {file.resolve() for file in whole} <= {
        file.resolve() for file in case_files(settings.case_paths)
    }


def _commit(root: Path) -> str | None:
    command = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    try:
        return (
            subprocess.run(command, cwd=root, capture_output=True, text=True, check=False).stdout.strip()
            or None
        )
    except OSError:
        return None
