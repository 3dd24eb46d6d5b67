"""A worker loads the user's code, and runs many jobs at once on one event loop."""

import asyncio
from contextlib import AsyncExitStack
from importlib import import_module
from typing import Any

from evalkit.agents import Agent, load_agent, load_fixture
from evalkit.agents.fixture import Fixture
from evalkit.agents.sources import digest_sources
from evalkit.capture.session import Session
from evalkit.errors import UsageError, collect_problems
from evalkit.llm import Gateway
from evalkit.run.jobs import AgentDescription, Job, JobOutput, LoadedCode, WorkerSetup
from evalkit.run.trial import run_trial
from evalkit.run.unscored import record_unscored
from evalkit.scorers import Scoring
from evalkit.text.jsontext import digest


class InProcessWorker:
    """Does the work in this process. The other workers each run one of these in a separate process."""

    def __init__(
        self,
        setup: WorkerSetup,
        gateway: Gateway,
        agent: Any = None,
        callers_loop: asyncio.AbstractEventLoop | None = None,
    ) -> None:
        """`agent` stands in for the one that the settings name. Its coroutines run on `callers_loop`."""
        self._gateway = gateway
        self._is_scored_elsewhere = setup.checkout is not None
        self._session = Session(gateway, callers_loop, setup.prompt_swap)
        self._jobs: set[asyncio.Task[Any] | None] = set()
        self._stack = AsyncExitStack()
        self._agent: Agent | None = None
        self._fixture: Fixture | None = None
        settings, problems = setup.settings, list[str]()
        scorers = described = None
        with collect_problems(problems):
            self._scoring = Scoring(settings, gateway)
            scorers = self._scoring.own_descriptions
        if setup.runs_agent:
            with collect_problems(problems):
                self._agent, self._fixture = load_agent(settings, agent), load_fixture(settings)
                described = _describe_agent(self._agent, self._session)
        self._session.note_new_variables()
        self._loaded = LoadedCode(described, scorers, tuple(problems), self._take_new_variables())

    def describe(self) -> LoadedCode:
        return self._loaded

    async def open(self) -> None:
        await self._stack.enter_async_context(self._gateway)
        await self._stack.enter_async_context(self._session)
        if self._agent and (self._session.endpoint.is_set or self._session.settings.mode != "live"):
            # They take a second or so, which would else count against the first trials' deadlines.
            for module in self._agent.slow_imports:
                import_module(module)

    async def run(self, job: Job) -> JobOutput:
        self._jobs.add(task := asyncio.current_task())
        try:
            return await self._run(job)
        finally:
            self._jobs.discard(task)

    async def close(self) -> None:
        """Jobs in flight end first, so that their programs and fixtures are cleared up."""
        jobs = [task for task in self._jobs if task and task.cancel()]
        await asyncio.gather(*jobs, return_exceptions=True)
        await self._stack.aclose()

    def end(self) -> None:
        """There is no process to end."""

    def replace(self) -> "InProcessWorker":
        raise AssertionError("this process cannot be lost")

    async def _run(self, job: Job) -> JobOutput:
        session, scoring = self._session, self._scoring
        if job.scoring_digest and job.scoring_digest != scoring.digest(job.case):
            raise UsageError(f"it would score {job.case.id!r} otherwise: a rubric or a scorer differs there")
        if job.variables:
            self._gateway.redactor.learn(job.variables)
        if job.trace is None:
            assert self._agent
            result, trace = await run_trial(job, self._agent, self._fixture, session, scoring)
            if self._is_scored_elsewhere:
                trace = record_unscored(job.case, trace, job.trial, self._gateway)
        else:
            result, trace = await scoring.score_and_mask(job.case, job.trace, job.trial, job.purpose)
        missed_calls, session.missed_calls = session.missed_calls, []
        urls, self._gateway.agent_urls = self._gateway.agent_urls, set()
        variables = self._take_new_variables()
        return JobOutput(result, trace, self._gateway.halted, missed_calls, urls, variables)

    def _take_new_variables(self) -> dict[str, str]:
        taken, self._session.new_variables = self._session.new_variables, {}
        return taken


def _describe_agent(agent: Agent, session: Session) -> AgentDescription:
    settings, problems = session.settings, agent.problems(session)
    agent_settings = settings.model_dump(mode="json", include={"fixture", "user", "command", "http"})
    identity, prompt = "", None
    with collect_problems(problems):
        identity = digest([agent.identity(session), agent_settings])
        prompt = agent.prompt(session)
    tools = None if agent.tools is None else list(agent.tools)
    return AgentDescription(
        tools,
        frozenset(agent.watched_tools),
        identity,
        digest_sources(settings),
        tuple(problems),
        bool(settings.fixture),
        prompt,
    )
