"""One line of a recordings file: a model's reply, and what finds it again."""

import json
from collections.abc import Mapping
from typing import Any

from evalkit.core.base import Model
from evalkit.core.masked import Origin, find_origins, task_of
from evalkit.llm.masking import MaskedRequest, Reply, find_gaps, mask_reply, whole_texts
from evalkit.llm.request import HttpReply, ModelRequest
from evalkit.secrets import Redactor, placeholder_numbers, restore
from evalkit.secrets.placeholders import leaves_of
from evalkit.text.jsontext import as_text, digest
from evalkit.text.words import shorten

VERSION = 2
# The roles whose replies decide how a trial goes on.
CONVERSATION_ROLES = ("agent", "user")


class Recording(Model):
    version: int
    key: str
    trial: int
    # Empty in version 1, whose recordings answer for any endpoint.
    endpoint: str = ""
    # The dates and times that were current and are left out of the key: a digest of each, by its number.
    clock: dict[int, str] = {}
    # The end of the request, for whoever reviews the file.
    asked: str
    seconds: float
    status: int = 200
    reply: Reply
    # Only for a request that held secrets.
    request: MaskedRequest | None = None
    # The numbers of the secrets that were masked in the reply, and where the case has them.
    masked: tuple[int, ...] = ()
    origins: dict[int, Origin] = {}

    @property
    def name(self) -> str:
        """Identifies the recording. Two replies to one request have different names."""
        return digest([self.key, self.reply])

    @property
    def http(self) -> HttpReply:
        if isinstance(self.reply, str):
            return HttpReply(self.status, {"content-type": "text/event-stream"}, self.reply.encode())
        return HttpReply(self.status, {"content-type": "application/json"}, json.dumps(self.reply).encode())


def parse_reply(text: str) -> Reply:
    """A JSON object is parsed, and any other text stays as it is."""
    try:
        value = json.loads(text)
    except ValueError:
        return text
    return value if isinstance(value, dict) else text


def mask_recording(
    request: ModelRequest, real: Recording, redactor: Redactor, secrets: Mapping[int, str]
) -> tuple[Recording, bool]:
    """Mask a recording for storing. Also tell whether its reply loses a secret that the request lacks."""
    said, case = whole_texts(real.reply), request.case
    # The body, since a secret may be among the volatile text that the identity lacks.
    values = request.identity, said, case and case.model_dump(mode="json"), request.body
    masks = redactor.scan(*values, numbered=secrets)
    fields: dict[str, Any] = {"asked": shorten(as_text(masks.apply(_last_message(request.body))), 80)}
    if not masks:
        return real.model_copy(update=fields), False
    leaves = list(leaves_of(request.identity))
    gaps, reply = tuple(find_gaps(leaves, masks)), mask_reply(real.reply, masks)
    origins = find_origins(masks.numbers, case) if case else {}
    supplied: dict[int, str] = {}
    if gaps:
        in_case = tuple(sorted(_secrets_from_case(request, origins) & {gap.number for gap in gaps}))
        masked = MaskedRequest(case=request.case_id, leaves=len(leaves), gaps=gaps, in_case=in_case)
        identity, supplied = masked.read(leaves) or ("", {})
        fields |= {"request": masked, "key": key_of(request, identity)}
    if numbers := placeholder_numbers(reply) - placeholder_numbers(said):
        own = {number: origin for number, origin in origins.items() if number in numbers}
        fields |= {"reply": reply, "masked": tuple(sorted(numbers)), "origins": own}
    return real.model_copy(update=fields), bool(numbers & placeholder_numbers(restore(reply, supplied)))


def _secrets_from_case(request: ModelRequest, origins: dict[int, Origin]) -> set[int]:
    """The secrets that the case itself puts into the request. Only a judge is sent what a case expects."""
    task = request.case and digest(task_of(request.case))
    return {
        n for n, origin in origins.items() if origin.part == task or request.role not in CONVERSATION_ROLES
    }


def key_of(request: ModelRequest, identity: Any) -> str:
    return digest([request.protocol, identity, request.trial])


def _last_message(body: dict[str, Any]) -> Any:
    said = body.get("messages") or body.get("input") or body.get("contents") or ""
    last = said[-1] if isinstance(said, list) else said
    return last.get("content") or last if isinstance(last, dict) else last
