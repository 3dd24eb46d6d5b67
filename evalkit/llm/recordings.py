"""Model replies, found again by request and trial number."""

import json
import threading
from abc import ABC, abstractmethod
from collections import ChainMap, defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from pydantic import Field

from evalkit.core.jsontext import as_text, digest, well_formed
from evalkit.core.model import Model
from evalkit.core.secrets import Masks, Redactor, numbers_in, restore
from evalkit.core.secrets.origins import Origin, find_origins, read_origins, task_of
from evalkit.core.secrets.placeholders import leaves_of
from evalkit.core.words import shorten
from evalkit.llm.masked_replies import Reply, change_reply, mask_reply, whole_texts
from evalkit.llm.masked_requests import MaskedRequest, find_gaps
from evalkit.llm.request import HttpReply, ModelRequest

# A line that has nothing to do with secrets is written as version 1.
VERSION = 2
# The roles whose replies decide how a trial goes on.
_ACTORS = ("agent", "user")


class Recording(Model):
    version: int
    key: str
    trial: int
    # The end of the request, for whoever reviews the file.
    asked: str
    seconds: float
    status: int = 200
    # The reply's JSON, or the text of its event stream.
    reply: Reply
    # Only for a request that held secrets.
    request: MaskedRequest | None = None
    # The numbers of the secrets that were masked in the reply, and where the case has them.
    masked: tuple[int, ...] = ()
    origins: dict[int, Origin] = {}

    # Never written. In the run that made it: a digest of the whole request, and the reply as it came.
    exact_key: str = Field("", exclude=True)
    real_reply: Reply | None = Field(None, exclude=True, repr=False)
    # The reply held a secret that its request will not give back.
    loses_secret: bool = Field(False, exclude=True)

    @property
    def name(self) -> str:
        """Differs between two samples of one request."""
        return digest([self.key, self.reply])

    def http(self, reply: Reply) -> HttpReply:
        if isinstance(reply, str):
            return HttpReply(self.status, {"content-type": "text/event-stream"}, reply.encode())
        return HttpReply(self.status, {"content-type": "application/json"}, json.dumps(reply).encode())


class Replay(NamedTuple):
    recording: Recording
    http: HttpReply

    @property
    def is_new(self) -> bool:
        return self.recording.real_reply is not None


