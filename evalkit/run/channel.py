"""Jobs and their outputs as bytes, on their way between processes."""

import asyncio
import pickle
import socket
import struct
from typing import Any

from evalkit.run.jobs import JobOutput
from evalkit.store.records import dump_trial, load_trial

_LENGTH = struct.Struct("!Q")


def pack(message: Any) -> bytes:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return _LENGTH.pack(len(data)) + data


async def receive(reader: asyncio.StreamReader) -> Any:
    """Raises EOFError or ConnectionError once the other side has gone."""
    (length,) = _LENGTH.unpack(await reader.readexactly(_LENGTH.size))
    return pickle.loads(await reader.readexactly(length))


def receive_blocking(connection: socket.socket) -> Any:
    """As `receive`, for the first message, which comes before there is an event loop."""

    def read(size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (part := connection.recv(size - len(data))):
                raise EOFError
            data += part
        return data

    return pickle.loads(read(*_LENGTH.unpack(read(_LENGTH.size))))


def dump_output(output: JobOutput) -> tuple[Any, ...]:
    """With the trial as JSON, since what an agent returns need not pickle."""
    return dump_trial(output.result, output.trace), *output[2:]


def load_output(dumped: tuple[Any, ...]) -> JobOutput:
    return JobOutput(*load_trial(dumped[0]), *dumped[1:])
