"""The judge as the settings describe it: one or more models, each with one or more votes."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from evalkit.core.message import Message
from evalkit.core.settings import JudgeSettings, ModelSettings
from evalkit.core.usage import Usage, total_usage
from evalkit.judge.question import Question
from evalkit.judge.reply import Answer
from evalkit.judge.voter import Vote, Voter
from evalkit.llm import Gateway


@dataclass(frozen=True, slots=True)
class Ruling:
    """The verdict on one item."""

    # None: it could not be decided, and `reason` says why.
    passed: bool | None
    reason: str
    label: str = ""
    quote: str = ""
    raw_reply: str | None = None


@dataclass(frozen=True, slots=True)
class Hearing:
    """The verdicts on all the items of one question."""

    rulings: list[Ruling]
    usage: Usage | None

    @property
    def deciding(self) -> Ruling:
        """The ruling that settles the whole: a failure, else an error, else a pass."""
        return min(self.rulings, key=lambda ruling: (False, None, True).index(ruling.passed))


class Jury:
    def __init__(self, gateway: Gateway, members: Sequence[ModelSettings], role: str, votes: int = 1) -> None:
        self._members = members
        self._voters = [Voter(gateway.model(member, role)) for member in members]
        self._votes = votes
        self._role = role

    @classmethod
    def of(cls, settings: JudgeSettings, gateway: Gateway) -> "Jury":
        return cls(gateway, (settings, *settings.panel), "judge", settings.votes)

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(voter.model.name for voter in self._voters if voter.model.name)

    @property
    def fingerprint(self) -> dict[str, Any]:
        """What decides its verdicts. Where a model is served from does not."""
        return {"models": self.models, "params": [m.params for m in self._members], "votes": self._votes}

    def problems(self) -> list[str]:
        return list(dict.fromkeys(problem for voter in self._voters for problem in voter.model.problems()))

    async def hear(self, question: Question, trial: int) -> Hearing:
        ballots = enumerate(self._voters * self._votes)
        votes = await asyncio.gather(*(voter.vote(question, trial, number) for number, voter in ballots))
        rulings = [self._count(question, item, votes) for item in range(len(question.items))]
        return Hearing(rulings, total_usage(reply.usage for vote in votes for reply in vote.replies))

    def _count(self, question: Question, item: int, votes: Sequence[Vote]) -> Ruling:
        """A verdict needs more than half of all the votes, so an unusable one helps neither side."""
        sides: dict[bool, list[Answer]] = {True: [], False: []}
        for answer in (vote.answers[item] for vote in votes if vote.answers):
            sides[answer.label in question.passing].append(answer)
        for passed, side in sides.items():
            if 2 * len(side) > len(votes):
                labels = Counter(answer.label for answer in side)
                answer = max(side, key=lambda answer: labels[answer.label])
                tally = f" ({len(side)} of {len(votes)} votes)" if len(votes) > 1 else ""
                return Ruling(
                    passed, (answer.reason or "no reason given") + tally, answer.label, answer.quote
                )

        spoilt = [vote for vote in votes if not vote.answers]
        causes = [vote.problem for vote in spoilt[:1]]
        if len(votes) > 1:
            tally = f"{len(sides[True])} to pass, {len(sides[False])} to fail, {len(spoilt)} unusable"
            causes.insert(0, f"no majority ({tally})")
        raw_reply = next((_as_written(vote.replies[-1]) for vote in spoilt if vote.replies), None)
        return Ruling(None, f"the {self._role} gave no verdict: {'; '.join(causes)}", raw_reply=raw_reply)


def _as_written(reply: Message) -> str:
    """A model that never stops thinking has written nothing else."""
    return reply.text or reply.reasoning or ""
