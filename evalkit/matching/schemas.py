"""JSON Schema with no remote references and no pattern that can hang."""

import json
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from evalkit.matching.errors import Undecidable
from evalkit.matching.patterns import finds
from evalkit.matching.values import Path, at_path, clip, spell

if TYPE_CHECKING:
    from jsonschema import ValidationError
    from jsonschema.protocols import Validator


def schema_fault(schema: Any) -> str | None:
    """Why nothing can be validated against this schema."""
    validator = _compile(json.dumps(schema))
    return validator if isinstance(validator, str) else None


def schema_errors(schema: Any, value: Any) -> list["ValidationError"]:
    validator = _compile(json.dumps(schema))
    if isinstance(validator, str):
        raise Undecidable(validator)
    try:
        return list(validator.iter_errors(value))
    except RecursionError:
        raise Undecidable("the schema refers to itself without end, or the value nests too deeply") from None


def violation(schema: Any, value: Any) -> tuple[Path, str] | None:
    """The path and the message of the most telling way in which the value breaks the schema."""
    if not (errors := schema_errors(schema, value)):
        return None
    from jsonschema.exceptions import best_match

    error = best_match(errors)
    return tuple(error.absolute_path), message_of(error)


def message_of(error: "ValidationError") -> str:
    """jsonschema's message, with the value as short JSON where it would be Python in full."""
    python = repr(error.instance)
    if error.message.startswith(python):
        return clip(spell(error.instance, 80) + error.message.removeprefix(python), 240)
    return clip(error.message, 240)


@lru_cache(maxsize=1024)
def _compile(text: str) -> "Validator | str":
    """A validator, or why there can be none."""
    from jsonschema import Draft202012Validator, SchemaError, validators
    from referencing import Registry
    from referencing.jsonschema import DRAFT202012, specification_with

    schema = json.loads(text)
    if not isinstance(schema, dict | bool):
        return "a JSON Schema is an object"
    dialect = str(schema.pop("$schema", "")) if isinstance(schema, dict) else ""
    draft: Any = validators.validator_for({"$schema": dialect}, default=Draft202012Validator)
    try:
        # Formats are left alone, since they would refuse patterns such as \p{L}, which `finds` can run.
        draft.check_schema(schema, format_checker=None)
    except SchemaError as error:
        return f"not a valid JSON Schema: {at_path(error.absolute_path, message_of(error))}"  # type: ignore[arg-type]
    resource = specification_with(dialect, default=DRAFT202012).create_resource(schema)
    # A registry that is given no way to retrieve fetches nothing.
    registry: Registry[Any] = Registry()
    if fault := next(_faults(resource, registry.resolver_with_root(resource)), None):
        return fault
    timed = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": partial(_additional_properties, draft.VALIDATORS["additionalProperties"]),
    }
    validator: Validator = validators.extend(draft, timed)(schema, registry=registry)  # type: ignore[no-untyped-call]
    return validator


def _faults(resource: Any, resolver: Any) -> Iterator[str]:
    """References and patterns that would break only once some value reached them."""
    from referencing.exceptions import Unresolvable

    if not isinstance(schema := resource.contents, dict):
        return
    try:
        resolver.lookup(schema.get("$ref", "#"))
        for pattern in (schema.get("pattern", ""), *schema.get("patternProperties", ())):
            finds(pattern, "")
    except Unresolvable:
        yield f"$ref {schema['$ref']!r} is not inside the schema, and remote references are off"
    except Undecidable as error:
        yield str(error)
    # With one, jsonschema would go back to its own validator there, whose patterns are not timed.
    schema.pop("$schema", None)
    for part in resource.subresources():
        yield from _faults(part, resolver.in_subresource(part))


def _pattern(_validator: Any, pattern: str, value: Any, _schema: Any) -> Iterator["ValidationError"]:
    from jsonschema import ValidationError

    if isinstance(value, str) and not finds(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(
    validator: Any, schemas: Any, value: Any, _schema: Any
) -> Iterator["ValidationError"]:
    for pattern, schema in schemas.items():
        for key in _keys_matching([pattern], value):
            yield from validator.descend(value[key], schema, path=key, schema_path=pattern)


def _additional_properties(untimed: Any, validator: Any, allowed: Any, value: Any, schema: Any) -> Any:
    known = [*schema.get("properties", ()), *_keys_matching(schema.get("patternProperties", ()), value)]
    return untimed(validator, allowed, value, {"properties": known})


def _keys_matching(patterns: Iterable[str], value: Any) -> list[str]:
    keys = value if isinstance(value, dict) else ()
    return [key for pattern in patterns for key in keys if finds(pattern, key)]
