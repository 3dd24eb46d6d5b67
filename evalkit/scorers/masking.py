"""Masks a scored trial for storing, so that the stored trace scores as the real one did.

A masked trace saves each scorer's checks, under `kept`. When it is scored again, a scorer that is asked the
same as before gets its saved checks. Any other runs on the masked text, and a check that a placeholder
could have changed becomes an error.
"""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from evalkit.core.case import Case
from evalkit.core.masked import (
    KeptChecks,
    MaskedCase,
    MaskedTrace,
    expectations,
    find_origins,
    read_origins,
    task_of,
)
from evalkit.core.result import Check, Result
from evalkit.core.trace import Ending, Trace
from evalkit.judge.transcript import as_lines, transcript
from evalkit.llm import Gateway
from evalkit.llm.recording import VERSION, Recording
from evalkit.llm.recordings import Recordings
from evalkit.scorers.scorer import FinishedTrial, Scorer
from evalkit.secrets import (
    MASK,
    Masks,
    Redactor,
    find_phones,
    holds_placeholder,
    phones_within,
    placeholder_numbers,
    restore,
)
from evalkit.secrets.placeholders import PLACEHOLDER, map_strings, placeholder, renumber, strings_in, unnumber
from evalkit.store.records import from_record, to_record
from evalkit.text.jsontext import digest
from evalkit.text.terminal import LOG_SIZE, cut_middle
from evalkit.traces import input_messages

_NOT_AS_RECORDED = (
    "the recording gave the agent a placeholder for a secret that only the model knew, and the trial then "
    "did not go as it was recorded; delete the recordings and record again, or use --mode live"
)
_CANNOT_DECIDE = (
    "{} cannot be decided: it depends on a secret that is masked in this trace, and no result is kept for "
    "it as it now stands; run the agent again, and record again if it was replayed"
)
# Stored files are joined by these, so they are never masked.
_IDS = {"case", "recording"}


@dataclass(frozen=True)
class Unmasked:
    """A trace with as many of its secrets as can be had."""

    trace: Trace
    # Those that were put back, by number.
    secrets: dict[int, str] = field(default_factory=dict)
    # The checks that were saved with it. None if no placeholder is left.
    saved: tuple[KeptChecks, ...] | None = None


class SavedChecks:
    """The checks of one trial by scorer: those saved with its masked trace, and those to save now."""

    def __init__(self, case: Case, unmasked: Unmasked) -> None:
        self._earlier = unmasked.saved
        # A run's own copy of a case asks just what the run's traces were scored by.
        self._is_same_case = isinstance(case, MaskedCase)
        self._entries: list[KeptChecks | tuple[Scorer, FinishedTrial, list[Check]]] = []

    def recall(self, scorer: Scorer, trial: FinishedTrial) -> list[Check] | None:
        """Return the scorer's saved checks, if they still hold."""
        if not (self._earlier and scorer.saved_name):
            return None
        name, asked = _entry_name(scorer, trial), digest(scorer.inputs(trial))
        for entry in self._earlier:
            if entry.scorer == name and (entry.asked in (asked, None) or self._is_same_case):
                self._entries.append(entry)
                return list(entry.checks)
        return None

    def record(self, scorer: Scorer, trial: FinishedTrial, checks: list[Check]) -> list[Check]:
        """Note new checks, and return them with an error for any that a placeholder could have changed."""
        if self._earlier is not None and scorer.saved_name:
            checks = [
                Check(check.name, "error", _CANNOT_DECIDE.format(check.name), check.dimension)
                if check.status != "error" and scorer.reads_secret(check, trial)
                else check
                for check in checks
            ]
        self._entries.append((scorer, trial, checks))
        return checks

    def to_save(self) -> list[KeptChecks]:
        """Errors are left out, so that they can be tried again."""
        entries = (each if isinstance(each, KeptChecks) else self._entry(*each) for each in self._entries)
        return [entry for entry in entries if entry]

    def _entry(self, scorer: Scorer, trial: FinishedTrial, checks: list[Check]) -> KeptChecks | None:
        if not scorer.saved_name or any(check.status == "error" for check in checks):
            return None
        holds_anyway = self._earlier is None and scorer.holds_for_any_inputs(trial)
        asked = None if holds_anyway else digest(scorer.inputs(trial))
        return KeptChecks(scorer=_entry_name(scorer, trial), asked=asked, checks=tuple(map(_stable, checks)))


