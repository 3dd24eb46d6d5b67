"""Finds claims that nothing earlier in the trace supports, by rules that need no model."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any

from evalkit.core.case import Case, Expect, Turn
from evalkit.core.result import Check
from evalkit.core.steps import Step
from evalkit.core.trace import Trace
from evalkit.scorers.hallucination.citations import citation_claims, read_citations
from evalkit.scorers.hallucination.claim import CHECKS, DEFAULT_LEVELS, Claim, Reply
from evalkit.scorers.hallucination.dates import DateChecker
from evalkit.scorers.hallucination.evidence import Evidence
from evalkit.scorers.hallucination.fields import delivery_claims, field_claims
from evalkit.scorers.hallucination.identifiers import argument_claims, identifier_claims
from evalkit.scorers.hallucination.numbers import NumberChecker
from evalkit.scorers.hallucination.prose import prose_claims
from evalkit.scorers.hallucination.records import RecordChecker
from evalkit.scorers.hallucination.success import success_claims
from evalkit.scorers.hallucination.wording import quotation_claims, url_claims
from evalkit.scorers.scorer import FinishedTrial, Scorer
from evalkit.scorers.tool_results import failed
from evalkit.secrets import placeholder_numbers
from evalkit.text.words import plural, shorten

__all__ = ["CHECKS", "SLOW_CHECKS", "HallucinationScorer", "score_hallucination"]

_DIMENSION = "hallucination"
# These only warn, and take more than half of the time. Where all are off, their rules do not run.
SLOW_CHECKS = ("unsupported_number", "misattributed_value", "unsupported_name", "unsupported_sentence")
# One trial's findings of one check. More would bury the other checks, and change no verdict.
MOST_FINDINGS = 20


class HallucinationScorer(Scorer):
    name = dimension = _DIMENSION
    needs_end = False

    async def score(self, trial: FinishedTrial) -> list[Check]:
        return score_hallucination(trial.case, trial.trace)

    def check_names(self) -> Iterable[tuple[str, str]]:
        return [(name, _DIMENSION) for name in CHECKS]

    def inputs(self, trial: FinishedTrial) -> Any:
        """Expected values count as evidence."""
        keys = {"answer", "state", "reference", "tools", "tools_one_of"}
        return [each.model_dump(mode="json", include=keys) for each in trial.case.expects]

    def fingerprint(self, case: Case) -> Any:
        return [case.expect.levels.get(name) for name in (_DIMENSION, *CHECKS)]

    def holds_for_any_inputs(self, trial: FinishedTrial) -> bool:
        """If it passes with no expected values, no further evidence can change that."""
        turns = tuple(Turn(input=turn.input) for turn in trial.case.turns)
        bare = trial.case.model_copy(update={"expect": Expect(), "turns": turns})
        with suppress(Exception):
            return all(check.status == "pass" for check in score_hallucination(bare, trial.trace))
        return False

    def reads_secret(self, check: Check, trial: FinishedTrial) -> bool:
        """A secret may have been what supported a claim, or may itself have been made up."""
        own = [step.message.to_chat() for step in trial.trace.steps]
        given = [message.text for message in trial.trace.messages if message.role != "assistant"]
        level = trial.case.expect.level_of(check.name, check.dimension) or check.status
        return (check.status != "pass" and level == "fail") or bool(
            placeholder_numbers(own) - placeholder_numbers(given)
        )


def score_hallucination(case: Case, trace: Trace) -> list[Check]:
    """A finding for each unsupported claim, and a pass for each check that met only supported ones."""
    evidence = Evidence(case, trace)
    if reason := why_not_checked(trace, evidence):
        return _undecided(case, reason)
    findings: dict[str, dict[str, Check]] = {}
    checked: dict[str, int] = {}
    for step, words, claim in _claims(trace, evidence, slow=_wants_slow_checks(case)):
        checked[claim.check] = checked.get(claim.check, 0) + 1
        if claim.problem and len(found := findings.setdefault(claim.check, {})) < MOST_FINDINGS:
            found.setdefault(words, _finding(step, words, claim, _was_corrected(step, claim, trace)))
    checks = [check for found in findings.values() for check in found.values()]
    checks.sort(key=lambda check: (check.step, check.span or (0, 0)))

    if reason := why_stopped_early(trace):
        return checks + _undecided(case, reason)
    if not evidence.has_facts:
        return checks  # whatever else the reply says, nothing bears it out
    counts = checked or {"false_success": 0}
    return checks + [_passed(name, count) for name, count in counts.items() if name not in findings]


def _wants_slow_checks(case: Case) -> bool:
    expects = (expect.inherit_levels(case.expect) for expect in case.expects)
    return any(expect.level_of(name, _DIMENSION) != "off" for expect in expects for name in SLOW_CHECKS)


@lru_cache(maxsize=256)
def _passed(name: str, count: int) -> Check:
    return Check(name, "pass", f"{plural(count, 'claim')} found, and none unsupported", _DIMENSION)


def why_not_checked(trace: Trace, evidence: Evidence) -> str | None:
    if evidence.retrievals and (trace.calls_captured or not (trace.shows_tools or trace.unread)):
        return None
    if not trace.calls_captured:
        return "the agent's tool calls were not captured; have it return its messages, or use `ctx.client`"
    has_results = any(message.role == "tool" for message in trace.messages)
    if not (trace.tools or trace.calls or has_results or any(each.output for each in trace.operations)):
        return "the trace has no tool, call or document to check the reply against"
    return None


def why_stopped_early(trace: Trace) -> str | None:
    """Why the last steps were not checked, if they were not."""
    unseen = next((call for call in trace.calls if call.result is None), None)
    if unseen and unseen.step < len(trace.steps):
        return f"the result of {unseen.name} at step {unseen.step} was not captured; add it as a tool message"
    return None


def _undecided(case: Case, reason: str) -> list[Check]:
    """An error for each check that the case asks for. The others are just not checked."""
    levels = case.expect.levels
    # The whole dimension at `warn` only softens what is checked anyway.
    asked = [_DIMENSION] if levels.get(_DIMENSION) == "fail" else []
    asked += [name for name in CHECKS if levels.get(name, "off") != "off"]
    return [Check(name, "error", f"Cannot check: {reason}.", _DIMENSION) for name in asked]


def _claims(trace: Trace, evidence: Evidence, *, slow: bool) -> Iterator[tuple[Step, str, Claim]]:
    """Each claim, with its step and the words that make it."""
    dates = DateChecker(evidence)
    numbers = NumberChecker(evidence, dates)
    records = RecordChecker(evidence)
    for step in evidence.walk():
        if text := step.message.text:
            reply = Reply(text)
            if trace.structured and evidence.has_searched and not trace.shows_tools:
                reply.keep_only_answer()
            # In this order: each rule leaves to the next only the text that it has not read.
            citations = read_citations(reply, evidence)
            claims = [
                *(success_claims(reply, evidence) if trace.calls_captured else ()),
                *field_claims(reply, evidence),
                *delivery_claims(reply, evidence),
                *quotation_claims(reply, evidence),
                *url_claims(reply, evidence),
                *dates.claims(reply),
                *identifier_claims(reply, evidence),
                *(numbers.claims(reply) if slow or citations else ()),
            ]
            for claim in (
                *claims,
                *citation_claims(citations, claims, reply, evidence),
                *(islice(records.claims(reply, claims), MOST_FINDINGS) if slow else ()),
                *(prose_claims(reply, evidence) if slow else ()),
            ):
                yield step, text[slice(*claim.span or (0, 0))], claim
        for call in step.calls if not step.message.by_code else ():
            for argument, claim in argument_claims(call, evidence):
                yield step, argument, claim


def _was_corrected(step: Step, claim: Claim, trace: Trace) -> bool:
    """Whether the tool refused a guessed argument, and a later call of it worked. That did no harm."""
    if claim.check != "invented_argument":
        return False
    calls = [call for call in trace.calls if call.name == claim.tool and call.step >= step.number]
    worked = [call.step for call in calls if call.result is None or not failed(call.result)]
    return bool(worked) and step.number not in worked


def _finding(step: Step, words: str, claim: Claim, corrected: bool) -> Check:
    subject = f"“{shorten(words)}”" if claim.span else f"{claim.tool}({shorten(words)})"
    return Check(
        name=claim.check,
        status="warn" if corrected or claim.doubtful else DEFAULT_LEVELS[claim.check],
        reason=f"{subject} {claim.problem}"
        + ("; the tool refused it, and a later call worked" if corrected else ""),
        dimension=_DIMENSION,
        step=step.number,
        tool=claim.tool,
        kind="hallucination",
        span=claim.span,
    )
