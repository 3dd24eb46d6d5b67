"""Runs the trials that `blame` asks for, within its limits on trials and cost."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from contextlib import AsyncExitStack
from itertools import count

from evalkit.api.pipeline.versions import Versions
from evalkit.blame.narrow import NOTHING
from evalkit.blame.suspects import Suspects
from evalkit.blame.trials import Outcome, Stopped, Version
from evalkit.core.result import Result
from evalkit.core.run import Run
from evalkit.core.trace import Trace
from evalkit.errors import UsageError
from evalkit.run.background import run_to_the_end
from evalkit.run.jobs import Job
from evalkit.run.pool import Pool
from evalkit.run.progress import Progress
from evalkit.run.spending import Spending
from evalkit.text.words import plural


class VersionRunner:
    def __init__(
        self, versions: Versions, red_run: Run, suspects: Suspects, most_trials: int, progress: Progress
    ) -> None:
        self.versions = versions
        self._plan = plan = versions.plan
        self._suspects = suspects
        self._most_trials = most_trials
        self._progress = progress
        self._spending = Spending(plan.settings.max_cost, ())
        # After those of the red run, whose recordings would only repeat it.
        done = {result.case: result.trial + 1 for result in red_run.results}
        self._numbers = {case: count(done.get(case, 0)) for case in plan.cases}
        self._has_shown_tools = bool(red_run.snapshot.tools)
        # The kinds of exception that the working tree itself ends in.
        self._own_crashes: set[str] = set()
        # Why trials ended in errors.
        self.errors: Counter[str] = Counter()

    @property
    def trials(self) -> int:
        return self._progress.outcomes.total()

    def run(self, wanted: Sequence[tuple[Version, str]]) -> list[Outcome]:
        if self.trials + len(wanted) > self._most_trials:
            raise Stopped(f"it needs more than {plural(self._most_trials, 'trial')}; raise --max-trials")
        if (total := self._progress.total) < self.trials + len(wanted):
            # The estimate was too low.
            self._progress.expect(min(2 * (self.trials + len(wanted)), self._most_trials) - total)
        pools = {
            version: self.versions.find_pool(version) for version in dict.fromkeys(each for each, _ in wanted)
        }
        return run_to_the_end(self._run_all(wanted, pools), self._plan.request.stop)

    async def _run_all(
        self, wanted: Sequence[tuple[Version, str]], pools: dict[Version, Pool | None]
    ) -> list[Outcome]:
        slots = asyncio.Semaphore(self._plan.settings.concurrency)
        stops = [self._plan.pool, *filter(None, map(pools.get, (NOTHING, self.versions.whole)))]

        async def run_one(version: Version, case: str) -> tuple[Result, Trace] | str | None:
            """Or why the search must stop, or None if the version cannot run."""
            async with slots:
                halted = next((each.halted for each in stops if each.halted), None)
                reason = self._spending.stop_reason or halted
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
        is_exact = self._plan.settings.gate == "exact"
        job = Job(self._plan.cases[case], 0 if is_exact else next(self._numbers[case]))
        try:
            result, trace = await pool.run(job)
        except UsageError as error:
            self.versions.problems[version] = "; ".join(error.problems)
            return None
        self._spending.add(result)
        self._has_shown_tools |= trace.shows_tools
        if self._has_shown_tools and not trace.tools_visible:
            # Since tools can be seen, this trial used none.
            revised = job._replace(trace=trace.model_copy(update={"tools_visible": True}))
            result, trace = await self._plan.pool.run(revised)
            self._spending.add(result, ran_agent=False)
        if version == self.versions.whole and result.crash_kind is not None:
            self._own_crashes.add(result.crash_kind)
        self._progress.advance(self._suspects.outcome(result))
        return result, trace

    def _read_outcome(self, version: Version, pool: Pool | None, result: Result, trace: Trace) -> Outcome:
        if pool and (result.case, result.trial) in pool.trials_with_missed_calls:
            self.errors["some of the agent's model calls were not seen"] += 1
            return "error"
        if result.crash_kind is not None and result.crash_kind not in self._own_crashes:
            self.versions.problems[version] = trace.ending_detail
            return "cannot run"
        if (outcome := self._suspects.outcome(result)) == "error":
            self.errors[result.reason or f"it gave no `{self._suspects.metric}`"] += 1
        return outcome
