"""What all the workers of a run share: turns under the rate cap, and which reply was recorded first."""

import threading
from collections.abc import Sequence
from typing import Any

import ray

from evalkit.llm.recording import Recording
from evalkit.llm.recordings import Recordings
from evalkit.llm.throttle import EvenPace
from evalkit.secrets import Redactor


class Coordinator:
    """One actor for the run."""

    def __init__(self, requests_per_minute: float | None) -> None:
        self._pace = EvenPace(requests_per_minute)
        self._recordings: dict[tuple[str, str], Recording] = {}

    async def delay(self) -> float:
        return await self._pace.delay()

    async def first(self, recording: Recording) -> Recording:
        return self._recordings.setdefault((recording.endpoint, recording.key), recording)


class SharedPace:
    def __init__(self, coordinator: Any) -> None:
        self._coordinator = coordinator

    async def delay(self) -> float:
        seconds: float = await self._coordinator.delay.remote()
        return seconds


class SharedRecordings(Recordings):
    """A worker writes no file: what it records goes back with its next result."""

    def __init__(self, earlier: Sequence[Recording], redactor: Redactor, coordinator: Any) -> None:
        super().__init__(earlier, redactor)
        self._coordinator = coordinator
        self._unsent: list[tuple[str, Recording]] = []
        self._sending = threading.Lock()

    def first(self, recording: Recording) -> Recording:
        first: Recording = ray.get(self._coordinator.first.remote(recording))
        return first

    def store(self, role: str, recording: Recording) -> None:
        with self._sending:
            self._unsent.append((role, recording))

    def take_unsent(self) -> list[tuple[str, Recording]]:
        with self._sending:
            taken, self._unsent = self._unsent, []
        return taken
