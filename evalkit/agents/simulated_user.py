"""A model that plays the user, with a goal, until the goal is met or the turns are used up."""

from collections.abc import Sequence

from evalkit.core.case import SimulatedUser
from evalkit.core.message import Message, Usage
from evalkit.errors import Undecided
from evalkit.llm import Gateway, ModelError

_DONE = "[DONE]"
_PROMPT = f"""\
You play a user who is talking to an assistant. Your goal:

{{goal}}

Write only the user's next message, short and in the user's language. Invent no facts.
When the goal is met, or the assistant clearly cannot meet it, write only {_DONE}."""


class UserSimulator:
    def __init__(self, gateway: Gateway, user: SimulatedUser, trial: int) -> None:
        self._model = gateway.model(gateway.settings.user, "user")
        self._user = user
        self._trial = trial
        self.usages: list[Usage | None] = []

    async def next_input(self, conversation: Sequence[Message]) -> str | None:
        """The user's next words, or None when there are no more. Like a person, it sees no tool calls."""
        spoken = [
            f"{message.role.capitalize()}: {message.text}"
            for message in conversation
            if message.role in ("user", "assistant") and message.text
        ]
        messages = [
            {"role": "system", "content": _PROMPT.replace("{goal}", self._user.goal)},
            {"role": "user", "content": "\n\n".join([*spoken, "Write the user's next message."])},
        ]
        try:
            reply = await self._model.complete(messages, trial=self._trial, keep=_is_usable)
        except ModelError as error:
            raise Undecided(f"the simulated user failed: {error}") from None
        self.usages.append(reply.usage)
        if not _is_usable(reply):
            raise Undecided("the simulated user's reply was empty or cut off")
        return None if _DONE in reply.text else reply.text.strip().removeprefix("User:").strip()


def _is_usable(reply: Message) -> bool:
    return bool(reply.text.strip()) and reply.finish_reason != "length"
