"""Runs trials on copies of the project in which only some edits of a change are made."""

import asyncio
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, ExitStack
from itertools import count
from typing import Self

from evalkit.api.pipeline.checkouts import plan_checkout, read_checkout_settings
from evalkit.api.pipeline.plan import Plan
from evalkit.blame.change import Change
from evalkit.blame.narrow import NOTHING
from evalkit.blame.trials import Outcome, Stopped, Version
from evalkit.core.result import Result
from evalkit.core.run import Run
from evalkit.core.trace import Ending, Trace
from evalkit.errors import UsageError
from evalkit.git import Repository, check_out
from evalkit.run.background import run_to_the_end
from evalkit.run.jobs import Job
from evalkit.run.pool import Pool
from evalkit.run.progress import Progress
from evalkit.run.spending import Spending
from evalkit.text.words import plural, some_of

# Each has a copy of the project and a process.
_MOST_OPEN = 3


class VersionRunner:
    """Use it in a `with` block, at whose end its copies and workers are gone."""

    def __init__(
        self,
        plan: Plan,
        red_run: Run,
        repository: Repository,
        commit: str,
        change: Change,
        most_trials: int,
        progress: Progress,
        announce: Callable[[str], None],
    ) -> None:
        self._plan = plan
        self._repository = repository
        self._commit = commit
        self._change = change
        self._most_trials = most_trials
        self._progress = progress
        self._announce = announce
        self._spending = Spending(plan.settings.max_cost, ())
        # After those of the red run, whose recordings would only repeat it.
        self._numbers = {
            case: count(len(red_run.cases[case].results) if case in red_run.cases else 0)
            for case in plan.cases
        }
        self._has_shown_tools = bool(red_run.snapshot.tools)
        # The most recently used comes last.
        self._open: dict[Version, tuple[Pool, ExitStack]] = {}
        # The working tree's and the old commit's base URL, each with the variable that holds its key.
        self._endpoints = {(plan.settings.base_url, plan.settings.api_key_env)}
        # The kinds of exception that the working tree itself ends in.
        self._own_crashes: set[str] = set()
        self._announced: set[Version] = set()
        self._unloadable: set[Version] = set()
        # Why a version could not run, and why trials ended in errors.
        self.problems: dict[Version, str] = {}
        self.errors: Counter[str] = Counter()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._open:
            self._close(next(iter(self._open)))

    @property
    def trials(self) -> int:
        return self._progress.outcomes.total()

    def run(self, wanted: Sequence[tuple[Version, str]]) -> list[Outcome]:
        if self.trials + len(wanted) > self._most_trials:
            raise Stopped(f"it needs more than {plural(self._most_trials, 'trial')}; raise --max-trials")
        self._progress.expect(max(0, self.trials + len(wanted) - self._progress.total))
        pools = {version: self._find_pool(version) for version in dict.fromkeys(each for each, _ in wanted)}
        return run_to_the_end(self._run_all(wanted, pools), self._plan.request.stop)

    async def _run_all(
        self, wanted: Sequence[tuple[Version, str]], pools: dict[Version, Pool | None]
    ) -> list[Outcome]:
        slots = asyncio.Semaphore(self._plan.settings.concurrency)
        stops = [self._plan.pool, *filter(None, map(pools.get, (NOTHING, self._change.edits)))]

        async def run_one(version: Version, case: str) -> tuple[Result, Trace] | str | None:
            """Or why the search must stop, or None if the version cannot run."""
            async with slots:
                reason = self._spending.stop_reason or next(
                    (each.halted for each in stops if each.halted), None
                )
                pool = pools[version]
                return reason or (await self._run_trial(version, pool, case) if pool else None)

        async with AsyncExitStack() as stack:
            for pool in filter(None, (self._plan.pool, *pools.values())):
                await stack.enter_async_context(pool)
            finished = await asyncio.gather(*(run_one(*each) for each in wanted))
        if reason := next((each for each in finished if isinstance(each, str)), None):
            raise Stopped(reason)
        trials = [(version, each) for (version, _), each in zip(wanted, finished, strict=True)]
        return [
            self._read_outcome(version, pools[version], *each) if isinstance(each, tuple) else "cannot run"
            for version, each in trials
        ]

    async def _run_trial(self, version: Version, pool: Pool, case: str) -> tuple[Result, Trace] | None:
        job = Job(
            self._plan.cases[case], 0 if self._plan.settings.gate == "exact" else next(self._numbers[case])
        )
        try:
            result, trace = await pool.run(job)
        except UsageError as error:
            self.problems[version] = "; ".join(error.problems)
            return None
        self._spending.add(result)
        self._has_shown_tools |= trace.shows_tools
        if self._has_shown_tools and not trace.tools_visible:
            # Since tools can be seen, this trial used none.
            revised = job._replace(trace=trace.model_copy(update={"tools_visible": True}))
            result, trace = await self._plan.pool.run(revised)
            self._spending.add(result, ran_agent=False)
        if version == self._change.edits and trace.ending is Ending.CRASH:
            self._own_crashes.add(_kind_of_crash(trace))
        self._progress.advance(result.outcome)
        return result, trace

    def _read_outcome(self, version: Version, pool: Pool | None, result: Result, trace: Trace) -> Outcome:
        if pool and (result.case, result.trial) in pool.trials_with_missed_calls:
            self.errors["some of the agent's model calls were not seen"] += 1
            return "error"
        if result.outcome == "error":
            self.errors[result.reason] += 1
        elif trace.ending is Ending.CRASH and _kind_of_crash(trace) not in self._own_crashes:
            self.problems[version] = trace.ending_detail
            return "cannot run"
        return result.outcome

    def _find_pool(self, version: Version) -> Pool | None:
        """None if the version does not load."""
        if version in self._open:
            self._open[version] = self._open.pop(version)
        elif version not in self._unloadable:
            if len(self._open) == _MOST_OPEN:
                self._close(next(iter(self._open)))
            if version not in self._announced:
                self._announced.add(version)
                self._announce(f"Trying {self._describe(version)}")
            try:
                self._open[version] = self._start(version)
            except UsageError as error:
                self._unloadable.add(version)
                self.problems[version] = "; ".join(error.problems)
        return self._open[version][0] if version in self._open else None

    def _start(self, version: Version) -> tuple[Pool, ExitStack]:
        with ExitStack() as stack:
            checkout = stack.enter_context(
                check_out(self._repository, self._commit, self._change.apply(version))
            )
            settings = read_checkout_settings(self._plan, checkout)
            endpoint = settings.base_url, settings.api_key_env
            if version == NOTHING:
                self._endpoints.add(endpoint)
            if endpoint not in self._endpoints:
                raise UsageError("it would send one endpoint's key to another")
            return stack.enter_context(plan_checkout(self._plan, checkout)).pool, stack.pop_all()

    def _close(self, version: Version) -> None:
        self._open.pop(version)[1].close()

    def _describe(self, version: Version) -> str:
        left_out = self._change.edits - version
        if not (version and left_out):
            return "the whole change" if version else "the old commit"
        word, edits = ("only", version) if len(version) < len(left_out) else ("without", left_out)
        places = some_of([excerpt.place for excerpt in self._change.excerpts(edits)], 3)
        return f"{word} {plural(len(edits), 'edit')}, at {places}"


def _kind_of_crash(trace: Trace) -> str:
    """The exception's class, where the agent or its program names one."""
    named: list[str] = re.findall(r"\b[A-Z]\w{0,60}(?:Error|Exception)\b", trace.ending_detail)
    return named[-1] if named else ""
