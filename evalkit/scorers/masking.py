"""Masks a scored trial for storing, and puts back what can be before a stored one is scored again."""

from dataclasses import dataclass, field, replace
from typing import Any

from evalkit.core.case import Case
from evalkit.core.jsontext import digest
from evalkit.core.result import Result
from evalkit.core.secrets import MASK, Masks, Redactor, holds_placeholder, numbers_in, restore
from evalkit.core.secrets.origins import find_origins, read_origins, task_of
from evalkit.core.secrets.placeholders import PLACEHOLDER, map_strings, renumber
from evalkit.core.secrets.stored import KeptChecks, MaskedCase, MaskedTrace
from evalkit.core.trace import Ending, Trace
from evalkit.judge.transcript import as_lines, transcript
from evalkit.llm import Gateway
from evalkit.llm.recording import VERSION, Recording
from evalkit.llm.recordings import Recordings
from evalkit.scorers.dependence import expectations
from evalkit.scorers.kept import Ledger
from evalkit.store.records import plain, typed

_NOT_AS_RECORDED = (
    "the recording gave the agent a placeholder for a secret that only the model knew, and the trial then "
    "did not go as it was recorded; delete the recordings and record again, or use --mode live"
)
# What files are joined by.
_IDS = {"case", "recording"}


@dataclass(frozen=True)
class Unmasked:
    """A trace with every secret that can be had."""

    trace: Trace
    # Those that were put back, by number.
    secrets: dict[int, str] = field(default_factory=dict)
    # None if no placeholder is left.
    kept: tuple[KeptChecks, ...] | None = None


def unmask(case: Case, trace: Trace) -> Unmasked:
    if not isinstance(trace, MaskedTrace):
        return Unmasked(trace)
    secrets = read_origins(trace.origins, case)
    record = restore(plain(trace, exclude={"origins", "kept"}), secrets)
    kept = tuple(typed(KeptChecks, restore(plain(each), secrets)) for each in trace.kept)
    # A case of the failure library gives its agent placeholders, which are then just text.
    given = set() if isinstance(case, MaskedCase) else numbers_in(task_of(case))
    is_whole = not holds_placeholder(restore(record, dict.fromkeys(given, "")))
    return Unmasked(Trace.model_validate(record), secrets, None if is_whole else kept)


def mask_trial(
    case: Case, result: Result, unmasked: Unmasked, ledger: Ledger, gateway: Gateway
) -> tuple[Result, Trace]:
    """A secret that is found anywhere in the trial is masked all through it, in its recordings too.

    Raises ModelError if those cannot be written.
    """
    trace = unmasked.trace
    # Tools first, so that they are numbered alike in every trial.
    said = {"tools": trace.tools} | plain(trace, exclude=_IDS)
    scored = plain(result, exclude=_IDS)
    masks = gateway.redactor.scan(said, scored, plain(case), numbered=unmasked.secrets)
    if masks.holds_any:
        if holds_placeholder(said := masks.apply(said)):
            origins = find_origins(masks.numbers, case)
            kept = masks.apply([plain(each) for each in ledger.kept()])
            ids = trace.model_dump(include=_IDS)
            trace = MaskedTrace.model_validate(said | ids | {"origins": origins, "kept": kept})
        result = typed(Result, masks.apply(scored) | {"case": result.case, "recording": result.recording})
    name = _record(gateway.recordings, result, trace, masks) if gateway.recordings else trace.recording
    if name == trace.recording:
        return result, trace
    return replace(result, recording=name), trace.model_copy(update={"recording": name})


def _record(recordings: Recordings, result: Result, trace: Trace, masks: Masks) -> str | None:
    """Write the trial's new recordings, and return the name that its first now has."""
    secrets = {number: secret for secret, number in masks.numbers.items()}
    written = recordings.write_trial((result.case, result.trial), secrets)
    if written.loses_secret and isinstance(trace, MaskedTrace):
        # For the replays that cannot give the agent that secret.
        reply = {"kept": [plain(each) for each in trace.kept]}
        line = Recording(
            version=VERSION, key=_key(trace), trial=result.trial, asked="", seconds=0, reply=reply
        )
        recordings.write("checks", line)
    return written.names.get(trace.recording or "", trace.recording)


def recall_checks(recordings: Recordings, case: Case, trace: Trace, redactor: Redactor) -> Unmasked:
    """A trial that went like none of the recorded ones ends in an error."""
    said = plain(trace)
    masked = Trace.model_validate(redactor.scan(said, plain(case)).apply(said))
    replies = [each.reply for each in recordings.with_key(_key(masked)) if isinstance(each.reply, dict)]
    kept = tuple(typed(KeptChecks, each) for reply in replies for each in reply["kept"])
    if not replies:
        trace = trace.model_copy(update={"ending": Ending.ERROR, "ending_detail": _NOT_AS_RECORDED})
    return Unmasked(trace, kept=kept)


def like_for_like(case: Case, trace: Trace, redactor: Redactor) -> tuple[Case, Trace]:
    """A case of the failure library may expect a secret that it could not keep. Any then counts as it."""
    given = numbers_in(task_of(case))
    if not numbers_in(expectations(case)) - given:
        return case, trace

    def blank(value: Any) -> Any:
        return map_strings(
            value, lambda text: PLACEHOLDER.sub(lambda p: p[0] if int(p[1] or 0) in given else MASK, text)
        )

    said = plain(trace)
    said = redactor.scan(said, task_of(case)).apply(said)
    return Case.model_validate(blank(plain(case))), Trace.model_validate(blank(said))


def _key(masked: Trace) -> str:
    return digest(["checks", renumber([as_lines(transcript(masked)), masked.state, masked.ending])])
