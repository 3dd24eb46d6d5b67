"""Finds a matcher that no value valid under a schema could match.

A sample value that the matcher accepts is validated. Only errors that every such value would share are
reported, so a contradiction may be missed but is never invented.
"""

from typing import TYPE_CHECKING, Any

from evalkit.matching.matchers import matches
from evalkit.matching.schemas import message_of, schema_errors
from evalkit.matching.syntax import operator_of
from evalkit.matching.values import ABSENT, Path, at_path, type_name

if TYPE_CHECKING:
    from jsonschema import ValidationError

# Operators that fix the type of a value and nothing else that a schema could object to.
_SAMPLES: dict[str, Any] = {"$text": "", "$contains": "", "$regex": "", "$between": 0, "$unordered": []}
# What an object or a list breaks whatever its items and further keys are.
_SHAPE_KEYWORDS = ("type", "additionalProperties", "minItems", "maxItems")


def find_contradictions(matcher: Any, schema: Any) -> list[str]:
    sample = _Sample(matcher)
    errors = filter(sample.is_certain, schema_errors(schema, sample.value))
    return [at_path(error.absolute_path, sample.describe(error)) for error in errors]


class _Sample:
    def __init__(self, matcher: Any) -> None:
        self._operators: dict[Path, str] = {}
        # The keys that an object may have, where `$exact` closes it.
        self._closed: dict[Path, set[str]] = {}
        self.value = self._build(matcher, (), False)

    def _build(self, matcher: Any, path: Path, exact: bool) -> Any:
        if isinstance(matcher, list):
            return [self._build(item, (*path, index), exact) for index, item in enumerate(matcher)]
        if not isinstance(matcher, dict):
            return matcher
        operator = operator_of(matcher)
        if operator is None:
            if exact:
                self._closed[path] = set(matcher)
            needed = {key: item for key, item in matcher.items() if not matches(item, ABSENT)}
            return {key: self._build(item, (*path, key), exact) for key, item in needed.items()}
        if operator == "$exact":
            return self._build(matcher[operator], path, True)
        if operator == "$literal":
            return matcher[operator]
        self._operators[path] = operator
        return _SAMPLES.get(operator)

    def is_certain(self, error: "ValidationError") -> bool:
        path = tuple(error.absolute_path)
        if not {"then", "else", "dependentSchemas"}.isdisjoint(error.absolute_schema_path):
            return False
        if error.context:
            # `anyOf` or `oneOf`: every branch must be ruled out.
            ruled_out = {branch.schema_path[0] for branch in error.context if self.is_certain(branch)}
            return ruled_out == {branch.schema_path[0] for branch in error.context}
        if path in self._operators:
            return error.validator == "type" and self._operators[path] in _SAMPLES
        if error.validator == "required" and isinstance(error.validator_value, list):
            return path in self._closed and not self._closed[path].issuperset(error.validator_value)
        return error.validator in _SHAPE_KEYWORDS or not isinstance(error.instance, dict | list)

    def describe(self, error: "ValidationError") -> str:
        if error.context:
            return self.describe(next(filter(self.is_certain, error.context)))
        if operator := self._operators.get(tuple(error.absolute_path)):
            wanted = type_name(error.instance)
            return f"{operator} matches only {wanted}, and the schema has type {error.validator_value!r}"
        return message_of(error)
