"""Walks a schema for what would break, or take without end, only once some value reached it."""

from collections.abc import Iterator
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import Any

from referencing import Registry, Specification
from referencing.exceptions import Unresolvable

from evalkit.matching.errors import Undecidable
from evalkit.matching.limits import PastLimit
from evalkit.matching.patterns import finds

MAX_PARTS = 50_000

# For each part of a schema, by `id`: the parts that it applies to the same value, once for each time.
Applied = dict[int, list[int]]


def check_parts(schema: Any, specification: Specification[Any]) -> None:
    """Raises `Undecidable` for a broken reference or pattern, and `PastLimit` for too many parts.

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
            raise PastLimit(f"the schema has more than the limit of {MAX_PARTS:,} parts")
        part.pop("$schema", None)
        for pattern in (part.get("pattern", ""), *part.get("patternProperties", ())):
            finds(pattern, "")
        # A reference may lead outside the keywords, as to OpenAPI's `components`.
        targets = [_look_up(part, key, resolver) for key in ("$ref", "$dynamicRef") if key in part]
        waiting += [(specification.create_resource(each.contents), each.resolver) for each in targets]
        waiting += [(inner, resolver.in_subresource(inner)) for inner in resource.subresources()]
        applied[id(part)] = [id(inner) for inner in (*(each.contents for each in targets), *_branches(part))]
    if _most_applied(applied) > MAX_PARTS:
        raise PastLimit(
            f"the schema's references multiply, so that more than the limit of {MAX_PARTS:,} parts "
            "apply to one value; refer to each part once"
        )


def _look_up(part: dict[str, Any], key: str, resolver: Any) -> Any:
    try:
        return resolver.lookup(part[key])
    except Unresolvable:
        raise Undecidable(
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
