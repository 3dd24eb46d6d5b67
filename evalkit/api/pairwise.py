"""`compare --pairwise`: the judge sets each variant's answers against the first variant's."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

from evalkit.api.pipeline.variants import Announce
from evalkit.core.case import Expect
from evalkit.core.result import Result
from evalkit.core.settings import Settings
from evalkit.errors import UsageError
from evalkit.judge.judge import Judge
from evalkit.judge.pairwise import Contest, Preference, choose
from evalkit.judge.rubric import Rubrics
from evalkit.llm import Gateway
from evalkit.llm.request import working_on
from evalkit.report.comparison import Comparison
from evalkit.run.spending import Spending
from evalkit.store import StoredRun
from evalkit.store.records import to_record
from evalkit.text.words import plural


class _Side(NamedTuple):
    stored: StoredRun
    case: str
    trial: int


class PairwiseJudging:
    def __init__(self, settings: Settings, rubric: str | None) -> None:
        """Raises UsageError if the judge cannot be asked, so make it before any variant is run."""
        self._gateway = Gateway(settings)
        self._judge = Judge.from_settings(settings.judge, self._gateway)
        self._rubric = Rubrics(settings.judges_folder)[rubric] if rubric else None
        if problems := self._judge.problems():
            raise UsageError(*problems)

    def add_contests(
        self, comparison: Comparison, announce: Announce, paid: Sequence[Result] = ()
    ) -> Comparison:
        """`paid` are the trials that count towards --max-cost."""
        pairs = [list(_pairs(comparison, place)) for place in range(1, len(comparison.variants))]
        announce(f"Judging {plural(sum(map(len, pairs)), 'pair')} of answers, each in both orders.")
        found = asyncio.run(self._judge_all(pairs, Spending(self._gateway.settings.max_cost, paid)))
        contests = [None, *(Contest(preferences, len(pairs)) for preferences in found)]
        return replace(comparison, contests=contests, pairwise_judges=self._judge.models)

    async def _judge_all(
        self, pairs: list[list[tuple[_Side, _Side]]], spending: Spending
    ) -> list[list[Preference]]:
        slots = asyncio.Semaphore(self._gateway.settings.concurrency)

        async def judge(first: _Side, other: _Side) -> Preference:
            async with slots:
                if reason := spending.stop_reason or self._gateway.halted:
                    return Preference(other.case, other.trial, "error", f"the judging stopped: {reason}")
                found = await self._judge_pair(first, other)
                spending.add(
                    Result(found.case, found.trial, "pass", {}, judge_usage=found.usage), ran_agent=False
                )
                return found

        async with self._gateway:
            return [await asyncio.gather(*(judge(*pair) for pair in each)) for each in pairs]

    async def _judge_pair(self, *sides: _Side) -> Preference:
        _, other = sides
        case = next(filter(None, (side.stored.cases.get(side.case) for side in sides)), None)
        traces = [side.stored.trace(side.case, side.trial) for side in sides]
        with working_on(case) if case else nullcontext():
            expect = case.expect if case else Expect()
            found = await choose(
                self._judge, traces[0], traces[1], expect, self._rubric, other.case, other.trial
            )
        # The judge may quote a secret that only a trace shows to be one.
        masks = self._gateway.redactor.scan([to_record(trace) for trace in traces if trace], found.reason)
        return replace(found, reason=masks.apply(found.reason))


def _pairs(comparison: Comparison, place: int) -> Iterator[tuple[_Side, _Side]]:
    """Trials go together in order, and none is used twice. A variant in doubt is not judged."""
    first, other = comparison.columns[0], comparison.columns[place]
    runs = first.variant.stored, other.variant.stored
    if not (runs[0] and runs[1]) or first.variant.doubts or other.variant.doubts:
        return
    for case in comparison.case_ids:
        for theirs, ours in zip(first.cases[case].samples, other.cases[case].samples, strict=False):
            yield _Side(runs[0], case, theirs.trial), _Side(runs[1], case, ours.trial)
