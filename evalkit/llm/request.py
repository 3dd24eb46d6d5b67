"""The types of a model call: its request and its answer, and both as HTTP."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from evalkit.core.case import Case
from evalkit.core.message import Message
from evalkit.traces import Protocol

current_case: ContextVar[Case | None] = ContextVar("current_case", default=None)


@contextmanager
def working_on(case: Case) -> Iterator[None]:
    """Mark the requests that are made inside as belonging to this case."""
    token = current_case.set(case)
    try:
        yield
    finally:
        current_case.reset(token)


class HttpRequest(NamedTuple):
    url: str
    headers: Mapping[str, str]
    content: bytes
    method: str = "POST"


@dataclass(slots=True)
class ModelRequest:
    protocol: Protocol
    url: str
    headers: Mapping[str, str]
    body: dict[str, Any]
    content: bytes
    # Whose call this is: the agent's, the judge's or the simulated user's.
    role: str
    trial: int
    # With `trial`, what a recording is found by.
    identity: Any
    # Without an endpoint, `record` mode can only replay.
    endpoint_is_set: bool
    # Whether a reply is worth recording.
    keep: Callable[[Message], bool] | None = None
    # A replay reads from it the secrets that the recording leaves out.
    case: Case | None = field(default_factory=current_case.get)

    # The name of the endpoint at `url`, which the gateway fills in.
    endpoint: str = ""

    made: float = field(default_factory=time.monotonic)
    # When the attempt now in flight went out. None while it waits for the rate limit or a retry.
    sent: float | None = None
    # Why its last attempt failed.
    fault: str | None = None

    @property
    def http(self) -> HttpRequest:
        return HttpRequest(self.url, self.headers, self.content)

    @property
    def case_id(self) -> str | None:
        return self.case.id if self.case else None

    @property
    def delay(self) -> float:
        """Seconds lost to the rate limit and to failed attempts."""
        return (self.sent or time.monotonic()) - self.made


@dataclass(frozen=True, slots=True)
class HttpReply:
    status: int
    # With lower-case names.
    headers: Mapping[str, str]
    # Decompressed.
    body: bytes


@dataclass(frozen=True, slots=True)
class ModelResponse:
    """A model's reply, as it was received and as it was read."""

    http: HttpReply
    message: Message
    # An earlier run got this reply.
    replayed: bool = False
    # The name of the recording that holds the reply.
    recording: str | None = None
