"""Validates against JSON Schema, without remote references and within limits of size and time."""

import json
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from evalkit.errors import LimitExceeded, MatchError
from evalkit.matching.patterns import TimeLimit
from evalkit.matching.values import Path, at_path, format_value
from evalkit.text.words import clip

if TYPE_CHECKING:
    from jsonschema import ValidationError
    from jsonschema.protocols import Validator

TIME_LIMIT = TimeLimit(seconds=3, reduced_seconds=0.25)
# A large value gets more time, at a rate well below jsonschema's.
_CHARACTERS_A_SECOND = 50_000
# What jsonschema raises on a malformed part, such as one that only a `$ref` leads to.
_MALFORMED = (TypeError, AttributeError, ValueError, LookupError)


def schema_fault(schema: Any) -> str | None:
    """Why the schema cannot be used, or None if it can."""
    validator = _compile(json.dumps(schema))
    return str(validator) if isinstance(validator, MatchError) else None


def is_past_limit(schema: Any) -> bool:
    """Whether the schema's fault is only that it is too large."""
    return isinstance(_compile(json.dumps(schema)), LimitExceeded)


def schema_errors(schema: Any, value: Any) -> list["ValidationError"]:
    from jsonschema.exceptions import UnknownType
    from referencing.exceptions import Unresolvable

    from evalkit.matching.schema_limits import deadline

    validator = _compile(text := json.dumps(schema))
    if isinstance(validator, MatchError):
        raise MatchError(str(validator))
    try:
        seconds = TIME_LIMIT.seconds_for(text) + len(repr(value)) // _CHARACTERS_A_SECOND
        with deadline(seconds):
            return list(validator.iter_errors(value))
    except TimeoutError:
        TIME_LIMIT.note_overrun(text)
        raise LimitExceeded(
            f"the schema ran for over {seconds:g} s on one value; "
            "rewrite it so that fewer branches lead to the same part"
        ) from None
    except RecursionError:
        raise LimitExceeded(
            "the schema refers to itself without end, or the value nests too deeply"
        ) from None
    except (*_MALFORMED, ArithmeticError, UnknownType, Unresolvable) as error:
        raise MatchError(f"the schema cannot be applied to the value: {clip(str(error))}") from None


def find_violation(schema: Any, value: Any) -> tuple[Path, str] | None:
    """The path and the message of the most relevant error, or None if the value is valid."""
    if not (errors := schema_errors(schema, value)):
        return None
    from jsonschema.exceptions import best_match

    error = best_match(errors)
    return tuple(error.absolute_path), message_of(error)


def message_of(error: "ValidationError") -> str:
    """jsonschema's message, with the value as short JSON where it would be Python in full."""
    python = repr(error.instance)
    if error.message.startswith(python):
        return clip(format_value(error.instance, 80) + error.message.removeprefix(python), 240)
    return clip(error.message, 240)


@lru_cache(maxsize=1024)
def _compile(text: str) -> "Validator | MatchError":
    """A validator, or why there can be none."""
    from jsonschema import SchemaError

    try:
        return _build_validator(json.loads(text))
    except SchemaError as error:
        return MatchError(f"not a valid JSON Schema: {at_path(error.absolute_path, message_of(error))}")  # type: ignore[arg-type]
    except RecursionError:
        return LimitExceeded("the schema nests too deeply; move its inner parts to $defs")
    except _MALFORMED as error:
        return MatchError(f"not a valid JSON Schema: a part that a $ref leads to is malformed: {error}")
    except MatchError as error:
        return error.with_traceback(None)


def _build_validator(schema: Any) -> "Validator":
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry
    from referencing.jsonschema import DRAFT202012, specification_with

    from evalkit.matching.schema_limits import check_parts, with_deadline

    if not isinstance(schema, dict | bool):
        raise MatchError("a JSON Schema is an object")
    dialect = str(schema.pop("$schema", "")) if isinstance(schema, dict) else ""
    draft: Any = validators.validator_for({"$schema": dialect}, default=Draft202012Validator)
    # Formats are left alone, since they would refuse patterns such as \p{L}, which `has_match` can run.
    check_schema = partial(draft.check_schema, schema, format_checker=None)
    try:
        # First, since it is far quicker to refuse a schema for its size.
        check_parts(schema, specification_with(dialect, default=DRAFT202012))
    except _MALFORMED:
        check_schema()
        raise
    check_schema()
    validator: Validator = with_deadline(draft)(schema, registry=Registry())
    return validator
