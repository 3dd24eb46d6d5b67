"""Pairs each claim of a trace with its evidence, and decides by the model's scores what is wrong with it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from evalkit.core.steps import Step
from evalkit.errors import Undecided
from evalkit.scorers.entailment.claims import claims_in
from evalkit.scorers.entailment.facts import Facts
from evalkit.scorers.entailment.model import Model, Score
from evalkit.scorers.hallucination.evidence import Evidence
from evalkit.scorers.hallucination.source import leaves
from evalkit.text.dates import Span
from evalkit.text.jsontext import as_text
from evalkit.text.regexes import lazy_regex
from evalkit.text.words import shorten

# In one trial. Each can take a second.
MOST_CLAIMS = 300
# A claim is contradicted if its closest premise says so this surely, and no other premise entails it.
_CONTRADICTED, _ENTAILED = 0.8, 0.5
# In characters of JSON. The model sees too few fields of longer records to tell that none supports a claim.
_LONG_RECORDS = 1000
# Up to three words, or four Chinese characters.
_SHORT_VALUE = lazy_regex(r"[!-~]{1,40}(?: [!-~]{1,20}){0,2}(?<![.!])|\w{1,4}")


@dataclass
class Claim:
    step: int
    span: Span
    words: str
    # Choices of evidence, the closest first.
    premises: list[str]
    # The user's own words can support a claim, but cannot overrule a document or a tool.
    users_premises: list[str]
    # False if the closest premise has none of its words, and so is about something else.
    can_be_contradicted: bool
    can_be_unsupported: bool
    # Of the premises that have been read so far.
    scores: list[Score] = field(default_factory=list)

    def next_premise(self, threshold: float) -> str | None:
        """Further evidence is read only while the claim is in doubt."""
        if self.scores and not self.problem(threshold):
            return None
        premises = self.premises if self._is_contradicted() else self.premises + self.users_premises
        return next(iter(premises[len(self.scores) :]), None)

    def problem(self, threshold: float) -> str | None:
        """Completes a sentence that begins with the claim."""
        if self._is_contradicted():
            return f"is contradicted by “{shorten(self.premises[0], 200)}”"
        given, said = self.scores[: len(self.premises)], self.scores[len(self.premises) :]
        if not self.can_be_unsupported or _best(given) >= threshold or _best(said) >= _ENTAILED:
            return None
        closest = f"; the closest is “{shorten(self.premises[0], 200)}”" if self.can_be_contradicted else ""
        return f"is not supported by the evidence{closest}"

    def _is_contradicted(self) -> bool:
        if not (self.can_be_contradicted and self.scores):
            return False
        return self.scores[0].contradicted >= _CONTRADICTED and _best(self.scores) < _ENTAILED


def read_claims(evidence: Evidence) -> list[Claim]:
    """Each distinct claim, with the evidence that the agent had when it first made it."""
    facts, from_user = Facts(), Facts()
    claims: dict[str, Claim] = {}
    for step in evidence.walk():
        if not step.message.text:
            continue
        facts.add(_told(evidence, step))
        from_user.add(as_text(source.content) for source in evidence.user_words)
        is_summary = _is_mostly_long_records(evidence)
        for span, words in claims_in(step.message.text):
            if words in claims:
                continue
            if len(claims) == MOST_CLAIMS:
                raise Undecided(f"the replies have more than the limit of {MOST_CLAIMS} sentences")
            if facts.quotes(words):
                claims[words] = Claim(step.number, span, words, [], [], False, False)
                continue
            premises, is_related = facts.premises(words), facts.has_words_of(words)
            said = from_user.premises(words)[:1] if from_user.has_words_of(words) else []
            said += [f"{each} {premises[0]}" for each in said if is_related]
            claims[words] = Claim(
                step.number, span, words, premises, said, is_related, not (is_summary and is_related)
            )
    return list(claims.values())


async def score_claims(claims: list[Claim], model: Model, threshold: float) -> None:
    """Fill in their scores. Each round asks about one more premise of each claim that is still in doubt."""
    while asked := [(claim, premise) for claim in claims if (premise := claim.next_premise(threshold))]:
        scores = await model.classify([(premise, claim.words) for claim, premise in asked])
        for (claim, _), score in zip(asked, scores, strict=True):
            claim.scores.append(score)


def _told(evidence: Evidence, step: Step) -> Iterator[str]:
    """Results and documents, the errors of calls, what calls have written, and the system prompt."""
    yield from evidence.pieces()
    for attempt in evidence.attempts:
        call = attempt.call
        if call.result and not attempt.worked and call not in step.calls:
            yield call.result.text
        elif attempt.worked and attempt.writes:
            # Free text that the agent passed to a tool is still only its own word.
            short = {key: value for key, value in leaves(call.args) if _SHORT_VALUE.fullmatch(str(value))}
            yield as_text({call.name: short if call.args and short else "done"})
    yield from (as_text(source.content) for source in evidence.instructions)


def _is_mostly_long_records(evidence: Evidence) -> bool:
    records = [source for source in evidence.results if source.is_json]
    size = sum(len(source.text) for source in records)
    prose = sum(len(source.text) for source in evidence.results) - size
    return not evidence.documents and size > max(_LONG_RECORDS, prose)


def _best(scores: list[Score]) -> float:
    return max((score.entailed for score in scores), default=0)
