"""Amazon's binary event stream, in which each frame has headers, a JSON payload and two checksums."""

import json
import struct
from collections.abc import Iterator
from typing import Any
from zlib import crc32

CONTENT_TYPE = "application/vnd.amazon.eventstream"

# The frame's length, its headers' length, and the checksum of those two.
_PRELUDE = struct.Struct(">III")
_TEXT = 7
# The sizes of header values by their type. The others begin with their own size.
_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


def read_frames(stream: bytes) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each event's name and payload, up to a frame that is cut off or damaged. Any exception is `error`."""
    start = 0
    while start + _PRELUDE.size <= len(stream):
        size, headers_size, _ = _PRELUDE.unpack_from(stream, start)
        frame = stream[start : start + size]
        if size <= _PRELUDE.size or frame != _with_checksum(frame[:-4]):
            return
        payload_at = _PRELUDE.size + headers_size
        headers = dict(_read_headers(frame[_PRELUDE.size : payload_at]))
        payload = json.loads(frame[payload_at:-4] or b"{}")
        yield (headers[":event-type"], payload) if ":event-type" in headers else ("error", headers | payload)
        start += size


def write_frame(name: str, payload: dict[str, Any]) -> bytes:
    fields = {":event-type": name, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", _TEXT, len(value.encode())) + value.encode()
        for key, value in fields.items()
    )
    rest = headers + json.dumps(payload).encode()
    return _with_checksum(
        _with_checksum(struct.pack(">II", _PRELUDE.size + len(rest) + 4, len(headers))) + rest
    )


def _read_headers(data: bytes) -> Iterator[tuple[str, str]]:
    while data:
        name, kind, data = data[1 : 1 + data[0]], data[1 + data[0]], data[2 + data[0] :]
        size, data = (_SIZES[kind], data) if kind in _SIZES else (int.from_bytes(data[:2]), data[2:])
        if kind == _TEXT:
            yield name.decode(), data[:size].decode()
        data = data[size:]


def _with_checksum(data: bytes) -> bytes:
    return data + crc32(data).to_bytes(4)
