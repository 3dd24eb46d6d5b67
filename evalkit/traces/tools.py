"""Tool definitions in any provider's or framework's spelling, to OpenAI's chat form."""

import re
from collections.abc import Iterable
from typing import Any

from evalkit.traces.shapes import decoded, dig, first, objects

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema")
# The provider's own tools are offered as `web_search_preview_2025_03_11` and called as `web_search`.
_TOOL_VERSION = re.compile(r"(_use)?(_preview)?(_\d+)*$")


def read_tools(definitions: Any) -> tuple[dict[str, Any], ...]:
    return tuple(
        {"type": "function", "function": function}
        for function in _functions(objects(definitions, "tool definitions"))
    )


def _functions(definitions: Iterable[dict[str, Any]]) -> Iterable[dict[str, Any]]:
    for tool in definitions:
        if group := first(tool, "function_declarations", "functionDeclarations", "tools"):
            yield from _functions(objects(group, "tool definitions"))
            continue
        spec = first(tool, "function", "custom", "toolSpec") or tool
        name = spec.get("name") or _TOOL_VERSION.sub("", tool.get("type") or next(iter(tool), ""), count=1)
        if not isinstance(name, str) or not name or (name == "function" and "name" not in spec):
            raise ValueError("a tool definition needs a `name`")
        schema = decoded(first(spec, *_SCHEMA_KEYS))
        schema = _json_schema(dig(schema, "json") or schema)
        described = {
            "description": spec.get("description"),
            "parameters": schema,
            "strict": spec.get("strict"),
        }
        yield {"name": name} | {key: value for key, value in described.items() if value is not None}


def _json_schema(schema: Any) -> Any:
    """Gemini writes types in capitals, which JSON Schema does not allow."""
    if not (isinstance(schema, dict) and isinstance(kind := schema.get("type"), str) and kind.isupper()):
        return schema
    lowered = schema | {"type": [kind.lower(), "null"] if schema.get("nullable") else kind.lower()}
    if "properties" in schema:
        lowered["properties"] = {name: _json_schema(inner) for name, inner in schema["properties"].items()}
    if "items" in schema:
        lowered["items"] = _json_schema(schema["items"])
    return lowered
