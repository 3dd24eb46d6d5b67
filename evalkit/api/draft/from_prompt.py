"""Has a model draft cases for each rule of the agent's prompt, and for each of its tools."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import ceil
from typing import Any

from evalkit.api.draft.drafts import Drafts, LeftOut
from evalkit.api.pipeline.prompts import split_rules
from evalkit.core.message import Message
from evalkit.core.result import Result
from evalkit.core.settings import ModelSettings, Settings
from evalkit.errors import Undecided, UsageError
from evalkit.llm import Gateway
from evalkit.llm.json_replies import JsonModel, UnusableReply
from evalkit.llm.truncation import read_too_little, tokens_read
from evalkit.run.spending import Spending
from evalkit.suite.model_cases import KINDS, Brief
from evalkit.text.words import plural, shorten

_ATTEMPTS = 3
# Set for short replies, they would cut off three cases.
_TOKEN_CAPS = ("max_tokens", "max_completion_tokens")


@dataclass
class _Subject:
    """A rule or a tool to write cases for."""

    name: str
    text: str
    origin: dict[str, Any]
    # The inputs that the model has proposed for it, and how often in a row none was new.
    written: list[str] = field(default_factory=list)
    misses: int = 0


class PromptDrafter:
    def __init__(self, drafts: Drafts, gateway: Gateway, brief: Brief) -> None:
        self._drafts, self._gateway, self._brief = drafts, gateway, brief
        model = gateway.model(_choose_model(gateway.settings), "draft")
        if not model.name:
            raise UsageError(
                "drafting from the prompt needs a model: give --model, or name logs to draft from"
            )
        if problems := model.problems():
            raise UsageError(*problems)
        drafts.model = model.name
        self._model = JsonModel(model, "cases")
        self._spending = Spending(gateway.settings.max_cost, ())

    async def draft(self, count: int | None, announce: Callable[[str], None]) -> None:
        """With no count, ask once about each subject. With one, go round until it is reached or ideas end."""
        subjects, settings = self._subjects(), self._gateway.settings
        wanted = count or len(KINDS) * len(subjects)
        announce(f"Asking {self._drafts.model} for {plural(wanted, 'case')}, three in each request.")
        waiting = _spread(subjects, ceil(wanted / len(KINDS)))
        while waiting and (missing := wanted - len(self._drafts.records)):
            if reason := self._spending.stop_reason or self._gateway.halted:
                self._drafts.errors.append(f"Drafting stopped: {reason}")
                return
            # Requests that are under way cannot be held to --max-cost.
            size = 1 if settings.max_cost else min(settings.concurrency, ceil(missing / len(KINDS)))
            batch, waiting = waiting[:size], waiting[size:]
            replies = await asyncio.gather(*map(self._ask, batch))
            for subject, cases in zip(batch, replies, strict=True):
                subject.misses = 0 if self._add(subject, cases, wanted) else subject.misses + 1
                if cases and subject.misses < 2 and (count or subject.misses):
                    waiting.append(subject)
            # An outage, or a model that cannot do this, would cost as much again for every subject.
            if not any(replies) and len(self._drafts.errors) >= _ATTEMPTS:
                return

    def _subjects(self) -> list[_Subject]:
        subjects = [
            _Subject(f"line {rule.line}", f"This rule:\n{rule.text}", {"rule": shorten(rule.text, 200)})
            for rule in split_rules(self._brief.prompt)
        ]
        subjects += (_Subject(name, f"The tool {name}", {"tool": name}) for name in self._brief.tool_names)
        if not subjects:
            raise UsageError("the prompt holds only headings, and no rule or paragraph to write cases for")
        return subjects

    async def _ask(self, subject: _Subject) -> dict[str, dict[str, Any] | str]:
        """Each attempt is the same request, so the one that succeeds replays."""
        brief = self._brief
        messages = brief.messages(subject.text, subject.written)

        def keep(reply: Message) -> bool:
            return brief.is_usable(reply) and not read_too_little(messages, reply)

        for _ in range(_ATTEMPTS):
            try:
                reply = await self._model.complete(messages, brief.schema(), trial=0, keep=keep)
                self._count_cost(reply)
                if read_too_little(messages, reply):
                    raise Undecided(
                        f"the server read only {tokens_read(reply):,} tokens of the prompt and tools; "
                        "give the model a larger context window"
                    )
                return brief.read_cases(reply)
            except UnusableReply as error:
                fault = f"the model's reply was unusable: {error}"
                if self._spending.stop_reason:
                    break
            except Undecided as error:
                fault = str(error)
                break
        self._drafts.errors.append(f"No cases for {subject.name}: {fault}")
        return {}

    def _add(self, subject: _Subject, cases: dict[str, dict[str, Any] | str], wanted: int) -> bool:
        """Return whether any was new."""
        drafts, before = self._drafts, len(self._drafts.records)
        for kind, written in cases.items():
            if len(drafts.records) == wanted:
                break
            try:
                if isinstance(written, str):
                    raise LeftOut("invalid", written)
                record = self._gateway.redactor.mask(written)
                subject.written.append(shorten(record["input"], 200))
                drafts.check(record, self._brief.tools)
                drafts.add(record, {"model": drafts.model} | subject.origin, ["model-written", kind])
            except LeftOut as why:
                drafts.leave_out(why, subject.name)
        return len(drafts.records) > before

    def _count_cost(self, reply: Message) -> None:
        self._spending.add(Result("draft", 0, "pass", {}, usage=reply.usage))
        so_far, cost = self._drafts.cost, reply.usage.cost if reply.usage else None
        self._drafts.cost = None if so_far is None or cost is None else so_far + cost


def _choose_model(settings: Settings) -> ModelSettings:
    """The one that --model names; else the judge's, which is often the stronger; else the agent's."""
    if settings.judge.model and not (settings.swap and settings.swap.old is None):
        chosen: ModelSettings = settings.judge
    else:
        chosen = ModelSettings(model=settings.tested_model, params=settings.params)
    params = {key: value for key, value in chosen.params.items() if key not in _TOKEN_CAPS}
    return chosen.model_copy(update={"params": params})


def _spread(subjects: Sequence[_Subject], needed: int) -> list[_Subject]:
    """Put first as many as are needed, taken evenly from all over the prompt."""
    needed = min(needed, len(subjects))
    first = {(2 * place + 1) * len(subjects) // (2 * needed) for place in range(needed)}
    return [subjects[index] for index in sorted(range(len(subjects)), key=lambda index: index not in first)]
