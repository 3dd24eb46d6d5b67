"""Keeps jsonschema within limits of time and memory. Imported only when a schema is used.

Keywords that run patterns or take quadratic time are replaced, since no deadline could stop them, and a
schema is checked beforehand for what would fail or never end only once a value reached it.
"""

import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial
from graphlib import CycleError, TopologicalSorter
from itertools import islice
from typing import Any

from jsonschema import ValidationError, validators
from referencing import Registry, Specification
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, lookup_recursive_ref

from evalkit.errors import LimitExceeded, MatchError
from evalkit.matching.patterns import has_match

Errors = Iterator[ValidationError]
Keyword = Callable[[Any, Any, Any, Any], Errors | None]

# One is enough to fail a value and a few to explain it, while each takes kilobytes.
_MOST_ERRORS = 200
MAX_PARTS = 50_000

# For each part of a schema, by `id`: the parts that it applies to the same value, once for each time.
Applied = dict[int, list[int]]

_deadline: ContextVar[float] = ContextVar("deadline")


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """Validation raises TimeoutError after this much processor time, which a busy machine does not use up."""
    token = _deadline.set(time.thread_time() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


@cache
def with_deadline(draft: Any) -> Any:
    """The validator class of a draft, for use inside `deadline`."""
    own: dict[str, Keyword] = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": partial(_additional_properties, draft.VALIDATORS["additionalProperties"]),
        "unevaluatedProperties": _unevaluated_properties,
        "unevaluatedItems": _unevaluated_items,
        "uniqueItems": _unique_items,
        "anyOf": partial(_alternatives, draft.VALIDATORS.get("anyOf")),
        "oneOf": partial(_alternatives, draft.VALIDATORS.get("oneOf")),
    }
    timed = {
        name: partial(_run_in_time, own.get(name, keyword)) for name, keyword in draft.VALIDATORS.items()
    }
    return validators.extend(draft, timed)  # type: ignore[no-untyped-call]


def _run_in_time(keyword: Keyword, *arguments: Any) -> Errors:
    _check_limits()
    return islice(keyword(*arguments) or (), _MOST_ERRORS)


def _check_limits() -> None:
    if time.thread_time() > _deadline.get():
        raise TimeoutError
    _reserve_stack(20)


def _reserve_stack(frames: int) -> None:
    """Run out of stack here: in jsonschema's Rust parts, that is a panic which `except Exception` misses."""
    if frames:
        _reserve_stack(frames - 1)


def _alternatives(keyword: Any, *arguments: Any) -> Errors:
    """An error holds those of every branch, which double with each level of a recursive schema."""
    for error in keyword(*arguments):
        if _count_errors(error) > _MOST_ERRORS:
            for branch in error.context:
                _drop_context(branch)
        yield error


def _drop_context(error: ValidationError) -> None:
    """At every level, since each error points back at its parent and would wait for the garbage collector."""
    for inner in error.context or ():
        _drop_context(inner)
    error.context, error.args = [], (error.message,)


def _count_errors(error: ValidationError) -> int:
    return 1 + sum(map(_count_errors, error.context or ()))


def _pattern(_validator: Any, pattern: str, value: Any, _schema: Any) -> Errors:
    if isinstance(value, str) and not has_match(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, schemas: Any, value: Any, _schema: Any) -> Errors:
    for pattern, schema in schemas.items():
        for key in _keys_matching([pattern], value):
            yield from validator.descend(value[key], schema, path=key, schema_path=pattern)


def _additional_properties(untimed: Any, validator: Any, allowed: Any, value: Any, schema: Any) -> Any:
    return untimed(validator, allowed, value, {"properties": _declared_keys(schema, value)})


def _declared_keys(schema: Any, value: Any) -> set[str]:
    return {*schema.get("properties", ()), *_keys_matching(schema.get("patternProperties", ()), value)}


def _keys_matching(patterns: Iterable[str], value: Any) -> Iterator[str]:
    for pattern in patterns:
        for key in value if isinstance(value, dict) else ():
            _check_limits()
            if has_match(pattern, key):
                yield key


def _unique_items(_validator: Any, wanted: bool, value: Any, _schema: Any) -> Errors:
    if wanted and isinstance(value, list) and len(set(map(_hashable, value))) < len(value):
        yield ValidationError(f"{value!r} has non-unique elements")


def _hashable(value: Any) -> Hashable:
    """Equal where JSON values are: `1` is `1.0`, and is not `true`."""
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return (bool, value) if isinstance(value, bool) else value


def _unevaluated_properties(validator: Any, allowed: Any, value: Any, _schema: Any) -> Errors:
    if not isinstance(value, dict):
        return
    evaluated: set[str] = set()
    for part in _parts_applied(validator, value):
        schema = part.schema
        if "additionalProperties" in schema or (part is not validator and "unevaluatedProperties" in schema):
            return
        evaluated |= _declared_keys(schema, value)
    if extra := [key for key in value if key not in evaluated and not _fits(validator, allowed, value[key])]:
        yield _unevaluated_error("properties", allowed, extra)