def _entry_name(scorer: Scorer, trial: FinishedTrial) -> str:
    name = f"{scorer.saved_name}, turn {trial.turn}" if trial.turn else f"{scorer.saved_name}"
    # A trace may turn out later to have had calls that were not seen.
    name += "" if trial.trace.calls_captured else ", calls unseen"
    fingerprint = scorer.fingerprint(trial.case)
    return name if fingerprint is None else f"{name} {digest(fingerprint)}"


def _stable(check: Check) -> Check:
    """The check without what differs between two trials that went alike."""
    reason = "met before the secrets were masked" if check.judged and check.status == "pass" else check.reason
    return replace(check, reason=reason, judge_usage=None)


def unmask(case: Case, trace: Trace) -> Unmasked:
    """Put back the secrets that the case itself spells out."""
    if not isinstance(trace, MaskedTrace):
        return Unmasked(trace)
    secrets = read_origins(trace.origins, case)
    record = restore(to_record(trace, exclude={"origins", "kept"}), secrets)
    saved = tuple(from_record(KeptChecks, restore(to_record(each), secrets)) for each in trace.kept)
    # A case of the failure library gives its agent placeholders, which are then just text.
    given = set() if isinstance(case, MaskedCase) else placeholder_numbers(task_of(case))
    is_whole = not holds_placeholder(restore(record | {"printed": ""}, dict.fromkeys(given, "")))
    return Unmasked(Trace.model_validate(record), secrets, None if is_whole else saved)


def mask_trial(
    case: Case, result: Result, unmasked: Unmasked, saved: SavedChecks, gateway: Gateway
) -> tuple[Result, Trace]:
    """Mask each secret of the trial all through its result, its trace and its recordings.

    Raises ModelError if the recordings cannot be written.
    """
    trace = unmasked.trace
    # Tools first, so that they are numbered alike in every trial.
    record = {"tools": trace.tools} | to_record(trace, exclude={*_IDS, "printed"})
    printed = trace.printed and _mask_log(trace.printed, [record, to_record(case)], gateway.redactor)
    scored = to_record(result, exclude=_IDS)
    masks = gateway.redactor.scan(record, scored, to_record(case), numbered=unmasked.secrets)
    if masks.holds_any:
        if holds_placeholder(record := masks.apply(record)):
            origins = find_origins(masks.numbers, case)
            kept = masks.apply([to_record(each) for each in saved.to_save()])
            ids = trace.model_dump(include=_IDS)
            trace = MaskedTrace.model_validate(record | ids | {"origins": origins, "kept": kept})
        result = from_record(
            Result, masks.apply(scored) | {"case": result.case, "recording": result.recording}
        )
    if printed:
        trace = trace.model_copy(update={"printed": printed})
    if not gateway.recordings:
        return result, trace
    name = _write_recordings(gateway.recordings, result, trace, masks)
    if name == trace.recording:
        return result, trace
    return replace(result, recording=name), trace.model_copy(update={"recording": name})


def _mask_log(printed: str, rest: list[Any], redactor: Redactor) -> str:
    """Mask the log apart from the `rest`, so that a secret which is only printed changes no check."""
    masked: str = unnumber(redactor.scan(printed, *rest).apply(printed))
    return cut_middle(masked, LOG_SIZE)