class Recordings(ABC):
    """Safe to use from several threads."""

    def __init__(self, earlier: Sequence[Recording], redactor: Redactor) -> None:
        self.earlier = earlier
        # The trials, by case and number, that met a secret which only the model knew: as this run
        # recorded it, and as a placeholder from an earlier run.
        self.given_secrets: set[tuple[str | None, int]] = set()
        self.given_placeholders: set[tuple[str | None, int]] = set()
        self._redactor = redactor
        self._lock = threading.Lock()
        self._new: dict[str, Recording] = {}
        self._by_key: defaultdict[str, list[Recording]] = defaultdict(list)
        self._masked: defaultdict[tuple[str | None, int, int], list[Recording]] = defaultdict(list)
        # Which request each of those has answered, since several may differ in nothing but their secrets.
        self._answered: dict[int, str] = {}
        for recording in earlier:
            if request := recording.request:
                self._masked[request.case, recording.trial, request.leaves].append(recording)
            else:
                self._by_key[recording.key].append(recording)

    def with_key(self, key: str) -> Sequence[Recording]:
        """Those of earlier runs."""
        return self._by_key.get(key, ())

    def find(self, request: ModelRequest) -> Replay | None:
        key = _key(request, request.identity)
        if earlier := self.with_key(key):
            # Cases that asked alike may each know the reply's secrets.
            alike = (each.origins for each in earlier[1:] if each.origins and each.reply == earlier[0].reply)
            known = (read_origins(origins, request.case) for origins in alike if request.case)
            return self._replay(request, earlier[0], dict(ChainMap(*known)))
        if key in self._new:
            return self._replay(request, self._for_own_case(request, self._new[key]), {})
        return self._find_masked(request, key) if self._masked else None

    def add(self, request: ModelRequest, http: HttpReply, seconds: float) -> Replay:
        """Gives the real reply: this one, or the first where two cases ask alike."""
        reply = parse_reply(http.body.decode(errors="replace"))
        kept = self.keep(request.role, self._record(request, well_formed(reply), http.status, seconds))
        replay = self._replay(request, self._for_own_case(request, kept), {})
        return replay._replace(http=http) if kept.real_reply == reply else replay

    def keep(self, role: str, recording: Recording) -> Recording:
        """Gives the run's first recording of that request."""
        with self._lock:
            if recording.exact_key not in self._new:
                self._new[recording.exact_key] = self.store(role, recording)
            return self._new[recording.exact_key]

    @abstractmethod
    def store(self, role: str, recording: Recording) -> Recording:
        """Gives the recording that stands for the request from now on."""

    def _record(self, request: ModelRequest, reply: Reply, status: int, seconds: float) -> Recording:
        key, said, case = _key(request, request.identity), whole_texts(reply), request.case
        masks = self._redactor.scan(request.identity, said, case and case.model_dump(mode="json"))
        fields = _mask(request, reply, said, masks) if masks else {}
        plain = {"version": 1, "key": key, "reply": reply}
        return Recording(
            **plain | ({"version": VERSION, **fields} if fields else {}),
            trial=request.trial,
            asked=shorten(as_text(masks.apply(_last_words(request.body))), 80),
            seconds=round(seconds, 2),
            status=status,
            exact_key=key,
            real_reply=reply,
        )

    def _for_own_case(self, request: ModelRequest, first: Recording) -> Recording:
        """A second case that asks the same needs a line of its own, if that line would differ."""
        if not (first.request or first.masked) or first.real_reply is None:
            return first
        own = self._record(request, first.real_reply, first.status, first.seconds)
        if own.request == first.request and own.origins.items() <= first.origins.items():
            return first
        exact_key = digest([own.exact_key, request.case_id])
        return self.keep(request.role, own.model_copy(update={"exact_key": exact_key}))

    def _find_masked(self, request: ModelRequest, key: str) -> Replay | None:
        leaves = list(leaves_of(request.identity))
        for recording in self._masked.get((request.case_id, request.trial, len(leaves)), ()):
            found = recording.request and recording.request.read(leaves)
            is_match = found and _key(request, found[0]) == recording.key
            if found and is_match and self._answered.setdefault(id(recording), key) == key:
                return self._replay(request, recording, found[1])
        return None

    def _replay(self, request: ModelRequest, recording: Recording, secrets: dict[int, str]) -> Replay:
        """`secrets` are those that are known beside the recording's own `origins`."""
        is_acted_on = request.role in _ACTORS
        if recording.real_reply is not None:
            if is_acted_on and recording.loses_secret:
                self.given_secrets.add((request.case_id, request.trial))
            return Replay(recording, recording.http(recording.real_reply))
        reply = recording.reply
        if recording.masked:
            secrets = (read_origins(recording.origins, request.case) if request.case else {}) | secrets
            reply = change_reply(reply, partial(restore, secrets=secrets))
            if is_acted_on and numbers_in(reply) & set(recording.masked):
                self.given_placeholders.add((request.case_id, request.trial))
        return Replay(recording, recording.http(reply))


def parse_reply(text: str) -> Reply:
    try:
        value = json.loads(text)
    except ValueError:
        return text
    return value if isinstance(value, dict) else text


def _mask(request: ModelRequest, reply: Reply, said: Any, masks: Masks) -> dict[str, Any]:
    """The fields of a recording that its secrets change."""
    fields: dict[str, Any] = {}
    found = None
    leaves = list(leaves_of(request.identity))
    gaps = tuple(find_gaps(leaves, masks))
    safe = mask_reply(reply, masks)
    origins = find_origins(masks.numbers, request.case) if request.case else {}
    if gaps:
        in_case = tuple(sorted(_asked_by_case(request, origins) & {gap.number for gap in gaps}))
        masked = MaskedRequest(case=request.case_id, leaves=len(leaves), gaps=gaps, in_case=in_case)
        found = masked.read(leaves)
        fields |= {"request": masked, "key": _key(request, found and found[0])}
    if numbers := numbers_in(safe) - numbers_in(said):
        own = {number: origin for number, origin in origins.items() if number in numbers}
        lost = numbers & numbers_in(restore(safe, found[1] if found else {}))
        fields |= {"reply": safe, "masked": sorted(numbers), "origins": own, "loses_secret": bool(lost)}
    return fields


def _asked_by_case(request: ModelRequest, origins: dict[int, Origin]) -> set[int]:
    """The secrets that the case itself puts into such a request. Only a judge is told what it expects."""
    task = request.case and digest(task_of(request.case))
    return {n for n, origin in origins.items() if origin.part == task or request.role not in _ACTORS}


def _key(request: ModelRequest, identity: Any) -> str:
    return digest([request.protocol, identity, request.trial])


def _last_words(body: dict[str, Any]) -> Any:
    said = body.get("messages") or body.get("input") or ""
    last = said[-1] if isinstance(said, list) else said
    return last.get("content") or last if isinstance(last, dict) else last
