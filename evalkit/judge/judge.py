"""Asks the judge: one or more models, each with one or more votes, of which the majority decides."""

import asyncio
import math
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any, TypeVar

from evalkit.core.message import Message, Usage, total_usage
from evalkit.core.settings import JudgeSettings, ModelSettings
from evalkit.errors import Undecided
from evalkit.judge.question import Answer, Question, read_answers
from evalkit.llm import ChatModel, Gateway, ModelError
from evalkit.llm.json_replies import JsonModel, UnusableReply
from evalkit.llm.truncation import fills_a_window, lengthen, read_too_little, tokens_read

_ATTEMPTS = 3

T = TypeVar("T")
Messages = list[dict[str, Any]]
# Whether a reply is fit to be recorded.
Keep = Callable[[Message], bool]
Send = Callable[[Messages, Keep], Awaitable[Message]]


class DoesNotFit(Undecided):
    def __init__(self, detail: str) -> None:
        super().__init__(
            f"the evidence does not fit the judge's context ({detail}); "
            "give the judge a larger context window, or use another model"
        )


@dataclass
class _Vote:
    """An answer for each item, or else a problem."""

    answers: list[Answer] | None = None
    problem: str = ""
    # All of them, since unusable ones cost tokens too.
    replies: list[Message] = field(default_factory=list)


class _JudgeModel:
    """One model of the judge."""

    def __init__(self, model: ChatModel) -> None:
        self.model = model
        self._json_model = JsonModel(model, "verdicts")

    async def vote(self, question: Question, trial: int, number: int) -> _Vote:
        vote = _Vote()

        async def send(messages: Messages, keep: Keep) -> Message:
            try:
                reply = await self._json_model.complete(
                    messages, question.schema(), trial=trial, vote=number, keep=keep
                )
            except ModelError as error:
                if error.overflow:
                    raise DoesNotFit(str(error)) from error
                raise
            vote.replies.append(reply)
            return reply

        try:
            if problems := self.model.problems():
                raise Undecided("; ".join(problems))
            vote.answers = await _ask(question, send)
        except Undecided as error:
            vote.problem = str(error)
        return vote


@dataclass(frozen=True, slots=True)
class ItemVerdict:
    """The verdict on one item."""

    # None: it could not be decided, and `reason` says why.
    passed: bool | None
    reason: str
    label: str = ""
    quote: str = ""
    raw_reply: str | None = None


@dataclass(frozen=True, slots=True)
class Verdicts:
    """The verdicts on all the items of one question."""

    items: list[ItemVerdict]
    usage: Usage | None

    @property
    def deciding(self) -> ItemVerdict:
        """The verdict that settles the whole: a failure, else an error, else a pass."""
        return min(self.items, key=lambda verdict: (False, None, True).index(verdict.passed))


