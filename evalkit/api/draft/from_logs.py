"""Drafts cases from good traces, with no model."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from evalkit.api.draft.drafts import Drafts, LeftOut
from evalkit.api.pipeline.samples import Sample, open_if_run, samples_of_logs, samples_of_run
from evalkit.core.case import Case
from evalkit.core.result import Result
from evalkit.core.trace import Trace
from evalkit.errors import UsageError, collect_problems
from evalkit.llm import Gateway
from evalkit.secrets import unnumber
from evalkit.store.records import compress, decompress, to_record
from evalkit.suite.library import draft_mocks, draft_task
from evalkit.suite.near_duplicates import Words, words_in
from evalkit.suite.suggestion import suggest_expect
from evalkit.suite.variety import Profile, profile_of, varied_first
from evalkit.suite.varying import Variation
from evalkit.text.jsontext import digest
from evalkit.text.plain import is_blank
from evalkit.text.regexes import lazy_regex
from evalkit.traces.damage import damage_trace

# Traces kept of one input, and inputs kept of one path.
_MOST_REPEATS, _MOST_INPUTS = 5, 1000
# How a part of a message that is not text is spelled in a trace.
_ATTACHMENT = lazy_regex(r"(?m)^\[\w*(?:image|audio|video|file|document)\w*\]$")
# A good trace met its tools' schemas as it was logged. A placeholder may not, as where a number is wanted.
_NO_FAULT = ("nothing_checked", "tool_schema")


@dataclass(slots=True)
class _Candidate:
    """An input with its good traces. They are kept compressed, since there may be thousands."""

    where: str
    profile: Profile
    own: bytes
    # The first few traces of this input, on any path.
    repeats: list[bytes]


class LogDrafter:
    def __init__(
        self, drafts: Drafts, gateway: Gateway, *, judge: bool, mockable: Collection[str] | None
    ) -> None:
        """`mockable` are the tools to write mocks for. None: all."""
        self._drafts, self._gateway = drafts, gateway
        self._asks_judge, self._mockable = judge, mockable
        self._variation = Variation()
        self._by_path: defaultdict[tuple[str, ...], list[_Candidate]] = defaultdict(list)
        self._by_words: dict[tuple[Words, tuple[str, ...]], _Candidate] = {}
        self._repeats: dict[str, list[bytes]] = {}

    async def read(self, names: Sequence[str]) -> None:
        problems: list[str] = []
        self._drafts.traces = 0
        for name in dict.fromkeys(names):
            with collect_problems(problems):
                stored = open_if_run(name, self._drafts.settings.runs_folder)
                for sample in samples_of_run(stored) if stored else samples_of_logs(Path(name)):
                    self._drafts.traces += 1
                    try:
                        self._keep(sample.where, await self._good_trace(sample))
                    except LeftOut as why:
                        self._drafts.leave_out(why, sample.where)
        if problems:
            raise UsageError(*problems)

    async def draft(self, count: int) -> None:
        """Take one case from each path, the most different first, before a second from any."""
        common_first = sorted(self._by_path.values(), key=len, reverse=True)
        paths = [(each[0].profile, self._varied(each)) for each in common_first]
        while paths:
            unfinished = []
            for index in varied_first([profile for profile, _ in paths]):
                if len(self._drafts.records) >= count:
                    return
                if await self._add_next(paths[index][1]):
                    unfinished.append(paths[index])
            paths = unfinished

    @staticmethod
    def _varied(candidates: list[_Candidate]) -> Iterator[_Candidate]:
        yield from (candidates[index] for index in varied_first([each.profile for each in candidates]))

    async def _good_trace(self, sample: Sample) -> Trace:
        """A warning is enough to rule a trace out, since a draft would hold the agent to its mistake."""
        if (trace := sample.load()) is None:
            raise LeftOut("not_good", "the run did not keep its trace")
        said = [message.text for message in trace.messages if message.role == "user" and not message.given]
        if all(map(is_blank, said)) or any(map(_ATTACHMENT.search, said)):
            raise LeftOut("no_input")
        unasked = Case(id="trace", expect=self._drafts.settings.defaults)
        result = sample.result or await self._score(unasked, trace)
        faults = (c for c in result.checks if c.status != "pass" and c.name != "nothing_checked")
        if fault := next(faults, None):
            raise LeftOut("not_good", self._mask(trace, fault.reason))
        if result.outcome == "fail":
            raise LeftOut("not_good", "it failed its case")
        if trace.answer_captured and (not trace.steps or trace.answer is None):
            raise LeftOut("not_good", "the agent gave no answer")
        return trace

    def _keep(self, where: str, trace: Trace) -> None:
        self._variation.learn(trace)
        record = to_record(trace)
        said = [message.text for message in trace.messages if message.role == "user"]
        # Inputs that differ only in what is masked become one, and its draft is held against them all.
        said = unnumber(self._gateway.redactor.scan_log(record).apply(said))
        profile, repeats = profile_of(trace), self._repeats.get(digest(said))
        key = words_in("\n".join(said)), profile.path
        is_new = key not in self._by_words and len(self._by_path[profile.path]) < _MOST_INPUTS
        if is_new and repeats is None:
            repeats = self._repeats[digest(said)] = []
        if repeats is not None and (is_new or len(repeats) < _MOST_REPEATS):
            packed = compress(record)
            if len(repeats) < _MOST_REPEATS:
                repeats.append(packed)
            if is_new:
                self._by_words[key] = _Candidate(where, profile, packed, repeats)
                self._by_path[profile.path].append(self._by_words[key])
                return
        if key in self._by_words:
            raise LeftOut("duplicate", self._by_words[key].where)

    async def _add_next(self, candidates: Iterator[_Candidate]) -> bool:
        for candidate in candidates:
            try:
                await self._add(candidate)
            except LeftOut as why:
                self._drafts.leave_out(why, candidate.where)
            else:
                return True
        return False

    async def _add(self, candidate: _Candidate) -> None:
        others = (packed for packed in candidate.repeats if packed is not candidate.own)
        stored = [decompress(packed) for packed in (candidate.own, *others)]
        # Masked first, so that the case that is proven is the one that is written.
        logged = [candidate.where, *stored]
        where, *masked = self._gateway.redactor.scan_log(logged).apply(logged)
        trace, *repeats = (Trace.model_validate(each) for each in masked)
        record = self._record_of(trace, suggest_expect(trace, repeats, self._variation))
        await self._prove(self._drafts.check(record, trace.tools), trace, repeats)
        self._drafts.add(record, {"source": where}, name=trace.case)

    def _record_of(self, trace: Trace, expect: dict[str, Any]) -> dict[str, Any]:
        of_answer = {key: expect.pop(key) for key in list(expect) if key not in ("tools", "order")}
        if "judge" in of_answer and not self._asks_judge:
            if not expect:
                raise LeftOut("needs_judge")
            of_answer = {}
        if not (expect or of_answer):
            raise LeftOut("no_expectation", "it has no call that is made each time, and no answer")
        if (
            trace.tools
            and trace.calls_captured
            and not trace.calls
            and not self._drafts.settings.defaults.tools
        ):
            expect["tools"] = []
        record = draft_task(trace)
        # The user may have the last word, and in a run the agent will answer that too.
        after = trace.messages[trace.answer_step.index :] if trace.answer_step else ()
        if of_answer and "turns" in record and (unanswered := sum(each.role == "user" for each in after)):
            record["turns"][max(0, len(record["turns"]) - 1 - unanswered)]["expect"] = of_answer
        else:
            expect |= of_answer
        mocks = draft_mocks(trace)
        mocks = {tool: mocks[tool] for tool in mocks if self._mockable is None or tool in self._mockable}
        return record | {key: value for key, value in (("expect", expect), ("mocks", mocks)) if value}

    async def _prove(self, case: Case, trace: Trace, repeats: Sequence[Trace]) -> None:
        """The case must pass on its good traces, and notice damage to them. A judge is taken on trust."""
        for good in (trace, *repeats):
            checks = (await self._score(case, good)).checks
            faults = (c for c in checks if c.status in ("fail", "error") and c.name not in _NO_FAULT)
            if fault := next(faults, None):
                raise LeftOut("no_expectation", f"a good trace of this input would not pass: {fault.reason}")
        if any(expect.judge for expect in case.expects):
            return
        telling = (each for each in damage_trace(trace, ()) if each.kind != "empty_answer")
        for damaged in islice((each for damage in telling for each in damage.traces), 100):
            checks = (await self._score(case, damaged)).checks
            if any(c.status == "fail" and c.name in ("expected_calls", "answer") for c in checks):
                return
        raise LeftOut("no_expectation", "no damage to the trace would make it fail")

    async def _score(self, case: Case, trace: Trace) -> Result:
        return await self._drafts.scoring.score(case, self._gateway.prices.add_trace_cost(trace), 0)

    def _mask(self, trace: Trace, reason: str) -> str:
        """Only the first reason is shown, and a secret may be known as one only from its trace."""
        if self._drafts.left_out["not_good"]:
            return ""
        masked: str = self._gateway.redactor.scan_log(to_record(trace), reason).apply(reason)
        return masked
