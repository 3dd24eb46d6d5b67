"""A test case: what the agent is given, and what is expected of it."""

import sys
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, field_validator

from evalkit.core.jsontext import Json, Text
from evalkit.core.model import Model
from evalkit.core.steps import call_text
from evalkit.matching.matchers import check_matcher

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
            return call_text(self.name, self.args)
        return self.name


def _call_from_name(call: Any) -> Any:
    return {"name": call} if isinstance(call, str) else call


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

    def under(self, whole: "Expect") -> "Expect":
        """A turn's expectations, with the whole conversation's levels as defaults."""
        return self.model_copy(update={"levels": whole.levels | self.levels})
