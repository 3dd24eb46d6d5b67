"""A test case: what the agent is given, and what is expected of it."""

from contextlib import suppress
from datetime import date, datetime
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, PositiveInt, StrictBool, field_validator, model_validator

from evalkit.core.expect import Expect, Matcher, Name
from evalkit.core.jsontext import Json, Text, digest
from evalkit.core.model import Model

FailureStatus = Literal["open", "fixed", "reopened"]
MOST_PRESSING_FIRST: tuple[FailureStatus, ...] = ("reopened", "open", "fixed")


class Turn(Model):
    input: Json
    expect: Expect = Field(default_factory=Expect)


class SimulatedUser(Model):
    goal: Name
    max_turns: PositiveInt = Field(8, description="User messages in all, `input` included.")


class MockRule(Model):
    """The first rule whose `args` match, and whose `times` are not used up, answers the call."""

    args: Matcher = None
    times: PositiveInt | None = None
    returns: Json = None
    error: Text | None = None

    @model_validator(mode="after")
    def _refuse_both(self) -> Self:
        if self.error is not None and self.returns is not None:
            raise ValueError("give `returns` or `error`, not both")
        return self


class FailureRecord(Model):
    status: FailureStatus = "open"
    kind: Text | None = None
    first_seen: date | None = None
    observed: Json = Field(None, description="What the agent did.")
    note: Text = ""
    count: PositiveInt = Field(1, description="How often it has been added.")

    @field_validator("first_seen", mode="before")
    @classmethod
    def _drop_time(cls, moment: Any) -> Any:
        with suppress(TypeError, ValueError):
            return datetime.fromisoformat(moment).date()
        return moment


class Case(Model):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: Name
    input: Json = Field(None, description="Text, a list of chat messages, or any JSON that the agent takes.")
    expect: Expect = Field(default_factory=Expect)
    tags: tuple[Name, ...] = ()
    metadata: Json = None
    critical: StrictBool = Field(False, description="One failed trial is red, whatever the statistics say.")
    turns: tuple[Turn, ...] = Field((), description="A scripted conversation, in place of `input`.")
    user: SimulatedUser | None = Field(None, description="A simulated user who carries on after `input`.")
    mocks: dict[Name, tuple[MockRule, ...]] = Field(
        default_factory=dict, description="Per tool, rules tried in order."
    )
    setup: Json = Field(None, description="Handed to the project's fixture.")
    failure: FailureRecord | None = Field(None, description="Marks a case of the failure library.")

    @property
    def expects(self) -> tuple[Expect, ...]:
        """The expectations of the whole conversation, then those of each turn."""
        return (self.expect, *[turn.expect for turn in self.turns])

    @property
    def task_digest(self) -> str:
        """A digest of all that reaches the agent. When it changes, earlier traces are out of date."""
        task = self.model_dump(
            mode="json", include={"input", "user", "mocks", "setup"}, exclude_defaults=True
        )
        return digest([task, [turn.input for turn in self.turns]])