def _write_recordings(recordings: Recordings, result: Result, trace: Trace, masks: Masks) -> str | None:
    """Write the trial's new recordings, and return the name that its first now has."""
    secrets = {number: secret for secret, number in masks.numbers.items()}
    written = recordings.write_trial((result.case, result.trial), secrets)
    if written.loses_secret and isinstance(trace, MaskedTrace):
        # For the replays that cannot give the agent that secret.
        reply = {"kept": [to_record(each) for each in trace.kept]}
        line = Recording(
            version=VERSION, key=_recording_key(trace), trial=result.trial, asked="", seconds=0, reply=reply
        )
        recordings.write("checks", line)
    return written.names.get(trace.recording or "", trace.recording)


def recall_replay(case: Case, trace: Trace, trial: int, gateway: Gateway) -> Unmasked | None:
    """If a replay gave the agent placeholders, return the trace with the checks that were recorded for it.

    A trial that went like none of the recorded ones ends in an error.
    """
    recordings, redactor = gateway.recordings, gateway.redactor
    if (
        not recordings
        or (case.id, trial) not in recordings.given_placeholders
        or trace.ending is Ending.ERROR
    ):
        return None
    recordings.given_placeholders.remove((case.id, trial))
    record = to_record(trace, exclude={"printed"})
    masked = Trace.model_validate(redactor.scan(record, to_record(case)).apply(record))
    replies = [
        each.reply for each in recordings.with_key(_recording_key(masked)) if isinstance(each.reply, dict)
    ]
    saved = tuple(from_record(KeptChecks, each) for reply in replies for each in reply["kept"])
    if not replies:
        trace = trace.model_copy(update={"ending": Ending.ERROR, "ending_detail": _NOT_AS_RECORDED})
    return Unmasked(trace, saved=saved)


def align_secrets(trial: FinishedTrial, redactor: Redactor) -> FinishedTrial:
    """Where a case of the failure library expects a masked secret, let any secret in the trace meet it."""
    case, trace = trial.case, trial.trace
    given, expected = placeholder_numbers(task_of(case)), placeholder_numbers(expectations(case))
    if expected & given:
        trace = _mask_like_input(trace, case, redactor)
    if not expected - given:
        return trial if trace is trial.trace else FinishedTrial(case, trace, trial.number)

    def blank(value: Any) -> Any:
        return map_strings(
            value, lambda text: PLACEHOLDER.sub(lambda p: p[0] if int(p[1] or 0) in given else MASK, text)
        )

    record = to_record(trace)
    record = redactor.scan(record, task_of(case)).apply(record)
    return FinishedTrial(
        Case.model_validate(blank(to_record(case))), Trace.model_validate(blank(record)), trial.number
    )


def _mask_like_input(trace: Trace, case: Case, redactor: Redactor) -> Trace:
    """A logged trace as a run would give it: with the case's placeholders for what the user said."""

    def numbers_in(texts: Any) -> list[str]:
        return [found[1] for text in strings_in(texts) for found in PLACEHOLDER.finditer(text)]

    wanted = numbers_in([m.text for each in case.inputs for m in input_messages(each) if m.role == "user"])
    said = [message.text for message in trace.messages if message.role == "user"]
    if numbers_in(said) == wanted:
        return trace
    record = to_record(trace)
    for phones in ({}, phones_within(find_phones(record), said)):
        masks = redactor.scan(record, phones=phones)
        if len(found := numbers_in(masks.apply(said))) == len(wanted):
            break
    else:
        return trace
    in_case = dict(zip(found, wanted, strict=True))

    def rename(found: re.Match[str]) -> str:
        return placeholder(int(number), found[2]) if (number := in_case.get(found[1])) else MASK

    record = masks.apply(record)
    record = restore(record, {n: secret for secret, n in masks.numbers.items() if str(n) not in in_case})
    return Trace.model_validate(map_strings(record, lambda text: PLACEHOLDER.sub(rename, text)))


def _recording_key(masked: Trace) -> str:
    return digest(["checks", renumber([as_lines(transcript(masked)), masked.state, masked.ending])])
