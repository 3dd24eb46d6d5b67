"""A test case: what the agent is given, and what is expected of it."""

import sys
from contextlib import suppress
from datetime import date, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveInt,
    StrictBool,
    field_validator,
    model_validator,
)

from evalkit.core.base import Model
from evalkit.core.steps import format_call
from evalkit.matching.matchers import check_matcher
from evalkit.text.jsontext import Json, Text, digest

Matcher = Annotated[Json, AfterValidator(check_matcher)]
Level = Literal["off", "warn", "fail"]
Name = Annotated[Text, Field(min_length=1)]
Amount = Annotated[float, Field(ge=0, strict=True, allow_inf_nan=False)]


def _whole_float_to_int(number: Any) -> Any:
    """pandas writes 4 as 4.0 in a column that has gaps."""
    return int(number) if isinstance(number, float) and number.is_integer() else number


Count = Annotated[int, Field(ge=0, strict=True), BeforeValidator(_whole_float_to_int)]


class ExpectedCall(Model):
    name: Name
    args: Matcher = Field(None, description="A matcher on the arguments. Absent: any arguments.")
    exact: StrictBool = Field(False, description="Allow no argument that `args` does not list.")

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        # Such a name matches no call, so forbidding it would always pass.
        if name != name.strip() or not name.isprintable():
            raise ValueError(f"{name!r} has a stray space or an invisible character; remove it")
        if name.endswith((")", "*")):
            raise ValueError(
                f"{name!r} is not a tool's name; give the whole name, and any arguments as `args`"
            )
        return sys.intern(name)

    @field_validator("args")
    @classmethod
    def _check_args(cls, args: Any) -> Any:
        if args is not None and not isinstance(args, dict):
            raise ValueError('must be an object, such as {"order_id": "A-1002"}')
        return args

    @property
    def matcher(self) -> Any:
        """The matcher for the arguments, or None where any will do."""
        return {"$exact": self.args or {}} if self.exact else self.args

    def __str__(self) -> str:
        if isinstance(self.args, dict):
            return format_call(self.name, self.args)
        return self.name


def _call_from_name(call: Any) -> Any:
    return {"name": call} if isinstance(call, str) else call


def _id_to_text(name: Any) -> Any:
    return str(name) if type(name) is int else name.strip() if isinstance(name, str) else name


Calls = tuple[
    Annotated[ExpectedCall, BeforeValidator(_call_from_name, json_schema_input_type=ExpectedCall | Name)], ...
]


class Expect(Model):
    """A key that is absent or null is not checked."""

    tools: Calls | None = Field(
        None, description="Calls that must happen, each paired with its own actual call. [] means no call."
    )
    tools_one_of: tuple[Calls, ...] | None = Field(
        None, min_length=1, description="Several lists like `tools`, of which one must hold."
    )
    order: Literal["in_order", "any"] = Field("in_order", description="Calls in one step have no order.")
    extra_tools: StrictBool = Field(True, description="Whether calls beyond the expected ones are allowed.")
    forbid: Calls = Field((), description="Tool names, or calls, that must not happen.")
    max_calls: dict[Name, Count] = Field(
        default_factory=dict, description="At most this many calls of each tool named."
    )
    before: tuple[tuple[Name, Name], ...] = Field(
        (), description="Pairs [A, B]: every call of B needs a call of A in an earlier step."
    )
    retrieved: tuple[Annotated[Name, BeforeValidator(_id_to_text)], ...] | None = Field(
        None,
        description="Documents that must be retrieved: each an id, a file, a title or words of its text.",
    )

    answer: Matcher = Field(None, description="A matcher on the last assistant message that has text.")
    state: Matcher = Field(None, description="A matcher on the end state.")
    judge: tuple[Name, ...] = Field((), description="Criteria in plain words, each judged yes or no.")
    rubrics: tuple[Name, ...] = Field((), description="Rubric files in judges/, by name, to be judged by.")
    reference: Text | None = Field(None, description="A good answer, shown to the judge.")
    format: dict[str, Any] | None = Field(None, description="A JSON Schema for the final answer.")

    max_steps: Count | None = Field(None, description="A step is one model reply.")
    max_total_tokens: Count | None = None
    max_cost: Amount | None = Field(None, description="In US dollars.")
    max_seconds: Amount | None = None

    unconverted: tuple[Name, ...] = Field(
        (), description="Checks that `evalkit import` could not convert. Any makes the trial an error."
    )

    levels: dict[str, Level] = Field(
        default_factory=dict, description="off, warn or fail, for a dimension or a single check."
    )

    @field_validator("forbid", "before", "judge", "rubrics", mode="before")
    @classmethod
    def _null_is_empty(cls, items: Any) -> Any:
        return () if items is None else items

    def level_of(self, check: str, dimension: str) -> Level | None:
        """The level set for the check, or else for its dimension."""
        return self.levels.get(check) or self.levels.get(dimension)

    def inherit_levels(self, whole: "Expect") -> "Expect":
        """A turn's expectations, with the whole conversation's levels as defaults."""
        return self.model_copy(update={"levels": whole.levels | self.levels})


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
    def inputs(self) -> list[Any]:
        """What the agent is given, turn by turn, before any simulated user speaks."""
        return [turn.input for turn in self.turns] or [self.input]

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
