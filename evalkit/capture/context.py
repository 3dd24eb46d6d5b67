"""The `ctx` that an agent or a tool may ask for."""

import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any

from evalkit.capture.trial import Trial

if TYPE_CHECKING:
    from openai import AsyncOpenAI, OpenAI


class Context:
    """What an agent may know of its trial."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self.case_id = trial.case_id
        self.trial = trial.number

    @property
    def model(self) -> str | None:
        """The run's `--model`."""
        self._trial.model_was_read = True
        return self._trial.session.settings.model

    @property
    def params(self) -> dict[str, Any]:
        """The `params` of the settings."""
        return copy.deepcopy(self._trial.session.settings.params)

    @property
    def history(self) -> list[dict[str, Any]]:
        """The conversation before this turn's input, in OpenAI's chat form."""
        return self._trial.history

    @property
    def world(self) -> Any:
        """What the project's fixture made for this trial."""
        return self._trial.world

    @cached_property
    def client(self) -> "OpenAI":
        """Its calls are traced, counted, retried and recorded."""
        from evalkit.capture.clients import traced_client

        return traced_client(self._trial)

    @cached_property
    def async_client(self) -> "AsyncOpenAI":
        from evalkit.capture.clients import traced_async_client

        return traced_async_client(self._trial)


def context_of(trial: Trial) -> Context:
    """The trial's one `Context`."""
    if Context not in trial.memory:
        trial.memory[Context] = Context(trial)
    context: Context = trial.memory[Context]
    return context
