"""Whose fault it is when a trial does not complete: the agent's, which fails it, or else an error."""

import re
from collections.abc import Iterator

from evalkit.capture.threads import Exited
from evalkit.capture.trial import Trial
from evalkit.core.objects import describe_exception, exception_text
from evalkit.core.trace import Ending
from evalkit.errors import Undecided
from evalkit.llm import ModelError
from evalkit.llm.errors import is_filtered, is_overflow
from evalkit.text.words import shorten

# Classes are known by package and name, so that no SDK is imported.
# `APIError` is the base of what a provider's reply can raise.
_PROVIDER_ERRORS = {
    ("openai", "APIError"),
    ("anthropic", "APIError"),
    ("groq", "APIError"),
    ("google", "APIError"),
    ("botocore", "NoCredentialsError"),
    ("mistralai", "SDKError"),
    ("cohere", "ApiError"),
    ("ollama", "ResponseError"),
    ("agents", "ModelTimeoutError"),
    ("pydantic_ai", "ModelAPIError"),
}
_CAPS = {
    ("agents", "MaxTurnsExceeded"): Ending.MAX_STEPS,
    ("langgraph", "GraphRecursionError"): Ending.MAX_STEPS,
    ("langchain", "ModelCallLimitExceededError"): Ending.MAX_STEPS,
    ("openai", "LengthFinishReasonError"): Ending.MAX_TOKENS,
    ("pydantic_ai", "UsageLimitExceeded"): Ending.MAX_STEPS,
    ("pydantic_ai", "OutputTokenLimitExceeded"): Ending.MAX_TOKENS,
    ("pydantic_ai", "ModelContextWindowExceededError"): Ending.CONTEXT_OVERFLOW,
}
# The same errors as another process prints them.
_OUTAGE = re.compile(
    r"\b(API(Connection|Timeout|Status)|RateLimit|Overloaded|ModelHTTP)Error\b"
    r"|\b(openai|anthropic)\.(InternalServer|Authentication|PermissionDenied|NotFound)Error\b"
    r"|\b(insufficient_quota|rate_limit_exceeded|overloaded_error)\b|\bError code: (429|5\d\d) -"
)


class Ended(Exception):
    """An adapter knows how the trial ended: at a cap, or in a crash that raised nothing here."""

    def __init__(self, ending: Ending, detail: str) -> None:
        super().__init__(detail)
        self.ending = ending


def ending_of(error: BaseException) -> tuple[Ending, str]:
    for cause in _chain(error):
        if isinstance(cause, Ended):
            return cause.ending, str(cause)
        if isinstance(cause, ModelError) and cause.filtered:
            return Ending.CRASH, str(cause)
        if isinstance(cause, Undecided):
            overflow = isinstance(cause, ModelError) and cause.overflow
            return Ending.CONTEXT_OVERFLOW if overflow else Ending.ERROR, str(cause)
        kinds = [(kind.__module__.partition(".")[0], kind.__name__) for kind in type(cause).__mro__]
        said = shorten(exception_text(cause), 300)
        if cap := next((_CAPS[kind] for kind in kinds if kind in _CAPS), None):
            # Pydantic AI raises one class for all of its limits.
            return Ending.MAX_TOKENS if re.search("(tokens|cost)_limit", said) else cap, said
        if _PROVIDER_ERRORS.intersection(kinds):
            return _ending_of_refusal(cause, said)
    shown = error.__cause__ if isinstance(error, Exited) and error.__cause__ else error
    return Ending.CRASH, shorten(describe_exception(shown), 600)


def _ending_of_refusal(error: BaseException, said: str) -> tuple[Ending, str]:
    # An error from inside a stream has no status, and its code is not in its text.
    status, text = getattr(error, "status_code", None), f"{error} {getattr(error, 'body', '')}"
    if is_overflow(status, text):
        return Ending.CONTEXT_OVERFLOW, said
    if is_filtered(status, text):
        return Ending.CRASH, f"the agent did not handle a refusal by the provider's content filter: {said}"
    return Ending.ERROR, f"the agent's model failed: {said}"


def ending_at_deadline(trial: Trial) -> tuple[Ending, str]:
    calls, timeout = trial.model_calls, trial.session.settings.timeout
    if calls.longest_wait > timeout / 2:
        waited = f"the model had not answered after {calls.longest_wait:.1f} s"
        return (
            Ending.ERROR,
            f"{waited}, when the deadline of {timeout:g} s came; raise --timeout if it is slow",
        )
    if calls.lost_seconds > timeout / 10:
        lost = f"{calls.lost_seconds:.1f} s went to retries and the rate limit"
        return Ending.ERROR, f"{lost}, so the deadline of {timeout:g} s says nothing about the agent"
    return Ending.TIMEOUT, f"it was still at work after {timeout:g} s"


def tells_of_an_outage(text: str) -> bool:
    """Whether the last words of an agent in another process blame its provider."""
    return _OUTAGE.search(text) is not None and not is_filtered(None, text)


def _chain(error: BaseException) -> Iterator[BaseException]:
    """The error and all that led to it, since agents and frameworks wrap what they catch."""
    waiting, seen = [error], set()
    while waiting:
        if id(error := waiting.pop()) not in seen:
            seen.add(id(error))
            yield error
            causes = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
            waiting += filter(None, (*causes, error.__cause__ or error.__context__))
