"""Jobs and their outputs as bytes, on their way between processes."""

import asyncio
import json
import pickle
import socket
import struct
from typing import Any

from evalkit.core.result import Result
from evalkit.core.secrets.stored import stored_trace
from evalkit.run.jobs import JobOutput
from evalkit.store.records import encode, from_record, to_record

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
    result, trace, *rest = output
    return result and encode(to_record(result)), encode(to_record(trace)), *rest


def load_output(dumped: tuple[Any, ...]) -> JobOutput:
    result, trace, *rest = dumped
    return JobOutput(
        result and from_record(Result, json.loads(result)), stored_trace(json.loads(trace)), *rest
    )
