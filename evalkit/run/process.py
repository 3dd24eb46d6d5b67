"""A worker in a process of its own on this machine, as the run sees it."""

import asyncio
import signal
import subprocess
from contextlib import suppress
from itertools import count
from typing import Any

from evalkit.errors import UsageError
from evalkit.run.channel import load_output, pack, receive, receive_blocking
from evalkit.run.jobs import Job, JobOutput, LoadedCode, WorkerLost, WorkerSetup
from evalkit.run.launch import take_child

# For fixtures to be cleared up, and for the agent's `atexit` functions.
_SECONDS_TO_END = 70
_POLL_SECONDS = 0.2
_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGHUP", "SIGINT")


class ProcessWorker:
    def __init__(self, setup: WorkerSetup, expected: LoadedCode | None = None) -> None:
        """`expected` is what the worker that this one replaces had loaded."""
        self._setup, self._expected = setup, expected
        self._writer: asyncio.StreamWriter | None = None
        self._child = take_child()
        self._loaded: LoadedCode | None = None
        self._numbers = count()
        self._replies: dict[int, asyncio.Future[Any]] = {}
        self._lost: WorkerLost | None = None
        with suppress(ConnectionError):  # `describe` says why.
            self._child.socket.sendall(pack(setup))

    def describe(self) -> LoadedCode:
        """Wait until the user's code is loaded."""
        try:
            loaded: LoadedCode = receive_blocking(self._child.socket)
        except (EOFError, ConnectionError):
            raise self._explain_failed_start() from None
        self._loaded = loaded
        return loaded

    async def open(self) -> None:
        # A copy of the socket, since the worker may outlast this event loop.
        reader, self._writer = await asyncio.open_connection(sock=self._child.socket.dup())
        self._tasks = [asyncio.create_task(self._poll())]
        if self._loaded is None:
            try:
                self._loaded = loaded = await receive(reader)
            except (EOFError, ConnectionError):
                raise self._explain_failed_start() from None
            if loaded != self._expected:
                changed = (
                    "the agent or a scorer was edited during the run, so a lost worker cannot be replaced"
                )
                raise UsageError(*loaded.problems or [changed])
        self._tasks.append(asyncio.create_task(self._read_replies(reader)))

    async def run(self, job: Job) -> JobOutput:
        if self._lost:
            raise self._lost
        number = next(self._numbers)
        self._replies[number] = asyncio.get_running_loop().create_future()
        assert self._writer
        self._writer.write(pack((number, job)))
        reply = await self._replies[number]
        if isinstance(reply, Exception):
            raise reply
        return load_output(reply)

    async def close(self) -> None:
        if self._writer is None:
            return
        for task in self._tasks:
            task.cancel()
        # A job that is half written would garble the next message.
        self._writer.close()
        with suppress(ConnectionError, TimeoutError):
            await asyncio.wait_for(self._writer.wait_closed(), _SECONDS_TO_END)
        self._writer = None

    def end(self) -> None:
        connection = self._child.socket
        if self._loaded:
            with suppress(OSError, subprocess.TimeoutExpired):
                connection.settimeout(_SECONDS_TO_END)
                connection.sendall(pack(None))
                self._child.process.wait(_SECONDS_TO_END)
        self._child.kill()

    def replace(self) -> "ProcessWorker":
        return ProcessWorker(self._setup, self._loaded)

    async def _read_replies(self, reader: asyncio.StreamReader) -> None:
        with suppress(EOFError, ConnectionError):
            while True:
                number, reply = await receive(reader)
                if not (waiting := self._replies.pop(number)).cancelled():
                    waiting.set_result(reply)
        self._lost = self._find_cause()
        for waiting in self._replies.values():
            if not waiting.cancelled():
                waiting.set_result(self._lost)

    async def _poll(self) -> None:
        """A process that the agent forked keeps the socket open after the worker's end."""
        while self._child.process.poll() is None:
            await asyncio.sleep(_POLL_SECONDS)
        self._child.kill()

    def _explain_failed_start(self) -> UsageError:
        return UsageError(f"as the agent and the scorers were imported, the process {self._find_cause()}")

    def _find_cause(self) -> WorkerLost:
        with suppress(subprocess.TimeoutExpired):
            self._child.process.wait(_POLL_SECONDS * 10)
        self._child.kill()
        if (code := self._child.process.returncode) >= 0:
            return WorkerLost(f"ended with exit code {code}", from_outside=False)
        name = next((each.name for each in signal.Signals if each == -code), f"signal {-code}")
        return WorkerLost(f"was ended by {name}", from_outside=name in _FROM_OUTSIDE)
