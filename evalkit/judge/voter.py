"""Gets one vote from one model: in the best reply format that its endpoint takes, and again if unusable."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from evalkit.core.errors import Undecided
from evalkit.core.message import Message
from evalkit.judge.question import Question
from evalkit.judge.reply import Answer, UnusableReply, read_answers
from evalkit.llm import ChatModel, ModelError
from evalkit.llm.window import fills_a_window, lengthened, read_too_little, tokens_read

ATTEMPTS = 3
# How an endpoint refuses a field that it does not know.
_REFUSED = (400, 415, 422, 501)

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
class Vote:
    """An answer for each item, or else a problem."""

    answers: list[Answer] | None = None
    problem: str = ""
    # All of them, since unusable ones cost tokens too.
    replies: list[Message] = field(default_factory=list)


class Voter:
    def __init__(self, model: ChatModel) -> None:
        self.model = model
        # How many of the reply formats this endpoint has refused.
        self._refused = 0

    async def vote(self, question: Question, trial: int, number: int) -> Vote:
        vote = Vote()

        async def send(messages: Messages, keep: Keep) -> Message:
            vote.replies.append(await self._complete(messages, question.schema(), trial, number, keep))
            return vote.replies[-1]

        try:
            if problems := self.model.problems():
                raise Undecided("; ".join(problems))
            vote.answers = await _ask(question, send)
        except Undecided as error:
            vote.problem = str(error)
        return vote

    async def _complete(
        self, messages: Messages, schema: dict[str, Any], trial: int, number: int, keep: Keep
    ) -> Message:
        formats = _reply_formats(schema)
        choice = self._refused
        while True:
            try:
                reply = await self.model.complete(
                    messages,
                    trial=trial,
                    recorded_as={"schema": schema, "vote": number},
                    keep=keep,
                    **formats[choice],
                )
            except ModelError as error:
                if error.overflow:
                    raise DoesNotFit(str(error)) from error
                if error.status not in _REFUSED or choice == len(formats) - 1:
                    raise
                choice += 1
            else:
                # Only a success shows that the format, and not this one request, was at fault.
                self._refused = max(self._refused, choice)
                return reply


async def _ask(question: Question, send: Send) -> list[Answer]:
    """Every attempt is the same request, so that whichever succeeds is the one that replays."""
    messages = question.messages()
    known_to_fit = False

    def keep(reply: Message) -> bool:
        try:
            read_answers(question, reply)
        except UnusableReply:
            return False
        return not read_too_little(messages, reply) and (known_to_fit or not fills_a_window(reply))

    for _ in range(ATTEMPTS):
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
    raise UnusableReply(f"its reply was unusable {ATTEMPTS} times: {fault}")


async def _require_room(messages: Messages, read: int, send: Send) -> None:
    def grew(reply: Message) -> bool:
        return tokens_read(reply) > read

    if not grew(await send(lengthened(messages), grew)):
        raise DoesNotFit(f"the server reads no more than {read:,} tokens")


def _reply_formats(schema: dict[str, Any]) -> list[dict[str, Any]]:
    strict = {"name": "verdicts", "strict": True, "schema": schema}
    return [
        {"response_format": {"type": "json_schema", "json_schema": strict}},
        {"response_format": {"type": "json_object"}},
        {},
    ]
