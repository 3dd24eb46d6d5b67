"""What the trials of one worker share."""

import asyncio
import os
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Any, Self, TypeVar

from evalkit.capture.threads import Threads
from evalkit.errors import Undecided
from evalkit.llm import Gateway
from evalkit.llm.endpoint import Endpoint

T = TypeVar("T")


class Session:
    def __init__(
        self,
        gateway: Gateway,
        callers_loop: asyncio.AbstractEventLoop | None = None,
        prompt_swap: tuple[str, str] | None = None,
    ) -> None:
        self.gateway = gateway
        self.settings = gateway.settings
        self.endpoint = Endpoint.of(self.settings)
        self._callers_loop = callers_loop
        # Wherever the first text stands in a request, the model gets the second.
        self.prompt_swap = prompt_swap
        # Bad usage that shows only once the agent runs, such as asking for a client with no key set.
        self.misuse: list[str] = []
        # Trials, by case and number, that turned out only after their end to have calls that were not seen.
        self.missed_calls: list[tuple[str, int]] = []
        # Some trial has offered its model a tool, or called one.
        self.has_shown_tools = False
        # The environment variables that the user's code has set, and that the run has not been told of.
        self.new_variables: dict[str, str] = {}
        self._variables = dict(os.environ)
        self._encoded_variables: dict[Any, Any] = {}
        self._shared: dict[object, Any] = {}
        self._opening = asyncio.Lock()
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        self.loop = asyncio.get_running_loop()
        self.threads = Threads(self._callers_loop)
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self._stack.aclose()
        finally:
            self.threads.close()

    def note_new_variables(self) -> None:
        """The user's code may load variables at any time, and their secrets must be masked too."""
        # Decoding every variable takes as long as a tenth of a quick trial.
        if (encoded := getattr(os.environ, "_data", os.environ)) != self._encoded_variables:
            self._encoded_variables, variables = dict(encoded), dict(os.environ)
            self.new_variables |= variables.items() - self._variables.items()
            self._variables = variables
            self.gateway.redactor.learn(self.new_variables)

    def require_endpoint(self) -> None:
        if problems := self.gateway.problems(self.endpoint):
            self.misuse = problems
            raise Undecided(problems[0])

    async def run_on_workers_loop(self, work: Coroutine[Any, Any, T]) -> T:
        """From any event loop."""
        if asyncio.get_running_loop() is self.loop:
            return await work
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self.loop))

    def get_or_create(self, key: object, make: Callable[[], T]) -> T:
        """A value that holds for the whole run, such as a prompt file's text."""
        if key not in self._shared:
            self._shared[key] = make()
        value: T = self._shared[key]
        return value

    async def open_once(self, key: object, open: Callable[[], AbstractAsyncContextManager[T]]) -> T:
        """A resource that is opened when first needed and closed with the run. For the worker's loop only."""
        async with self._opening:
            if key not in self._shared:
                self._shared[key] = await self._stack.enter_async_context(open())
        value: T = self._shared[key]
        return value
