"""The JSON Schema of a case file, for editors. `case.schema.json` beside this file is its output."""

from typing import Any

from evalkit.core.case import Case
from evalkit.core.model import WithoutTitles


def case_schema() -> dict[str, Any]:
    schema = Case.model_json_schema(schema_generator=WithoutTitles)
    schema["properties"]["id"]["type"] = ["string", "integer"]
    return {
        "$schema": WithoutTitles.schema_dialect,
        **schema,
        "title": "evalkit case",
        "description": "One case, or a list of cases.",
        "type": ["object", "array"],
        "items": {"$ref": "#", "type": "object"},
        "anyOf": [{"required": ["input"]}, {"required": ["turns"]}],
        "not": {"type": "object", "required": ["input", "turns"]},
    }
