"""One trial as data for the page's scripts, cut to the room that it is given."""

import json
from dataclasses import dataclass, field
from typing import Any

from evalkit.core.result import CallPair, Check, Result
from evalkit.core.trace import Ending, Trace
from evalkit.report.figures import result_findings
from evalkit.report.formatting import kind_name
from evalkit.report.review import trace_digest
from evalkit.report.transcript import Entry, call_excerpt, excerpt, transcript, trial_detail
from evalkit.secrets import Redactor
from evalkit.store import StoredRun
from evalkit.store.records import to_record
from evalkit.text.words import shorten

# In bytes: for all of a page's data, and the least and the most for one trial.
ROOM = 17_000_000
LEAST_SHARE, MOST_SHARE = 3_000, 150_000

_MOST_CHECKS = 40
_MOST_PAIRS = 30
_CHECKS_BY_WEIGHT = ("fail", "error", "warn", "pass")


@dataclass(slots=True)
class Trial:
    number: int
    outcome: str
    detail: str
    findings: list[str]
    rerun: bool | None
    # The rest is there only if the trial got room.
    full: bool | None = None
    diagnosis: dict[str, Any] | None = None
    checks: list[dict[str, Any]] = field(default_factory=list)
    checks_cut: int | None = None
    entries: list[Entry] = field(default_factory=list)
    # Of its trace, if a person can review it.
    digest: str | None = None

    @classmethod
    def of(cls, result: Result) -> "Trial":
        rerun = result.purpose == "rerun" or None
        return cls(result.trial, result.outcome, trial_detail(result), result_findings(result), rerun)


def equal_share(room: int, trials: int) -> int:
    return min(max(room * 4 // 5 // max(trials, 1), LEAST_SHARE), MOST_SHARE)


def trial_in_full(stored: StoredRun, result: Result, share: int, keep: int | None = None) -> Trial:
    """In about `share` bytes. Step `keep` is not cut."""
    trace = stored.trace(result.case, result.trial)
    if trace and stored.is_baseline:
        # An earlier release wrote it, perhaps, and masked less.
        trace = Trace.model_validate(Redactor().mask(to_record(trace, exclude={"kept", "origins"})))
    trial = Trial.of(result)
    trial.full = True
    if trace and trace.ending != Ending.ERROR and not (trial.rerun or stored.is_baseline):
        trial.digest = trace_digest(trace)
    if diagnosis := result.diagnosis:
        trial.diagnosis = {"kind": kind_name(diagnosis.kind), "step": diagnosis.step}
    checks = sorted(result.checks, key=lambda check: _CHECKS_BY_WEIGHT.index(check.status))
    trial.checks_cut = max(len(checks) - _MOST_CHECKS, 0) or None
    characters = share
    # A character takes up to six bytes, so a second try may have to cut more.
    for _ in range(2):
        trial.checks = [_check(check, max(characters // 20, 300)) for check in checks[:_MOST_CHECKS]]
        trial.entries = transcript(trace, checks, characters, keep) if trace else []
        if (size := size_of(trial)) <= share:
            break
        characters = characters * share // size * 4 // 5
    return trial


def _check(check: Check, limit: int) -> dict[str, Any]:
    pairs = sorted(check.pairs, key=lambda pair: len(check.pairs) > _MOST_PAIRS and pair.outcome == "matched")
    data = {
        "name": shorten(check.name),
        "dimension": shorten(check.dimension),
        "status": check.status,
        "reason": excerpt(check.reason, limit),
        "step": check.step,
        "turn": check.turn,
        "judged": check.judged,
        "scores": ", ".join(f"{kind_name(name)} {score:.2f}" for name, score in (check.scores or {}).items()),
        "pairs": [_pair(pair, limit) for pair in pairs[:_MOST_PAIRS]],
        "pairs_cut": max(len(pairs) - _MOST_PAIRS, 0),
        "raw_reply": excerpt(check.raw_reply or "", limit),
    }
    return {name: value for name, value in data.items() if value}


def _pair(pair: CallPair, limit: int) -> dict[str, Any]:
    data = {
        "outcome": kind_name(pair.outcome),
        "expected": call_excerpt(pair.expected or "", pair.path, limit),
        "actual": call_excerpt(pair.actual or "", pair.path, limit),
        "step": pair.step,
        "path": shorten(pair.path or "", limit),
        "wanted": shorten(pair.wanted or "", limit),
        "got": shorten(pair.got or "", limit),
    }
    return {name: value for name, value in data.items() if value}


def size_of(value: Any) -> int:
    return len(script_json(value).encode(errors="replace"))


def script_json(value: Any) -> str:
    """JSON for a script element, which no text in it can close. Slotted dataclasses lose empty fields."""
    text = json.dumps(
        value, ensure_ascii=False, separators=(",", ":"), allow_nan=False, default=_filled_fields
    )
    return text.replace("<", "\\u003c")


def _filled_fields(record: Any) -> dict[str, Any]:
    return {name: value for name in record.__slots__ if (value := getattr(record, name)) or value == 0}