class Judge:
    """The judge as the settings describe it."""

    def __init__(self, gateway: Gateway, members: Sequence[ModelSettings], role: str, votes: int = 1) -> None:
        self._members = members
        self._models = [_JudgeModel(gateway.model(member, role)) for member in members]
        self._votes = votes
        self._role = role

    @classmethod
    def from_settings(cls, settings: JudgeSettings, gateway: Gateway) -> "Judge":
        return cls(gateway, (settings, *settings.panel), "judge", settings.votes)

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(each.model.name for each in self._models if each.model.name)

    @property
    def fingerprint(self) -> dict[str, Any]:
        """What decides its verdicts. Where a model is served from does not."""
        return {"models": self.models, "params": [m.params for m in self._members], "votes": self._votes}

    def problems(self) -> list[str]:
        return list(dict.fromkeys(problem for each in self._models for problem in each.model.problems()))

    async def ask(self, question: Question, trial: int) -> Verdicts:
        voters = enumerate(self._models * self._votes)
        votes = await gather_all(each.vote(question, trial, number) for number, each in voters)
        items = [self._count(question, item, votes) for item in range(len(question.items))]
        return Verdicts(items, total_usage(reply.usage for vote in votes for reply in vote.replies))

    def _count(self, question: Question, item: int, votes: Sequence[_Vote]) -> ItemVerdict:
        """A verdict needs more than half of all the votes, so an unusable one helps neither side."""
        answers = [vote.answers[item] for vote in votes if vote.answers]
        if question.ordered and 2 * len(answers) > len(votes):
            return _median(question, answers)
        sides: dict[bool, list[Answer]] = {True: [], False: []}
        for answer in answers:
            sides[answer.label in question.passing].append(answer)
        for passed, side in sides.items():
            if 2 * len(side) > len(votes):
                labels = Counter(answer.label for answer in side)
                answer = max(side, key=lambda answer: labels[answer.label])
                tally = f" ({len(side)} of {len(votes)} votes)" if len(votes) > 1 else ""
                return ItemVerdict(
                    passed, (answer.reason or "no reason given") + tally, answer.label, answer.quote
                )

        unusable = [vote for vote in votes if not vote.answers]
        causes = [vote.problem for vote in unusable[:1]]
        if len(votes) > 1:
            tally = f"{len(sides[True])} to pass, {len(sides[False])} to fail, {len(unusable)} unusable"
            tally = f"{len(unusable)} of {len(votes)} unusable" if question.ordered else tally
            causes.insert(0, f"no majority ({tally})")
        raw_reply = next((_reply_text(vote.replies[-1]) for vote in unusable if vote.replies), None)
        return ItemVerdict(
            None, f"the {self._role} gave no verdict: {'; '.join(causes)}", raw_reply=raw_reply
        )


def _median(question: Question, answers: Sequence[Answer]) -> ItemVerdict:
    """A median that falls between two labels takes the one nearer the middle of the scale."""
    labels = question.labels
    middle = median(labels.index(answer.label) for answer in answers)
    place = math.ceil(middle) if 2 * middle < len(labels) - 1 else math.floor(middle)
    nearest = min(answers, key=lambda answer: abs(labels.index(answer.label) - place))
    tally = f" (votes: {', '.join(answer.label for answer in answers)})" if len(answers) > 1 else ""
    return ItemVerdict(
        labels[place] in question.passing, (nearest.reason or "no reason given") + tally, labels[place]
    )


async def gather_all(jobs: Iterable[Awaitable[T]]) -> list[T]:
    """Like `asyncio.gather`, but the usual single job gets no task of its own."""
    pending = list(jobs)
    return [await pending[0]] if len(pending) == 1 else await asyncio.gather(*pending)


def _reply_text(reply: Message) -> str:
    """The reply's text, or its thinking if it never got further."""
    return reply.text or reply.reasoning or ""


async def _ask(question: Question, send: Send) -> list[Answer]:
    """Ask until a reply is usable. Each attempt is the same request, so the one that succeeds replays."""
    messages = question.messages()
    known_to_fit = False

    def keep(reply: Message) -> bool:
        try:
            read_answers(question, reply)
        except UnusableReply:
            return False
        return not read_too_little(messages, reply) and (known_to_fit or not fills_a_window(reply))

    for _ in range(_ATTEMPTS):
        reply = await send(messages, keep)
        if read_too_little(messages, reply):
            raise DoesNotFit(f"the server read only {tokens_read(reply):,} tokens of it")
        if fills_a_window(reply) and not known_to_fit:
            await _require_room(messages, tokens_read(reply), send)
            known_to_fit = True
            reply = await send(messages, keep)
        try:
            return read_answers(question, reply)
        except UnusableReply as error:
            fault = error
    raise UnusableReply(f"its reply was unusable {_ATTEMPTS} times: {fault}")


async def _require_room(messages: Messages, read: int, send: Send) -> None:
    """Raise DoesNotFit if the server cuts off what it is sent."""

    def grew(reply: Message) -> bool:
        return tokens_read(reply) > read

    if not grew(await send(lengthen(messages), grew)):
        raise DoesNotFit(f"the server reads no more than {read:,} tokens")
