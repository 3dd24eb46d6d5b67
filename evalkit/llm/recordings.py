"""Model replies, found again by request, trial number and endpoint."""

import threading
from abc import ABC, abstractmethod
from collections import ChainMap, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from evalkit.core.masked import read_origins
from evalkit.llm.errors import ModelError
from evalkit.llm.masking import change_reply
from evalkit.llm.recording import CONVERSATION_ROLES, VERSION, Recording, key_of, mask_recording, parse_reply
from evalkit.llm.request import HttpReply, ModelRequest
from evalkit.llm.volatile import StableRequest
from evalkit.secrets import Redactor, placeholder_numbers, restore
from evalkit.secrets.placeholders import leaves_of
from evalkit.text.jsontext import digest, fix_surrogates

# A case's id and a trial's number.
_Trial = tuple[str | None, int]


class Replay(NamedTuple):
    """A recording that answers a request."""

    recording: Recording
    # With every secret that could be put back.
    http: HttpReply
    # This run got the reply from the model.
    is_new: bool


class Written(NamedTuple):
    """What masking did to one trial's new recordings."""

    # The name that each now has, by the one that it had.
    names: dict[str, str]
    # The agent was given a secret that no replay can give it.
    loses_secret: bool


class Recordings(ABC):
    """A run's recordings, earlier and new. A subclass says where they are stored. Thread-safe.

    A trial's new recordings are stored when it ends, since only then are all its secrets known.
    """

    def __init__(self, earlier: Sequence[Recording], redactor: Redactor) -> None:
        self.earlier = earlier
        # The trials whose agent a replay has given a placeholder for a secret.
        self.given_placeholders: set[_Trial] = set()
        self._redactor = redactor
        self._lock = threading.Lock()
        # This run's replies, unmasked, by endpoint and key.
        self._new: dict[tuple[str, str], Recording] = {}
        self._unwritten: defaultdict[_Trial, list[tuple[ModelRequest, Recording]]] = defaultdict(list)
        self._written: set[str] = set()
        self._by_key: defaultdict[str, list[Recording]] = defaultdict(list)
        # Recordings of requests that held secrets, by case, trial and the request's number of leaves.
        self._masked: defaultdict[tuple[str | None, int, int], list[Recording]] = defaultdict(list)
        # Which request each of those has answered, since several may differ in nothing but their secrets.
        self._answered: dict[int, str] = {}
        # Each choice of dates and times that some recording leaves out.
        self._clocks = dict.fromkeys(tuple(recording.clock) for recording in earlier)
        # A trial's requests that are alike once volatile text is left out, numbered by their exact keys.
        self._repeats: defaultdict[_Trial, dict[str, dict[str, int]]] = defaultdict(dict)
        for recording in earlier:
            if request := recording.request:
                self._masked[request.case, recording.trial, request.leaves].append(recording)
            else:
                self._by_key[recording.key].append(recording)

    def with_key(self, key: str) -> Sequence[Recording]:
        """The earlier runs' recordings with this key."""
        return self._by_key.get(key, ())

    def find(
        self, request: ModelRequest, volatile: Sequence[str] = (), *, any_endpoint: bool = False
    ) -> Replay | None:
        """Find a reply to the request. `volatile` are patterns for text to be ignored in it."""
        stable = StableRequest(request, volatile)
        for form in self._candidates(request, stable):
            if found := self._find_earlier(form, stable, any_endpoint=any_endpoint):
                return found
        request = self._without_volatile(request, stable)
        if new := self._new.get((request.endpoint, key_of(request, request.identity))):
            self._write_later(request, new)
            return Replay(new, new.http, is_new=True)
        return None

    def add(
        self, request: ModelRequest, http: HttpReply, seconds: float, volatile: Sequence[str] = ()
    ) -> tuple[Recording, HttpReply]:
        """Record a reply. If two cases made the same request, both are given the first reply."""
        stable = StableRequest(request, volatile)
        request = self._without_volatile(request, stable)
        reply = parse_reply(http.body.decode(errors="replace"))
        recording = Recording(
            version=VERSION,
            key=key_of(request, request.identity),
            trial=request.trial,
            endpoint=request.endpoint,
            clock=stable.clock,
            asked="",
            seconds=round(seconds, 2),
            status=http.status,
            reply=fix_surrogates(reply),
        )
        place = recording.endpoint, recording.key
        with self._lock:
            if place not in self._new:
                self._new[place] = self.first(recording)
        kept = self._new[place]
        self._write_later(request, kept)
        return kept, http if kept.reply == reply else kept.http

    def write_trial(self, trial: _Trial, secrets: Mapping[int, str]) -> Written:
        """Mask and store a trial's new recordings. `secrets` are those found anywhere in the trial."""
        names, loses_secret = {}, False
        self._repeats.pop(trial, None)
        for request, real in self._unwritten.pop(trial, ()):
            recording, is_lossy = mask_recording(request, real, self._redactor, secrets)
            self.write(request.role, recording)
            names[real.name] = recording.name
            loses_secret |= is_lossy and request.role in CONVERSATION_ROLES
        return Written(names, loses_secret)

    def write_unfinished(self) -> None:
        """Store the new recordings of trials that were cut off."""
        for trial in list(self._unwritten):
            self.write_trial(trial, {})

    def write(self, role: str, recording: Recording) -> None:
        """Store a masked recording, unless another case has already stored the same."""
        line = digest(recording.model_dump(mode="json"))
        with self._lock:
            if line not in self._written:
                self.store(role, recording)
                self._written.add(line)

    def first(self, recording: Recording) -> Recording:
        """Return the run's first recording of this request. Another process may have made it."""
        return recording

    @abstractmethod
    def store(self, role: str, recording: Recording) -> None:
        """Keep a masked recording for later runs."""

    def _write_later(self, request: ModelRequest, real: Recording) -> None:
        """Write the recording when its trial ends, or now if it belongs to none."""
        if request.case is None:
            self.write(request.role, mask_recording(request, real, self._redactor, {})[0])
        else:
            # The bodies of a trial's requests share their messages. Their bytes do not.
            self._unwritten[request.case_id, request.trial].append((replace(request, content=b""), real))

    def _without_volatile(self, request: ModelRequest, stable: StableRequest) -> ModelRequest:
        identity = self._identity(request, stable, stable.clock)
        return replace(request, identity=identity) if identity else request

    def _candidates(self, request: ModelRequest, stable: StableRequest) -> Iterator[ModelRequest]:
        """The request as it is, and then with each identity that a recording may have given it."""
        yield request
        for numbers in sorted(self._clocks, key=lambda each: each != tuple(stable.clock)):
            if identity := self._identity(request, stable, numbers):
                yield replace(request, identity=identity)

    def _identity(self, request: ModelRequest, stable: StableRequest, numbers: Collection[int]) -> Any:
        """The identity without volatile text and these dates and times. None if it has neither."""
        if (rest := stable.without(numbers)) is None or request.role != "agent":
            return rest
        with self._lock:
            alike = self._repeats[request.case_id, request.trial].setdefault(digest(rest), {})
            return [rest, alike.setdefault(key_of(request, request.identity), len(alike))]

    def _find_earlier(
        self, request: ModelRequest, stable: StableRequest, *, any_endpoint: bool
    ) -> Replay | None:
        def usable(recordings: Sequence[Recording]) -> list[Recording]:
            current = [each for each in recordings if stable.agrees_with(each.clock)]
            return _for_endpoint(current, request.endpoint, any_endpoint=any_endpoint)

        key = key_of(request, request.identity)
        if earlier := usable(self.with_key(key)):
            # Cases that asked alike may each know the reply's secrets.
            alike = (each.origins for each in earlier[1:] if each.origins and each.reply == earlier[0].reply)
            known = (read_origins(origins, request.case) for origins in alike if request.case)
            return self._replay(request, earlier[0], dict(ChainMap(*known)))
        masked = list(self._find_masked(request)) if self._masked else []
        secrets = {id(recording): found for recording, found in masked}
        for recording in usable([recording for recording, _ in masked]):
            if self._answered.setdefault(id(recording), key) == key:
                return self._replay(request, recording, secrets[id(recording)])
        return None

    def _find_masked(self, request: ModelRequest) -> Iterator[tuple[Recording, dict[int, str]]]:
        """The recordings whose requests differ from this one only in secrets, and this one's secrets."""
        leaves = list(leaves_of(request.identity))
        for recording in self._masked.get((request.case_id, request.trial, len(leaves)), ()):
            found = recording.request and recording.request.read(leaves)
            if found and key_of(request, found[0]) == recording.key:
                yield recording, found[1]

    def _replay(self, request: ModelRequest, recording: Recording, secrets: dict[int, str]) -> Replay:
        """Put secrets back into the reply: these, and those that the recording locates in the case."""
        if not recording.masked:
            return Replay(recording, recording.http, is_new=False)
        secrets = (read_origins(recording.origins, request.case) if request.case else {}) | secrets
        reply = change_reply(recording.reply, partial(restore, secrets=secrets))
        if request.role in CONVERSATION_ROLES and placeholder_numbers(reply) & set(recording.masked):
            self.given_placeholders.add((request.case_id, request.trial))
        return Replay(recording, recording.model_copy(update={"reply": reply}).http, is_new=False)


def _for_endpoint(recordings: list[Recording], endpoint: str, *, any_endpoint: bool) -> list[Recording]:
    """Choose the endpoint's own recordings, or else those of version 1, which name no endpoint."""
    for name in (endpoint, ""):
        if found := [each for each in recordings if each.endpoint == name]:
            return found
    if any_endpoint and len(names := sorted({each.endpoint for each in recordings})) > 1:
        raise ModelError(
            f"this request was recorded at {' and '.join(names)}, and no endpoint is set: name one as "
            "`base_url`, with --mode replay, or delete the recordings that are no longer needed"
        )
    return recordings if any_endpoint else []