def _unevaluated_items(validator: Any, allowed: Any, value: Any, _schema: Any) -> Errors:
    if not isinstance(value, list):
        return
    left = dict(enumerate(value))
    for part in _parts_applied(validator, value):
        schema = part.schema
        # Before draft 2020-12, `prefixItems` and `items` were `items` and `additionalItems`.
        first, rest = schema.get("prefixItems", ()), "items"
        if isinstance(schema.get("items"), list):
            first, rest = schema["items"], "additionalItems"
        if rest in schema or (part is not validator and "unevaluatedItems" in schema):
            return
        contained = schema.get("contains", False)
        left = {
            at: item for at, item in left.items() if at >= len(first) and not _fits(part, contained, item)
        }
    if extra := [item for item in left.values() if not _fits(validator, allowed, item)]:
        yield _unevaluated_error("items", allowed, extra)


def _unevaluated_error(noun: str, allowed: Any, extra: list[Any]) -> ValidationError:
    fault = "are not allowed" if allowed is False else "are not valid under the given schema"
    return ValidationError(f"Unevaluated {noun} {fault}: {', '.join(map(repr, extra))}")


def _parts_applied(validator: Any, value: Any) -> Iterator[Any]:
    """The validator, and one for each part of its schema that applies to the same value and holds."""
    _check_limits()
    if not isinstance(schema := validator.schema, dict):
        return
    yield validator
    # jsonschema has no public way to follow a reference from where a validator stands.
    resolver = validator._resolver
    targets = [resolver.lookup(schema[key]) for key in ("$ref", "$dynamicRef") if key in schema]
    targets += [lookup_recursive_ref(resolver)] if "$recursiveRef" in schema else []
    parts = [(target.contents, target.resolver) for target in targets]
    parts += [
        (branch, resolver.in_subresource(DRAFT202012.create_resource(branch)))
        for branch in _branches_taken(validator, value)
    ]
    for part, its_resolver in parts:
        yield from _parts_applied(validator.evolve(schema=part, _resolver=its_resolver), value)


def _branches_taken(validator: Any, value: Any) -> Iterator[Any]:
    """Where a branch that must hold does not, the value fails there, so only the optional ones are tried."""
    schema = validator.schema
    yield from schema.get("allOf", ())
    for branch in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
        if _fits(validator, branch, value):
            yield branch
    if isinstance(value, dict):
        yield from (branch for key, branch in schema.get("dependentSchemas", {}).items() if key in value)
    if "if" in schema:
        keys = ("if", "then") if _fits(validator, schema["if"], value) else ("else",)
        yield from (schema[key] for key in keys if key in schema)


def _fits(validator: Any, schema: Any, value: Any) -> bool:
    return schema is not False and next(validator.descend(value, schema), None) is None


def check_parts(schema: Any, specification: Specification[Any]) -> None:
    """Raises `MatchError` for a broken reference or pattern, and `LimitExceeded` for too many parts.

    Drops each inner `$schema`, at which jsonschema would go back to its own validator and keep no deadline.
    """
    applied: Applied = {}
    # A registry that is given no way to retrieve fetches nothing.
    root, registry = specification.create_resource(schema), Registry[Any]()
    waiting = [(root, registry.resolver_with_root(root))]
    while waiting:
        resource, resolver = waiting.pop()
        if not isinstance(part := resource.contents, dict) or id(part) in applied:
            continue
        if len(applied) == MAX_PARTS:
            raise LimitExceeded(f"the schema has more than the limit of {MAX_PARTS:,} parts")
        part.pop("$schema", None)
        for pattern in (part.get("pattern", ""), *part.get("patternProperties", ())):
            has_match(pattern, "")
        # A reference may lead outside the keywords, as to OpenAPI's `components`.
        targets = [_look_up(part, key, resolver) for key in ("$ref", "$dynamicRef") if key in part]
        waiting += [(specification.create_resource(each.contents), each.resolver) for each in targets]
        waiting += [(inner, resolver.in_subresource(inner)) for inner in resource.subresources()]
        applied[id(part)] = [id(inner) for inner in (*(each.contents for each in targets), *_branches(part))]
    if _most_applied(applied) > MAX_PARTS:
        raise LimitExceeded(
            f"the schema's references multiply, so that more than the limit of {MAX_PARTS:,} parts "
            "apply to one value; refer to each part once"
        )


def _look_up(part: dict[str, Any], key: str, resolver: Any) -> Any:
    try:
        return resolver.lookup(part[key])
    except Unresolvable:
        raise MatchError(
            f"{key} {part[key]!r} is not inside the schema, and remote references are off"
        ) from None


def _branches(part: dict[str, Any]) -> Iterator[Any]:
    yield from (part[key] for key in ("not", "if", "then", "else") if key in part)
    for key in ("allOf", "anyOf", "oneOf"):
        yield from part.get(key, ())
    for key in ("dependentSchemas", "dependencies"):
        yield from part.get(key, {}).values()


def _most_applied(applied: Applied) -> int:
    """The most parts that any one part stands for. A cycle is left out: it ends in a RecursionError."""
    sorter = TopologicalSorter(applied)
    with suppress(CycleError):
        sorter.prepare()
    counts: dict[int, int] = {}
    while ready := sorter.get_ready():
        for part in ready:
            counts[part] = min(1 + sum(counts[inner] for inner in applied.get(part, ())), MAX_PARTS + 1)
        sorter.done(*ready)
    return max(counts.values(), default=0)
