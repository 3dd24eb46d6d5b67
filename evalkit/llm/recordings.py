"""Model replies kept as JSON Lines, one file for each role, and found again by request and trial number."""

import errno
import json
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from evalkit.core.errors import UsageError
from evalkit.core.files import shown
from evalkit.core.jsontext import as_text, digest, well_formed
from evalkit.core.model import Model
from evalkit.core.secrets import Redactor
from evalkit.core.validation import problems_of
from evalkit.core.versions import refuse_newer
from evalkit.core.words import shorten
from evalkit.llm.errors import ModelError
from evalkit.llm.request import HttpReply, ModelRequest

VERSION = 1


class Recording(Model):
    version: int
    key: str
    trial: int
    # The end of the request, for whoever reviews the file.
    asked: str
    seconds: float
    status: int = 200
    # The reply's JSON, or the text of its event stream.
    reply: dict[str, Any] | str

    @property
    def http(self) -> HttpReply:
        if isinstance(self.reply, str):
            return HttpReply(self.status, {"content-type": "text/event-stream"}, self.reply.encode())
        return HttpReply(self.status, {"content-type": "application/json"}, json.dumps(self.reply).encode())

    @property
    def name(self) -> str:
        """Differs between two samples of one request."""
        return digest([self.key, self.reply])


class Recordings(ABC):
    """Safe to use from several threads."""

    def __init__(self, earlier: Mapping[str, Recording], redactor: Redactor) -> None:
        self.earlier = earlier
        self._redactor = redactor
        self._lock = threading.Lock()
        self._new: dict[str, Recording] = {}

    def find(self, request: ModelRequest) -> Recording | None:
        key = _key(request)
        return self.earlier.get(key) or self._new.get(key)

    def is_new(self, recording: Recording) -> bool:
        return recording.key in self._new

    def add(self, request: ModelRequest, http: HttpReply, seconds: float) -> tuple[Recording, HttpReply]:
        """Also gives the reply as a replay will: without secrets, and the first where two cases ask alike."""
        reply = _parsed(http.body.decode(errors="replace"))
        recording = Recording(
            version=VERSION,
            key=_key(request),
            trial=request.trial,
            asked=shorten(self._redactor.text(_last_words(request.body)), 80),
            seconds=round(seconds, 2),
            status=http.status,
            reply=self._redactor.value(well_formed(reply)),
        )
        kept = self.keep(request.role, recording)
        return kept, http if kept.reply == reply else kept.http

    def keep(self, role: str, recording: Recording) -> Recording:
        """Gives the run's first recording of that request."""
        with self._lock:
            if recording.key not in self._new:
                self._new[recording.key] = self.store(role, recording)
            return self._new[recording.key]

    @abstractmethod
    def store(self, role: str, recording: Recording) -> Recording:
        """Gives the recording that stands for the request from now on."""


class RecordingFiles(Recordings):
    """Several processes may use one folder at once."""

    def __init__(self, folder: Path, redactor: Redactor) -> None:
        earlier: dict[str, Recording] = {}
        for path in sorted(folder.glob("*.jsonl")):
            for recording in _read(path):
                earlier.setdefault(recording.key, recording)
        super().__init__(earlier, redactor)
        self._folder = folder

    def store(self, role: str, recording: Recording) -> Recording:
        path = self._folder / f"{role}.jsonl"
        try:
            _append(path, recording)
        except OSError as error:
            raise ModelError(f"{shown(path)}: cannot be written: {error.strerror}", fatal=True) from None
        return recording


def _key(request: ModelRequest) -> str:
    return digest([request.protocol, request.identity, request.trial])


def _parsed(text: str) -> dict[str, Any] | str:
    try:
        value = json.loads(text)
    except ValueError:
        return text
    return value if isinstance(value, dict) else text


def _last_words(body: dict[str, Any]) -> str:
    said = body.get("messages") or body.get("input") or ""
    last = said[-1] if isinstance(said, list) else said
    return as_text(last.get("content") or last if isinstance(last, dict) else last)


def _append(path: Path, recording: Recording) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    line = recording.model_dump_json(exclude_defaults=True).encode() + b"\n"
    # One unbuffered write, so that lines from several processes never mix.
    with path.open("a+b", buffering=0) as file:
        file.seek(max(0, file.tell() - 1))
        data = line if file.read(1) in (b"", b"\n") else b"\n" + line
        if file.write(data) < len(data):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _read(path: Path) -> Iterator[Recording]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            fields = _parsed(line)
            # A line torn by a kill is no recording: its request is made again, or is an error in a replay.
            if isinstance(fields, str):
                continue
            where = f"{shown(path)}:{number}"
            refuse_newer(fields, "recording", VERSION, where)
            try:
                yield Recording.model_validate(fields)
            except ValidationError as error:
                raise UsageError(*problems_of(error, Recording, where)) from None
